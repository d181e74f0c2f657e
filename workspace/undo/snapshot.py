"""Knows what is in the workspace, so that it can tell what a script changed."""

import json
import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

import config
from workspace.files.atomic import is_temporary
from workspace.files.stamps import Listing, Stamp, is_racy, list_folder
from workspace.ignore import IgnoreRules, read_rules
from workspace.secrets.protected import is_secret_folder
from workspace.undo.entries import Change, Entry, read_entry, uncovered
from workspace.undo.store import Store
from workspace.undo.unlocking import TO_READ, way_to

IGNORED, SHUT = uncovered("ignored"), uncovered("unreadable folder")
UNWATCHED = (IGNORED, SHUT)  # once a path is either, it is never looked into


class _Folder(NamedTuple):
    listing: Listing
    stamps: dict[str, Stamp]  # by path
    subfolders: list[str]  # those to look into


class _Scan(NamedTuple):
    folders: dict[str, _Folder]
    stamps: dict[str, Stamp]
    stale: set[str]  # paths whose stamp is new
    unwatched: dict[str, Entry]  # those of them that are newly unwatched
    shut: list[str]  # folders that had to be unlocked
    unlisted: list[str]  # folders that would not open even so


class TooLarge(Exception):
    pass


class Snapshot:
    def __init__(self, root: Path, store: Store) -> None:
        self._root, self._store = root, store
        self.entries: dict[str, Entry] = {}
        self.stamps: dict[str, Stamp] = {}
        self.racy: set[str] = set()  # too recently changed for their stamps to be trusted
        self.overflow = ""  # why the last script's new files could not be taken in
        self._folders: dict[str, _Folder] = {}
        self._pinned_rules: dict[str, list[str]] = {}

    def pin_rules(self, folder: str) -> None:
        """Keep using this .gitignore, or the model could hide files from undo by editing it."""
        self._pinned_rules.setdefault(folder, read_rules(self._root / folder / ".gitignore"))

    def refresh(self, after_script: bool = False, known: "Snapshot | None" = None) -> list[Change]:
        """Look again, and return what changed. `known` saves reading files that it has read.

        Whether a path is ignored is settled when it is first seen, so a script that edits
        .gitignore hides nothing. What a script creates is covered even if it is ignored.
        """
        started = time.time_ns()
        rules = None if after_script else IgnoreRules(self._root, self._pinned_rules)
        try:
            scan = self._scan(rules)
        except TooLarge as reason:
            if not after_script:
                raise
            self.overflow = str(reason)  # what it did to the known files can still be undone
            scan = self._scan(rules)
        folders, stamps, stale, unwatched, shut, unlisted = scan
        stale.update(path for path in self.racy if path in stamps)
        found: dict[str, Entry | None] = {}
        for path in sorted(stale):
            if path in unwatched or self.entries.get(path) in UNWATCHED:
                found[path] = unwatched.get(path) or self.entries[path]
            elif known and known.vouches_for(path, stamps[path]):
                found[path] = known.entries[path]
            elif path.startswith(tuple(shut)):
                with way_to(self._root, path, TO_READ):
                    found[path] = self._read(path, after_script)
            else:
                found[path] = self._read(path, after_script)
        for path in self.stamps.keys() - stamps.keys():
            if path.startswith(tuple(unlisted)):
                stamps[path] = self.stamps[path]  # its folder would not open, so it may be there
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
        self.stamps, self._folders = stamps, folders
        self.racy = {path for path in stale if path in stamps and is_racy(stamps[path], started)}
        return changes

    def vouches_for(self, path: str, stamp: Stamp) -> bool:
        unchanged = self.stamps.get(path) == stamp and path not in self.racy
        return unchanged and self.entries[path].kind == "file"

    def _read(self, path: str, unlock: bool) -> Entry | None:
        return read_entry(f"{self._root}/{path}", self._store, unlock)

    def _list(self, prefix: str, scan: _Scan) -> Listing:
        try:
            return list_folder(f"{self._root}/{prefix}")
        except PermissionError:
            scan.shut.append(prefix)
            with way_to(self._root, prefix, TO_READ):
                return list_folder(f"{self._root}/{prefix}")

    def _scan(self, rules: IgnoreRules | None) -> _Scan:
        scan, waiting = _Scan({}, {}, set(), {}, [], []), [""]
        while waiting:
            prefix = waiting.pop()
            try:
                listing = self._list(prefix, scan)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                scan.unlisted.append(prefix)
                continue
            folder = self._folders.get(prefix)
            if folder is None or folder.listing != listing:  # most have not changed
                folder = self._examine(prefix, listing, rules, scan)
            scan.folders[prefix] = folder
            scan.stamps.update(folder.stamps)
            waiting += folder.subfolders
            if len(scan.stamps) > config.MAX_SNAPSHOT_FILES:
                raise TooLarge(f"it holds over {config.MAX_SNAPSHOT_FILES} files")
        sizes = (scan.stamps[path].size for path in scan.stale - scan.unwatched.keys())
        to_copy = sum(size for size in sizes if size <= config.MAX_UNDO_FILE_BYTES)
        if to_copy > config.MAX_SNAPSHOT_BYTES and not self.overflow:
            raise TooLarge(f"it holds over {config.MAX_SNAPSHOT_BYTES} bytes")
        return scan

    def _examine(
        self, prefix: str, listing: Listing, rules: IgnoreRules | None, scan: _Scan
    ) -> _Folder:
        folder = _Folder(listing, {}, [])
        for name, fields in listing:
            stamp = Stamp(*fields)
            path, is_folder = prefix + name, stat.S_ISDIR(stamp.mode)
            if path not in self.entries:
                if self.overflow or name == "__pycache__" or is_temporary(name):
                    continue
                # Undoing half of a repository that was used since would ruin it.
                is_off_limits = name == ".git" or is_secret_folder(name)
                if is_off_limits or (rules and rules.ignores(path, is_folder)):
                    scan.unwatched[path] = IGNORED
                # If a script unlocked it later, its old files would look like new ones.
                elif rules and is_folder and not os.access(self._root / path, os.R_OK | os.X_OK):
                    scan.unwatched[path] = SHUT
            folder.stamps[path] = stamp
            if self.stamps.get(path) != stamp:
                scan.stale.add(path)
            if is_folder and path not in scan.unwatched and self.entries.get(path) not in UNWATCHED:
                folder.subfolders.append(path + "/")
        return folder


def save_manifest(snapshot: Snapshot, store: Store) -> str:
    """Store the snapshot, for recovery after a kill and to speed up later runs."""
    rows = {
        path: [*entry, *snapshot.stamps[path], path in snapshot.racy]
        for path, entry in snapshot.entries.items()
    }
    return store.add(json.dumps(rows, separators=(",", ":")).encode(), durable=True)


def load_manifest(digest: str, root: Path, store: Store) -> Snapshot:
    snapshot = Snapshot(root, store)
    for path, row in json.loads(store.read(digest)).items():
        snapshot.entries[path], snapshot.stamps[path] = Entry(*row[:3]), Stamp(*row[3:8])
        if row[8]:
            snapshot.racy.add(path)
    return snapshot
