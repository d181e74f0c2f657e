"""Reads what is typed while the model works. It stays off the screen, and away from questions."""

import codecs
import contextlib
import errno
import os
import re
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from cli.signals import after_suspension

TYPING_PAUSE_SECONDS = 1  # a question waits for such a pause

if sys.platform == "win32":
    import msvcrt
else:
    import termios

SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")  # on the terminals that tell it from Enter
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|\r\n|.", re.DOTALL)
_CTRL_Q = "\x11"
_CTRL_U = "\x15"
_ESCAPE = "\x1b"
_SHIFT_TAB = "\x1b[Z"
_ANSWERS = {"y", "yes", "n", "no", "a", "always"}
_PASTE_GAP_SECONDS = 0.02  # no person types two lines as fast as this


class Keyboard:
    def __init__(self) -> None:
        self.typed = ""  # the line that is being typed
        self.queued: list[str] = []  # whole lines, to be sent once the answer is in
        self.after_suspension: Callable[[], None] = lambda: None
        self.next_mode: Callable[[], None] = lambda: None  # for Shift-Tab
        self.run_at_once: Callable[[str], bool] = lambda line: False  # whether it has run the line
        self._typed_at = 0.0  # when the latest key came, if that was after the latest question
        self._steer: Callable[[str], None] | None = None
        self._usual_mode: list[Any] | None = None  # set while the keyboard is muted
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._reading = threading.RLock()

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """Inside this block the terminal does not echo. Ctrl-C works as ever."""
        if sys.platform == "win32" or self._usual_mode or not _is_ours():
            yield  # Windows echoes only while a line is being read
            return
        self._usual_mode = usual = termios.tcgetattr(sys.stdin)
        try:
            _set_mode(usual, is_muted=True)
            with after_suspension(self._come_back):
                yield
        finally:
            self._usual_mode = None
            _set_mode(usual, is_muted=False)

    @contextlib.contextmanager
    def listening(self, steer: Callable[[str], None], cancel: Callable[[], None]) -> Iterator[None]:
        """Inside this block, Enter sends a line to `steer`, and Esc calls `cancel`."""
        is_over = threading.Event()

        def listen() -> None:
            while not is_over.wait(_PASTE_GAP_SECONDS):
                self.collect(steer, cancel)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        self._steer = steer
        try:
            yield
        finally:
            self._steer = None
            is_over.set()
            listener.join()

    def collect(
        self, steer: Callable[[str], None] | None = None, cancel: Callable[[], None] | None = None
    ) -> None:
        """Take in the keys that are waiting. With nothing to steer, Enter queues its line."""
        with self._reading:
            keys = _KEY.findall(self._waiting_keys())
            for place, key in enumerate(keys, 1):
                # A line end with more keys right behind it is part of a paste.
                is_enter = key in ("\r", "\r\n") and (place == len(keys) or self._is_for_us())
                if key == _CTRL_Q or is_enter:
                    self._send(steer if is_enter else None)
                elif key == _ESCAPE and cancel:
                    cancel()
                elif key == _SHIFT_TAB and cancel:
                    self.next_mode()
                elif key in ("\b", "\x7f", _CTRL_U):
                    self.typed = "" if key == _CTRL_U else self.typed[:-1]
                elif key in ("\r", "\n", "\r\n", "\x1b\r", *SHIFT_ENTER):
                    self.typed += "\n"
                elif key == "\t" or key >= " ":
                    self.typed += key
                self._typed_at = time.monotonic()

    def take_typed(self) -> tuple[str, bool]:
        """The next text that was typed ahead, and whether it may be sent without being shown."""
        self.collect()
        if self.queued:
            return self.queued.pop(0), True
        text = self.typed
        self.typed = ""
        return text, False

    def hold_back(self) -> None:
        """What was typed ahead now waits at the prompt, as the person did not foresee this."""
        lines = [
            each for each in (*self.queued, self.typed) if each.strip().lower() not in _ANSWERS
        ]
        self.queued = []
        self.typed = "\n".join(filter(None, lines))

    @contextlib.contextmanager
    def for_question(self) -> Iterator[bool]:
        """Only keys that are typed inside this block can answer.

        It waits for a pause in the typing, and yields whether the person may be in mid-line.
        """
        with self._reading:
            with self.muted():
                self.collect(self._steer)
                while self._is_mid_line() and self._is_typing():
                    time.sleep(_PASTE_GAP_SECONDS)
                    self.collect(self._steer)
            is_mid_line = self._is_mid_line()
            self._typed_at = 0.0
            self.hold_back()
            with self.unmuted():
                yield is_mid_line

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
        _wait_for_foreground()
        usual = self._usual_mode
        self._usual_mode = None
        try:
            yield
        finally:
            self._usual_mode = usual
            self._mute_again()

    def read_line(self, ends: tuple[str, ...] = ("\n",)) -> str:
        """One line with its end, or "" after Ctrl-D. Pasted lines come together."""
        if sys.platform == "win32":
            return sys.stdin.readline()
        # Not through sys.stdin, whose buffer could keep a line back for the next question.
        text = ""
        while not text.endswith(ends) or select.select([sys.stdin], [], [], _PASTE_GAP_SECONDS)[0]:
            if not (data := os.read(sys.stdin.fileno(), 2**16)):
                break
            text += self._decoder.decode(data)
        return text

    def read_answer(self) -> str:
        """As `read_line`, but Esc also gives "". Call it inside `for_question`."""
        if sys.platform == "win32" or not _is_ours():
            return self.read_line()
        usual = termios.tcgetattr(sys.stdin)
        ending_at_escape: list[Any] = [*usual[:6], list(usual[6])]
        ending_at_escape[6][termios.VEOL] = _ESCAPE.encode()
        text = ""
        try:
            while True:
                _set_mode(ending_at_escape, is_muted=False)
                line = self.read_line(ends=("\n", _ESCAPE))
                text += line.removesuffix(_ESCAPE)
                if not line.endswith(_ESCAPE):
                    return text
                _set_mode(usual, is_muted=True)
                time.sleep(_PASTE_GAP_SECONDS)
                keys = _KEY.findall(_ESCAPE + self._waiting_keys())
                if _ESCAPE in keys:  # else it began another key, such as an arrow
                    return ""
                text += "".join(key for key in keys if key[0] != _ESCAPE).replace("\r", "\n")
                if text.endswith("\n"):
                    return text
        finally:
            _set_mode(usual, is_muted=False)

    def _is_mid_line(self) -> bool:
        return bool(self._typed_at) and self.typed.strip().lower() not in ("", *_ANSWERS)

    def _is_typing(self) -> bool:
        return time.monotonic() - self._typed_at < TYPING_PAUSE_SECONDS

    def _is_for_us(self) -> bool:
        """A /command or a !command is one line, and is not for the model."""
        return bool(re.match(r"/[^\s/]*(\s|$)|!", self.typed))

    def _send(self, steer: Callable[[str], None] | None) -> None:
        if self.typed.endswith("\\"):
            self.typed = self.typed[:-1] + "\n"
        elif line := self.typed.strip():
            # A lone yes or no is most likely meant for a question that has not come yet.
            is_steering = steer and not self._is_for_us() and line.lower() not in _ANSWERS
            # Nor may a line overtake a /command that was typed before it.
            is_steering = is_steering and not any(each[0] in "/!" for each in self.queued)
            self.typed = ""
            if steer and is_steering:
                steer(line)
            elif not (steer and self.run_at_once(line)):
                self.queued.append(line)

    def collect_early_keys(self) -> None:
        """Until the keyboard was muted, the terminal turned Enter into a line feed."""
        self.collect()
        if self.typed.endswith("\n"):
            *lines, self.typed = self.typed.split("\n")
            is_paste = not any(line.startswith(("/", "!")) for line in lines)
            self.queued += ["\n".join(lines)] if is_paste else lines

    def _come_back(self) -> None:
        self._mute_again()
        self.after_suspension()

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
            # Once a key has come, the rest of its escape code or its paste is waited for.
            gap = _PASTE_GAP_SECONDS
            while _is_ours() and select.select([sys.stdin], [], [], gap * bool(keys))[0]:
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


def _wait_for_foreground() -> None:
    """After Ctrl-Z and `bg`, the system stops us here until `fg`."""
    while sys.platform != "win32" and sys.stdin.isatty() and not _is_ours():
        try:
            termios.tcdrain(sys.stdin)
            return
        except termios.error as error:
            if error.args[0] != errno.EINTR:
                return


def _set_mode(usual: list[Any], is_muted: bool) -> None:
    if sys.platform != "win32" and _is_ours():
        mode: list[Any] = [*usual[:6], list(usual[6])]
        if is_muted:
            mode[0] &= ~(termios.ICRNL | termios.IXON)  # so that Enter and Ctrl-Q reach us
            mode[3] &= ~(termios.ECHO | termios.ICANON)
            mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
        with contextlib.suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
