"""Finds the programs that we run unconfined, none of which may come from the workspace."""

import os
import shutil
from pathlib import Path


def trusted_path(root: Path) -> str:
    """PATH, less its relative folders and those in the workspace."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(f for f in folders if os.path.isabs(f) and _is_outside(f, root))


def find_program(name: str, root: Path) -> str | None:
    for folder in filter(None, trusted_path(root).split(os.pathsep)):
        found = shutil.which(name, path=folder)
        if found and os.path.isabs(found) and _is_outside(found, root):
            return found
    return None


def _is_outside(path: str, root: Path) -> bool:
    return not Path(os.path.realpath(path)).is_relative_to(root)
