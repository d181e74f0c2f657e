"""Applies a Landlock rule set to a command. The supervisor runs this, so it imports little."""

import ctypes
import fcntl

_PR_SET_NO_NEW_PRIVS = 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
_TIOCEXCL = 0x540C
_TIOCNXCL = 0x540D
_libc = ctypes.CDLL(None, use_errno=True)


def restrict(ruleset: int) -> None:
    """Binds this thread, and the threads and processes that it starts from now on."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION)
    no_capabilities = bytes(24)
    if (
        _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        or _libc.capset(header, no_capabilities)
        or _libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    ):
        raise OSError(ctypes.get_errno(), "Landlock could not be applied")


class Entry:
    """supervisor.Entry says when each step runs."""

    is_wrapper = False

    def __init__(self, ruleset: int, terminal: int) -> None:
        """`terminal` is a descriptor of Corral's terminal, which the command must not open."""
        self._ruleset = ruleset
        self._terminal = terminal

    def before_start(self) -> None:
        self._lock_terminal(True)

    def enter(self, command: list[str]) -> list[str]:
        restrict(self._ruleset)
        return command

    def after_start(self, channel: int) -> None:
        pass

    def processes(self) -> list[int] | None:
        return None

    def after_end(self) -> None:
        self._lock_terminal(False)

    def _lock_terminal(self, is_locked: bool) -> None:
        """Nobody can open a locked terminal anew. The last command to end unlocks it."""
        if not self._terminal:
            return
        try:
            kind = fcntl.LOCK_SH if is_locked else fcntl.LOCK_EX | fcntl.LOCK_NB
            fcntl.lockf(self._terminal, kind)
        except BlockingIOError:
            return
        except OSError:  # it is not open for both reading and writing
            pass
        _libc.ioctl(self._terminal, _TIOCEXCL if is_locked else _TIOCNXCL)
