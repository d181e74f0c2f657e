"""Temporary folders that do not pile up, even when Corral is killed."""

import contextlib
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from workspace.files.removal import remove_tree

_PREFIX = "corral-run-"


class TemporaryFolder:
    """It is locked while in use, so an unlocked one is a killed run's, and is removed."""

    def __init__(self, parent: Path | None = None) -> None:
        new = Path(tempfile.mkdtemp(prefix="corral-new-", dir=parent)).resolve()
        lock = None
        with contextlib.suppress(OSError):
            lock = _lock(new)
        # It gets its name only now, or another run could take it for abandoned.
        self.path = new.rename(new.with_name(new.name.replace("corral-new-", _PREFIX)))
        self.remove = weakref.finalize(self, _remove, self.path, lock)
        for other in new.parent.glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError):
                _remove(other, _lock(other))

    @contextlib.contextmanager
    def scratch(self, at: Path | None = None) -> Iterator[Path]:
        """A new folder inside this one. This one lasts at least until the block ends."""
        if at:
            at.mkdir(0o700)
        folder = at or Path(tempfile.mkdtemp(prefix="", dir=self.path))
        try:
            yield folder
        finally:
            remove_later(folder)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *failure: object) -> None:
        self.remove()


def remove_later(folder: Path) -> None:
    """Removing a folder is slow, so a command's result does not wait. Its name is free at once."""
    try:
        folder = folder.rename(folder.with_name(f"removed-{os.urandom(8).hex()}"))
    except FileNotFoundError:
        return
    except OSError:  # as on Windows, while a file in it is open
        pass
    threading.Thread(target=remove_tree, args=(folder,), daemon=True).start()


def _lock(folder: Path) -> int:
    if sys.platform == "win32":
        raise OSError("Windows cannot lock a folder")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.getuid():
            raise PermissionError("it is another user's")
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path, lock: int | None) -> None:
    remove_tree(folder)
    if lock is not None:
        os.close(lock)
