"""Knows what is in the workspace, so that it can tell what a script changed."""

import os
import stat
import time
from pathlib import Path

import config
from workspace.atomic import is_temporary
from workspace.entries import Change, Entry, read_entry, uncovered
from workspace.ignore import IgnoreRules
from workspace.protected import is_secret_folder
from workspace.store import Store

Stamp = tuple[int, int, int, int, int]  # mode, size, mtime, ctime, inode

IGNORED = uncovered("ignored")
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
_SECOND_NS = 1_000_000_000


class TooLarge(Exception):
    pass


class Snapshot:
    def __init__(self, root: Path, store: Store) -> None:
        self._root, self._store = root, store
        self.entries: dict[str, Entry] = {}
        self.stamps: dict[str, Stamp] = {}
        self.racy: set[str] = set()  # stamped so soon after a change that another could hide
        self._rules = IgnoreRules(root)

    def refresh(self, after_script: bool = False, known: "Snapshot | None" = None) -> list[Change]:
        """Look again, and return what changed. `known` saves reading files that it has read.

        Whether a path is ignored is settled when it is first seen, so a script that edits
        .gitignore hides nothing. What a script creates is covered even if it is ignored.
        """
        self._rules = IgnoreRules(self._root)
        started = time.time_ns()
        stamps, ignored, unlisted = self._scan(after_script)
        stale = [path for path, stamp in stamps.items() if self.stamps.get(path) != stamp]
        stale = list(dict.fromkeys([*stale, *(self.racy & stamps.keys())]))
        self._check_size([stamps[path][1] for path in stale if path not in ignored])
        found: dict[str, Entry | None] = {}
        for path in stale:
            if path in ignored or self.entries.get(path) == IGNORED:
                found[path] = IGNORED
            elif known and known.vouches_for(path, stamps[path]):
                found[path] = known.entries[path]
            else:
                found[path] = read_entry(f"{self._root}/{path}", self._store, unlock=after_script)
        for path in self.stamps.keys() - stamps.keys():
            if path.startswith(unlisted):
                stamps[path] = self.stamps[path]  # out of sight is not deleted
            else:
                found[path] = None
        changes = []
        for path, entry in sorted(found.items()):
            change = Change(path, self.entries.get(path), entry)
            # An editor touches .git all the time, so only its coming or going counts.
            restamped = self.stamps.get(path) != stamps.get(path) and not path.endswith(".git")
            if change.before != entry or (change.is_uncovered and restamped):
                changes.append(change)
            if entry:
                self.entries[path] = entry
            else:
                self.entries.pop(path, None)
                stamps.pop(path, None)
        self.stamps = stamps
        self.racy = {path for path in stale if path in stamps and _is_racy(stamps[path], started)}
        return changes

    def vouches_for(self, path: str, stamp: Stamp) -> bool:
        unchanged = self.stamps.get(path) == stamp and path not in self.racy
        return unchanged and self.entries[path].kind == "file"

    def _scan(self, after_script: bool) -> tuple[dict[str, Stamp], set[str], tuple[str, ...]]:
        """Stamp every path. Also return the newly ignored, and the folders that stayed shut."""
        stamps: dict[str, Stamp] = {}
        ignored, unlisted, folders = set(), [], [""]
        entries, is_folder = self.entries, stat.S_ISDIR
        while folders:
            folder = folders.pop()
            try:
                listing = _list(f"{self._root}/{folder}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                unlisted.append(folder)
                continue
            for name, stamp in listing:
                path = folder + name
                if path not in entries:
                    if name == "__pycache__" or is_temporary(name):
                        continue
                    # Undoing half of a repository that was used since would ruin it.
                    if (
                        name == ".git"
                        or is_secret_folder(name)
                        or (not after_script and self._rules.ignores(path, is_folder(stamp[0])))
                    ):
                        ignored.add(path)
                stamps[path] = stamp
                if is_folder(stamp[0]) and path not in ignored and entries.get(path) != IGNORED:
                    folders.append(path + "/")
            if len(stamps) > config.MAX_SNAPSHOT_FILES:
                raise TooLarge(f"it holds over {config.MAX_SNAPSHOT_FILES} files")
        return stamps, ignored, tuple(unlisted)

    def _check_size(self, sizes: list[int]) -> None:
        if sum(s for s in sizes if s <= config.MAX_UNDO_FILE_BYTES) > config.MAX_SNAPSHOT_BYTES:
            raise TooLarge(f"it holds over {config.MAX_SNAPSHOT_BYTES} bytes")


def _list(folder: str) -> list[tuple[str, Stamp]]:
    # Through a descriptor, the kernel does not walk the whole path again for each file.
    descriptor = os.open(folder, os.O_RDONLY) if os.scandir in os.supports_fd else None
    listing = []
    try:
        with os.scandir(folder if descriptor is None else descriptor) as entries:
            for entry in entries:
                try:
                    s = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                stamp = (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
                listing.append((entry.name, stamp))
    finally:
        if descriptor is not None:
            os.close(descriptor)
    return listing


def changed_at(stamp: Stamp) -> int:
    return max(stamp[2:4]) if os.name == "nt" else stamp[3]  # ctime is creation on Windows


def _is_racy(stamp: Stamp, now: int) -> bool:
    tick = _TICK_NS if changed_at(stamp) % _SECOND_NS else _COARSE_TICK_NS
    return changed_at(stamp) > now - tick
