"""The Markdown notes that the ops tools work on."""

import itertools

from workspace.ignore import walk
from workspace.paths import root_of
from workspace.wording import printable

MAX_RUNBOOKS_LISTED = 30


def is_note(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown"))


def runbook_list(working_directory: str) -> str:
    root = root_of(working_directory)
    notes = (printable(path) for path, _ in walk(root, root) if is_note(path))
    return ", ".join(itertools.islice(notes, MAX_RUNBOOKS_LISTED)) or "none"
