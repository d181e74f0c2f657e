"""A helper program that runs one command, and leaves none of its processes behind.

processes.py starts it with a socket to Corral, the channel, and sends it a request. When the
channel closes, because Corral asked or was killed, the command is ended. This runs before every
command, so it imports little.
"""

import _socket
import _thread
import ctypes
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from sandbox.seccomp import listener, observer

_SIGKILL = 9
_SIGPIPE = 13
_SIGTERM = 15
_PHYSICAL_FOOTPRINT = 9
_SETUID = 0o4000
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class Request:
    """As processes.py sends it."""

    command: list[str]
    orders: int  # a socket that brings the command later, or 0
    memory_bytes: int
    modules: "dict[str, CodeType]"
    entry_module: str
    entry_arguments: tuple[object, ...]
    descriptors: list[int]
    status_pipe: int
    attempt_log: int
    observation: "tuple[Any, ...] | None"  # as processes.Observation
    watched_writes: "tuple[Any, ...] | None"  # as processes.WatchedWrites
    leftover_seconds: float
    goodbye_seconds: float


class Entry:
    """The steps by which a command enters its sandbox. These are for one that has none.

    A sandbox brings a class of the same name and shape, in the file that its EntryCode names.
    """

    is_wrapper = False  # the process that we start is the sandbox's, and its end ends all

    def before_start(self) -> None:
        pass

    def enter(self, command: list[str]) -> list[str]:
        """Runs in the new process. Returns what that is to execute, or raises OSError."""
        return command

    def after_start(self, channel: int) -> None:
        pass

    def processes(self) -> list[int] | None:
        """The command's processes, or None if they are simply the supervisor's descendants."""
        return None

    def after_end(self) -> None:
        pass


class Supervisor:
    def __init__(self, channel: int, request: Request) -> None:
        self.channel = channel
        self.request = request
        self.libc = ctypes.CDLL(None, use_errno=True)
        self.child = 0
        self.has_exited = False
        self.entry = Entry()
        for name, code in request.modules.items():
            sys.modules[name] = type(sys)(name)
            exec(code, vars(sys.modules[name]))
        if request.entry_module:
            self.entry = sys.modules[request.entry_module].Entry(*request.entry_arguments)
        self.observer: observer.Observer | None = None
        self.listener: listener.Listener | None = None
        # A command can have one listener only, so a sandbox with a broker also does the observing.
        serve_calls = getattr(self.entry, "serve_calls", None)
        if request.observation:
            from sandbox.seccomp.attempt_writer import AttemptWriter
            from sandbox.seccomp.listener import Listener
            from sandbox.seccomp.observer import Observer
            from sandbox.seccomp.write_reporter import WriteReporter

            program, numbers, places, private, moved = request.observation
            writer = AttemptWriter(request.attempt_log, places, private, moved)
            reporter = WriteReporter(*request.watched_writes) if request.watched_writes else None
            self.observer = Observer(writer, reporter)
            self.listener = None if serve_calls else Listener(program, numbers)
        if serve_calls:
            serve_calls(self.observer, self.processes)

    def run(self) -> int:
        request = self.request
        self.start()
        _thread.start_new_thread(self.watch, ())
        while (ended := os.wait())[0] != self.child:
            pass
        self.has_exited = True
        code = os.waitstatus_to_exitcode(ended[1])
        code = code if code >= 0 else 128 - code
        if request.status_pipe and self.still_run_after(request.leftover_seconds):
            try:
                os.write(request.status_pipe, bytes([code]))
                self.still_run_after(float("inf"))
            except OSError:  # Corral is gone
                pass
        self.kill_all()
        self.entry.after_end()
        return code

    def start(self) -> None:
        if sys.platform == "linux":
            self.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.entry.before_start()
        self.child = os.fork()
        if not self.child:
            try:
                self.exec_command()
            except OSError as error:
                say(f"Cannot start {self.request.command[0]}: {error.strerror}")
            finally:
                os._exit(127)
        attached = self.listener if self.listener and self.listener.attach() else None
        if attached and self.observer:
            _thread.start_new_thread(self.observer.serve, (attached, self.entry.is_wrapper))
        if self.request.orders:
            self.take_order(_socket.socket(fileno=self.request.orders))
        self.entry.after_start(self.channel)

    def take_order(self, orders: _socket.socket) -> None:
        """For a spare sandbox. Unless this answers, Corral starts the command in another."""
        rights = orders.recvmsg(1, _socket.CMSG_SPACE(8))[1]
        order = b"".join(iter(lambda: orders.recv(2**16), b""))
        entry: Any = self.entry
        command, watched = marshal.loads(order) if order else ([], None)
        if not (command and entry.accepts(command)) or os.waitpid(self.child, os.WNOHANG)[0]:
            self.kill_all()
            os._exit(0)
        if watched and self.observer:
            from sandbox.seccomp.write_reporter import WriteReporter

            log, channel = memoryview(rights[0][2]).cast("i")
            self.observer.reporter = WriteReporter(log, channel, *watched)
        orders.send(b".")

    def exec_command(self) -> None:
        os.setpgid(0, 0)
        self.libc.signal(_SIGPIPE, 0)  # Python ignores it, and the command would inherit that
        if sys.platform == "linux":
            self.libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
        words = self.entry.enter(self.request.command)
        # A filter would rob a setuid bubblewrap of its rights.
        if self.listener and not (self.entry.is_wrapper and os.stat(words[0]).st_mode & _SETUID):
            try:
                self.listener.install(only_observes=True)
            except OSError:  # the command runs unobserved, unless undo relies on that
                if self.request.watched_writes:
                    raise
        os.execv(words[0], words)

    def watch(self) -> None:
        """Keeps to the memory limit until the channel closes, and then ends the command."""
        most = self.request.memory_bytes
        began = time.monotonic()
        # Each look reads all of /proc, and a server may idle for hours.
        while not select.select([self.channel], [], [], min(2, 0.1 + since(began) / 50))[0]:
            for pid in self.processes() if most else ():
                if memory_in_use(pid) > most:
                    say(f"MemoryError: Corral ended a process that used over {most >> 20} MiB")
                    kill(pid)
        if self.request.status_pipe:  # a server may have files to save, or locks to remove
            for pid in self.processes():
                if not (pid == self.child and self.entry.is_wrapper):  # it would kill the rest
                    kill(pid, _SIGTERM)
            time.sleep(self.request.goodbye_seconds)
        if not self.has_exited:  # or another process may have its number by now
            kill(-self.child)
        while True:
            for pid in self.processes():
                kill(pid)
            time.sleep(0.01)

    def still_run_after(self, seconds: float) -> bool:
        began = time.monotonic()
        while left := self.remaining():
            if since(began) >= seconds:
                return True
            time.sleep(0.01)
            # Asking after one process is cheap, and a second later all are looked for again.
            until = min(seconds, since(began) + 1)
            while since(began) < until and kill(left[0], 0):
                time.sleep(0.02)
                reap()
        return False

    def kill_all(self) -> None:
        while left := self.remaining():
            if not [pid for pid in left if kill(pid)]:
                return  # such as one that sudo has started
            time.sleep(0.002)

    def remaining(self) -> list[int]:
        has_children = reap()
        # On Linux, orphans become our children. With none, the search of /proc can be saved.
        if sys.platform == "linux" and not has_children:
            return self.entry.processes() or []
        return self.processes()

    def processes(self) -> list[int]:
        if (found := self.entry.processes()) is not None:
            return found
        if sys.platform == "darwin":
            pids = (ctypes.c_int * 4096)()
            count = self.libc.proc_listpgrppids(self.child, pids, ctypes.sizeof(pids))
            if count > 0:
                return list(filter(None, pids[:count]))
        if sys.platform != "linux":
            return [-self.child] if kill(-self.child, 0) else []
        return descendants([int(name) for name in os.listdir("/proc") if name.isdigit()])


def say(line: str) -> None:
    os.write(2, os.fsencode(line + "\n"))


def since(moment: float) -> float:
    return time.monotonic() - moment


def kill(pid: int, signal: int = _SIGKILL) -> bool:
    try:
        os.kill(pid, signal)
    except OSError:
        return False
    return True


def reap() -> bool:
    """Collect the children that have ended. Returns whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def descendants(pids: list[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in pids:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def memory_in_use(pid: int) -> int:
    """Not what is merely reserved, as thread stacks and sanitizers reserve terabytes."""
    if sys.platform == "darwin":
        usage = (ctypes.c_uint64 * 12)()  # a struct rusage_info_v0, which stays 0 on failure
        ctypes.CDLL(None).proc_pid_rusage(pid, 0, usage)
        return int(usage[_PHYSICAL_FOOTPRINT])
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            counted = (b"RssAnon", b"RssShmem", b"VmSwap")
            return 1024 * sum(int(line.split()[1]) for line in file if line.startswith(counted))
    except OSError:
        return 0


def main(channel: int, fields: "dict[str, Any]") -> None:
    request = Request()
    vars(request).update(fields)
    for descriptor in (channel, *request.descriptors):
        os.set_inheritable(descriptor, False)
    try:
        os._exit(Supervisor(channel, request).run())
    except OSError as error:
        say(f"Cannot set up the confinement: {error.strerror}")
        os._exit(127)
