"""Waits for a server with a limit on the whole wait, which HTTP timeouts do not give."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.25  # on Windows, Ctrl-C does not end a wait


def within(seconds: float, produce: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Yield what `produce` yields on another thread. Raises TimeoutError after `seconds`."""
    arrivals: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def work() -> None:
        try:
            for item in produce():
                if abandoned.is_set():
                    return
                arrivals.put((item,))
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    deadline = time.monotonic() + seconds
    threading.Thread(target=work, daemon=True).start()
    try:
        while (left := deadline - time.monotonic()) > 0:
            try:
                arrival = arrivals.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            yield arrival[0]
        raise TimeoutError
    finally:
        abandoned.set()
