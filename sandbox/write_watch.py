"""Learns which files commands change, and acts just before they do. It works on Linux only.

seccomp/write_reporter.py is the other end. While a command waits, a file that it shares with a
place outside the workspace gets a copy of its own, and undo can keep the old content.
"""

import contextlib
import errno
import functools
import os
import socket
import stat
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from sandbox.hosts import parse_host
from sandbox.interface import Prepared, Sandbox
from sandbox.options import CommandOptions
from sandbox.places import is_within
from sandbox.policy import Gap, Scope
from sandbox.processes import WatchedWrites
from sandbox.seccomp.filters import ALLOW, build_filter
from sandbox.seccomp.syscalls import this_processor
from workspace.hard_links import OutsideNames, make_private
from workspace.trusted_programs import find_program

_FIELDS_OF_A_RECORD = 5
_MAX_REQUEST_BYTES = 2**14
_WEB_PORTS = (53, 80, 443)  # what goes there is mostly a download
_FIRST_RANDOM_PORT = 32768  # a server there is mostly a test's own


@dataclass
class Writes:
    """What commands have asked the kernel to change. Paths are relative to the workspace."""

    commands: int = 0  # how many were started
    is_complete: bool = True  # otherwise, some changes may be missing here
    times: dict[str, int] = field(default_factory=dict)  # of the latest call for each path
    moves: dict[str, int] = field(default_factory=dict)  # likewise. All below a path moved too
    inodes: dict[int, int] = field(default_factory=dict)  # likewise, for files with several names
    opened: dict[str, int] = field(default_factory=dict)  # to write: its time of change till then
    outside: set[str] = field(default_factory=set)  # servers and places that the person opened

    def followed_by(self, later: "Writes") -> "Writes":
        return Writes(
            self.commands + later.commands,
            self.is_complete and later.is_complete,
            self.times | later.times,
            self.moves | later.moves,
            self.inodes | later.inodes,
            later.opened | self.opened,
            self.outside | later.outside,
        )


class Keeper(Protocol):
    """Undo's part. The last two methods are called on other threads, while the command waits."""

    outside_names: OutsideNames

    def command_starts(self) -> None: ...

    @property
    def holds_all(self) -> bool: ...

    def await_hold(self, path: str) -> None:
        """Return once all that is at or below the path would outlast its removal."""

    def before_overwrite(self, path: str, file: os.stat_result) -> None:
        """Keep the present content. An OSError fails the command's call."""


class WriteWatch:
    def __init__(self, sandbox_for: Callable[[Path], Sandbox]) -> None:
        self.keeper: Keeper | None = None
        self._sandbox_for = sandbox_for
        self._log = 0
        self._read_to = 0
        self._writes = Writes()
        self._options = CommandOptions()
        self._lock = threading.Lock()

    def is_possible(self, root: Path) -> bool:
        sandbox = self._sandbox_for(root)
        if sandbox.name == "bubblewrap":  # a filter would rob a setuid one of its rights
            return not _is_setuid("bwrap", root) and _kernel_shows_calls()
        has_broker = sandbox.name == "landlock" and Gap.HIDDEN_FILES not in sandbox.gaps
        return has_broker and _kernel_shows_calls()

    @contextlib.contextmanager
    def watching(
        self, root: Path, prepared: Prepared, scope: Scope, options: CommandOptions
    ) -> Iterator[WatchedWrites | None]:
        """Surrounds one command. Gives what its supervisor needs."""
        self._writes.commands += 1
        self._options = options
        if self.keeper:
            self.keeper.command_starts()
        policy = prepared.policy
        if policy is None or not self.is_possible(root):
            self.note_unwatched()
            yield None
            return
        if not self._log:
            self._log = _new_log()
            weakref.finalize(self, os.close, self._log)
        is_closed = scope.read_only or scope.throwaway
        guarded = [str(root)] if is_closed else [*policy.read_only, *policy.hide]
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        threading.Thread(target=self._serve, args=(root, ours), daemon=True).start()
        with theirs:
            yield WatchedWrites(
                self._log,
                theirs.fileno(),
                policy.as_seen(str(root)),
                list(map(policy.as_seen, guarded)),
                self._opened_places(),
            )

    def note_unwatched(self) -> None:
        """For a program that may change files now, and is started in some other way."""
        self._writes.is_complete = False

    def take(self) -> Writes:
        """All since this was last called."""
        writes = self._writes
        self._writes = Writes()
        if not writes.is_complete:  # any of these may have been used
            servers = [host for host in self._options.allow_host if _is_a_server(host)]
            writes.outside.update(servers, self._options.allow_write)
        if self._log:
            self._read_log(writes)
        return writes

    def _read_log(self, writes: Writes) -> None:
        from sandbox.seccomp import write_reporter as kinds

        data = os.pread(self._log, os.fstat(self._log).st_size - self._read_to, self._read_to)
        self._read_to += len(data)
        fields = iter(os.fsdecode(data).split("\0"))
        for kind, path, time, inode, modified in zip(*[fields] * _FIELDS_OF_A_RECORD, strict=False):
            if kind == kinds.UNKNOWN:
                writes.is_complete = False
            elif kind == kinds.OUTSIDE:
                writes.outside.update(self._names_for(path))
            elif kind == kinds.MOVE:
                writes.moves[path] = int(time)
            else:
                writes.times[path] = int(time)
                if inode != "0":
                    writes.inodes[int(inode)] = int(time)
                if kind == kinds.CONTENT:
                    writes.opened.setdefault(path, int(modified))

    def _opened_places(self) -> list[str]:
        """A place that is open for reading counts if it is a socket."""
        options = self._options
        sockets = [place for place in options.allow_read if Path(place).is_socket()]
        return [os.path.realpath(os.path.expanduser(p)) for p in (*options.allow_write, *sockets)]

    def _names_for(self, target: str) -> list[str]:
        """What the person opened, if that is what the command reached."""
        if target.startswith("/"):
            return [place for place in self._opened_places() if is_within(target, [place])]
        port = int(target.rpartition(":")[2])
        if self._options.allow_network:
            return [target] if 0 < port < _FIRST_RANDOM_PORT and port not in _WEB_PORTS else []
        hosts = filter(_is_a_server, self._options.allow_host)
        return [host for host in hosts if parse_host(host).port == port]

    def _serve(self, root: Path, channel: socket.socket) -> None:
        from sandbox.seccomp.write_reporter import ANSWER, CONTENT

        outside_names = self.keeper.outside_names if self.keeper else OutsideNames(root)
        with channel, contextlib.suppress(OSError):
            while request := channel.recv(_MAX_REQUEST_BYTES):
                kind, path, inode, mode = os.fsdecode(request).split("\0")
                keeper = self.keeper
                holds_all = keeper is None or keeper.holds_all
                if keeper:
                    keeper.await_hold(path)
                error_number = 0
                is_shared = False
                try:
                    with self._lock:
                        file = _status_if_same(root / path, int(inode))
                        is_shared = bool(file and outside_names.exist_for(file))
                        if is_shared:
                            make_private(root, path, int(inode), int(mode) if mode else None)
                        elif file and keeper and kind == CONTENT:
                            keeper.before_overwrite(path, file)
                except OSError as problem:
                    error_number = problem.errno or errno.EIO
                channel.send(ANSWER.pack(error_number, is_shared, holds_all))


def _status_if_same(place: Path, inode: int) -> os.stat_result | None:
    """None if the command sees another file there."""
    with contextlib.suppress(OSError):
        if inode and (status := os.lstat(place)).st_ino == inode:
            return status
    return None


def _is_a_server(host: str) -> bool:
    parsed = parse_host(host)
    return parsed.is_this_machine or parsed.port not in (None, *_WEB_PORTS)


def _new_log() -> int:
    assert sys.platform == "linux"
    import fcntl

    descriptor = os.memfd_create("corral-writes")
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


@functools.cache
def _is_setuid(name: str, root: Path) -> bool:
    program = find_program(name, root)
    return bool(program and os.stat(program).st_mode & stat.S_ISUID)


@functools.cache
def _kernel_shows_calls() -> bool:
    """It is tried, as the kernel may be old, or an outer sandbox may hold the only listener."""
    processor = this_processor()
    if processor is None:
        return False
    import ctypes

    from sandbox.seccomp.listener import Listener, libc

    libc.syscall(processor.numbers["openat2"], 0, 0, 0, 0)
    has_openat2 = ctypes.get_errno() == errno.EINVAL
    listener = Listener(build_filter(processor, {}, unknown=ALLOW), processor.numbers)

    def install() -> None:
        with contextlib.suppress(OSError):
            listener.install(only_observes=True)

    trial = threading.Thread(target=install)  # a filter binds only the thread that installs it
    trial.start()
    trial.join()
    if not listener.attach():
        return False
    os.close(listener.descriptor)
    return has_openat2
