"""Removes a folder of ours in which a command has been at work."""

import contextlib
import os
import shutil
from pathlib import Path


def remove_tree(folder: Path | str) -> None:
    """Follows no link, and gets past folders that were left without permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
