"""The broker: it makes a command's calls on files and sockets in its place. Runs in the supervisor.

Landlock cannot close one file inside an open folder, nor tell one host from another. The broker
can, and these rules keep it sound:

1. It never judges a path and then lets the command's own call go on, as another thread could
   change the path in between. It works on its own copy, and hands back the result.
2. The broker is under Landlock too, with the policy's open places. So a mistake of its own gives
   no more than Landlock alone would.
3. The command is under a second layer, with no right to write or to use TCP. So a call that the
   filter misses changes nothing. Reading has no such floor: the filter refuses all other ways to
   open a file, and all calls that are newer than it. Only execve() is left to Landlock.
4. Any error fails the call. If the broker ends, the kernel fails all further ones.
"""

import errno
import fcntl
import os

from sandbox.landlock.file_calls import FileCall
from sandbox.landlock.guard import Denied, Guard
from sandbox.landlock.lookup import Lookup
from sandbox.landlock.socket_calls import Sockets
from sandbox.seccomp.interruptions import add_restart_flag
from sandbox.seccomp.listener import AT_FDCWD, Call, Listener
from sandbox.seccomp.observer import PATH_CALLS, Observer

# These open nothing, so Landlock alone decides. They are stopped only to be observed.
_OBSERVED_ONLY = (
    "stat", "newfstatat", "statx", "access", "faccessat", "faccessat2", "chdir", "execve",
)  # fmt: skip
# While one broker binds a Unix socket, no other may put a link or another folder in its path.
_LOCKS = {
    "bind": fcntl.LOCK_EX,
    **dict.fromkeys(("rename", "renameat", "renameat2"), fcntl.LOCK_SH),
    **dict.fromkeys(("symlink", "symlinkat", "link", "linkat"), fcntl.LOCK_SH),
}


class Broker:
    def __init__(
        self,
        listener: Listener,
        guard: Guard,
        sockets: Sockets,
        shared_file: int,
        observer: Observer | None,
    ) -> None:
        self._listener = listener
        self._guard = guard
        self._sockets = sockets
        self._shared_file = shared_file
        self._observer = observer

    def serve(self) -> None:
        try:
            while call := self._listener.receive():
                self._answer(call)
        finally:
            os.close(self._listener.descriptor)

    def _answer(self, call: Call) -> None:
        if call.name == "rt_sigaction":
            add_restart_flag(call)
            call.proceed()
            return
        if call.name in _OBSERVED_ONLY or _opens_no_content(call):
            self._observe(call)
            call.proceed()
            return
        reporter = self._observer and self._observer.reporter
        if reporter and reporter.has_answered(call):
            return
        lookup = Lookup(call)
        lock = _LOCKS.get(call.name)
        try:
            if lock:
                fcntl.lockf(self._shared_file, lock)
            self._make(call, lookup)
        except Denied as denial:
            self._record(call, denial.kind, denial.target)
            call.fail(denial.errno or errno.EACCES)
        except OSError as problem:
            if problem.errno in (errno.ENOENT, errno.EACCES) and call.name in PATH_CALLS:
                self._observe(call)
            call.fail(problem.errno or errno.EIO)
        except Exception:  # such as a number that is out of range
            call.fail(errno.EINVAL)
        finally:
            lookup.close()
            if lock:
                fcntl.lockf(self._shared_file, fcntl.LOCK_UN)

    def _make(self, call: Call, lookup: Lookup) -> None:
        files = FileCall(call, lookup, self._guard, self._record)
        a, b, c, d, _, _ = call.arguments
        match call.name:
            case "openat":
                files.open(a, b, c, d)
            case "open":
                files.open(AT_FDCWD, a, b, c)
            case "creat":
                files.open(AT_FDCWD, a, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, b)
            case "socket":
                self._sockets.make(call)
            case "bind":
                self._sockets.bind(call, lookup)
            case "listen":
                self._sockets.listen(call, lookup)
            case "connect":
                if self._observer:
                    self._observer.report_server(call)
                self._sockets.connect(call, lookup)
            case _:
                files.change()
                call.succeed()

    def _observe(self, call: Call) -> None:
        if self._observer:
            self._observer.observe(call)

    def _record(self, call: Call, kind: str, target: str) -> None:
        if self._observer:
            self._observer.writer.record(call.thread, kind, target)


def _opens_no_content(call: Call) -> bool:
    """It can only give a folder, or a mere handle. Flags are in a register, and cannot change."""
    if call.name not in ("open", "openat"):
        return False
    flags = call.arguments[1 if call.name == "open" else 2]
    return bool(flags & os.O_PATH) or flags & (os.O_TMPFILE | os.O_CREAT) == os.O_DIRECTORY
