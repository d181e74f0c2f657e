"""Shows on a terminal that we are waiting."""

import contextlib
import itertools
import os
import sys
import threading
import time

_FRAME_SECONDS = 0.12


class Spinner:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._thread: threading.Thread | None = None
        self._done = threading.Event()

    def start(self, label: str) -> None:
        self.stop()
        if self._enabled:
            self._done.clear()
            self._thread = threading.Thread(target=self._spin, args=(label,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._done.set()
            self._thread.join()
            self._thread = None

    def _spin(self, label: str) -> None:
        started, line = time.monotonic(), ""
        with contextlib.suppress(OSError):
            for frame in itertools.cycle("|/-\\"):
                if self._done.wait(_FRAME_SECONDS):
                    break
                line = f"{frame} {label} {time.monotonic() - started:.0f}s"
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            if line:
                print(f"\r{' ' * (len(line) + 2)}\r", end="", file=sys.stderr, flush=True)
