"""What Ctrl-C and a request to terminate do."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from runs.stop import Cancellation, Stop

Handler = Callable[[int, object], None]


def signals_to(cancellation: Cancellation) -> contextlib.AbstractContextManager[None]:
    """Inside this block, a signal ends the prompt in good order."""

    def interrupt(number: int, frame: object) -> None:
        cancellation.request()
        cancellation.check()

    def terminate(number: int, frame: object) -> None:
        raise Stop("the run was terminated by a signal.", "terminated")

    return _handling({"SIGINT": interrupt, "SIGTERM": terminate, "SIGHUP": terminate})


def leaving_on_interrupt(
    fail: Callable[[KeyboardInterrupt], int],
) -> contextlib.AbstractContextManager[None]:
    """For the SDK's import, which can swallow a KeyboardInterrupt or print its traceback."""

    def leave(number: int, frame: object) -> None:
        os._exit(fail(KeyboardInterrupt()))

    return _handling({"SIGINT": leave})


def ending_on_signals(end: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """For --acp. These handlers run even while the event loop is stuck in a write."""
    return _handling(dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP"), lambda number, frame: end()))


def after_suspension(action: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """After Ctrl-Z and `fg`, the shell has reset the terminal."""
    return _handling({"SIGCONT": lambda number, frame: action()})


@contextlib.contextmanager
def _handling(handlers: dict[str, Handler]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        # Only the main thread may set handlers. One that our caller has set is left alone.
        for name in handlers if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                restore.callback(signal.signal, number, signal.signal(number, handlers[name]))
        yield
