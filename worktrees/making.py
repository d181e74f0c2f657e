"""Makes a copy of a project as it stands."""

import errno
import hashlib
import operator
import os
import stat
import sys
import time
from collections.abc import Callable

from runs.saved.entries import permissions
from runs.saved.store import PACK_PREFIX, PackWriter
from runs.stop import Stop
from workspace.copies import Copy
from workspace.files.atomic import is_temporary, usual_mode
from workspace.files.copying import copy_file
from workspace.files.removal import remove_tree
from workspace.links import is_link
from workspace.wording import list_names
from worktrees.base import (
    FOLDER,
    MAX_KEPT_BYTES,
    Row,
    entry_of_file,
    is_text,
    save_start,
    store_of,
)
from worktrees.bulk import Copied, Part, copy_parts, copying_parts
from worktrees.folder_kinds import FolderKinds
from worktrees.own_git import head_of, tips_of
from worktrees.record import Record, scratch_copy
from worktrees.trees import folder_mode, link_target, make_link

PROGRESS_SECONDS = 5  # a longer wait is reported
FILES_WORTH_A_PROCESS = 1000
_BINARY = getattr(os, "O_BINARY", 0)
_READING = os.O_RDONLY | _BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_COARSEST_TICK_NS = 2 * 10**9  # a file that changed so lately can change again and keep its stamp
_stamp_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")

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
    copied = _Maker(copy, notice).make()
    if not copied.could_link:
        notice(
            "The state folder is on another file system, so the dependencies had to be copied. "
            "Set CORRAL_HOME to a folder on the project's, and they take no room."
        )
    if unreadable := [os.path.relpath(path, copy.project) for path in copied.unreadable]:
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
        self._unreadable: list[str] = []
        self._usual_bits = usual_mode(0o777)
        self._settled_before = time.time_ns() - _COARSEST_TICK_NS
        self._next_report = time.monotonic() + PROGRESS_SECONDS

    def make(self) -> Copied:
        copy = self._copy
        copy.top.mkdir(folder_mode(copy.project.stat()))
        waiting = [("", list(os.scandir(copy.project)))]
        while waiting:
            waiting += self._lay_out(*waiting.pop())
        work = (copy.project, copy.top, self._parts)
        if self._parts and len(self._files) >= FILES_WORTH_A_PROCESS:
            with copying_parts(*work, self._report_progress) as wait:
                self._copy_files()
                copied = wait()
        else:
            self._copy_files()
            copied = copy_parts(*work, self._report_progress)
        self._record().save(copy, durable=False)  # or the disk would first write all the rest
        return copied._replace(unreadable=[*self._unreadable, *copied.unreadable])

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
                self._unreadable.append(entry.path)
        return folders

    def _copy_files(self) -> None:
        """Their text also goes into one pack, as the base."""
        store = store_of(self._copy)
        store.folder.mkdir(0o700)
        pack = PackWriter(f"{store.folder}/{PACK_PREFIX}start")
        with pack.file:
            for path in self._files:
                self._report_progress()
                try:
                    self._rows[path] = self._copy_file(path, pack)
                except FileNotFoundError:
                    continue
                except PermissionError:
                    self._unreadable.append(f"{self._project}/{path}")
            pack.finish(durable=False)
        save_start(self._copy, self._rows)

    def _copy_file(self, path: str, pack: PackWriter) -> Row:
        source = f"{self._project}/{path}"
        target = f"{self._top}/{path}"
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
                pack.add(content, data)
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
            self._next_report = time.monotonic() + 6 * PROGRESS_SECONDS
            self._notice("Still copying the project. Large data and build folders take time.")
