"""Keeps the bytecode of the model's Python commands outside the workspace.

Without a cache, each command would compile its libraries again. In __pycache__, the bytecode
would count among the command's changes.
"""

import contextlib
import os
from pathlib import Path

from sandbox.places import is_within


def bytecode_variables(cache: Path, root: Path, seen_at: str) -> dict[str, str]:
    """Makes the cache ready for a command, and returns the variables that lead Python to it.

    `seen_at` is the path at which the command sees `root`.
    """
    with contextlib.suppress(OSError):
        _remove_outdated(cache, root, seen_at)
    return {
        "PYTHONPYCACHEPREFIX": str(cache),
        "PYTHONDONTWRITEBYTECODE": "",
        "PIP_COMPILE": "false",  # or it would list files of this cache as part of a package
    }


def _remove_outdated(cache: Path, root: Path, seen_at: str) -> None:
    """Python misses an edit that keeps a file's size and falls in the same second as the last.

    Commands can write in the cache, so no link in it is followed.
    """
    for path, folders, files, descriptor in os.fwalk(cache):
        sources = path.removeprefix(str(cache))
        if is_within(sources, [seen_at]):
            sources = f"{root}{sources.removeprefix(seen_at)}"
            folders[:] = [name for name in folders if name != "site-packages"]
        else:
            folders[:] = [name for name in folders if is_within(seen_at, [f"{sources}/{name}"])]
            continue
        for name in files:
            with contextlib.suppress(OSError):
                compiled_at = os.stat(name, dir_fd=descriptor, follow_symlinks=False).st_mtime
                changed_at = os.stat(f"{sources}/{name.partition('.')[0]}.py").st_ctime
                if int(changed_at) >= int(compiled_at):
                    os.unlink(name, dir_fd=descriptor)
