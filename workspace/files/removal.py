"""Removes a folder of ours in which a command has been at work."""

import contextlib
import os
import shutil
from pathlib import Path

from workspace.links import is_link


def remove_tree(folder: Path | str) -> None:
    """Follows no link, and gets past folders that were left without permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not is_link(folder):
        for parent, names, files in os.walk(folder):
            names[:] = [name for name in names if not is_link(os.path.join(parent, name))]
            # Windows also refuses to delete a read-only file, and git makes many.
            to_unlock = names + files if os.name == "nt" else names
            for name in to_unlock:
                if not is_link(path := os.path.join(parent, name)):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
