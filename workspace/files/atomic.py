"""Replaces a file in one step, so that a crash or a full disk leaves the old one whole."""

import contextlib
import fnmatch
import glob
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_TEMPORARY = ".corral-{}.tmp"
_RANDOM_BYTES = 6
_COPYFILE_ACL_AND_XATTR = 1 | 4


def write_atomically(
    path: Path,
    chunks: Iterable[bytes],
    mode: int,
    durable: bool = True,
    last_check: Callable[[], None] | None = None,  # may raise, just before the file is replaced
) -> None:
    with replacing(path, last_check) as temporary:
        with open(temporary, "xb", opener=open_private) as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _copy_ownership(path, temporary)
        os.chmod(temporary, mode)
    if path.suffix == ".py":
        _drop_stale_bytecode(path)


@contextlib.contextmanager
def replacing(path: Path, last_check: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a temporary name beside `path`. What is made there then replaces `path`."""
    temporary = path.with_name(temporary_name())
    try:
        yield temporary
        if last_check:
            last_check()
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def open_private(path: str, flags: int) -> int:
    """An `opener` that makes files which their owner alone can read."""
    return os.open(path, flags, 0o600)


def temporary_name() -> str:
    return _TEMPORARY.format(os.urandom(_RANDOM_BYTES).hex())


def is_temporary(name: str) -> bool:
    return name.startswith(".corral-") and name.endswith(".tmp")


def remove_leftovers(folder: str) -> None:
    """Remove the temporary files of writes that were killed."""
    with contextlib.suppress(OSError):
        pattern = _TEMPORARY.format("[0-9a-f]" * 2 * _RANDOM_BYTES)
        for name in fnmatch.filter(os.listdir(folder), pattern):
            os.unlink(f"{folder}/{name}")


def usual_mode(widest: int) -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return widest & ~umask


def _copy_ownership(old: Path, new: Path) -> None:
    """Keep the owner, group and extended attributes, as far as we are allowed to."""
    if not hasattr(os, "chown") or os.path.islink(old) or not os.path.exists(old):
        return
    status = old.stat()
    for owner in (-1, status.st_uid):
        with contextlib.suppress(OSError):
            os.chown(new, owner, status.st_gid)
    if sys.platform == "darwin":  # Python has no functions for them there
        import ctypes

        ctypes.CDLL(None).copyfile(bytes(old), bytes(new), None, _COPYFILE_ACL_AND_XATTR)
    elif hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(old):
                os.setxattr(new, name, os.getxattr(old, name))


def _drop_stale_bytecode(source: Path) -> None:
    """Python trusts bytecode whose source has the same size and the same whole second."""
    cache = source.with_name("__pycache__")
    if cache.is_symlink():
        return
    with contextlib.suppress(OSError):
        status = source.stat()
        stamp = struct.pack("<II", int(status.st_mtime) % 2**32, status.st_size % 2**32)
        for compiled in filter(Path.is_file, cache.glob(f"{glob.escape(source.stem)}.*.pyc")):
            with compiled.open("rb") as file:
                stale = file.read(16)[8:] == stamp
            if stale:
                compiled.unlink()
