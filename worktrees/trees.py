"""Copies folders from a project that may be changing meanwhile."""

import errno
import os
import stat
from collections.abc import Callable
from pathlib import Path

from workspace.files.copying import copy_file
from workspace.links import is_link, is_real_folder
from worktrees.folder_kinds import is_rewritten_in_place

_NO_MORE_LINKS = (errno.EXDEV, errno.ENOTSUP, errno.ENOSYS)


class TreeCopier:
    def __init__(self, project: Path, while_waiting: Callable[[], None] = lambda: None) -> None:
        self._while_waiting = while_waiting
        self.project = project
        self._can_clone = True
        self.can_link = True
        self.unreadable: list[str] = []

    def copy_tree(self, source: str, target: str, shares: bool) -> None:
        """With `shares`, its files take no new room: they are clones, or else hard links."""
        self._while_waiting()
        os.mkdir(target)
        for entry in self.entries_in(source):
            place = f"{target}/{entry.name}"
            is_shared = shares and not is_rewritten_in_place(source, entry.name)
            if is_real_folder(entry):
                self.copy_tree(entry.path, place, is_shared)
            else:
                self.copy_entry(entry, place, is_shared)

    def copy_entry(self, entry: os.DirEntry[str], target: str, shares: bool) -> None:
        """A link or a file. A socket or a named pipe means nothing without its program."""
        try:
            if is_link(entry):
                make_link(link_target(entry.path, self.project), target, entry.is_dir())
            elif entry.is_file() and not (shares and self._share(entry, target)):
                copy_file(entry.path, target, os.lstat(entry).st_ino)
        except FileNotFoundError:
            return
        except PermissionError:
            self.unreadable.append(entry.path)

    def entries_in(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError):  # it has just gone
            return []
        except PermissionError:
            self.unreadable.append(folder)
            return []

    def _share(self, entry: os.DirEntry[str], target: str) -> bool:
        if self._can_clone:
            try:
                copy_file(entry.path, target, os.lstat(entry).st_ino, must_clone=True)
                return True
            except (FileNotFoundError, PermissionError):
                raise
            except OSError:
                self._can_clone = False
        if self.can_link:
            try:
                os.link(entry.path, target)
                return True
            except OSError as error:  # another user's file cannot be linked either
                self.can_link = error.errno not in _NO_MORE_LINKS
        return False


def link_target(link: str, project: Path, seen_at: str = "") -> str:
    """One that names the project by its whole path is made relative, so that it stays in a copy.

    `seen_at` is the link's path in the project, if it lies in a copy.
    """
    target = os.readlink(link)
    whole = target.removeprefix("\\\\?\\")  # as Windows spells a junction's
    if os.path.isabs(whole) and Path(whole).is_relative_to(project):
        return os.path.relpath(whole, os.path.dirname(seen_at or link))
    return target


def make_link(target: str, place: str, is_to_folder: bool) -> None:
    try:
        os.symlink(target, place, is_to_folder)
    except OSError as error:
        if os.name != "nt":
            raise
        raise PermissionError(place) from error  # Windows allows links only to some users


def folder_mode(status: os.stat_result) -> int:
    """We must be able to fill it."""
    return stat.S_IMODE(status.st_mode) | stat.S_IRWXU
