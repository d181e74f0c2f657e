"""What stands at a path, and how that changed. None means that nothing stands there."""

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

import config
from workspace.secrets.protected import is_secret_file
from workspace.undo.store import Store


class Entry(NamedTuple):
    kind: str  # "file", "folder", "link", or "uncovered" for one of which there is no copy
    mode: int
    data: str  # a file's digest, a link's target, or why it is uncovered


class Change(NamedTuple):
    path: str  # relative, with "/"
    before: Entry | None
    after: Entry | None

    @property
    def is_uncovered(self) -> bool:
        return any(side and side.kind == "uncovered" for side in (self.before, self.after))

    @property
    def is_folder(self) -> bool:
        return all(side is None or side.kind == "folder" for side in (self.before, self.after))


def uncovered(reason: str) -> Entry:
    return Entry("uncovered", 0, reason)


def permissions(mode: int) -> int:
    # Windows keeps one bit, and makes up the others from a file's ending.
    return stat.S_IMODE(mode) & 0o666 if os.name == "nt" else stat.S_IMODE(mode)


def read_entry(
    path: str, store: Store, unlock: bool = False, durable: bool = False
) -> Entry | None:
    """Describe a path and store its content. `unlock` reads a file of ours whatever its mode."""
    try:
        status = os.lstat(path)
        mode = permissions(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            return Entry("link", 0, os.readlink(path))
        if stat.S_ISDIR(status.st_mode):
            return Entry("folder", mode, "")
        if not stat.S_ISREG(status.st_mode):
            return uncovered("special file")
        if status.st_size > config.MAX_UNDO_FILE_BYTES:
            return uncovered("too large")
        if is_secret_file(path):
            return uncovered("secret")
        if not unlock or mode & stat.S_IRUSR:
            return Entry("file", mode, store.add_file(path, durable))
        os.chmod(path, mode | stat.S_IRUSR)
        try:
            return Entry("file", mode, store.add_file(path, durable))
        finally:
            os.chmod(path, mode)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return uncovered("unreadable")


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """One change a path, from its first state to its last, without those that came to nothing."""
    net: dict[str, Change] = {}
    for change in changes:
        net[change.path] = net.get(change.path, change)._replace(after=change.after)
    return [
        each for _, each in sorted(net.items()) if each.before != each.after or each.is_uncovered
    ]


def changed_files(changes: Iterable[Change]) -> list[str]:
    return [change.path for change in net_changes(changes) if not change.is_folder]
