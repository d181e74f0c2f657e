"""The base: the files as the project and its copy last had them in common, and what has changed."""

import contextlib
import hashlib
import json
import stat
from pathlib import Path
from typing import NamedTuple

from runs.saved.entries import Entry, permissions
from runs.saved.loading import load
from runs.saved.store import Store, StoreError
from runs.stop import Stop
from workspace.copies import Copy
from workspace.files.atomic import is_temporary, write_atomically
from workspace.files.stamps import list_folder
from worktrees.folder_kinds import FolderKinds
from worktrees.record import Record, Transfer, reading
from worktrees.trees import link_target

MAX_KEPT_BYTES = 8 * 2**20  # a larger file is only compared, and never merged line by line
FOLDER = Entry("folder", 0, "")
UNREADABLE = Entry("unreadable", 0, "")

Files = dict[str, Entry]  # by their paths from the top, with "/"
Stamp = tuple[int, ...]  # as in a listing of workspace/files/stamps.py
# One path as it was copied: the three fields of its Entry, then its stamps in the project and in
# the copy. While a side's stamp stays the same, that side still has that entry.
Row = tuple[str, int, str, Stamp, Stamp]


class Side(NamedTuple):
    """The sources of the project or of the copy, as they are now."""

    top: Path
    files: Files
    kinds: FolderKinds
    generated: list[str]  # the folders of dependencies and build output
    repositories: list[str]  # the folders that hold a .git

    def read(self, path: str) -> bytes | None:
        """None for what cannot be merged line by line."""
        if (entry := self.files.get(path)) is None or entry.kind != "file":
            return None
        with open(self.top / path, "rb") as file:
            data = file.read(MAX_KEPT_BYTES + 1)
        is_as_scanned = hashlib.sha256(data).hexdigest() == entry.data
        return data if is_as_scanned and is_text(data) else None

    def ignores(self, path: str) -> bool:
        return self.kinds.rules.ignores(path, self.files.get(path) == FOLDER)


class Base:
    def __init__(self, copy: Copy, record: Record) -> None:
        self.copy = copy
        self.record = record
        self.store = store_of(copy)
        with reading(copy):
            rows = json.loads((copy.notes / "start.json").read_bytes())
            self._start = {path: Entry(*row[:3]) for path, row in rows.items()}
            self._stamps = {path: (tuple(row[3]), tuple(row[4])) for path, row in rows.items()}
            self.files: Files = dict(self._start)
            self.caught_up: Files = {}  # the project's versions that came after the start
            self.tips = set(record.tips.get("", ()))  # the commits that both sides have
            self.conflicts: set[str] = set()
            self.was_merged = False
            for transfer in record.transfers:
                self._add(transfer)

    def read(self, path: str) -> bytes | None:
        """As Side.read."""
        if (entry := self.files.get(path)) and entry.kind == "file":
            with contextlib.suppress(StoreError):
                return self.store.read(entry.data)
        return None

    def given(self, path: str) -> Entry | None:
        """The version that the copy last got from the project."""
        return self.caught_up.get(path) or self._start.get(path)

    def changes_in(self, side: Side) -> dict[str, Entry | None]:
        paths = sorted(self.files.keys() | side.files.keys())
        return {p: side.files.get(p) for p in paths if side.files.get(p) != self.files.get(p)}

    def project_side(self) -> Side:
        """What the user cannot read there was left out of the copy, and so counts as unchanged."""
        side = self.side_of(self.copy.project)
        for path in [path for path, entry in side.files.items() if entry == UNREADABLE]:
            if path not in self.files:
                del side.files[path]
        return side

    def copy_side(self) -> Side:
        return self.side_of(self.copy.top)

    def _add(self, transfer: Transfer) -> None:
        """Without its run, there is no telling whether it was undone. Then its work counts as not
        merged, which can cost a needless conflict but never loses any.
        """
        undone: set[str] = set()
        has_commits = True
        if transfer.journal:
            try:
                undone, has_commits = what_stands_of(transfer)
            except Stop:
                return
        for path, row in transfer.files.items():
            if path in undone:
                continue
            if row:
                self.files[path] = Entry(*row)
                if not transfer.is_merge:
                    self.caught_up[path] = self.files[path]
            else:
                self.files.pop(path, None)
        self.tips.update(transfer.tips if has_commits else ())
        self.conflicts.update(transfer.conflicts)
        self.was_merged |= transfer.is_merge and not undone

    def side_of(self, top: Path) -> Side:
        side = Side(top, {}, FolderKinds(top), [], [])
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            try:
                listing = list_folder(f"{top}/{prefix}")
            except PermissionError:
                side.files[prefix[:-1]] = UNREADABLE
                side.files.update((p, e) for p, e in self.files.items() if p.startswith(prefix))
                continue
            for name, stamp in listing:
                path = prefix + name
                if stamp in self._stamps.get(path, ()):
                    side.files[path] = self._start[path]
                elif name == ".git":
                    side.repositories.append(prefix[:-1])
                elif not stat.S_ISDIR(stamp[0]):
                    if not is_temporary(name) and (entry := self._entry(side, path, stamp)):
                        side.files[path] = entry
                elif self._holds_sources(side, path):
                    side.files[path] = FOLDER
                    waiting.append(f"{path}/")
        return side

    def _holds_sources(self, side: Side, folder: str) -> bool:
        """A folder keeps the kind that it had at the start, whatever .gitignore says now."""
        if self.files.get(folder) == FOLDER:
            return True
        kind = "build" if folder in self.record.generated else side.kinds.of(folder)
        if kind in ("dependencies", "build"):
            side.generated.append(folder)
        return kind == "sources"

    def _entry(self, side: Side, path: str, stamp: Stamp) -> Entry | None:
        place = f"{side.top}/{path}"
        project = self.copy.project
        try:
            if stat.S_ISLNK(stamp[0]):
                return Entry("link", 0, link_target(place, project, f"{project}/{path}"))
            if stat.S_ISREG(stamp[0]):
                is_bulk = stamp[1] > MAX_KEPT_BYTES and side.kinds.rules.ignores(path, False)
                return entry_of_file(place, stamp, is_bulk)
        except FileNotFoundError:
            return None
        except PermissionError:
            return UNREADABLE
        return None


def entry_of_file(place: str, stamp: Stamp, is_bulk: bool) -> Entry:
    """A large file that git ignores is never merged, so it is not worth reading."""
    mode, size, modified, *_ = stamp
    if is_bulk:
        return Entry("file", permissions(mode), f"{size} bytes at {modified}")
    with open(place, "rb") as file:
        return Entry("file", permissions(mode), hashlib.file_digest(file, "sha256").hexdigest())


def is_text(data: bytes) -> bool:
    return len(data) <= MAX_KEPT_BYTES and b"\0" not in data


def store_of(copy: Copy) -> Store:
    """Holds the base's text files."""
    return Store(copy.notes / "contents")


def save_start(copy: Copy, start: dict[str, Row]) -> None:
    data = json.dumps(start, separators=(",", ":")).encode()
    write_atomically(copy.notes / "start.json", [data], 0o600, durable=False)


def what_stands_of(transfer: Transfer) -> tuple[set[str], bool]:
    """The paths that an undo has taken back, and whether the commits are in the repository."""
    saved = load(Path(transfer.journal), history=False)
    undone: set[str] = set()
    for record in saved.records:
        if record["type"] == "undo":
            undone.update(change.path for change in record["changes"])
        elif record["type"] == "redo":
            undone.difference_update(change.path for change in record["changes"])
    steps = [step for prompt in saved.prompts for step in prompt.git]
    has_commits = all(step.stage == "applied" and not step.undone for step in steps)
    return {transfer.prefix + path for path in undone}, has_commits
