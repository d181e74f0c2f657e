"""Tells the changes that commands made from those that the person made at the same time."""

import contextlib
import os
import signal
import stat
import sys
from enum import Enum, auto
from pathlib import Path

from runs.saved.entries import folders_above
from sandbox.write_watch import Writes, WriteWatch
from undo.generated_files import Written
from workspace.files.stamps import Stamp

_WRITE_NS = 250_000_000  # most programs have written a file this soon after they opened it


class Author(Enum):
    COMMAND = auto()
    OTHER = auto()  # the person, or a program of theirs
    UNSURE = auto()


class Authorship:
    """Covers the time from one look at the workspace to the next."""

    def __init__(self, root: Path, watch: WriteWatch | None) -> None:
        self._root = root
        self._watch = watch
        self._writes = Writes()
        self._late = Writes()  # asked for during the latest look, and perhaps made only after it
        self._was_open: set[str] = set()
        self.open_files: set[str] = set()  # those that jobs have open for writing
        self._is_known = False

    @property
    def outside(self) -> set[str]:
        return self._writes.outside

    def begin(self, has_jobs: bool) -> None:
        """Just before the first look. What was written until now is in that look."""
        self.before_look(has_jobs, expects_command=False, is_watched=False)
        self._late = Writes()

    def before_look(self, has_jobs: bool, expects_command: bool, is_watched: bool) -> None:
        self._writes = writes = self._late.followed_by(self._take())
        # A command that did not come through the watch, such as a hook, went unseen.
        self._is_known = is_watched and (writes.commands > 0 or not expects_command)
        self._was_open = self.open_files
        paths = {*self._was_open, *writes.opened} if has_jobs else ()
        self.open_files = {path for path in paths if _is_open_for_writing(self._root / path)}

    def written(self) -> Written | None:
        """All that commands may have changed in place, if that is known."""
        writes = self._writes
        if not (self._is_known and writes.is_complete):
            return None
        return Written({*writes.times, *self._was_open}, writes.inodes)

    def after_look(self) -> None:
        self._late = self._take()
        self._writes = self._writes.followed_by(self._late)
        self._is_known &= self._writes.is_complete

    def of(self, path: str, old: Stamp | None, new: Stamp | None) -> Author:
        if not self._is_known:
            return Author.UNSURE
        writes = self._writes
        stays_open = path in self._was_open and (not new or not old or new.inode == old.inode)
        if stays_open or (new and stat.S_ISSOCK(new.mode)):  # bind() makes those unreported
            return Author.COMMAND
        moved = 0
        if writes.moves:
            moved = max(writes.moves.get(each, 0) for each in (path, *folders_above(path)))
        latest = max(
            moved, writes.times.get(path, 0), writes.inodes.get(new.inode if new else 0, 0)
        )
        if not latest:
            return Author.OTHER
        if new is None or not stat.S_ISREG(new.mode):
            return Author.COMMAND
        as_it_was = old.modified if old else 0
        was_saved_before = not moved and writes.opened.get(path, as_it_was) != as_it_was
        was_saved_after = new.modified > latest + _WRITE_NS and path not in self.open_files
        return Author.UNSURE if was_saved_before or was_saved_after else Author.COMMAND

    def _take(self) -> Writes:
        return self._watch.take() if self._watch else Writes()


def _is_open_for_writing(place: Path) -> bool:
    """By any process. Linux grants no lease on such a file."""
    if sys.platform != "linux":
        return False
    import fcntl

    with contextlib.suppress(OSError):
        if not stat.S_ISREG(os.lstat(place).st_mode):
            return False
        descriptor = os.open(place, os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the usual one would end us
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
