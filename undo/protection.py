"""Sees to it, before each command, that undo could bring back the files that have no copy yet.

Where the sandbox reports each write beforehand, a hard link is enough until then. Elsewhere the
files are copied in advance, as far as there is room. What is left over is a Gap.
"""

import contextlib
import errno
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import config
from runs.saved.entries import folders_above, is_among
from runs.saved.state_folder import StateFolder
from runs.saved.store import Version
from undo.coverage import TOO_MANY_FILES
from undo.holder import BackgroundHolder, Files
from undo.snapshot import Snapshot
from workspace.generated import files_below, holds_dependencies, is_rebuilt_unaided
from workspace.hard_links import OutsideNames, make_private
from workspace.wording import printable

# Where writes are not reported, a larger folder of dependencies would take too long to copy.
MAX_DEPENDENCIES_COPIED = 5000
# Smaller files in generated folders stay held after the run, which spares the next one the wait.
MAX_BYTES_HELD_BETWEEN_RUNS = 2**20

_NO_ROOM = "no room for a copy"
_ONLY_LINKED = "no room for a copy, so a write in place would be lost"
TOO_MANY_TO_COPY = "too many files to copy, so a write in place would be lost"
_SHARED = "hard links to files outside the workspace, which a write would change too"
_SAMPLES = 3  # the files of a folder that show what its file system can do


class Gap(NamedTuple):
    name: str
    reason: str
    needs_consent: bool = True  # no lock file or tool would bring it back

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"


class Protection:
    """It is the `Keeper` of sandbox/write_watch.py."""

    def __init__(
        self, state: StateFolder, snapshot: Snapshot, notice: Callable[[str], None]
    ) -> None:
        self._root = state.root
        self._snapshot = snapshot
        self._holder = snapshot.holder
        self._notice = notice
        self.background = BackgroundHolder(self._holder)
        self.outside_names = OutsideNames(state.root, state.links_to)
        self._state = state
        self._copied: dict[str, int] = {}  # the bytes, by path
        self._deferred: dict[str, dict[str, Version]] = {}  # by generated folder, or else under ""
        self._uncopied: dict[str, dict[str, Version]] = {}  # likewise: those that rely on the watch
        self._folders: set[str] = set()  # the generated ones that the background has worked on
        self._large_links: set[str] = set()
        self._gaps: set[Gap] = set()
        self._refused: list[str] = []
        self.is_listed = threading.Event()  # the generated folders' files
        self.is_listed.set()
        self.are_all_linked = True  # the generated folders

    def begin_prompt(self) -> None:
        """The last prompt's results are what an undo of this one goes back to."""
        self._holder.passing.clear()
        self._take_up(self._deferred)

    def _take_up(self, put_off: dict[str, dict[str, Version]]) -> None:
        """Have the next `cover` look at these files again."""
        for folder, files in put_off.items():
            fresh = self._snapshot.generated.fresh.setdefault(folder, {}) if folder else None
            for path, version in files.items():
                (self._snapshot.fresh if fresh is None else fresh).setdefault(path, version)
        put_off.clear()

    def list_and_link_ahead(self, listing: Path) -> None:
        """In the background. A link is of use however the commands will be confined."""
        generated = self._snapshot.generated
        folders = self._snapshot.generated_folders()

        def work() -> None:
            try:
                generated.refresh(folders, None, False, self.background.give_way)
                for files in filter(self._can_link, generated.fresh.values()):
                    self.background.add(dict(files), must_copy=False)
                generated.save(listing)
            finally:
                self.is_listed.set()

        if folders:
            self._folders |= folders
            self.is_listed.clear()
            self.background.resume()
            self.background.run(work)

    def can_go_on_listing(self) -> bool:
        """Whether a watched command may start meanwhile. Only its writes there would then wait."""
        if self.is_listed.is_set() or self._snapshot.generated_folders() != self._folders:
            return False
        for folder in self._folders:
            for path in itertools.islice(files_below(self._root, folder), _SAMPLES):
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{self._root}/{path}")
                    is_file = stat.S_ISREG(status.st_mode)
                    if is_file and not self._holder.link(path, Version.of(status)):
                        return False
        return True

    def make_shared_files_private(self, while_waiting: Callable[[], None]) -> tuple[int, list[Gap]]:
        """For commands whose writes are not reported. Returns how many files were replaced."""
        generated = self._snapshot.generated
        inside = [path for files in generated.fresh.values() for path in files]
        paths = [
            *self._snapshot.fresh,
            *generated.with_several_names(inside, self._holder.linked()),
        ]
        shared = {}
        for path in paths:
            with contextlib.suppress(OSError):
                if self.outside_names.exist_for(status := os.lstat(f"{self._root}/{path}")):
                    shared[path] = status
        room = min(config.MAX_SNAPSHOT_BYTES, self._holder.room()) if shared else 0
        left = []
        for path, status in sorted(shared.items(), key=lambda item: item[1].st_size):
            while_waiting()
            room -= status.st_size
            try:
                if room < 0:
                    raise OSError(errno.ENOSPC, _NO_ROOM)
                make_private(self._root, path, status.st_ino)
            except FileNotFoundError:
                continue
            except OSError:
                left.append(path)
        names = {next((f"{f}/" for f in folders_above(p) if f in generated.fresh), p) for p in left}
        return len(shared) - len(left), self._new([Gap(name, _SHARED) for name in sorted(names)])

    def cover(
        self, is_watched: bool, is_listing: bool, while_waiting: Callable[[], None]
    ) -> list[Gap]:
        """Hold all that is new or changed. Returns the gaps that were not known yet."""
        snapshot = self._snapshot
        snapshot.generated.overwritten.clear()
        if not is_watched:
            self._take_up(self._uncopied)
        gaps = []
        held = {p: version for p, version in snapshot.fresh.items() if snapshot.is_held(p, version)}
        for path, version in sorted(self._needed("", held).items(), key=lambda item: item[1].size):
            while_waiting()
            if reason := self._cover_file(path, version, is_watched):
                gaps.append(Gap(path, reason))
        snapshot.fresh.clear()
        fresh = {} if is_listing else snapshot.generated.fresh
        # Build output goes first, as no lock file brings it back.
        for folder in sorted(fresh, key=lambda each: holds_dependencies(f"{self._root}/{each}")):
            if is_watched and self.are_all_linked:  # in case the person edits what is passing
                files: Files = fresh[folder]
            else:
                files = self._needed(folder, fresh[folder])
            if files and (reason := self._cover_folder(folder, files, is_watched)):
                place = self._root / folder
                gaps.append(Gap(f"{folder}/", reason, not is_rebuilt_unaided(place)))
            del fresh[folder]
        for path, entry in snapshot.placeholders().items():
            if entry == TOO_MANY_FILES:
                gaps.append(Gap(f"{path}/", entry.data))
        if not is_watched:
            self.background.finish(while_waiting)
        return self._new(gaps)

    def _new(self, gaps: list[Gap]) -> list[Gap]:
        new = [gap for gap in gaps if gap not in self._gaps]
        self._gaps.update(new)
        return new

    def copy_open_files(self, paths: Iterable[str]) -> None:
        """A job that has a file open already writes to it unannounced."""
        for path in paths:
            with contextlib.suppress(OSError):
                self.before_overwrite(path, os.lstat(f"{self._root}/{path}"))

    def tell_of_refusals(self) -> None:
        while self._refused:
            name = printable(self._refused.pop(0))
            self._notice(
                f"A command was kept from changing {name}, as there was no room to copy it for "
                f"undo. Free some space in {self._state.home}, or set CORRAL_HOME."
            )

    def release(self) -> None:
        """At the end of the run, if no other run needs what is held."""
        generated = self._snapshot.generated
        if generated.is_complete:
            self._holder.release_all_but(generated.versions(MAX_BYTES_HELD_BETWEEN_RUNS))
        else:
            self._holder.release(self._large_links)

    # For the watch on commands' writes

    def command_starts(self) -> None:
        self.background.resume()

    @property
    def holds_all(self) -> bool:
        return self.background.is_idle.is_set()

    def await_hold(self, path: str) -> None:
        folders = tuple(self._folders)
        if is_among(path, folders) or any(folder.startswith(f"{path}/") for folder in folders):
            self.background.finish()

    def before_overwrite(self, path: str, file: os.stat_result) -> None:
        holder = self._holder
        version = Version.of(file)
        overwritten = self._snapshot.generated.overwritten
        if version.inode in overwritten or not holder.has_link(version.inode):
            return
        if version not in holder.passing:
            try:
                has_room = version.size <= holder.room()
                holder.copy(path, version, must_clone=not has_room)
            except (FileNotFoundError, PermissionError):  # no command could read it either
                return
            except OSError:
                if not is_among(path, {gap.name.removesuffix("/") for gap in self._gaps}):
                    self._refused += [] if path in self._refused else [path]
                    raise OSError(errno.ENOSPC, _NO_ROOM) from None
        overwritten.add(version.inode)

    # How each file is held

    def _needed(self, folder: str, files: Files) -> Files:
        """Without what this prompt has made, which can wait for the next."""
        passing = self._holder.passing
        if not passing:
            return files
        made = {path: version for path, version in files.items() if version in passing}
        self._deferred.setdefault(folder, {}).update(made)
        return {path: version for path, version in files.items() if path not in made}

    def _cover_file(self, path: str, version: Version, is_watched: bool) -> str:
        """Returns why it is not covered, or ""."""
        holder = self._holder
        is_linked = holder.link(path, version)
        self._large_links.add(str(version.inode))
        if is_linked and is_watched and version.size <= holder.room():
            self._uncopied.setdefault("", {})[path] = version
            return ""
        has_room = self._take_room({path: version})
        try:
            holder.copy(path, version, must_clone=not has_room)
        except FileNotFoundError:
            return ""
        except PermissionError:
            return "" if is_linked else "unreadable"
        except OSError:
            return _ONLY_LINKED if is_linked else _NO_ROOM
        return ""

    def _cover_folder(self, folder: str, files: Files, is_watched: bool) -> str:
        """Returns why it is not covered, or ""."""
        self._folders.add(folder)
        can_link = self._can_link(files)
        if can_link:
            self.background.add(files, must_copy=False)
        if can_link and is_watched:
            self._uncopied.setdefault(folder, {}).update(files)
            largest = max(version.size for version in files.values())
            return "" if largest <= self._holder.room() else _ONLY_LINKED
        place = self._root / folder
        if any(self._holder.can_clone(*sample) for sample in self._samples(files)):
            self.background.add(files, must_copy=True)
            return ""
        if can_link and len(files) > MAX_DEPENDENCIES_COPIED and is_rebuilt_unaided(place):
            # Installers replace files, and write in place only to their notes at the top.
            notes = {
                path: each for path, each in files.items() if "/" not in path[len(folder) + 1 :]
            }
            self.background.add(notes, must_copy=True)
            return TOO_MANY_TO_COPY
        if self._take_room(files):
            self.background.add(files, must_copy=True)
            return ""
        return _ONLY_LINKED if can_link else _NO_ROOM

    def _can_link(self, files: Files) -> bool:
        outcomes = [self._holder.link(*sample) for sample in self._samples(files)]
        can_link = any(outcomes) or not outcomes
        self.are_all_linked &= can_link
        return can_link

    def _samples(self, files: Files) -> Iterator[tuple[str, Version]]:
        def is_there(item: tuple[str, Version]) -> bool:
            with contextlib.suppress(OSError):
                return Version.of(os.lstat(f"{self._root}/{item[0]}")) == item[1]
            return False

        return itertools.islice(filter(is_there, files.items()), _SAMPLES)

    def _take_room(self, files: Files) -> bool:
        sizes = self._copied | {path: version.size for path, version in files.items()}
        wanted = sum(version.size for version in files.values())
        if sum(sizes.values()) > config.MAX_SNAPSHOT_BYTES or wanted > self._holder.room():
            return False
        self._copied = sizes
        return True
