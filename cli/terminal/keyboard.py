"""Keeps what is typed during a turn off the screen, and away from questions."""

import codecs
import contextlib
import os
import re
import select
import sys
from collections.abc import Iterator
from typing import Any

from cli.signals import after_suspension

if sys.platform == "win32":
    import msvcrt
else:
    import termios

_SPECIAL_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)?")  # an arrow, for example
_PASTE_GAP_SECONDS = 0.02  # no person types two lines as fast as this


class Keyboard:
    def __init__(self) -> None:
        self.typed = ""  # ahead of the next prompt
        self.is_entered = False  # that text may be sent without being shown first
        self._usual_mode: list[Any] | None = None  # set while the keyboard is muted
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """Inside this block the terminal does not echo. Ctrl-C works as ever."""
        if sys.platform == "win32" or self._usual_mode or not _is_ours():
            yield  # Windows echoes only while a line is being read
            return
        self._usual_mode = usual = termios.tcgetattr(sys.stdin)
        try:
            _set_mode(usual, is_muted=True)
            with after_suspension(self._mute_again):
                yield
        finally:
            self._usual_mode = None
            _set_mode(usual, is_muted=False)

    def collect(self) -> str:
        """Add the keys that are waiting to `typed`, and return it."""
        for key in _SPECIAL_KEY.sub("", self._waiting_keys()):
            if key in "\b\x7f":
                self.typed = self.typed[:-1]
            elif key == "\x15":  # Ctrl-U
                self.typed = ""
            elif key in "\r\n\t" or key >= " ":
                self.typed += key.replace("\r", "\n")
            self.is_entered = self.typed.endswith("\n")
        return self.typed

    def take_typed(self) -> tuple[str, bool]:
        """The text that was typed ahead, and whether it was ended with Enter."""
        text, is_entered = self.typed, self.is_entered
        # A /command is one line. Other lines belong together, as they may have been pasted.
        text, _, self.typed = text.partition("\n") if text.startswith("/") else (text, "", "")
        self.is_entered = is_entered and bool(self.typed)
        return text.strip("\n"), is_entered and bool(text.strip())

    def set_aside(self) -> None:
        """Call this before a question is shown, so that no earlier key can answer it."""
        with self.muted():
            self.collect()
        self.is_entered = False
        if set(self.typed.lower().split()) <= {"y", "yes", "n", "no", "a", "always"}:
            self.typed = ""  # an answer that came too early is no prompt either

    @contextlib.contextmanager
    def unmuted(self) -> Iterator[None]:
        usual = self._usual_mode
        with self.lent():
            if usual:
                _set_mode(usual, is_muted=False)
            yield

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Inside this block, other code decides the terminal's mode."""
        usual, self._usual_mode = self._usual_mode, None
        try:
            yield
        finally:
            self._usual_mode = usual
            self._mute_again()

    def read_line(self) -> str:
        """One line with its end, or "" after Ctrl-D. Pasted lines come together."""
        if sys.platform == "win32":
            return sys.stdin.readline()
        # Not through sys.stdin, whose buffer could keep a line back for the next question.
        text = ""
        while not text.endswith("\n") or select.select([sys.stdin], [], [], _PASTE_GAP_SECONDS)[0]:
            if not (data := os.read(sys.stdin.fileno(), 2**16)):
                break
            text += self._decoder.decode(data)
        return text

    def _mute_again(self) -> None:
        if self._usual_mode:
            _set_mode(self._usual_mode, is_muted=True)

    def _waiting_keys(self) -> str:
        keys = ""
        if sys.platform == "win32":
            while msvcrt.kbhit():
                key = msvcrt.getwch()
                keys += msvcrt.getwch()[:0] if key == "\0" else key  # a function key has two codes
            return keys
        with contextlib.suppress(OSError, ValueError):
            while _is_ours() and select.select([sys.stdin], [], [], 0)[0]:
                if not (data := os.read(sys.stdin.fileno(), 2**16)):
                    break
                keys += self._decoder.decode(data)
        return keys


def _is_ours() -> bool:
    """A job in the background is stopped by the system if it touches the keyboard."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # this is not our controlling terminal, so job control does not apply
        return os.isatty(0)


def _set_mode(usual: list[Any], is_muted: bool) -> None:
    if sys.platform != "win32" and _is_ours():
        mode: list[Any] = [*usual[:6], list(usual[6])]
        if is_muted:
            mode[3] &= ~(termios.ECHO | termios.ICANON)
            mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
        with contextlib.suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
