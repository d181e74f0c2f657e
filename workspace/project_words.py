"""Tells whether a value is a word of the project, which masking would garble everywhere."""

import contextlib
import itertools
import re
from collections.abc import Collection
from pathlib import Path

from workspace.files.kinds import is_source
from workspace.files.text import start_of
from workspace.ignore import walk
from workspace.links import is_link

MAX_FILES_SEARCHED_FOR_WORDS = 2000  # to tell whether a value in .env is a word of the project
_STRING_OR_COMMENT = re.compile(r"""(["'`])(?>(?:\\.|(?!\1).)*)\1|(?:#|//).*""")


def words_of_project(root: Path, values: Collection[str]) -> set[str]:
    """Those of `values` that name a file, a folder or something in the code.

    A string or a comment does not count, as that is where a real password would be pasted.
    """
    found = {root.name} & set(values)
    if not values:
        return found
    word = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, values))})(?![\w-])")
    for path, entry in itertools.islice(walk(root, root), MAX_FILES_SEARCHED_FOR_WORDS):
        found.update(word.findall(path))
        if is_source(path) and not path.endswith("sh") and not is_link(entry):
            with contextlib.suppress(OSError):
                text = (start_of(entry.path, 2**16) or b"").decode(errors="replace")
                if any(value in text for value in values):
                    found.update(word.findall(_STRING_OR_COMMENT.sub(" ", text)))
    return found
