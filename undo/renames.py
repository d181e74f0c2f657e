"""Tells which of the deleted and created files are one file under two names."""

from collections import defaultdict
from collections.abc import Callable

import config
from runs.saved.entries import Change, Entry, kind_of


def find_renames(changes: list[Change], read: Callable[[Entry], bytes | None]) -> dict[str, Change]:
    """By each new path, the deletion that it came from. As in git, half must be the same."""
    deleted = [c for c in changes if kind_of(c.before) == "file" and not c.after]
    created = {
        c.path: c.after for c in changes if c.after and c.after.kind == "file" and not c.before
    }
    if not deleted or not created:
        return {}
    renames: dict[str, Change] = {}
    taken: set[str] = set()
    for key in (lambda path, entry: (entry.data, _name(path)), lambda path, entry: entry.data):
        sources = defaultdict(list)
        for change in reversed(deleted):
            if change.path not in taken:
                sources[key(change.path, change.before)].append(change)
        for path, entry in created.items():
            if path not in renames and (found := sources[key(path, entry)]):
                renames[path] = found.pop()
                taken.add(renames[path].path)

    def lines(entry: Entry | None) -> set[bytes]:
        return set(((entry and read(entry)) or b"").splitlines())

    most = config.MAX_FILES_COUNTED
    old = {c: lines(c.before) for c in [c for c in deleted if c.path not in taken][:most]}
    for path in [path for path in created if path not in renames][:most] if old else ():
        new = lines(created[path])
        shares = {c: len(new & was) / max(len(new), len(was), 1) for c, was in old.items()}
        if shares and shares[best := max(shares, key=shares.__getitem__)] >= 0.5:
            renames[path] = best
            del old[best]
    return renames


def _name(path: str) -> str:
    return path.rpartition("/")[2]
