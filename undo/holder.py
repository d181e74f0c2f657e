"""Holds on to the files that a snapshot does not copy: large ones, and those in generated folders.

A hard link outlasts a file's removal, and takes no room. Only a copy outlasts a write in place.
Once a command has changed such a file, what was held moves to the store.
"""

import collections
import contextlib
import filecmp
import functools
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import config
from runs.saved.store import Store, Version
from workspace.files.atomic import temporary_name
from workspace.files.copying import copy_file
from workspace.hard_links import HELD
from workspace.walking import WALKING

Files = Mapping[str, Version]  # by path

_SPARE_BYTES = 256 * 2**20  # of the disk, which no copy may take
_POLL_SECONDS = 0.05
_BATCH = 200


class Holder:
    def __init__(self, root: Path, store: Store) -> None:
        self._root = root
        self._store = store
        self._links = store.folder.parent / HELD
        self._copies = self._links / "copies"
        self._linked: set[str] | None = None  # the names in `_links`
        # This prompt's commands made these versions. Undo goes back past them, so needs no copy.
        self.passing: set[Version] = set()
        self.passing_since = math.inf  # after a kill, only a version's time can tell that

    def room(self) -> int:
        """For one more copy, in bytes."""
        free = shutil.disk_usage(self._links.parent).free - _SPARE_BYTES
        return min(free, config.MAX_STATE_BYTES // 2)

    def linked(self) -> set[str]:
        if self._linked is None:
            self._linked = set(_names_in(self._links))
        return self._linked

    def link(self, path: str, version: Version) -> bool:
        """False on another file system, and on one without hard links."""
        name = str(version.inode)
        place = f"{self._links}/{name}"
        try:
            if not self.linked():
                self._links.mkdir(0o700, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.link(f"{self._root}/{path}", place)
            held = os.lstat(place)
            if held.st_ino != version.inode:  # another file has taken its path
                os.unlink(place)
                return False
        except OSError:
            return False
        self.linked().add(name)
        return Version.of(held) == version

    def copy(self, path: str, version: Version, must_clone: bool = False) -> None:
        """Raises OSError."""
        place = self._copy_of(version)
        if not os.path.exists(place):
            self._copies.mkdir(0o700, parents=True, exist_ok=True)
            temporary = f"{self._copies}/{temporary_name()}"
            copy_file(f"{self._root}/{path}", temporary, version.inode, must_clone=must_clone)
            if os.lstat(temporary).st_mtime_ns != version.modified:
                os.unlink(temporary)
                raise FileNotFoundError(f"that version of {path} is gone")
            os.replace(temporary, place)

    def can_clone(self, path: str, version: Version) -> bool:
        temporary = f"{self._links}/{temporary_name()}"
        try:
            self._links.mkdir(0o700, exist_ok=True)
            copy_file(f"{self._root}/{path}", temporary, version.inode, must_clone=True)
            os.unlink(temporary)
        except OSError:
            return False
        return True

    def has_link(self, inode: int) -> bool:
        return os.path.lexists(f"{self._links}/{inode}")

    def has_copy(self, version: Version) -> bool:
        return os.path.exists(self._copy_of(version))

    def differs_from_copy(self, path: str, version: Version) -> bool:
        """For a write that kept the size, and then set the time back."""
        try:
            filecmp.clear_cache()
            return not filecmp.cmp(self._copy_of(version), f"{self._root}/{path}", shallow=False)
        except OSError:
            return False

    def copied_versions(self) -> dict[int, list[Version]]:
        """By inode."""
        versions = collections.defaultdict(list)
        for name in _names_in(self._copies):
            with contextlib.suppress(ValueError, TypeError):  # a copy that is being made
                version = Version(*map(int, name.split("_")))
                versions[version.inode].append(version)
        return versions

    def linked_version(self, inode: int) -> Version | None:
        status = _status_of(f"{self._links}/{inode}")
        return Version.of(status) if status else None

    def keep(self, version: Version, is_secret: bool, needs_copy: bool) -> str | None:
        """Put a version that has left the workspace into the store. Returns its name there."""
        store = self._store
        name = version.name
        if version in self.passing:
            return name
        link = f"{self._links}/{version.inode}"
        status = None if needs_copy else _status_of(link)
        is_linked = status is not None and Version.of(status) == version
        if status and is_linked and store.resolved(name) == name:
            return store.add_link(link, status)
        if is_linked or self.has_copy(version):
            source = link if is_linked else self._copy_of(version)
            if is_secret:
                digest = store.add_secret(source)
            else:
                digest = store.add_file(source) if is_linked else store.move_in(source)
            store.note_same(name, digest)
            return digest
        if version.modified >= self.passing_since or store.has(store.resolved(name)):
            return store.resolved(name)
        return None

    def release_all_but(self, versions: Collection[Version]) -> None:
        """Only while no other run may need them."""
        links = {str(version.inode) for version in versions} | {self._copies.name}
        self.release(set(_names_in(self._links)) - links)
        if copies := set(_names_in(self._copies)):
            for name in copies - set(map(_copy_name, versions)):
                with contextlib.suppress(OSError):
                    os.unlink(f"{self._copies}/{name}")

    def release(self, links: Collection[str]) -> None:
        for name in links:
            with contextlib.suppress(OSError):
                os.unlink(f"{self._links}/{name}")

    def _copy_of(self, version: Version) -> str:
        return f"{self._copies}/{_copy_name(version)}"


class _Cancelled(Exception):
    pass


class BackgroundHolder:
    """Has many files held on a thread of its own, since 50,000 links take a second."""

    def __init__(self, holder: Holder) -> None:
        self._holder = holder
        self._waiting: collections.deque[Callable[[], None]] = collections.deque()
        self._lock = threading.Lock()
        self._may_work = threading.Event()
        self._may_work.set()
        self._is_cancelled = False
        self.is_idle = threading.Event()
        self.is_idle.set()

    def add(self, files: Files, must_copy: bool) -> None:
        self.run(functools.partial(self._hold, files, must_copy))

    def run(self, job: Callable[[], None]) -> None:
        """`job` should call `give_way` often."""
        with self._lock:
            self._waiting.append(job)
            if self.is_idle.is_set():
                self.is_idle.clear()
                threading.Thread(target=self._work, daemon=True).start()

    def give_way(self) -> None:
        self._may_work.wait()
        if self._is_cancelled:
            raise _Cancelled

    def pause(self) -> None:
        """While someone waits for other work."""
        self._may_work.clear()

    def resume(self) -> None:
        self._may_work.set()

    def finish(
        self, while_waiting: Callable[[], None] = lambda: None, until: threading.Event | None = None
    ) -> None:
        self.resume()
        while not (until or self.is_idle).wait(_POLL_SECONDS):
            self.resume()
            while_waiting()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.finish()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self.is_idle.set()
                    return
                job = self._waiting.popleft()
            with contextlib.suppress(_Cancelled, OSError):
                job()

    def _hold(self, files: Files, must_copy: bool) -> None:
        holder = self._holder
        linked = holder.linked()
        waiting = [each for each in files.items() if must_copy or str(each[1].inode) not in linked]
        while waiting:
            self.give_way()
            with WALKING:
                for path, version in waiting[-_BATCH:]:
                    if must_copy or not holder.link(path, version):
                        with contextlib.suppress(OSError):  # a change to it will be named
                            holder.copy(path, version)
            del waiting[-_BATCH:]
            time.sleep(0)  # so that another thread gets the lock


def _status_of(place: str) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except OSError:
        return None


def _copy_name(version: Version) -> str:
    return f"{version.inode}_{version.size}_{version.modified}"


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
