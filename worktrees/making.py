"""Makes a copy of a project as it stands."""

import errno
import hashlib
import operator
import os
import stat
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from runs.saved.entries import permissions
from runs.saved.store import PACK_PREFIX, PackWriter
from runs.stop import Stop
from workspace.copies import Copy
from workspace.files.atomic import is_temporary, usual_mode
from workspace.files.copying import copy_file
from workspace.files.removal import remove_tree
from workspace.links import is_link, is_real_folder
from workspace.wording import counted, list_names
from worktrees.base import (
    FOLDER,
    MAX_KEPT_BYTES,
    Row,
    entry_of_file,
    is_text,
    save_start,
    store_of,
)
from worktrees.folder_kinds import FolderKinds
from worktrees.own_git import copy_repository, head_of, tips_of
from worktrees.portable import make_portable
from worktrees.record import Record, scratch_copy
from worktrees.trees import TreeCopier, folder_mode, link_target, make_link

PROGRESS_SECONDS = 3  # a longer wait is reported
_BINARY = getattr(os, "O_BINARY", 0)
_READING = os.O_RDONLY | _BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_COARSEST_TICK_NS = 2 * 10**9  # a file that changed so lately can change again and keep its stamp
_stamp_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")

Notice = Callable[[str], None]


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
    maker.make()
    if not maker.copier.can_link:
        notice(
            "The state folder is on another file system, so the dependencies had to be copied. "
            "Set CORRAL_HOME to a folder on the project's, and they take no room."
        )
    if unreadable := [os.path.relpath(path, copy.project) for path in maker.copier.unreadable]:
        notice(f"Left out of the copy, for lack of permission: {list_names(sorted(unreadable))}")


def share_dependencies(source: Path, target: Path, original: Path, copier: TreeCopier) -> None:
    """`original` is the folder's path in the project."""
    copier.copy_tree(str(source), str(target), shares=True)
    make_portable(target, original, copier.project)


class _Maker:
    """All but the sources is copied in a second thread, as most of the time is the kernel's."""

    def __init__(self, copy: Copy, notice: Notice) -> None:
        self._copy = copy
        self._notice = notice
        self._kinds = FolderKinds(copy.project)
        store_of(copy).folder.mkdir(0o700)
        self._pack = PackWriter(f"{store_of(copy).folder}/{PACK_PREFIX}start")
        self._usual_bits = usual_mode(0o777)
        self._record = Record(time.time())
        self._start: dict[str, Row] = {}
        self._repositories: list[str] = []
        self._helper = ThreadPoolExecutor(1)
        self._tasks: list[Future[None]] = []
        self._settled_before = time.time_ns() - _COARSEST_TICK_NS
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        self.copier = TreeCopier(copy.project)

    def make(self) -> None:
        copy = self._copy
        copy.top.mkdir(folder_mode(copy.project.stat()))
        try:
            with self._pack.file:
                waiting = [""]
                for prefix in waiting:
                    waiting += self._copy_folder(prefix)
                self._pack.finish(durable=False)
            save_start(copy, self._start)
            while wait(self._tasks, PROGRESS_SECONDS).not_done:
                self._report_progress()
            for task in self._tasks:
                task.result()
        finally:
            self.copier.is_cancelled.set()
            self._helper.shutdown(cancel_futures=True)
        record = self._record
        record.generated = dict.fromkeys(record.generated, time.time_ns())
        record.tips = {path: sorted(tips_of(copy.top / path)) for path in self._repositories}
        record.branch, record.head = head_of(copy.top)
        record.save(copy)

    def _copy_folder(self, prefix: str) -> list[str]:
        """Returns the folders of sources in it."""
        self._report_progress()
        folders = []
        top = str(self._copy.top)
        for entry in self.copier.entries_in(f"{self._copy.project}/{prefix}"):
            path = prefix + entry.name
            target = f"{top}/{path}"
            try:
                if entry.name == ".git":
                    self._copy_repository(prefix[:-1])
                elif entry.is_file(follow_symlinks=False):
                    if not is_temporary(entry.name):
                        self._start[path] = self._copy_file(entry.path, path, target)
                elif is_real_folder(entry):
                    folders += [f"{path}/"] if self._make_folder(entry, path, target) else []
                elif is_link(entry):
                    link = link_target(entry.path, self._copy.project)
                    make_link(link, target, entry.is_dir())
                    self._start[path] = ("link", 0, link, (), ())
            except FileNotFoundError:  # the person has just removed it
                continue
            except PermissionError:
                self.copier.unreadable.append(entry.path)
        return folders

    def _copy_repository(self, path: str) -> None:
        copy = self._copy
        self._repositories.append(path)
        ends = (copy.project / path, copy.top / path)
        self._tasks.append(self._helper.submit(copy_repository, *ends, copy.project, self.copier))

    def _make_folder(self, entry: os.DirEntry[str], path: str, target: str) -> bool:
        """Returns whether it holds sources, which are left to the caller."""
        kind = self._kinds.of(path)
        if kind == "sources":
            os.scandir(entry).close()  # one that cannot be listed is left out whole
            os.mkdir(target, folder_mode(entry.stat()))
            self._start[path] = (*FOLDER, (), ())
        elif kind == "dependencies":
            self._record.generated[path] = 0
            places = (Path(entry), Path(target), Path(entry))
            self._tasks.append(self._helper.submit(share_dependencies, *places, self.copier))
        elif kind == "build":  # a compiler rewrites its files in place, so they are not shared
            self._record.generated[path] = 0
            self._tasks.append(
                self._helper.submit(self.copier.copy_tree, entry.path, target, False)
            )
        return kind == "sources"

    def _copy_file(self, source: str, path: str, target: str) -> Row:
        old = os.open(source, _READING)
        try:
            status = os.fstat(old)
            data = os.read(old, status.st_size + 1) if status.st_size <= MAX_KEPT_BYTES else b""
        finally:
            os.close(old)
        stamp = _stamp_of(status)
        if len(data) == status.st_size:
            in_copy = _stamp_of(self._write(target, data, status))
            content = hashlib.sha256(data).hexdigest()
            if is_text(data):
                self._pack.add(content, data)
        else:  # it is large, or is being written
            copy_file(source, target, status.st_ino)
            in_copy = _stamp_of(os.lstat(target))
            is_bulk = in_copy[1] > MAX_KEPT_BYTES and self._kinds.rules.ignores(path, False)
            content = entry_of_file(target, in_copy, is_bulk).data
        is_settled = max(status.st_mtime_ns, status.st_ctime_ns) < self._settled_before
        return "file", permissions(status.st_mode), content, stamp if is_settled else (), in_copy

    def _write(self, path: str, data: bytes, like: os.stat_result) -> os.stat_result:
        """It keeps its time, so that a build finds its output up to date."""
        mode = stat.S_IMODE(like.st_mode)
        times = (like.st_atime_ns, like.st_mtime_ns)
        new = os.open(path, _WRITING, mode)
        try:
            while data:
                data = data[os.write(new, data) :]
            if sys.platform != "win32":
                if mode & ~self._usual_bits:
                    os.fchmod(new, mode)
                os.utime(new, ns=times)
                return os.fstat(new)
        finally:
            os.close(new)
        os.utime(path, ns=times)
        return os.lstat(path)

    def _report_progress(self) -> None:
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + 3 * PROGRESS_SECONDS
            count = len(self._start) + self.copier.count
            self._notice(f"Copying the project: {counted(count, 'file')} so far.")
