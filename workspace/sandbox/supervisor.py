"""A helper program that runs one command and leaves none of its processes behind.

Usage: supervisor MEMORY_BYTES LANDLOCK_FD SCRATCH COMMAND...   (0, 0 and "" for none)

Its standard input is a lifeline. When that closes, because the agent asked or because it was
killed, the command is ended. It runs before every script, so it imports little.
"""

import _thread
import ctypes
import os
import sys

_SIGKILL, _SIGPIPE = 9, 13
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522


def become(command: list[str], memory: int, ruleset: int, libc: ctypes.CDLL) -> None:
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    libc.signal(_SIGPIPE, 0)  # Python ignores it, and the command would inherit that
    if sys.platform == "linux":
        libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    if memory:
        import resource

        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory = memory if ceiling == resource.RLIM_INFINITY else min(memory, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    if ruleset:
        header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), bytes(24)
        if (
            libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            or libc.capset(header, no_capabilities)
            or libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0)
        ):
            raise OSError(ctypes.get_errno(), "Landlock could not be applied")
        os.close(ruleset)
    os.execv(command[0], command)


def kill(pid: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, _SIGKILL)
    except OSError:
        pass


def watch_lifeline(child: int) -> None:
    os.read(0, 1)
    kill(child)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def end_orphans() -> None:
    """On Linux, orphans become our children, even those that left the process group."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in children():
                    kill(pid)
                os.wait()
    except OSError:  # no child is left
        return


def remove(scratch: str) -> None:
    try:
        os.rmdir(scratch)
    except OSError:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)


def main(memory: str, ruleset: str, scratch: str, *command: str) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform == "linux":
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if not child:
        try:
            become(list(command), int(memory), int(ruleset), libc)
        except OSError as error:
            os.write(2, os.fsencode(f"Cannot start {command[0]}: {error.strerror}\n"))
        finally:
            os._exit(127)
    _thread.start_new_thread(watch_lifeline, (child,))
    while (ended := os.wait())[0] != child:
        pass
    kill(-child)
    end_orphans()
    if scratch:
        remove(scratch)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
