"""The last lines on the screen, which are drawn again while we wait and then erased."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from cli.terminal.styles import can_redraw, paint, size_of
from runs.printing import write_raw
from runs.stop import Stop

_FRAME_SECONDS = 0.1
_FRAMES = "|/-\\"
# With wrapping off, each line takes one row, so we know how far to move up again.
_NO_WRAP = "\x1b[?7l"
_WRAP = "\x1b[?7h"
_ERASE_RIGHT = "\x1b[K"
_ERASE_BELOW = "\x1b[J"


class Live:
    def __init__(self, enabled: bool) -> None:
        self.is_enabled = enabled and can_redraw(sys.stderr)
        self.typed_ahead: Callable[[], list[tuple[str, str]]] = list  # labels with their texts
        self.status: Callable[[], str] = str
        self._lock = threading.RLock()
        self._hidden = threading.Event()
        self._hidden.set()
        self._label = ""
        self._since = 0.0
        self._rows = 0
        self._lines: Callable[[], list[str]] = list

    def show(self, label: str, lines: Callable[[], list[str]] = list) -> None:
        """Show these painted lines, and below them the label with a clock."""
        with self._lock:
            if label != self._label or self._hidden.is_set():
                self._since = time.monotonic()
            self._label = label
            self._lines = lines
            if self.is_enabled and self._hidden.is_set():
                self._hidden = threading.Event()
                threading.Thread(target=self._run, args=(self._hidden,), daemon=True).start()

    def hide(self) -> None:
        with self.erased():
            self._hidden.set()

    def forget_frame(self) -> None:
        """After Ctrl-Z, the shell has written below it. Moving up would erase the shell's lines."""
        self._rows = 0

    @contextlib.contextmanager
    def erased(self) -> Iterator[None]:
        """Lasting lines are printed inside this block. The next frame comes below them."""
        with self._lock:
            if self._rows:
                self._write("")
            yield

    def _run(self, hidden: threading.Event) -> None:
        with contextlib.suppress(Stop):  # the main thread reports a closed terminal
            while not hidden.wait(_FRAME_SECONDS):
                lines = self._lines()  # outside the lock, as rendering can be slow
                status = self.status()
                with self._lock:
                    if not hidden.is_set():
                        self._draw(lines, status)

    def _draw(self, lines: list[str], status: str) -> None:
        seconds = time.monotonic() - self._since
        columns, rows = size_of(sys.stderr)
        frame = _FRAMES[int(seconds / _FRAME_SECONDS) % len(_FRAMES)]
        for text in filter(None, (f"{frame} {self._label} {seconds:.0f}s", status)):
            lines = [*lines, paint(text[: columns - 1], "dim", sys.stderr)]
        for label, text in self.typed_ahead():
            shown = " ".join(text[-columns:].split())[len(label) + 3 - columns :]
            lines.append(paint(f"{label}: {shown}", "", sys.stderr))
        frame = f"{_ERASE_RIGHT}\n".join(lines[-max(rows - 1, 1) :])
        self._write(f"{_NO_WRAP}{frame}{_WRAP}")

    def _write(self, frame: str) -> None:
        if _is_in_background():  # the screen's last lines are the shell's
            self.forget_frame()
            return
        up = f"\x1b[{self._rows - 1}A" if self._rows > 1 else ""
        self._rows = frame.count("\n") + bool(frame)
        write_raw(f"\r{up}{frame}{_ERASE_BELOW}", sys.stderr)


def _is_in_background() -> bool:
    if sys.platform == "win32":
        return False
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp()
    except OSError:  # this is not our controlling terminal, so job control does not apply
        return False
