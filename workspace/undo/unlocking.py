"""Unlocks folders for a moment. Otherwise a script could hide its changes with chmod."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

TO_READ, TO_WRITE = 0o500, 0o700


@contextlib.contextmanager
def way_to(root: Path, path: str, access: int) -> Iterator[None]:
    """For a moment, open the folders above `path` that deny their owner this access."""
    unlocked: list[tuple[str, int]] = []
    try:
        with contextlib.suppress(OSError):  # gone, or someone else's: the caller will find out
            folder = str(root)
            for name in path.split("/"):
                mode = os.lstat(folder).st_mode
                if not stat.S_ISDIR(mode):  # never through a link
                    break
                if mode & access != access:
                    unlocked.append((folder, stat.S_IMODE(mode)))
                    os.chmod(folder, stat.S_IMODE(mode) | TO_WRITE)
                folder += f"/{name}"
        yield
    finally:
        for folder, mode in reversed(unlocked):
            with contextlib.suppress(OSError):
                os.chmod(folder, mode)
