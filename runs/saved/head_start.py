"""Does a job in the background, in the time that the rest of the process spends waiting."""

import contextlib
import threading
import time
from collections.abc import Callable

_WINDOW_SECONDS = 0.04  # a model that answers sooner than this never starts the job
_BUSY_SHARE = 0.25


class _Abandoned(Exception):
    pass


class HeadStart:
    def __init__(self, job: Callable[[Callable[[], None]], None]) -> None:
        """`job` is given a function to call often, which waits or raises as need be."""
        self._job = job
        self._is_wanted = threading.Event()  # to be finished, or to be abandoned
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def finish(self, while_waiting: Callable[[], None]) -> None:
        """The job may not have begun, or may have failed. The caller then does it itself."""
        self._is_wanted.set()
        while self._thread.is_alive():
            self._thread.join(_WINDOW_SECONDS)
            while_waiting()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._is_wanted.set()
        self._thread.join()

    def _work(self) -> None:
        with contextlib.suppress(Exception):  # if it matters, the caller will meet it again
            self._mark = time.monotonic(), _others_time()
            self._is_wanted.wait(_WINDOW_SECONDS)
            self._give_way()
            if not self._is_wanted.is_set():
                self._job(self._give_way)

    def _give_way(self) -> None:
        """Threads share one interpreter, so this one pauses while the others are busy."""
        while not self._is_wanted.is_set() and time.monotonic() - self._mark[0] >= _WINDOW_SECONDS:
            (then, spent), self._mark = self._mark, (time.monotonic(), _others_time())
            if self._mark[1] - spent > _BUSY_SHARE * (self._mark[0] - then):
                self._is_wanted.wait(_WINDOW_SECONDS * 1.01)
        if self._is_abandoned:
            raise _Abandoned


def _others_time() -> float:
    return time.process_time() - time.thread_time()
