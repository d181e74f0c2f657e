"""How a run is ended early: by a failure, or by the person."""

import contextlib
import time
from collections.abc import Iterator

_EXIT_CODES = {"answered": 0, "ok": 0, "usage": 2, "interrupted": 130, "terminated": 130}
_POLL_SECONDS = 0.05


class Stop(Exception):
    """`status` is the reason for programs (docs/programs.md); the message is the one for people."""

    def __init__(self, message: str, status: str = "error", partial_answer: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.partial_answer = partial_answer


def exit_code(status: str) -> int:
    return _EXIT_CODES.get(status, 1)


class Cancellation:
    """Ends a prompt as Ctrl-C does, with a KeyboardInterrupt in the thread that works on it."""

    def __init__(self) -> None:
        self.is_requested = False
        self._is_held = False

    def request(self) -> None:
        """Any thread may call this. The work stops when it next calls check()."""
        self.is_requested = True

    def check(self) -> None:
        if self.is_requested and not self._is_held:
            self.is_requested = False
            raise KeyboardInterrupt

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, _POLL_SECONDS))

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Inside this block, a request waits for the next check() after it."""
        was_held = self._is_held
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = was_held
