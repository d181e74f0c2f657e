"""Knows what is in the workspace, so that it can tell what a command changed."""

import contextlib
import heapq
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import config
from runs.saved.entries import NOT_KEPT, Change, Entry, kind_of, permissions, read_entry
from runs.saved.store import Store, StoreError, Version
from undo.coverage import TOO_MANY_FILES, UNREADABLE, UNWATCHED, CopyBudget, Coverage
from undo.generated_files import Difference, GeneratedFiles, Written
from undo.holder import Holder
from undo.unlocking import TO_READ, OpenFolders
from workspace.files.atomic import is_temporary
from workspace.files.stamps import Listing, Stamp, is_racy, list_folder, stamp_of
from workspace.generated import Listings, note_listings


class _Folder(NamedTuple):
    listing: Listing
    stamps: dict[str, Stamp]  # by path
    subfolders: list[str]


class _Scan(NamedTuple):
    folders: dict[str, _Folder]
    stamps: dict[str, Stamp]
    stale: set[str]  # paths whose stamp is new
    placeholders: dict[str, Entry]  # those of them that are not looked into
    unlisted: list[str]  # folders that would not open


class Snapshot:
    def __init__(self, root: Path, store: Store) -> None:
        self.root = root
        self.store = store
        self.coverage = Coverage(root)
        self.holder = Holder(root, store)
        self.generated = GeneratedFiles(root)
        self.in_generated: dict[str, list[Difference]] = {}  # what the latest command's look found
        self.fresh: dict[str, Version] = {}  # the new or changed files, until someone takes them
        self.old_stamps: dict[str, Stamp] = {}  # as they were before the latest look
        self.entries: dict[str, Entry] = {}
        self.stamps: dict[str, Stamp] = {}
        self.racy: set[str] = set()  # to be read again, whatever their stamps say
        self.written: set[str] = set()  # by a tool, and so covered even in a generated folder
        self.listings: Listings = {}  # of the folders that are past the limit on files
        self.lost_inodes: set[int] = set()  # of files that changed or went, and have no copy
        # Called often during a look, with the files read and those to read. It may raise.
        self.progress: Callable[[int, int], None] = lambda done, total: None
        self._folders: dict[str, _Folder] = {}
        self._budget = CopyBudget(root, self.coverage)
        self._after_command = False
        self._placeholders: list[str] | None = None

    def refresh(
        self,
        after_command: bool = False,
        known: "Snapshot | None" = None,  # saves reading the files that it has read
        written: Written | None = None,  # as for GeneratedFiles.refresh
        lists_generated: bool = True,
    ) -> list[Change]:
        """Look again, and return what changed outside generated folders."""
        started = time.time_ns()
        self._after_command = after_command
        self.coverage.begin_look(after_command)
        with OpenFolders(self.root, TO_READ) as opened:
            scan = self._scan(opened)
            scan.stale.update(path for path in self.racy if path in scan.stamps)
            unkept: set[str] = set()
            try:
                found = self._read(scan, self.store, known)
            except StoreError:
                if not after_command:
                    raise
                # The old contents are safe, and they are what undo needs.
                found = self._read(scan, Store(self.store.folder, dry=True), None)
                unkept = set(found)
        stamps = scan.stamps
        for path in self.stamps.keys() - stamps.keys():
            if path.startswith(tuple(scan.unlisted)):
                stamps[path] = self.stamps[path]  # its folder would not open, so it may be there
            else:
                found[path] = None
        if not after_command:
            for folder in (f for f, entry in scan.placeholders.items() if entry == TOO_MANY_FILES):
                self.progress(0, len(stamps))
                note_listings(self.root, folder, self.listings)
        changes = self._take_in(found, stamps)
        self.old_stamps = self.stamps
        self.stamps = stamps
        self._folders = scan.folders
        self.racy = {
            path
            for path in scan.stale
            if path in stamps and (path in unkept or is_racy(stamps[path], started))
        }
        if lists_generated:
            self.in_generated = self.generated.refresh(
                self.generated_folders(),
                written,
                after_command,
                lambda: self.progress(0, len(stamps)),
            )
        return changes

    def generated_folders(self) -> set[str]:
        return {path for path, entry in self.placeholders().items() if entry.kind == "generated"}

    def is_held(self, path: str, version: Version) -> bool:
        """Whether the snapshot knows this version of the file by its stamp, and has no copy."""
        entry = self.entries.get(path)
        return bool(entry and entry.data == version.name)

    def may_be_held(self, path: str) -> bool:
        stamp = self.stamps.get(path)
        return stamp is None or self.is_held(path, Version.of(stamp))

    def kept(self, path: str, before: Entry, old: Version, after: Entry | None) -> Change:
        """The change to a held file, once the store has its old content."""
        needs_copy = bool(after and after.data == before.data)
        if needs_copy and not self.holder.differs_from_copy(path, old):
            return Change(path, before, after)
        is_secret = before.kind == "secret"
        try:
            if needs_copy:  # the new content has the same stamp, so it needs another name
                after = read_entry(self.root, path, self.store, may_be_secret=is_secret)
            name = self.holder.keep(old, is_secret, needs_copy)
        except (OSError, StoreError):
            name = None
        if name is None:
            self.lost_inodes.add(old.inode)
        return Change(path, before._replace(data=name) if name else NOT_KEPT, after)

    def placeholders(self) -> dict[str, Entry]:
        """The folders that are not looked into."""
        if self._placeholders is None:
            entries = self.entries.items()
            self._placeholders = [p for p, e in entries if e.kind != "file" and _is_placeholder(e)]
        return {path: self.entries[path] for path in self._placeholders}

    def _take_in(self, found: dict[str, Entry | None], stamps: dict[str, Stamp]) -> list[Change]:
        changes = []
        if found:
            self._placeholders = None
        for path, entry in sorted(found.items()):
            before = self.entries.get(path)
            change = Change(path, before, entry)
            if before and self._after_command and before.kind in ("file", "secret"):
                old = Version.of(self.stamps[path])
                if self.is_held(path, old):
                    change = self.kept(path, before, old, entry)
            self.fresh.pop(path, None)
            if entry and entry.kind in ("file", "secret"):
                self.fresh[path] = Version.of(stamps[path])
            if change.before != change.after or (
                change.is_uncovered
                and self.stamps.get(path) != stamps.get(path)
                and entry != UNWATCHED  # an editor touches .git all the time
            ):
                changes.append(change)
                if kind_of(before) == "uncovered" and path in self.stamps:
                    self.lost_inodes.add(self.stamps[path].inode)
            if entry:
                self.entries[path] = entry
            else:
                self.entries.pop(path, None)
                self._budget.release(path)
                stamps.pop(path, None)
        return changes

    def _read(self, scan: _Scan, store: Store, known: "Snapshot | None") -> dict[str, Entry | None]:
        found: dict[str, Entry | None] = {}
        sizes = {}
        for path in scan.stale:
            stamp = scan.stamps[path]
            if placeholder := scan.placeholders.get(path) or self._known_placeholder(path, stamp):
                found[path] = placeholder
            elif stat.S_ISDIR(stamp.mode):  # by its stamp, as it may be unlocked just now
                found[path] = Entry("folder", permissions(stamp.mode), "")
            else:
                sizes[path] = stamp.size
        with store.batch(len(sizes)):
            for done, path in enumerate(self._budget.in_order(sizes)):
                self.progress(done, len(sizes))
                entry = None
                if known and known._is_still_right_about(path, scan):
                    entry = known.entries[path]
                if entry and store.has(entry.data):
                    self._budget.spend(path, sizes[path])
                else:
                    entry = self._budget.keep(path, sizes[path], store, self._after_command)
                found[path] = entry
        return found

    def _is_still_right_about(self, path: str, scan: _Scan) -> bool:
        unchanged = self.stamps.get(path) == scan.stamps[path] and path not in self.racy
        is_copied = unchanged and not self.is_held(path, Version.of(scan.stamps[path]))
        return is_copied and self.entries[path].kind == "file"

    def _known_placeholder(self, path: str, stamp: Stamp) -> Entry | None:
        """How a folder is treated is settled when it is first seen."""
        entry = self.entries.get(path)
        if entry and _is_placeholder(entry) and (entry == UNWATCHED or stat.S_ISDIR(stamp.mode)):
            return entry
        return None

    def _scan(self, opened: OpenFolders) -> _Scan:
        scan = _Scan({}, {}, set(), {}, [])
        # Folders that are covered already go first, then new ones, and new ignored ones last.
        waiting = [(False, False, 0, "")]
        while waiting:
            self.progress(0, len(scan.stamps))
            is_new, _, depth, prefix = heapq.heappop(waiting)
            if is_new and len(scan.stamps) > config.MAX_WATCHED_FILES:
                scan.placeholders[prefix[:-1]] = TOO_MANY_FILES
                continue
            try:
                listing = self._list(prefix, opened)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                scan.unlisted.append(prefix)
                continue
            folder = self._folders.get(prefix)
            if folder is None or folder.listing != listing:  # most have not changed
                folder = self._examine(prefix, listing, scan)
            scan.folders[prefix] = folder
            scan.stamps.update(folder.stamps)
            for path in folder.subfolders:
                if kind_of(self.entries.get(path)) == "folder":
                    heapq.heappush(waiting, (False, False, depth + 1, f"{path}/"))
                elif not self._known_placeholder(path, scan.stamps[path]):
                    is_ignored = bool(self.coverage.outermost_ignored(path, True))
                    heapq.heappush(waiting, (True, is_ignored, depth + 1, f"{path}/"))
        for path in self.written - scan.stamps.keys():
            if opened.reaches(path):
                with contextlib.suppress(OSError):
                    scan.stamps[path] = stamp_of(os.lstat(f"{self.root}/{path}"))
                    if scan.stamps[path] != self.stamps.get(path):
                        scan.stale.add(path)
        return scan

    def _list(self, prefix: str, opened: OpenFolders) -> Listing:
        try:
            return list_folder(f"{self.root}/{prefix}")
        except PermissionError:
            opened.reaches(prefix)
            return list_folder(f"{self.root}/{prefix}")

    def _examine(self, prefix: str, listing: Listing, scan: _Scan) -> _Folder:
        folder = _Folder(listing, {}, [])
        if any(name == ".gitignore" for name, _ in listing):
            self.coverage.pin_rules(prefix[:-1], [] if self._after_command else None)
        for name, fields in listing:
            path = prefix + name
            stamp = Stamp._make(fields)
            old = self.stamps.get(path)
            is_folder = stat.S_ISDIR(stamp.mode)
            if old is None and is_temporary(name):
                continue
            is_new_folder = is_folder and not (old and stat.S_ISDIR(old.mode))
            if (is_new_folder or (old is None and name == ".git")) and (
                placeholder := self.coverage.placeholder_for(path)
            ):
                scan.placeholders[path] = placeholder
            folder.stamps[path] = stamp
            if old != stamp:
                scan.stale.add(path)
            if is_folder and path not in scan.placeholders:
                folder.subfolders.append(path)
        return folder


def _is_placeholder(entry: Entry) -> bool:
    return entry.kind == "generated" or entry in (UNWATCHED, UNREADABLE, TOO_MANY_FILES)
