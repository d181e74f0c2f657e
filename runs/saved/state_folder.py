"""The state folder: where each workspace's saved runs and undo data are kept."""

import contextlib
import hashlib
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from runs.saved.store import LINK, Store
from runs.saved.workspace_identity import IDENTITY_FILE, WorkspaceIdentity
from runs.stop import Stop
from workspace.copies import copy_holding
from workspace.files.atomic import open_private, write_atomically
from workspace.files.removal import remove_tree
from workspace.files.stamps import Stamp, is_racy, stamp_of
from workspace.hard_links import HELD, count_held_links
from workspace.user_folders import state_home as state_home

LOCK_SECONDS = 30
MIN_RUN_NAME_CHARS = 4  # so that a row number is never taken for a name
_POLL_SECONDS = 0.02


def unwritable(cause: object) -> Stop:
    return Stop(
        f"the state folder cannot keep this run, so nothing more will be changed: {cause}. "
        "Free some space, or set CORRAL_HOME to another folder."
    )


class StateFolder:
    """One workspace's part of the state folder."""

    def __init__(self, root: Path, home: Path, folder: Path | None = None) -> None:
        self.root = root
        self.home = home
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.folder = folder or home / "workspaces" / name
        self.runs = self.folder / "runs"
        self.store = Store(self.folder / "contents")
        self.held = self.folder / HELD
        self.index = self.folder / "index"  # names the latest snapshot; only a cache
        self._count_held_links = count_held_links(home)
        self._store_stamp: Stamp | None = None
        self._link_counts: Counter[int] = Counter()

    @classmethod
    def at(cls, folder: Path) -> "StateFolder":
        return cls(Path(WorkspaceIdentity.read(folder).path), folder.parent.parent, folder)

    @classmethod
    def all_in(cls, home: Path) -> list["StateFolder"]:
        """One for each workspace, also for those that are gone."""
        return [cls.at(runs.parent) for runs in sorted(home.glob("workspaces/*/runs"))]

    def journals(self) -> list[Path]:
        """The most recently written comes first."""
        dated = []
        for path in self.runs.glob("*.jsonl"):
            with contextlib.suppress(FileNotFoundError):
                dated.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(dated, reverse=True)]

    def staging(self, run: str) -> Path:
        """Holds what a run has kept just in case, for as long as it is going."""
        return self.folder / f"staging-{run}"

    def set_aside(self, run: str) -> Path:
        """Holds the old contents of files that an undo had to leave alone."""
        return self.runs / f"{run}.old"

    def links_to(self, file: os.stat_result) -> int:
        """How many hard links to this file are only there for undo."""
        count = self._count_held_links(file)
        if file.st_nlink > count + 1:
            count += self._stored_links()[file.st_ino]
        return count

    def _stored_links(self) -> Counter[int]:
        """By inode. The store may hold very many, so it is listed again only after a change."""
        with contextlib.suppress(OSError):
            stamp = stamp_of(self.store.folder.stat())
            if stamp != self._store_stamp:
                self._store_stamp = None if is_racy(stamp, time.time_ns()) else stamp
                entries = os.scandir(self.store.folder)
                self._link_counts = Counter(e.inode() for e in entries if e.name.endswith(LINK))
        return self._link_counts

    def find(self, run: str, anywhere: bool = False) -> Path:
        """Find a run by its name, or by a start or an end of it that fits no other.

        A run that was saved before this workspace was moved or renamed is brought along.
        """
        for journals in (self.runs.glob("*.jsonl"), self.home.glob("workspaces/*/runs/*.jsonl")):
            found = [p for p in journals if p.stem.startswith(run) or p.stem.endswith(run)]
            found = found if len(run) >= MIN_RUN_NAME_CHARS else []
            if len(found) > 1:
                raise Stop(f'"{run}" fits {len(found)} runs. Give a whole name from --history.')
            if found:
                is_usable = anywhere or found[0].parent == self.runs
                return found[0] if is_usable else self._bring_along(found[0])
        raise Stop(f'there is no run "{run}" for {self.root}. --history lists the runs.')

    def note_workspace(self) -> None:
        """Leave what it takes to recognise this workspace at another path."""
        data = json.dumps(WorkspaceIdentity.of(self.root)._asdict()).encode()
        write_atomically(self.folder / IDENTITY_FILE, [data], 0o600, durable=False)

    def _bring_along(self, journal: Path) -> Path:
        old = StateFolder.at(journal.parent.parent)
        identity = WorkspaceIdentity.read(old.folder)
        if copy := copy_holding(old.root):
            advice = f"Add --worktree {copy.name}."
            raise Stop(f"run {journal.stem} belongs to a copy of {copy.project}. {advice}")
        if not identity.has_moved_to(self.root):
            where = f"another workspace, {old.root}"
            raise Stop(f"run {journal.stem} belongs to {where}. Name it with -C.")
        # Where it is only a likeness, the other runs stay for a better claim.
        journals = old.journals() if identity.is_same_folder(self.root) else [journal]
        with self.locked(), old.locked():
            if going := next(filter(is_going, journals), None):
                raise Stop(f"run {going.stem} is still going. Try again when it has ended.")
            old.store.share_with(self.store)
            with contextlib.suppress(OSError):  # a killed run may need these
                old.held.rename(self.held)
            self.note_workspace()
            for each in journals:
                if old.staging(each.stem).exists():
                    old.staging(each.stem).rename(self.staging(each.stem))
                each.rename(self.runs / each.name)
        if not old.journals():
            remove_tree(old.folder)
        return self.runs / journal.name

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held while a run is opened or forgotten, so that the two never overlap."""
        try:
            for folder in (
                self.home,
                self.folder.parent,
                self.folder,
                self.runs,
                self.store.folder,
            ):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(self.folder / "lock", "ab", opener=open_private) as file:
                if not lock(file, LOCK_SECONDS):
                    raise Stop(f"another command holds {file.name}. Try again when it has ended.")
                yield
        except OSError as error:
            raise unwritable(f"{error.filename or self.home}: {error.strerror}") from None


def is_going(journal: Path) -> bool:
    """Whether a process has this run open. Ask only while the state folder is locked."""
    with journal.open("rb") as file:
        return not lock(file)


def lock(file: IO[bytes], wait_seconds: float = 0) -> bool:
    """Take the file's lock, which lasts until it is closed. Returns whether that worked."""
    deadline = time.monotonic() + wait_seconds
    while not _try_lock(file):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**31 - 2)  # far past the end, as Windows keeps readers out of locked bytes
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if isinstance(error, BlockingIOError | PermissionError) or not error.errno:  # Wine has none
            return False
        raise
    return True
