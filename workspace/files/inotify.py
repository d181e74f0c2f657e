"""Asks Linux whether anything has changed since the last scan, which can save the next one.

Each file has its own watch, so a write through a hard link counts too. In any doubt, the answer
is that something may have changed.
"""

import contextlib
import os
import re
import select
import sys
import time
import weakref
from collections.abc import Iterable
from pathlib import Path

RESCAN_SECONDS = 2  # an older scan is repeated before a command, even if inotify reports nothing
# Every event but a read. A write through a memory map shows only once its file is closed.
_EVENTS = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_DONT_FOLLOW = 0x2000000
# On others, such as NFS, FUSE or a virtual machine's shared folder, this kernel misses changes.
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class ChangeWatch:
    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        """Raises OSError where it cannot be relied on."""
        if sys.platform != "linux":
            raise OSError("only Linux has inotify")
        import ctypes

        self._root, self._libc = root, ctypes.CDLL(None)
        # The user's editor and servers need watches too, so we take a quarter at most.
        self._room = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
        self._watches: set[int] = set()
        self._unwatched, self._scanned_at, self._root_status = {"", *paths}, 0.0, os.stat(root)
        with contextlib.ExitStack() as stack:
            self._mounts = stack.enter_context(open("/proc/self/mountinfo", "rb", buffering=0))
            if (descriptor := self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
                raise OSError("inotify has no room for another user")
            self._events = stack.enter_context(open(descriptor, "rb", buffering=0))
            self.close = weakref.finalize(self, stack.pop_all().close)
        self._news = select.poll()
        self._news.register(self._events, select.POLLIN)
        self._news.register(self._mounts, select.POLLPRI)

    def is_quiet(self) -> bool:
        return (
            not self._unwatched
            and time.monotonic() - self._scanned_at < RESCAN_SECONDS
            and not self._news.poll(0)
            and self._root.exists()
            and os.path.samestat(os.stat(self._root), self._root_status)
        )

    def before_scan(self) -> None:
        """A scan can only vouch for what was being watched when it began."""
        self._scanned_at = 0.0
        with contextlib.suppress(OSError):
            if not os.path.samestat(status := os.stat(self._root), self._root_status):
                self._root_status = status
                self._unwatched.add("")
        if len(self._watches) + len(self._unwatched) <= self._room and self._is_all_local():
            self._unwatched = {path for path in self._unwatched if not self._add_watch(path)}
        else:
            self._unwatched.add("")
        while self._events.read(2**16):
            pass

    def after_scan(self, changed: Iterable[str]) -> None:
        """A path that has changed may be another file now, and so needs another watch."""
        self._unwatched.update(changed)
        self._scanned_at = time.monotonic()

    def _add_watch(self, path: str) -> bool:
        """Whether the path needs no further try. One that comes back counts as changed."""
        place = os.fsencode(os.path.join(self._root, path))
        watch = self._libc.inotify_add_watch(self._events.fileno(), place, _EVENTS | _DONT_FOLLOW)
        self._watches.add(watch)
        return watch >= 0 or not os.path.lexists(place)

    def _is_all_local(self) -> bool:
        self._mounts.seek(0)
        kinds = {}
        for place, kind in re.findall(rb"(?m)^(?:\S+ ){4}(\S+) .*? - (\S+)", self._mounts.read()):
            spelled = re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), place)
            kinds[Path(os.fsdecode(spelled))] = kind.decode()
        holder = next((kinds[each] for each in self._root.parents if each in kinds), "")
        inside = (kind for place, kind in kinds.items() if place.is_relative_to(self._root))
        return {kinds.get(self._root, holder), *inside} <= _LOCAL_FILE_SYSTEMS
