"""What a file's path tells about the passwords in it.

Tests and examples are full of made-up ones, and masking those would hinder the work.
"""

import contextlib
import itertools
import re
from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path

from workspace.files.kinds import is_prose, is_source, is_test
from workspace.files.text import start_of
from workspace.ignore import walk

MAX_FILES_SEARCHED = 5000  # for the place that a printed password comes from
MAX_BYTES_SEARCHED = 2**18  # of each
MAX_VALUES_SEARCHED = 50  # with more in one text, all are taken to be real
_SAMPLE = re.compile(
    r"(?i)(?:^|[/._-])(?:examples?|samples?|fixtures?|mocks?|test-?data|testing|tests?|stories)"
    r"(?:[/._-]|$)"
    r"|(?:^|/)(?:locales?|i18n|l10n|lang|translations?)/|\.(?:po|dist)$"  # translations
    r"|(?-i:[a-z]Tests?[./])"
)


class Syntax(Enum):
    UNKNOWN = auto()  # a command's output, for one
    CODE = auto()  # a word without quotes is a variable
    SCRIPT = auto()  # of a shell or in SQL. Such a word is a value
    SETTINGS = auto()  # such a value may also hold spaces
    PROSE = auto()


def syntax_of(name: str) -> Syntax:
    if not name:
        return Syntax.UNKNOWN
    if is_source(name):
        return Syntax.SCRIPT if name.endswith(("sh", ".ps1", ".sql")) else Syntax.CODE
    return Syntax.PROSE if is_prose(name) else Syntax.SETTINGS


def is_sample(name: str) -> bool:
    """`name` is a file's path in the workspace."""
    return is_test(name) or bool(_SAMPLE.search(name))


def only_in_samples(root: Path, values: Collection[str]) -> set[str]:
    """For passwords in a command's output, which does not say what file it is from."""
    if not 0 < len(values) <= MAX_VALUES_SEARCHED:
        return set()
    files = list(itertools.islice(walk(root, root), MAX_FILES_SEARCHED))

    def held(wanted: Collection[str], by_samples: bool) -> set[str]:
        found: set[str] = set()
        for name, entry in files:
            if wanted and is_sample(name) == by_samples and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    data = start_of(entry.path, MAX_BYTES_SEARCHED) or b""
                    found.update(each for each in wanted if each.encode(errors="replace") in data)
        return found

    in_samples = held(values, by_samples=True)
    return in_samples - held(in_samples, by_samples=False)
