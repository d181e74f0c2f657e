"""Keeps the bytecode of the model's Python commands outside the workspace.

Without a cache, each command would compile its libraries again. In __pycache__, the bytecode
would count among the command's changes.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from sandbox.places import is_within
from sandbox.python import installation_folders

_BYTECODE = "__pycache__"
_NOT_WALKED = (_BYTECODE, "site-packages", "test", "tests")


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


def libraries_of(python: str, root: Path) -> list[Path]:
    """The folders from which that Python imports: its own library, and the installed packages."""
    places = [Path(python).parent.parent / "lib", *map(Path, installation_folders(python, root))]
    found = [each for place in dict.fromkeys(places) for each in place.glob("python3*/")]
    return [*(each / "site-packages" for each in found), *found]


def link_installed_bytecode(cache: Path, library: Path, seen_at: str) -> Iterator[None]:
    """Lets Python use what the installer has compiled. Otherwise it compiles each library anew.

    It pauses after each folder. Commands can write in the cache, so no link in it is followed.
    """
    cache.mkdir(exist_ok=True)
    for folder, subfolders, _ in os.walk(library):
        seen = seen_at + folder.removeprefix(str(library))
        has_bytecode = _BYTECODE in subfolders
        subfolders[:] = [name for name in subfolders if name not in _NOT_WALKED]
        if has_bytecode:
            with _opened_below(cache, seen) as mirror:
                try:
                    os.symlink(f"{seen}/{_BYTECODE}", _BYTECODE, dir_fd=mirror)
                except FileExistsError:  # an earlier run has been here
                    if folder != str(library):
                        subfolders.clear()
                    continue
                for name in os.listdir(f"{folder}/{_BYTECODE}"):
                    with contextlib.suppress(FileExistsError):  # a short link takes no disk block
                        os.symlink(f"{_BYTECODE}/{name}", name, dir_fd=mirror)
        yield


@contextlib.contextmanager
def _opened_below(cache: Path, path: str) -> Iterator[int]:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(cache, flags)
    try:
        for name in filter(None, path.split("/")):
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            above = folder
            folder = os.open(name, flags, dir_fd=above)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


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
