"""A helper program that runs one command, and leaves none of its processes behind.

Usage: supervisor CHANNEL

CHANNEL is a socket to Corral, which first sends the request (processes.py). When it closes, because
Corral asked or was killed, the command is ended. This runs before every command, so it imports
little.
"""

import _thread
import ctypes
import marshal
import os
import select
import sys

_SIGKILL, _SIGPIPE = 9, 13
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
_TIOCEXCL, _TIOCNXCL = 0x540C, 0x540D
# Runs in the sandbox. It says that it is there, and waits until the sandbox has been finished.
_WAIT = 'echo >&8 && read go <&9 && cd -P "$PWD" && exec "$@" 8>&- 9<&-'


class Request:
    command: list[str]
    wrapper: list[str]
    scratch: str
    memory_bytes: int
    memory_poll_seconds: float
    landlock_ruleset: int
    terminal: int
    inside: tuple[object, ...] | None
    inside_source: str


def exec_command(request: Request, pipes: list[int], libc: ctypes.CDLL) -> None:
    assert sys.platform != "win32"
    os.setpgid(0, 0)
    libc.signal(_SIGPIPE, 0)  # Python ignores it, and the command would inherit that
    if sys.platform == "linux":
        libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    if request.terminal:
        os.close(request.terminal)
    if request.landlock_ruleset:
        header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), bytes(24)
        if (
            libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            or libc.capset(header, no_capabilities)
            or libc.syscall(_LANDLOCK_RESTRICT_SELF, request.landlock_ruleset, 0)
        ):
            raise OSError(ctypes.get_errno(), "Landlock could not be applied")
        os.close(request.landlock_ruleset)
    words = [*request.wrapper, *request.command]
    if pipes:
        for number, pipe in enumerate(pipes, 7):
            os.dup2(pipe, 100 + number, inheritable=False)  # out of each other's way first
        for number in (7, 8, 9):
            os.dup2(100 + number, number)
        waiting = ["/bin/sh", "-c", _WAIT, "sh"]
        words = [words[0], "--info-fd", "7", *request.wrapper[1:], *waiting, *request.command]
    os.execv(words[0], words)


def finish_sandbox(request: Request, channel: int, info: int, ready: int, go: int) -> None:
    """If this fails, the command never starts."""
    assert sys.platform != "win32"
    if not os.fork():
        try:
            names: dict[str, object] = {}
            exec(request.inside_source, names)
            if os.read(ready, 1):
                pid = int(os.read(info, 4096).split(b'"child-pid":')[1].split()[0].strip(b","))
                names["finish"](pid, channel, *request.inside)  # type: ignore[operator, misc]
                os.write(go, b"\n")
        except OSError as error:
            say(f"Cannot set up the confinement: {error.strerror}")
        finally:
            os._exit(0)


def say(line: str) -> None:
    os.write(2, os.fsencode(line + "\n"))


def kill(pid: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, _SIGKILL)
    except OSError:
        pass


def parents() -> dict[int, int]:
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                found[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
    return found


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in parents().items():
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


def watch(child: int, channel: int, memory_bytes: int, poll_seconds: float) -> None:
    while not select.select([channel], [], [], poll_seconds if memory_bytes else None)[0]:
        for pid in descendants():
            if memory_in_use(pid) > memory_bytes:
                say(f"MemoryError: Corral ended a process that used over {memory_bytes >> 20} MiB")
                kill(pid)
    kill(child)


def end_orphans() -> None:
    """On Linux, orphans become our children, even those that left the process group."""
    assert sys.platform != "win32"
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in descendants():
                    kill(pid)
                os.wait()
    except OSError:  # no child is left
        return


def receive(channel: int) -> Request:
    with open(channel, "rb", closefd=False) as file:
        data = file.read(int.from_bytes(file.read(8), "big"))
    request = Request()
    vars(request).update(marshal.loads(data))
    return request


def main(channel: int) -> int:
    assert sys.platform != "win32"
    os.set_inheritable(channel, False)
    parent = os.getppid()
    request, libc = receive(channel), ctypes.CDLL(None, use_errno=True)
    if sys.platform == "linux":
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if request.terminal:
        libc.ioctl(request.terminal, _TIOCEXCL)  # nobody can open it anew
    ours, theirs = [], []
    if request.inside:
        info, ready, go = os.pipe(), os.pipe(), os.pipe()
        ours, theirs = [info[0], ready[0], go[1]], [info[1], ready[1], go[0]]
    child = os.fork()
    if not child:
        try:
            exec_command(request, theirs, libc)
        except OSError as error:
            say(f"Cannot start {request.command[0]}: {error.strerror}")
        finally:
            os._exit(127)
    for pipe in theirs:
        os.close(pipe)
    if request.inside:
        finish_sandbox(request, channel, *ours)
    for pipe in ours:
        os.close(pipe)
    _thread.start_new_thread(
        watch, (child, channel, request.memory_bytes, request.memory_poll_seconds)
    )
    while (ended := os.wait())[0] != child:
        pass
    kill(-child)
    end_orphans()
    if request.terminal:
        libc.ioctl(request.terminal, _TIOCNXCL)
    if request.scratch and os.getppid() != parent:  # Corral was killed, so it cannot tidy up
        import shutil

        shutil.rmtree(request.scratch, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1])))
