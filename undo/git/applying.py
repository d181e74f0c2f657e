"""Writes changes into a git folder, under git's own locks. A kill at any step leaves it sound."""

import json
import os
import re
import time
from collections.abc import Iterable

from runs.saved.entries import Difference
from runs.saved.store import Store
from undo.git.folder import GitFolder
from undo.git.state import (
    State,
    commit_at,
    hash_name_of,
    index_entries,
    operation_files,
    parse_key,
    refs_of,
)
from workspace.git_index import IndexEntry, index_bytes

Objects = dict[str, str]  # a pack, its index or a file of Git LFS: its place, its name in the store


def add_objects(folder: GitFolder, objects: Objects, store: Store) -> None:
    for name in sorted(objects, key=lambda name: name.endswith(".idx")):  # git looks for the index
        if not os.path.lexists(folder.path / name):
            with folder.locked(name) as (place, lock, descriptor):
                with open(descriptor, "wb", closefd=False) as file:
                    file.writelines(store.blocks(objects[name]))
                os.fsync(descriptor)
                os.replace(lock, place)


def write_changes(folder: GitFolder, old: State, changes: list[Difference], store: Store) -> None:
    """`old` is the folder's state. It raises OSError if a ref or the index has changed since."""
    by_kind: dict[str, list[Difference]] = {}
    for change in changes:
        if change.before != change.after:
            by_kind.setdefault(parse_key(change.key).kind, []).append(change)
    refs = by_kind.get("ref", [])
    staged = by_kind.get("index", [])
    new = old | {key: after or "" for key, _, after in changes}
    # Refs are deleted last, as HEAD may name one. But `a` must be gone before `a/b` is made.
    made = [f"{key}/" for key, before, _ in refs if not before]
    deleted = [change for change in refs if not change.after]
    in_the_way = [
        change
        for change in deleted
        if any(each.startswith(f"{change.key}/") or change.key.startswith(each) for each in made)
    ]
    for prefix in {parse_key(change.key).prefix for change in staged}:
        _write_index(folder, prefix, [c for c in staged if parse_key(c.key).prefix == prefix])
    for change in [*in_the_way, *(c for c in refs if c.after), *by_kind.get("HEAD", [])]:
        _write_ref(folder, change)
    for key in (key for key in new if key.startswith("refs/heads/") or key.endswith("HEAD")):
        before = commit_at(old, key)
        after = commit_at(new, key)
        if after and before != after and not key.startswith(("refs/remotes/", "refs/tags/")):
            _log(folder, key, before or "0" * len(after), after)
    if "stash" in by_kind:
        _write_stash(folder, by_kind["stash"], store)
    for key, _, after in by_kind.get("operation", []):
        for name in operation_files(folder.files(), parse_key(key).prefix):
            folder.remove(name)
        for name, text in json.loads(store.read(after)).items() if after else ():
            folder.write(name, text.encode("latin-1"))
    for change in deleted:
        if change not in in_the_way:
            _write_ref(folder, change)


def _write_ref(folder: GitFolder, change: Difference) -> None:
    name, before, after = change

    def check() -> None:
        now = os.fsdecode(folder.read(name)).strip()
        if (now or refs_of({"packed-refs": folder.read("packed-refs")}).get(name)) != before:
            raise OSError(0, f"{name} was moved just now")

    if after:
        with folder.replacing(name) as content:
            check()
            content += os.fsencode(after) + b"\n"
        return
    with folder.locked(name):
        check()
        line = re.compile(rb"(?m)^\w+ %b\n(\^\w+\n)?" % re.escape(os.fsencode(name)))
        if line.search(folder.read("packed-refs")):
            with folder.replacing("packed-refs") as content:
                content += line.sub(b"", folder.read("packed-refs"))
        folder.remove(name)
    folder.remove_empty_folders(name)
    folder.remove(f"logs/{name}")


def _log(folder: GitFolder, key: str, before: str, after: str) -> None:
    prefix = parse_key(key).prefix
    line = f"{before} {after} Corral <corral@localhost> {int(time.time())} +0000\tcorral: moved\n"
    folder.append(f"{prefix}logs/{key.removeprefix(prefix)}", line.encode())


def _write_index(folder: GitFolder, prefix: str, changes: list[Difference]) -> None:
    """Only paths, modes, object names and flags are taken over, and never a command's own bytes."""
    name = f"{prefix}index"
    files = folder.files()
    paths = {os.fsencode(parse_key(change.key).path): change.after for change in changes}
    entries = [entry for entry in index_entries(files, prefix) if entry.path not in paths]
    entries += [entry for path, value in paths.items() for entry in entries_in(path, value)]
    with folder.replacing(name, like=folder.stamps.get(name)) as content:
        if folder.read(name) != files.get(name, b""):
            raise OSError(0, "the index was changed just now")
        content += index_bytes(entries, hash_name_of(files))


def entries_in(path: bytes, value: str | None) -> Iterable[IndexEntry]:
    for stage in value.split(",") if value else ():
        mode, name, flags = stage.split()
        yield IndexEntry(path, int(mode, 8), bytes.fromhex(name), int(flags, 16))


def _write_stash(folder: GitFolder, changes: list[Difference], store: Store) -> None:
    """The stash is the log of its ref. Entries that the user has added meanwhile stay."""
    with folder.replacing("logs/refs/stash") as log:
        rows = [line.split(b" ", 2)[1:] for line in folder.read("logs/refs/stash").splitlines()]
        changed = {change.key.removeprefix("stash:").encode(): change.after for change in changes}
        rows = [row for row in rows if row[0] not in changed]
        rows += [[commit, store.read(rest)] for commit, rest in changed.items() if rest]
        rows.sort(key=lambda row: int(row[1].partition(b"\t")[0].split()[-2]))
        top = b""
        for commit, rest in rows:
            log += b"%b %b %b\n" % (top or b"0" * len(commit), commit, rest)
            top = commit
    old_top = refs_of(folder.files()).get("refs/stash")
    _write_ref(folder, Difference("refs/stash", old_top, top.decode() or None))
