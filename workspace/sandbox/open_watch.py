"""Tells whether a command opened a hidden file, by watching the empty one that stands for it."""

import ctypes
import os
import struct
import weakref
from collections.abc import Callable, Iterable

_IN_OPEN, _IN_ONESHOT = 0x20, 1 << 31
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of a name


class OpenWatch:
    """One serves a whole run, as closing an inotify instance is slow."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._inotify >= 0:
            weakref.finalize(self, os.close, self._inotify)

    def watch(self, paths: Iterable[str]) -> Callable[[], bool]:
        """The function says whether one has been opened since. In doubt, it says yes."""
        self._opened()
        add_watch, wanted = self._libc.inotify_add_watch, ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        watches = {add_watch(self._inotify, os.fsencode(path), wanted) for path in paths}
        return lambda: -1 in watches or bool(watches & self._opened())

    def _opened(self) -> set[int]:
        try:
            events = os.read(self._inotify, 2**16)
        except OSError:
            return set()
        # Our files and folders have nothing inside, so no event carries a name.
        return {watch for watch, kind, _, _ in _EVENT.iter_unpack(events) if kind & _IN_OPEN}
