"""Says what the policy allows for a held file. Runs in the supervisor."""

import errno
import os

from sandbox.landlock.lookup import Entry, Held
from sandbox.seccomp.attempt_writer import Places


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
        # A hard link or a second mount gives a hidden file another path.
        self._hidden_inodes: dict[tuple[int, int], str] = {}
        for place, shown in hide.items():
            try:
                # It is held for good, or a new file could get its number.
                status = os.fstat(os.open(place, os.O_PATH))
            except OSError:
                continue
            self._hidden_inodes[status.st_dev, status.st_ino] = shown

    def stand_in_for(self, file: Held) -> str | None:
        """None if it is not hidden. Else the file that is shown instead, or "" for nothing."""
        if (path := _plain(file.path)) in self._hidden:
            return self._stand_ins.get(path, "")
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
        return path in self._writable and _plain(path) not in self._guarded


def _plain(path: str) -> str:
    """Some file systems ignore case. The kernel marks the path of a file that was replaced."""
    return path.removesuffix(" (deleted)").casefold()
