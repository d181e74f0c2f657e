"""Copies a project's source files. Their text also goes into a pack, as the base for merges."""

import hashlib
import operator
import os
import stat
import sys
import time
from collections.abc import Callable
from pathlib import Path

from runs.saved.entries import permissions
from runs.saved.store import PACK_PREFIX, PackWriter
from workspace.file_times import COARSE_TICK_NS
from workspace.files.atomic import usual_mode
from workspace.files.copying import copy_file
from workspace.ignore import IgnoreRules
from worktrees.base import MAX_KEPT_BYTES, Row, entry_of_file, is_text

_BINARY = getattr(os, "O_BINARY", 0)
_READING = os.O_RDONLY | _BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_stamp_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def copy_sources(
    project: str,
    top: str,
    paths: list[str],  # their folders are there already
    store: str,
    while_waiting: Callable[[], None] = lambda: None,
) -> tuple[dict[str, Row], list[str]]:
    """Returns the row of each file, and the files that could not be read."""
    rows = {}
    unreadable = []
    copier = _SourceCopier(project, top)
    pack = PackWriter(f"{store}/{PACK_PREFIX}{os.urandom(8).hex()}")
    with pack.file:
        for path in paths:
            while_waiting()
            try:
                rows[path] = copier.copy(path, pack)
            except FileNotFoundError:  # the person has just removed it
                continue
            except PermissionError:
                unreadable.append(f"{project}/{path}")
        pack.finish(durable=False)
    return rows, unreadable


class _SourceCopier:
    def __init__(self, project: str, top: str) -> None:
        self._project = project
        self._top = top
        self._rules = IgnoreRules(Path(project))
        self._usual_bits = usual_mode(0o777)
        # A file that changed since then can change again and keep its stamp.
        self._settled_before = time.time_ns() - COARSE_TICK_NS

    def copy(self, path: str, pack: PackWriter) -> Row:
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
            is_bulk = in_copy[1] > MAX_KEPT_BYTES and self._rules.ignores(path, False)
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
