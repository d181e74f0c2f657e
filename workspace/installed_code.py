"""Tells the code in a folder of dependencies from the notes that tools keep there."""

import os
from pathlib import Path

_DATA_ENDINGS = (".json", ".log", ".txt", ".md", ".map", ".lock", ".tsbuildinfo", ".yaml", ".xml")
_PACKAGE_FILE = "package.json"  # it names the code that is loaded


def can_run_later(root: Path, path: str) -> bool:
    """`path` has changed. It ends with "/" if it is a folder that is empty, or lost an entry."""
    parts = path.rstrip("/").split("/")
    if "node_modules" not in parts[:-1]:
        return True
    # No package's name starts with a dot. Tools keep their caches in such folders.
    owner = parts[parts.index("node_modules") + 1]
    if not owner.startswith(".") or owner in (".bin", ".pnpm", ".store"):
        return True
    if path.endswith("/"):
        return False
    is_data = path.endswith(_DATA_ENDINGS) and parts[-1] != _PACKAGE_FILE
    return not is_data or os.access(root / path, os.X_OK)
