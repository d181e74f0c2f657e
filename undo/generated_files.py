"""Knows the files in folders of dependencies and build output, and finds what changed among them.

They are many, so none is read: a file is known by its stamp, and holder.py keeps its content.
"""

import contextlib
import marshal
import os
import stat
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from runs.saved.store import Version
from undo.unlocking import TO_READ, OpenFolders
from workspace.files.atomic import is_temporary, open_private
from workspace.files.stamps import Listing, Stamp, is_racy, list_folder, stamp_of
from workspace.walking import WALKING

MANY_FILES = 1000  # up to this, each look after a command is thorough
_MARSHAL_VERSION = 2  # every Python reads it

Row = tuple[int, ...]  # the fields of a Stamp, and then the number of the file's names


class Seen(NamedTuple):
    stamp: Stamp
    names: int  # its hard links
    target: str = ""  # of a symbolic link


class Difference(NamedTuple):
    path: str
    old: Seen | None
    new: Seen | None


class Written(NamedTuple):
    """The files that commands may have changed in place."""

    paths: Collection[str] = ()
    inodes: Collection[int] = ()


class _Folder(NamedTuple):
    row: Row
    is_racy: bool
    listing: Listing
    subfolders: Listing
    targets: dict[str, str]  # of its symbolic links


_NO_FOLDER = _Folder((), True, [], [], {})


class GeneratedFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.tops: set[str] = set()
        self._folders: dict[str, _Folder] = {}  # by path
        self._unsaved: set[str] = set()
        self._reports = False
        self.overwritten: set[int] = set()  # inodes that a command has opened to write
        self.is_complete = False  # no look has been broken off
        # By generated folder: the files that are new or changed, until someone takes them.
        self.fresh: dict[str, dict[str, Version]] = {}

    def refresh(
        self,
        tops: Collection[str],
        written: Written | None,
        reports: bool,
        progress: Callable[[], None],
    ) -> dict[str, list[Difference]]:
        """Look again. If it `reports`, return what differs, by generated folder.

        With `written`, it lists only the folders that hold those files, or whose own stamp has
        changed. It then misses other writes in place, until a look without `written`.
        """
        self.is_complete = False
        self._reports = reports
        self.tops.update(tops)
        suspects = None if written is None else self._folders_holding(written)
        with OpenFolders(self._root, TO_READ) as opened:
            found = {
                top: self._compare_tree(top, top in tops, suspects, opened, progress)
                for top in sorted(self.tops)
            }
        self.tops = set(tops)
        self.is_complete = True
        return {top: differences for top, differences in found.items() if reports and differences}

    @property
    def is_large(self) -> bool:
        return sum(len(folder.listing) for folder in self._folders.values()) > MANY_FILES

    def versions(self, most_bytes: int) -> list[Version]:
        rows = (row for folder in self._folders.values() for _, row in folder.listing)
        return [Version(row[4], row[1], row[2]) for row in rows if row[1] <= most_bytes]

    def with_several_names(self, paths: Collection[str], linked: Collection[str]) -> list[str]:
        """Those of these files that have a second name, besides the link of those `linked`."""
        folders = {path.rpartition("/")[0] for path in paths}
        return [
            f"{folder}/{name}"
            for folder in folders & self._folders.keys()
            for name, row in self._folders[folder].listing
            if stat.S_ISREG(row[0]) and row[5] > 1 + (str(row[4]) in linked)
        ]

    def save(self, file: Path) -> None:
        """Add what is new to the file, from which a killed command's changes can be found."""
        if self._unsaved:
            folders = {path: tuple(self._folders.get(path, ())) for path in self._unsaved}
            file.parent.mkdir(0o700, exist_ok=True)
            with open(file, "ab", opener=open_private) as saved:
                # JSON would take a tenth of a second for 50,000 files.
                saved.write(marshal.dumps((self.tops, folders), _MARSHAL_VERSION))
            self._unsaved.clear()

    def load(self, file: Path) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError), open(file, "rb") as saved:
            while True:
                self.tops, folders = marshal.load(saved)
                for path, fields in folders.items():
                    self._folders.pop(path, None)
                    if fields:
                        self._folders[path] = _Folder(*fields)

    def _folders_holding(self, written: Written) -> set[str]:
        folders = {path.rpartition("/")[0] for path in written.paths}
        if written.inodes:  # a file may have a name in another folder too
            for path, folder in self._folders.items():
                if any(row[4] in written.inodes for _, row in folder.listing):
                    folders.add(path)
        return folders

    def _compare_tree(
        self,
        top: str,
        exists: bool,
        suspects: set[str] | None,  # None: all folders are
        opened: OpenFolders,
        progress: Callable[[], None],
    ) -> list[Difference]:
        started = time.time_ns()
        found: list[Difference] = []
        opened.reaches(top)
        # Each path that was or is a folder, and its row if it is one now.
        waiting = [(top, self._row_of_folder(top) if exists else None)]
        while waiting:
            progress()
            path, row = waiting.pop()
            known = self._folders.get(path, _NO_FOLDER)
            is_suspect = suspects is None or path in suspects or known.is_racy
            if row and row == known.row and not is_suspect:
                paths = (f"{path}/{name}" for name, _ in known.subfolders)
                waiting += [(each, self._row_of_folder(each)) for each in paths]
                continue
            with WALKING:
                listing = self._list(path, known, opened) if row else []
            if row == known.row and listing == known.listing and not known.is_racy:
                waiting += [(f"{path}/{name}", each) for name, each in known.subfolders]
                continue
            if (row or ())[:1] != known.row[:1]:
                found.append(Difference(path, _seen(known.row), _seen(row)))
            now = _Folder(
                row or (),
                not row or is_racy(Stamp(*row[:5]), started),
                listing,
                [each for each in listing if stat.S_ISDIR(each[1][0])],
                self._targets_in(path, listing),
            )
            self._compare_files(top, path, known, now, found)
            subfolders = {name: None for name, each in known.listing if stat.S_ISDIR(each[0])}
            waiting += [(f"{path}/{n}", r) for n, r in (subfolders | dict(now.subfolders)).items()]
            self._unsaved.add(path)
            self._folders[path] = now
            if not row:
                del self._folders[path]
        return found

    def _compare_files(
        self, top: str, folder: str, known: _Folder, now: _Folder, found: list[Difference]
    ) -> None:
        old_rows = {name: row for name, row in known.listing if not stat.S_ISDIR(row[0])}
        fresh = self.fresh.setdefault(top, {})
        if not (old_rows or self._reports):  # as in the first look, which the model may wait for
            files = ((name, row) for name, row in now.listing if stat.S_ISREG(row[0]))
            fresh.update({f"{folder}/{name}": Version(r[4], r[1], r[2]) for name, r in files})
            return
        for name, row in now.listing:
            if stat.S_ISDIR(row[0]) or is_temporary(name):
                continue
            old = old_rows.pop(name, None)
            if old and row[4] not in self.overwritten and _is_unchanged(old, row):
                continue
            path = f"{folder}/{name}"
            if stat.S_ISREG(row[0]):
                fresh[path] = Version(row[4], row[1], row[2])
            if self._reports:
                sides = _seen(old, known.targets.get(name)), _seen(row, now.targets.get(name))
                found.append(Difference(path, *sides))
        for name, old in old_rows.items():
            fresh.pop(f"{folder}/{name}", None)
            if not is_temporary(name):
                found.append(
                    Difference(f"{folder}/{name}", _seen(old, known.targets.get(name)), None)
                )

    def _row_of_folder(self, path: str) -> Row | None:
        try:
            status = os.lstat(f"{self._root}/{path}")
        except OSError:
            return None
        stamp = stamp_of(status)
        return (*stamp, status.st_nlink) if stat.S_ISDIR(stamp.mode) else None

    def _list(self, path: str, known: _Folder, opened: OpenFolders) -> Listing:
        try:
            try:
                return list_folder(f"{self._root}/{path}", counts_links=True)
            except PermissionError:
                opened.reaches(f"{path}/")
                return list_folder(f"{self._root}/{path}", counts_links=True)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:  # it will not open, so its files may still be there
            return known.listing

    def _targets_in(self, folder: str, listing: Listing) -> dict[str, str]:
        targets = {}
        for name, row in listing:
            if stat.S_ISLNK(row[0]):
                with contextlib.suppress(OSError):
                    targets[name] = os.readlink(f"{self._root}/{folder}/{name}")
        return targets


def _seen(row: Row | None, target: str | None = None) -> Seen | None:
    return Seen(Stamp(*row[:5]), row[5], target or "") if row else None


def _is_unchanged(old: Row, new: Row) -> bool:
    """A new link, such as the holder's, changes nothing but the count and the time of status."""
    return old == new or (old[5] != new[5] and old[:3] == new[:3] and old[4] == new[4])
