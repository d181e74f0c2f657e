"""Keeps a change in the workspace from reaching other places through a hard link.

uv, pnpm and conda link installed files to one cache for the whole machine. A write to such a file
would change every project, so its name in the workspace first gets a copy of its own.
"""

import contextlib
import functools
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import config
from workspace.file_times import TICK_NS
from workspace.files.atomic import temporary_name
from workspace.files.copying import copy_file
from workspace.links import is_real_folder
from workspace.user_folders import state_home

HELD = "held"  # in a workspace's state folder: undo's links to its files, each named by its inode

CountLinks = Callable[[os.stat_result], int]


def count_held_links(home: Path) -> CountLinks:
    """Counts the links to a file that undo holds, for any workspace."""
    folders = functools.cache(lambda: list(home.glob("workspaces/*")))

    def count(file: os.stat_result) -> int:
        found = 0
        for folder in folders():
            with contextlib.suppress(OSError):
                found += os.path.samestat(os.lstat(f"{folder}/{HELD}/{file.st_ino}"), file)
        return found

    return count


class OutsideNames:
    """Tells whether a file has a name outside the workspace. Undo's own links do not count."""

    def __init__(self, root: Path, undos_links: CountLinks | None = None) -> None:
        self._root = root
        self._undos_links = undos_links or count_held_links(state_home())
        self._paths: dict[int, list[str]] = {}  # by inode
        self._listed_at = 0

    def exist_for(self, file: os.stat_result) -> bool:
        if file.st_nlink == 1 or not stat.S_ISREG(file.st_mode):
            return False
        names = file.st_nlink - self._undos_links(file)
        return names > 1 and names > self._count_inside(file)

    def _count_inside(self, file: os.stat_result) -> int:
        if file.st_ctime_ns > self._listed_at - TICK_NS:  # it may have got a name since
            self._listed_at = time.time_ns()
            self._paths = defaultdict(list)
            for entry in _files_in(self._root):
                self._paths[entry.inode()].append(entry.path)
        count = 0
        for path in self._paths.get(file.st_ino, ()):
            with contextlib.suppress(OSError):
                count += os.path.samestat(os.lstat(path), file)
        return count


def make_private(root: Path, path: str, inode: int, mode: int | None = None) -> None:
    """Put a copy in the file's place. Raises OSError."""
    with _opened_parent(root, path) as (folder, name):
        temporary = os.path.join(os.path.dirname(name), temporary_name())
        copy_file(name, temporary, inode, folder)
        try:
            if mode is not None:
                _set_mode(temporary, mode, folder)
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(temporary, dir_fd=folder)
            raise


def make_all_private(root: Path) -> None:
    """For commands whose writes cannot be watched. Raises OSError."""
    outside = OutsideNames(root)
    shared = {}
    for entry in _files_in(root):
        with contextlib.suppress(FileNotFoundError):
            if outside.exist_for(status := os.lstat(entry.path)):
                shared[Path(entry.path).relative_to(root).as_posix()] = status.st_ino
    for path, inode in shared.items():
        with contextlib.suppress(FileNotFoundError):
            make_private(root, path, inode)


def _files_in(root: Path) -> Iterator[os.DirEntry[str]]:
    """Git links its objects too, but never writes to one."""
    waiting = [str(root)]
    while waiting:
        try:
            entries = list(os.scandir(waiting.pop()))
        except OSError:
            continue
        for entry in entries:
            if not is_real_folder(entry):
                yield entry
            elif entry.name not in config.VERSION_CONTROL:
                waiting.append(entry.path)


@contextlib.contextmanager
def _opened_parent(root: Path, path: str) -> Iterator[tuple[int | None, str]]:
    """A descriptor and the name from there. No link is followed, as a command may plant one."""
    if os.open not in os.supports_dir_fd:
        yield None, f"{root}/{path}"
        return
    *folders, name = path.split("/")
    descriptor = os.open(root, os.O_RDONLY)
    try:
        for folder in folders:
            inner = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor, name
    finally:
        os.close(descriptor)


def _set_mode(name: str, mode: int, folder: int | None) -> None:
    descriptor = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)
