"""Words a change for a person, as a unified diff with secrets masked."""

import config
from workspace.files.diffs import unified_diff
from workspace.files.text import BinaryFile, decode
from workspace.paths import printable
from workspace.secrets.masking import Masker
from workspace.undo.entries import Change, Entry
from workspace.undo.store import Store


def diff_of_contents(path: str, old: bytes | None, new: bytes | None, masker: Masker) -> str:
    try:
        before, after = (
            None if data is None else masker.mask(decode(data)[0]) for data in (old, new)
        )
    except BinaryFile:
        return f"Binary file {printable(path)} {_verb(old is None, new is None)}\n"
    return unified_diff(printable(path), before, after)


def diff_of_change(change: Change, store: Store, masker: Masker) -> str:
    path, before, after = change
    name, verb = printable(path), _verb(before is None, after is None)
    kinds = {side.kind for side in (before, after) if side}
    if change.is_uncovered:
        return f"{name} {verb} (undo does not cover it)\n"
    lines = ""
    if before and after and before.mode != after.mode and len(kinds) == 1:
        lines = f"Mode of {name} changed from {before.mode:o} to {after.mode:o}\n"
        if before.data == after.data:
            return lines
    for side, what in ((before, "deleted"), (after, "created")):
        if side and side.kind != "file":
            target = f" -> {printable(side.data)}" if side.data else ""
            lines += f"{side.kind.capitalize()} {name}{target} {what}\n"
    if "file" not in kinds:
        return lines
    old, new = _content(before, store), _content(after, store)
    if any(len(data or b"") > config.MAX_EDIT_BYTES for data in (old, new)):
        return f"{lines}Large file {name} {verb}\n"
    return lines + diff_of_contents(path, old, new, masker)


def _content(entry: Entry | None, store: Store) -> bytes | None:
    if entry is None or entry.kind != "file":
        return None
    data = bytearray()
    for block in store.blocks(entry.data):
        data += block
        if len(data) > config.MAX_EDIT_BYTES:
            break
    return bytes(data)


def _verb(created: bool, deleted: bool) -> str:
    return "created" if created else "deleted" if deleted else "changed"
