"""Checks what a command did in a view, and packs the objects that it needs, with a confined git."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from runs.saved.entries import Difference
from runs.saved.store import Store
from undo.git.applying import entries_in
from undo.git.state import OBJECT_NAME, State, commit_at, is_submodule, parse_key
from workspace.git_index import SPARSE_FOLDER, SUBMODULE

RunGit = Callable[[str, list[str]], object]  # runs a shell line in the clean repository

# The clean repository has our own settings, and borrows the user's objects. $1 is the view's.
# index-pack works out each object's name itself, so that none can pass for another.
_SCRIPT = """
set -e; exec 2> errors; export GIT_DIR="$PWD" GIT_NO_REPLACE_OBJECTS=1
in_view() { GIT_OBJECT_DIRECTORY="$view" GIT_ALTERNATE_OBJECT_DIRECTORIES=objects "$@"; }
view=$1; shift; mkdir -p dropped
cat new optional known | in_view git rev-list --objects --ignore-missing --stdin |
    in_view git pack-objects -q --local --stdout | git index-pack --stdin --fsck-objects > /dev/null
cat new known | git rev-list --objects --quiet --stdin
git rev-list --objects --ignore-missing --stdin < old | git pack-objects -q dropped/pack > /dev/null
cat new known | git log --stdin --raw -c -z --no-renames --diff-filter=AT --format= > added
for each; do git rev-parse -q --verify "$each" > /dev/null || printf '%s\\0' "$each"; done > staged
: > passed
"""
_REF = re.compile(r"refs(/(?!\.)[^\0- \x7f~^:?*\[\\/]+(?<!\.lock))+(?<!\.)")
_BAD_PATH = re.compile(r"(?i)(^|[/\\])(\.git[. ]*|git~1|\.\.?)([/\\:]|$)|^/|//|^$")
_MODES = (0o100644, 0o100755, 0o120000, SUBMODULE, SPARSE_FOLDER)
_FLAGS = 0x6000F000  # those that git knows
_ADDED_SUBMODULE = re.compile(r"(?:^|\0):+(?:\d{6} )+160000 (?:[0-9a-f]+ )+[AT]+\0([^\0]+)")


class Refused(Exception):
    """The view holds something that must not reach the user's repository."""


def vet(
    changes: list[Difference], old: State, new: State, clean: Path, store: Store, run: RunGit
) -> None:
    """The new objects end up in `clean`/objects/pack. Those left behind go in `clean`/dropped."""
    for change in changes:
        if change.after and change.after != change.before and not _is_valid(change, store):
            raise Refused(f"{change.key} is not valid")
    operations = [c.after for c in changes if c.after and parse_key(c.key).kind == "operation"]
    lists = {
        "new": [name for key, _, after in changes for name in _objects(key, after)],
        "optional": [n for each in operations for n in OBJECT_NAME.findall(str(store.read(each)))],
        "known": _reached_by(old),
        "old": [n for key, before, _ in changes for n in _objects(key, before)] + _reached_by(new),
    }
    for name, lines in lists.items():
        (clean / name).write_text("".join(f"{line}\n" for line in lines))
    # Git runs inside a submodule's folder, with that folder's settings, which a command can write.
    known = {parse_key(key).path for key, value in old.items() if is_submodule(value)}
    staged = [
        f"{commit_at(new, f'{key.prefix}HEAD')}:{key.path}"
        for key, after in ((parse_key(change.key), change.after) for change in changes)
        if is_submodule(after) and key.path not in known
    ]
    (clean / "passed").unlink(missing_ok=True)
    run(_SCRIPT, staged)
    if not (clean / "passed").exists():
        failure = (clean / "errors").read_text(errors="replace").strip().rpartition("\n")[2]
        raise Refused(f"its objects are damaged or missing ({failure})")
    added = _ADDED_SUBMODULE.findall(os.fsdecode((clean / "added").read_bytes()))
    added += re.findall(r":([^\0]+)", os.fsdecode((clean / "staged").read_bytes()))
    if planted := set(added) - known:
        raise Refused(f"it adds the submodule {min(planted)}, which only the user may do")


def _is_valid(change: Difference, store: Store) -> bool:
    key = parse_key(change.key)
    value = change.after or ""
    if key.kind == "index":
        entries = list(entries_in(b"", value))
        stages = "".join(str(entry.flags >> 12 & 3) for entry in entries)
        is_usual = all(each.mode in _MODES and not each.flags & ~_FLAGS for each in entries)
        return (
            is_usual and bool(re.fullmatch("0|1?2?3?", stages)) and not _BAD_PATH.search(key.path)
        )
    if key.kind == "stash":
        is_a_line = re.fullmatch(rb"[^\t]*> \d+ [+-]\d+(\t.*)?", store.read(value))
        return bool(is_a_line and OBJECT_NAME.fullmatch(change.key.removeprefix("stash:")))
    if key.kind == "HEAD" and value.startswith("ref: refs/heads/"):
        return _is_ref_name(value.removeprefix("ref: "))
    is_named_well = key.kind != "ref" or _is_ref_name(change.key)
    return is_named_well and bool(OBJECT_NAME.fullmatch(value))


def _is_ref_name(name: str) -> bool:
    return bool(_REF.fullmatch(name)) and ".." not in name and "@{" not in name


def _objects(key: str, value: str | None) -> list[str]:
    """The objects that a value names, with the type that each must have."""
    kind = parse_key(key).kind
    if not value or kind == "operation" or value.startswith("ref: "):
        return []
    if kind == "index":
        entries = [entry for entry in entries_in(b"", value) if entry.mode != SUBMODULE]
        return [
            e.name.hex() + ("^{tree}" if e.mode == SPARSE_FOLDER else "^{blob}") for e in entries
        ]
    name = key.removeprefix("stash:") if kind == "stash" else value
    return [name] if key.startswith("refs/tags/") else [f"{name}^{{commit}}"]


def _reached_by(state: State) -> list[str]:
    """Lines that tell rev-list to stop at the state's branches."""
    keys = (
        k for k in state if k.startswith(("refs/heads/", "refs/remotes/")) or k.endswith("HEAD")
    )
    return [f"^{state[key]}" for key in keys if OBJECT_NAME.fullmatch(state[key])]
