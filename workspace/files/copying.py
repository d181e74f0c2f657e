"""Copies a file, by a clone where the file system has those. A clone takes no time and no room."""

import contextlib
import os
import shutil
import stat
import sys

_FICLONE = 0x40049409
_MACOS_AT_FDCWD = -2
_BLOCK_BYTES = 2**20
_BINARY = getattr(os, "O_BINARY", 0)
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # in case a named pipe has taken the file's place


def copy_file(
    source: str,
    target: str,
    inode: int,  # that the source must still have
    folder: int | None = None,  # the descriptor from which both names start
    must_clone: bool = False,
) -> None:
    """The copy gets the source's time and mode. Raises OSError, and then leaves no copy."""
    descriptor = os.open(source, os.O_RDONLY | _BINARY | _NO_FOLLOW | _NO_WAIT, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(source)
        if sys.platform == "darwin" and _clone_on_macos(descriptor, target, folder):
            return
        _write_copy(descriptor, status, target, folder, must_clone)
    finally:
        os.close(descriptor)


def _write_copy(
    source: int, status: os.stat_result, target: str, folder: int | None, must_clone: bool
) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
    times = (status.st_atime_ns, status.st_mtime_ns)
    descriptor = os.open(target, flags, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as new, open(source, "rb", closefd=False) as old:
            if not _clone_on_linux(source, descriptor):
                if must_clone:
                    raise OSError("this file system has no clones")
                shutil.copyfileobj(old, new, _BLOCK_BYTES)
                new.flush()
            if sys.platform != "win32":
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, status.st_uid, status.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
                os.utime(descriptor, ns=times)
        if sys.platform == "win32":
            os.utime(target, ns=times)
    except BaseException:
        os.unlink(target, dir_fd=folder)
        raise


def _clone_on_linux(source: int, target: int) -> bool:
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def _clone_on_macos(source: int, target: str, folder: int | None) -> bool:
    import ctypes

    start = _MACOS_AT_FDCWD if folder is None else folder
    clone = getattr(ctypes.CDLL(None), "fclonefileat", None)
    return clone is not None and clone(source, start, os.fsencode(target), 0) == 0
