"""A helper program that runs one command, and leaves none of its processes behind.

processes.py starts it with a socket to Corral, the channel, and sends it a request. When the
channel closes, because Corral asked or was killed, the command is ended. This runs before every
command, so it imports little.
"""

import _thread
import ctypes
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_SIGKILL, _SIGPIPE, _SIGTERM = 9, 13, 15
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
_TIOCEXCL, _TIOCNXCL = 0x540C, 0x540D
# Runs in the sandbox. It says that it is there, and waits until the sandbox has been finished.
_WAIT = 'echo >&8 && read go <&9 && cd -P "$PWD" && exec "$@" 5<&- 6<&- 8>&- 9<&-'


class Request:
    """As processes.py sends it."""

    command: list[str]
    wrapper: list[str]
    memory_bytes: int
    landlock_ruleset: int
    terminal: int
    inside: tuple[object, ...] | None
    shared: tuple[int, ...]
    status_pipe: int
    leftover_seconds: float
    goodbye_seconds: float
    namespaces_code: "CodeType"


class Supervisor:
    def __init__(self, channel: int, request: Request) -> None:
        self.channel, self.request = channel, request
        self.libc = ctypes.CDLL(None, use_errno=True)
        self.namespaces: dict[str, Any] = {"__name__": "namespaces"}
        self.child = self.user_namespace = 0
        self.has_exited = False

    def run(self) -> int:
        request = self.request
        self.start()
        _thread.start_new_thread(self.watch, ())
        while (ended := os.wait())[0] != self.child:
            pass
        self.has_exited, code = True, os.waitstatus_to_exitcode(ended[1])
        code = code if code >= 0 else 128 - code
        if request.status_pipe and self.still_run_after(request.leftover_seconds):
            try:
                os.write(request.status_pipe, bytes([code]))
                self.still_run_after(float("inf"))
            except OSError:  # Corral is gone
                pass
        self.kill_all()
        if request.terminal:
            self.lock_terminal(False)
        return code

    def start(self) -> None:
        request, ours, theirs = self.request, [], {}
        if sys.platform == "linux":
            self.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if request.terminal:
            self.lock_terminal(True)
        if request.inside:
            exec(request.namespaces_code, self.namespaces)
            info, ready, go = os.pipe(), os.pipe(), os.pipe()
            ours, theirs = [info[0], ready[0], go[1]], {7: info[1], 8: ready[1], 9: go[0]}
        if request.shared:
            self.user_namespace = self.namespaces["join"](*request.shared)
            theirs |= {5: os.dup(request.shared[0]), 6: os.dup(self.user_namespace)}
        self.child = os.fork()
        if not self.child:
            try:
                self.exec_command(theirs)
            except OSError as error:
                say(f"Cannot start {request.command[0]}: {error.strerror}")
            finally:
                os._exit(127)
        for descriptor in theirs.values():
            os.close(descriptor)
        if request.inside:
            self.finish_sandbox(*ours)
        for descriptor in ours:
            os.close(descriptor)

    def exec_command(self, descriptors: dict[int, int]) -> None:
        request, libc = self.request, self.libc
        os.setpgid(0, 0)
        libc.signal(_SIGPIPE, 0)  # Python ignores it, and the command would inherit that
        if sys.platform == "linux":
            libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
        if request.landlock_ruleset:
            header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), bytes(24)
            if (
                libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                or libc.capset(header, no_capabilities)
                or libc.syscall(_LANDLOCK_RESTRICT_SELF, request.landlock_ruleset, 0)
            ):
                raise OSError(ctypes.get_errno(), "Landlock could not be applied")
        words = [*request.wrapper, *request.command]
        if descriptors:
            spare = max(9, *descriptors.values())
            for number, descriptor in descriptors.items():  # out of each other's way first
                os.dup2(descriptor, spare + number, inheritable=False)
            for number in descriptors:
                os.dup2(spare + number, number)
            options = ["--info-fd", "7", *request.wrapper[1:]]
            options[:0] = ["--pidns", "5", "--userns2", "6"] if request.shared else []
            words = [words[0], *options, "/bin/sh", "-c", _WAIT, "sh", *request.command]
        os.execv(words[0], words)

    def finish_sandbox(self, info: int, ready: int, go: int) -> None:
        """If this fails, the command never starts."""
        if os.fork():
            return
        try:
            if os.read(ready, 1):
                pid = int(os.read(info, 4096).split(b'"child-pid":')[1].split()[0].strip(b","))
                self.namespaces["finish"](pid, self.channel, *self.request.inside or ())
                os.write(go, b"\n")
        except OSError as error:
            say(f"Cannot set up the confinement: {error.filename or ''} {error.strerror}")
        finally:
            os._exit(0)

    def watch(self) -> None:
        """Keeps to the memory limit until the channel closes, and then ends the command."""
        most, began = self.request.memory_bytes, time.monotonic()
        # Each look reads all of /proc, and a server may idle for hours.
        while not select.select([self.channel], [], [], min(2, 0.1 + since(began) / 50))[0]:
            for pid in self.processes() if most else ():
                if memory_in_use(pid) > most:
                    say(f"MemoryError: Corral ended a process that used over {most >> 20} MiB")
                    kill(pid)
        if self.request.status_pipe:  # a server may have files to save, or locks to remove
            for pid in self.processes():
                if not (pid == self.child and self.request.wrapper):  # it would kill the rest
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
        """On Linux, orphans become our children, unless they are in the shared namespaces."""
        is_possible = reap() or self.user_namespace or sys.platform != "linux"
        return self.processes() if is_possible else []

    def processes(self) -> list[int]:
        if sys.platform != "linux":
            return [-self.child] if kill(-self.child, 0) else []
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        if not self.user_namespace:
            return descendants(pids)
        return [pid for pid in pids if self.namespaces["is_inside"](pid, self.user_namespace)]

    def lock_terminal(self, is_locked: bool) -> None:
        """Nobody can open a locked terminal anew. The last command to end unlocks it."""
        import fcntl

        terminal = self.request.terminal
        try:
            fcntl.lockf(terminal, fcntl.LOCK_SH if is_locked else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        except OSError:  # it is not open for both reading and writing
            pass
        self.libc.ioctl(terminal, _TIOCEXCL if is_locked else _TIOCNXCL)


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
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            counted = (b"RssAnon", b"RssShmem", b"VmSwap")
            return 1024 * sum(int(line.split()[1]) for line in file if line.startswith(counted))
    except OSError:
        return 0


def main(channel: int, fields: "dict[str, Any]") -> None:
    request = Request()
    vars(request).update(fields)
    os.environ.update(fields["environment"])
    for descriptor in (channel, *fields["descriptors"]):
        os.set_inheritable(descriptor, False)
    try:
        os._exit(Supervisor(channel, request).run())
    except OSError as error:
        say(f"Cannot set up the confinement: {error.strerror}")
        os._exit(127)
