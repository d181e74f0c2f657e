"""File locks, which the system releases when their holder dies."""

import sys
import time
from typing import IO

_POLL_SECONDS = 0.02


def lock(file: IO[bytes], wait_seconds: float = 0) -> bool:
    """Take the file's lock, which lasts until it is closed. Returns whether that worked."""
    deadline = time.monotonic() + wait_seconds
    while not _try_lock(file):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**31 - 2)  # far past the end, as Windows keeps readers out of locked bytes
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
