"""What stands at a path, and how that changed. None means that nothing stands there."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import config
from runs.saved.store import Store
from workspace.links import mode_of
from workspace.secrets.protected import is_secret_file, is_secret_folder

_DIGEST = re.compile("[0-9a-f]{64}")


class Entry(NamedTuple):
    """The kinds, and what `data` holds for each.

    file, secret   its name in the store. A secret file is kept, but never shown
    folder         nothing
    link           its target
    generated      a folder of build output or dependencies: nothing, or in older runs a fingerprint
    uncovered      why there is no copy
    """

    kind: str
    mode: int
    data: str


class Change(NamedTuple):
    path: str  # relative, with "/"
    before: Entry | None
    after: Entry | None

    @property
    def is_uncovered(self) -> bool:
        return any(side and side.kind == "uncovered" for side in (self.before, self.after))

    @property
    def is_generated(self) -> bool:
        return any(side and side.kind == "generated" for side in (self.before, self.after))

    @property
    def is_folder(self) -> bool:
        return all(side is None or side.kind == "folder" for side in (self.before, self.after))


def uncovered(reason: str) -> Entry:
    return Entry("uncovered", 0, reason)


TOO_LARGE = uncovered("too large")
NOT_KEPT = uncovered("there was no copy of it")
GENERATED = Entry("generated", 0, "")
# These stand for new files that undo must not delete, as it cannot restore where they came from.
ONLY_COPY = uncovered("it may be the only copy")
FROM_GENERATED = uncovered("it was moved out of a generated folder")


def why_uncovered(path: str, entry: Entry) -> str:
    """In words for the person. A .git is saved as "ignored", which would mislead."""
    return (
        "a repository's own folder"
        if os.path.basename(path) in config.VERSION_CONTROL
        else entry.data
    )


def permissions(mode: int) -> int:
    if os.name == "nt":  # it keeps one bit, and makes up the others from a file's ending
        return 0o666 if mode & stat.S_IWUSR else 0o444
    return stat.S_IMODE(mode)


def kind_of(entry: Entry | None) -> str | None:
    return entry.kind if entry else None


def read_entry(
    root: Path,
    path: str,
    store: Store,
    by_link: bool = False,  # keep a file by a hard link, not by a copy
    unlock: bool = False,  # read a file of ours whatever its mode
    durable: bool = False,
    may_be_secret: bool = True,  # nothing in a generated folder is, as none of it is ever shown
) -> Entry | None:
    """Describe a path, and keep its content in the store."""
    place = f"{root}/{path}"
    try:
        status = os.lstat(place)
        mode = permissions(status.st_mode)
        if stat.S_ISLNK(mode_of(status)):
            return Entry("link", 0, os.readlink(place))
        if stat.S_ISDIR(status.st_mode):
            return Entry("folder", mode, "")
        if not stat.S_ISREG(status.st_mode):
            return uncovered("special file")
        is_secret = may_be_secret and (
            is_secret_file(place) or any(map(is_secret_folder, path.split("/")[:-1]))
        )
        kind = "secret" if is_secret else "file"
        add = store.add_secret if is_secret else store.add_file
        if by_link:
            name = store.add_link(place, status)
            return Entry(kind, mode, name) if name else TOO_LARGE
        if not unlock or mode & stat.S_IRUSR:
            return Entry(kind, mode, add(place, durable))
        os.chmod(place, mode | stat.S_IRUSR)
        try:
            return Entry(kind, mode, add(place, durable))
        finally:
            os.chmod(place, mode)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return uncovered("unreadable")


def change_from(path: str, before: list[Any] | None, after: list[Any] | None) -> Change:
    if not isinstance(path, str) or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(path)
    return Change(path, _entry_from(before), _entry_from(after))


def _entry_from(row: list[Any] | None) -> Entry | None:
    if row is None:
        return None
    entry = Entry(*row)
    well_typed = isinstance(entry.mode, int) and isinstance(entry.data, str)
    is_name = entry.kind in ("file", "secret") or (entry.kind == "generated" and entry.data)
    if not well_typed or (is_name and not _DIGEST.fullmatch(entry.data)):
        raise ValueError(row)
    return entry


def in_stages(change: Change) -> list[Change]:
    """A folder replaces a file in two steps. Both are recorded, as a kill can fall between them."""
    path, before, after = change
    if (
        before
        and after
        and before.kind != after.kind
        and not change.is_uncovered
        and {before.kind, after.kind} & {"folder", "generated"}
    ):
        return [Change(path, before, None), Change(path, None, after)]
    return [change]


def folders_above(path: str) -> Iterator[str]:
    """The nearest comes first, and the workspace itself, "", last."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def is_among(path: str, places: Collection[str]) -> bool:
    """Whether it is one of them, or lies below one."""
    return path in places or any(folder in places for folder in folders_above(path))


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """One change a path, from its first state to its last, without those that came to nothing."""
    net: dict[str, Change] = {}
    for change in changes:
        net[change.path] = net.get(change.path, change)._replace(after=change.after)
    return [
        each
        for _, each in sorted(net.items())
        if each.before != each.after or each.is_uncovered or each.is_generated
    ]


def changed_files(changes: Iterable[Change]) -> list[str]:
    return [change.path for change in net_changes(changes) if not change.is_folder]


class Difference(NamedTuple):
    """A change in git. undo/git/state.py lists the keys."""

    key: str
    before: str | None
    after: str | None
