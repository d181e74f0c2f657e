"""Tests and examples are full of made-up passwords, and masking those would hinder the work."""

import contextlib
import itertools
import re
from pathlib import Path

from workspace.files.kinds import is_test
from workspace.files.text import start_of
from workspace.ignore import walk

MAX_FILES_SEARCHED = 5000  # for the place that a printed password comes from
MAX_BYTES_SEARCHED = 2**18  # of each
_SAMPLE = re.compile(
    r"(?i)(?:^|[/._-])(?:examples?|samples?|fixtures?|mocks?|test-?data|testing|tests?|stories)"
    r"(?:[/._-]|$)"
    r"|(?:^|/)(?:locales?|i18n|l10n|lang|translations?)/|\.(?:po|dist)$"  # translations
    r"|(?-i:[a-z]Tests?[./])"
)


def is_sample(name: str) -> bool:
    """`name` is a file's path in the workspace."""
    return is_test(name) or bool(_SAMPLE.search(name))


def is_only_in_samples(root: Path, value: str) -> bool:
    """For a password in a command's output, which does not say what file it is from."""
    wanted = value.encode(errors="replace")
    files = list(itertools.islice(walk(root, root), MAX_FILES_SEARCHED))

    def is_held(by_samples: bool) -> bool:
        for name, entry in files:
            if is_sample(name) == by_samples and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    if wanted in (start_of(entry.path, MAX_BYTES_SEARCHED) or b""):
                        return True
        return False

    return is_held(by_samples=True) and not is_held(by_samples=False)
