"""Makes a copy of a project as it stands."""

import errno
import os
import time
from collections.abc import Callable

from runs.stop import Stop
from workspace.copies import Copy
from workspace.files.atomic import is_temporary
from workspace.files.removal import remove_tree
from workspace.links import is_link
from workspace.wording import list_names
from worktrees.base import (
    FOLDER,
    Row,
    save_start,
    store_of,
)
from worktrees.bulk import Part, copy_parts
from worktrees.folder_kinds import FolderKinds
from worktrees.own_git import head_of, tips_of
from worktrees.record import Record, scratch_copy
from worktrees.second_process import in_second_process
from worktrees.sources import copy_sources
from worktrees.trees import folder_mode, link_target, make_link

PROGRESS_SECONDS = 5  # a longer wait is reported
FILES_WORTH_PROCESSES = 3000

Notice = Callable[[str], None]
Entries = list[os.DirEntry[str]]


def make_copy(copy: Copy, notice: Notice) -> None:
    """The copy must be locked. It gets its name last, so a kill leaves none, or a whole one."""
    new = scratch_copy(copy, "new")
    try:
        fill(new, notice)
        new.folder.rename(copy.folder)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " Free some space, or set CORRAL_HOME to another folder." if is_full else ""
        place = "" if is_full or not error.filename else f": {error.filename}"
        cause = f"{error.strerror or error}{place}"
        raise Stop(f'the copy "{copy.name}" cannot be made: {cause}.{remedy}') from None
    finally:
        remove_tree(new.folder)


def fill(copy: Copy, notice: Notice) -> None:
    remove_tree(copy.folder)
    copy.folder.mkdir(0o700)
    copy.notes.mkdir()
    maker = _Maker(copy, notice)
    if not maker.make():
        notice(
            "The state folder is on another file system, so the dependencies had to be copied. "
            "Set CORRAL_HOME to a folder on the project's, and they take no room."
        )
    if unreadable := [os.path.relpath(path, copy.project) for path in maker.unreadable]:
        notice(f"Left out of the copy, for lack of permission: {list_names(sorted(unreadable))}")


class _Maker:
    def __init__(self, copy: Copy, notice: Notice) -> None:
        self._copy = copy
        self._project = str(copy.project)
        self._top = str(copy.top)
        self._notice = notice
        self._kinds = FolderKinds(copy.project)
        self._rows: dict[str, Row] = {}
        self._files: list[str] = []  # the sources
        self._parts: list[Part] = []  # all else
        self.unreadable: list[str] = []
        self._next_report = time.monotonic() + PROGRESS_SECONDS

    def make(self) -> bool:
        """Returns whether the dependencies could be shared."""
        copy = self._copy
        copy.top.mkdir(folder_mode(copy.project.stat()))
        waiting = [("", list(os.scandir(copy.project)))]
        while waiting:
            waiting += self._lay_out(*waiting.pop())
        could_link = self._copy_files()
        save_start(copy, self._rows)
        self._record().save(copy, durable=False)  # or the disk would first write all the rest
        return could_link

    def _record(self) -> Record:
        top = self._copy.top
        record = Record()
        for kind, path in self._parts:
            if kind == "repository":
                record.tips[path] = sorted(tips_of(top / path))
            else:
                record.generated[path] = time.time_ns()
        record.branch, record.head = head_of(top)
        return record

    def _lay_out(self, prefix: str, entries: Entries) -> list[tuple[str, Entries]]:
        """Makes a folder's links and folders of sources, and returns those folders."""
        folders = []
        for entry in entries:
            path = prefix + entry.name
            try:
                if entry.name == ".git":
                    self._parts.append(("repository", prefix[:-1]))
                elif entry.is_file(follow_symlinks=False):
                    self._files += [] if is_temporary(entry.name) else [path]
                elif is_link(entry):
                    link = link_target(entry.path, self._copy.project)
                    make_link(link, f"{self._top}/{path}", entry.is_dir())
                    self._rows[path] = ("link", 0, link, (), ())
                elif entry.is_dir():
                    kind = self._kinds.of(path)
                    if kind == "sources":
                        folders.append((f"{path}/", list(os.scandir(entry))))
                        os.mkdir(f"{self._top}/{path}", folder_mode(entry.stat()))
                        self._rows[path] = (*FOLDER, (), ())
                    elif kind != "left out":
                        self._parts.append((kind, path))
            except FileNotFoundError:  # the person has just removed it
                continue
            except PermissionError:
                self.unreadable.append(entry.path)
        return folders

    def _copy_files(self) -> bool:
        """A large project's are shared among three processes. Returns as make() does."""
        store = store_of(self._copy).folder
        store.mkdir(0o700)
        ends = [self._project, self._top]
        waiting = self._report_progress
        if len(self._files) < FILES_WORTH_PROCESSES:
            sources = [copy_sources(self._project, self._top, self._files, str(store), waiting)]
            could_link, unreadable = copy_parts(self._project, self._top, self._parts, waiting)
        else:
            half = len(self._files) // 2
            theirs = [*ends, self._files[:half], str(store)]
            with (
                in_second_process(copy_parts, [*ends, self._parts], waiting) as parts,
                in_second_process(copy_sources, theirs, waiting) as first_half,
            ):
                ours = self._files[half:]
                sources = [copy_sources(self._project, self._top, ours, str(store), waiting)]
                sources.append(first_half())
                could_link, unreadable = parts()
        self.unreadable += unreadable
        for rows, unreadable in sources:
            self._rows |= rows
            self.unreadable += unreadable
        return could_link

    def _report_progress(self) -> None:
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + 6 * PROGRESS_SECONDS
            self._notice("Still copying the project. Large data and build folders take time.")
