"""Recognises a workspace after it has been moved or renamed."""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

IDENTITY_FILE = "workspace"
_MAX_NAMES = 50


class WorkspaceIdentity(NamedTuple):
    path: str
    identity: list[int] | None = None  # device and inode, which a rename keeps
    names: list[str] | None = None  # of some of its entries, which even a copy keeps

    @classmethod
    def of(cls, root: Path) -> "WorkspaceIdentity":
        return cls(str(root), _identity(root), sorted(os.listdir(root))[:_MAX_NAMES])

    @classmethod
    def read(cls, state_folder: Path) -> "WorkspaceIdentity":
        with contextlib.suppress(OSError, ValueError, TypeError):
            return cls(**json.loads((state_folder / IDENTITY_FILE).read_bytes()))
        for journal in state_folder.glob("runs/*.jsonl"):  # each header has the path too
            with (
                contextlib.suppress(OSError, ValueError, LookupError, TypeError),
                journal.open("rb") as file,
            ):
                return cls(str(json.loads(file.readline(2**20))["workspace"]))
        return cls("")

    @property
    def is_gone(self) -> bool:
        return not os.path.isdir(self.path)

    def is_same_folder(self, root: Path) -> bool:
        """An inode's number is used again once it is free, so the names must fit too."""
        return self.identity == _identity(root) and self._names_fit(root)

    def has_moved_to(self, root: Path) -> bool:
        return self.identity == _identity(root) or (self.is_gone and self._names_fit(root))

    def _names_fit(self, root: Path) -> bool:
        names = self.names or []
        return 2 * sum(os.path.lexists(root / name) for name in names) >= len(names)


def _identity(root: Path) -> list[int]:
    status = root.stat()
    return [status.st_dev, status.st_ino]
