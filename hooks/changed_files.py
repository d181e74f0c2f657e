"""Tells the model what hooks did to its files, so that a formatter does not trip its next edit."""

import contextlib
from collections.abc import Sequence

import config
from runs.run import Run
from runs.saved.entries import Change
from runs.saved.store import Store, StoreError
from undo.describe import diff_of_contents
from workspace.errors import ToolError
from workspace.files.text import decode, normalise
from workspace.paths import root_of
from workspace.wording import list_names

SHOWN = "[A hook has changed these files. Build your next edit on the new text:]\n{diffs}"
NOT_SHOWN = "[A hook has changed {names}. Read that again before you edit a part of it.]"


def note_on_changes(changes: Sequence[Change], worked_on: str, run: Run, store: Store) -> str:
    """For the files that the model knows, and the one that its call has `worked_on`."""
    root = root_of(run.working_directory)
    diffs = ""
    too_long = []
    for name, before, after in changes:
        if not (before and after and before.kind == after.kind == "file"):
            continue
        path = root / name
        is_wanted = str(path) == worked_on or run.seen.has_read(path)
        if not is_wanted or before.data == after.data or run.file_rules.hides(root, path):
            continue
        with contextlib.suppress(StoreError, ToolError):
            old = store.read(before.data)
            new = store.read(after.data)
            diff = diff_of_contents(name, old, new, run.masker)
            fits = len(diffs) + len(diff) <= config.MAX_CHARS
            if fits:
                diffs += diff
            else:
                too_long.append(name)
            knew_all = not run.seen.gap(path, normalise(decode(old)[0]).removeprefix("\ufeff"))
            if knew_all and (fits or str(path) == worked_on):
                run.seen.written(path, decode(new)[0])
    notes = [SHOWN.format(diffs=diffs.rstrip("\n"))] if diffs else []
    notes += [NOT_SHOWN.format(names=list_names(too_long))] if too_long else []
    return "\n".join(notes)
