"""Starts a job in the background, before it is known whether its result will be needed."""

import contextlib
import threading
from collections.abc import Callable

_POLL_SECONDS = 0.04


class Prefetch:
    def __init__(self, job: Callable[[Callable[[], None]], None]) -> None:
        """`job` is given a function to call often, which raises once the job is cancelled."""
        self._job = job
        self._is_cancelled = False
        self._thread = threading.Timer(_POLL_SECONDS, self._work)  # lets the request go out first
        self._thread.daemon = True
        self._thread.start()

    def wait(self, while_waiting: Callable[[], None]) -> None:
        """The job may not have begun, or may have failed. The caller then does it itself."""
        self._thread.cancel()
        while self._thread.is_alive():
            self._thread.join(_POLL_SECONDS)
            while_waiting()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.wait(lambda: None)

    def _work(self) -> None:
        with contextlib.suppress(Exception):  # if it matters, the caller will meet it again
            self._job(self._raise_if_cancelled)

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise RuntimeError("cancelled")
