"""Says what the policy allows for a held file. Runs in the supervisor."""

import errno
import os

from sandbox.landlock.lookup import Entry, Held
from sandbox.seccomp.attempt_writer import Places

Inode = tuple[int, int]  # a device, and a number on it


class Denied(PermissionError):
    def __init__(self, kind: str, target: str, number: int = errno.EACCES) -> None:
        """`kind` and `target` are those of the Attempt that the person is told of."""
        super().__init__(number, os.strerror(number))
        self.kind = kind
        self.target = target


class Guard:
    """Guarded places are the hidden and the read-only ones.

    Neither they nor the folders above them can be moved. So their paths stay true, also for the
    brokers of other commands that run at the same time.
    """

    def __init__(
        self, read: list[str], write: list[str], read_only: list[str], hide: dict[str, str]
    ) -> None:
        self._open = Places(read + write)
        self._writable = Places(write)
        guarded = [*read_only, *hide]
        self._guarded = Places(list(map(_plain, guarded)))
        self._hidden = Places(list(map(_plain, hide)))
        self._stand_ins = {_plain(place): shown for place, shown in hide.items()}
        self._above_guarded: dict[str, str] = {}
        for place in guarded:
            folder = _plain(place)
            while (folder := os.path.dirname(folder)) not in self._above_guarded:
                self._above_guarded[folder] = place
        self._terminals: dict[int, int] = {}  # by device number, a descriptor that holds each
        # A hard link, a second mount or a short name such as GIT~1 gives a place another path.
        inodes = {place: inode for place in guarded if (inode := _hold_for_good(place))}
        self._guarded_inodes = set(inodes.values())
        self._hidden_inodes = {inodes[place]: hide[place] for place in hide if place in inodes}
        self._hidden_folders = {inodes[p] for p in hide if p in inodes and os.path.isdir(p)}

    def stand_in_for(self, file: Held) -> str | None:
        """None if it is not hidden. Else the file that is shown instead, or "" for nothing."""
        if (path := _plain(file.path)) in self._hidden:
            return self._stand_ins.get(path, "")
        if _lies_in(file.path, self._hidden_folders):
            return ""
        return self._hidden_inodes.get((file.status.st_dev, file.status.st_ino))

    def can_change(self, file: Held) -> bool:
        if file.has_no_place:
            return True
        return self._is_writable(file.path) and self.stand_in_for(file) is None

    def require_changeable(self, file: Held) -> None:
        if not self.can_change(file):
            raise Denied("write", file.path)

    def require_creatable(self, entry: Entry) -> None:
        if not self._is_writable(entry.path):
            # As in the kernel, this error comes first. `mkdir -p` relies on that.
            raise OSError(errno.EEXIST, "") if entry.exists() else Denied("write", entry.path)

    def require_removable(self, entry: Entry) -> None:
        if not self._is_writable(entry.path):
            raise Denied("write", entry.path) if entry.exists() else OSError(errno.ENOENT, "")

    def require_movable(self, entry: Entry) -> None:
        """For both ends of a rename."""
        if not self._is_writable(entry.path):
            raise Denied("write", entry.path)
        if guarded := self._above_guarded.get(_plain(entry.path)):
            raise Denied("write", guarded)

    def require_reachable(self, socket: Held) -> None:
        if socket.path not in self._open or self.stand_in_for(socket) is not None:
            raise Denied("socket", socket.path)

    def add_terminal(self, path: str) -> None:
        """One that the command has just made."""
        held = os.open(path, os.O_PATH)
        device = os.fstat(held).st_rdev
        if device in self._terminals:
            os.close(self._terminals[device])
        self._terminals[device] = held

    def is_own_terminal(self, device: int) -> bool:
        """Once it is closed, its number can go to a new terminal of the user's."""
        return device in self._terminals and os.fstat(self._terminals[device]).st_nlink > 0

    def _is_writable(self, path: str) -> bool:
        if path not in self._writable or _plain(path) in self._guarded:
            return False
        return not _lies_in(path, self._guarded_inodes)


def _hold_for_good(path: str) -> Inode | None:
    """So that no new file can get its number."""
    try:
        status = os.fstat(os.open(path, os.O_PATH))
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _lies_in(path: str, inodes: set[Inode]) -> bool:
    while inodes and path:
        try:
            status = os.lstat(path)
            if (status.st_dev, status.st_ino) in inodes:
                return True
        except OSError:  # it is yet to be made
            pass
        path = path.rpartition("/")[0]
    return False


def _plain(path: str) -> str:
    """Some file systems ignore case. The kernel marks the path of a file that was replaced."""
    return path.removesuffix(" (deleted)").casefold()
