"""Unlocks folders for a moment. Otherwise a command could hide its changes with chmod."""

import contextlib
import os
import stat
from pathlib import Path

from runs.saved.entries import folders_above
from workspace.links import mode_of

TO_READ = 0o500
TO_WRITE = 0o700


class OpenFolders:
    """Opens folders that deny their owner `access`, and shuts them again at the end of a block.

    Each folder is looked at once, so that a deep tree costs no more than a flat one.
    """

    def __init__(self, root: Path, access: int) -> None:
        self._root = root
        self._access = access
        self._open: set[str] = set()
        self.modes: dict[str, int] = {}  # what each folder is set to at the end

    def __enter__(self) -> "OpenFolders":
        return self

    def __exit__(self, *failure: object) -> None:
        for folder in sorted(self.modes, reverse=True):  # what is inside comes first
            with contextlib.suppress(OSError):
                os.chmod(f"{self._root}/{folder}", self.modes[folder])

    def reaches(self, path: str) -> bool:
        """Open the way to a path. False if a folder on it is missing, or is a link."""
        unseen = []
        for folder in folders_above(path):
            if folder in self._open:
                break
            unseen.append(folder)
        for folder in reversed(unseen):
            try:
                mode = mode_of(os.lstat(f"{self._root}/{folder}"))
            except OSError:
                return False
            if not stat.S_ISDIR(mode):
                return False
            if mode & self._access != self._access:
                self.modes.setdefault(folder, stat.S_IMODE(mode))
                with contextlib.suppress(OSError):  # someone else's: the caller will find out
                    os.chmod(f"{self._root}/{folder}", stat.S_IMODE(mode) | TO_WRITE)
            self._open.add(folder)
        return True

    def forget(self, folder: str) -> None:
        """For a folder that has been removed."""
        self._open.discard(folder)
        self.modes.pop(folder, None)
