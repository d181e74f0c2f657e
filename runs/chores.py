"""Work that can be done while the model thinks, so that nobody waits for it later."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

PATIENCE_SECONDS = 0.1  # a model that answers sooner than this leaves no time for chores


class Chores:
    """A chore never runs beside a tool, so the two need no locks."""

    def __init__(self) -> None:
        self._waiting: deque[Iterator[object]] = deque()

    def add(self, chore: Iterator[object]) -> None:
        """`chore` is a generator, which yields wherever it can pause."""
        self._waiting.append(chore)

    @contextlib.contextmanager
    def meanwhile(self) -> Iterator[None]:
        """At the block's end, the step under way is finished. The rest wait for the next block."""
        if not self._waiting:
            yield
            return
        has_ended = threading.Event()
        worker = threading.Thread(target=self._work, args=(has_ended,), daemon=True)
        worker.start()
        try:
            yield
        finally:
            has_ended.set()
            worker.join()

    def _work(self, has_ended: threading.Event) -> None:
        has_ended.wait(PATIENCE_SECONDS)
        while self._waiting and not has_ended.is_set():
            try:
                next(self._waiting[0])
            except Exception:  # it has ended, or failed. Whoever needs the work meets that again
                self._waiting.popleft()
