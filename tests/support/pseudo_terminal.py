"""Runs Corral on a real pseudo-terminal, and keeps the screen that a person would see."""

import os
import re
import select
import subprocess
import sys
import time

import pyte

_ATTACH = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_STATUS_LINE = re.compile(r"(?m)^\S+ · \S+ mode\b.*\n?")


class Terminal:
    def __init__(self, words, columns=80, rows=300, term="xterm"):
        import termios

        self.controller, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (rows, columns))
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", _ATTACH, *words],
            stdin=self.device,
            env=os.environ | {"TERM": term, "PYTHONUTF8": "1"},
        )
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.raw, self._seen = b"", 0

    @property
    def text(self):
        """Without the status line, which comes and goes."""
        return _STATUS_LINE.sub("", self.whole_text).rstrip()

    @property
    def whole_text(self):
        rows = (self.screen.buffer[y] for y in range(max(self.screen.buffer, default=0) + 1))
        lines = ("".join(row[x].data for x in range(self.screen.columns)) for row in rows)
        return "\n".join(line.rstrip() for line in lines).rstrip()

    @property
    def echoes(self):
        import termios

        return bool(termios.tcgetattr(self.device)[3] & termios.ECHO)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain on this screen:\n{self.whole_text}"
            self._read(0.02)

    def expect(self, text):
        """Wait until the screen shows this, at or after the last text that was expected."""
        self.wait_until(lambda: text in self.text[self._seen :])
        self._seen = self.text.index(text, self._seen) + 1

    def press(self, keys):
        os.write(self.controller, keys.encode())

    def answer(self, question, keys):
        self.expect(question)
        self.press(keys)

    def say(self, keys):
        """Type at the next empty prompt."""
        self.wait_until(lambda: self.text.endswith("\n>") and len(self.text) > self._seen)
        self._seen = len(self.text)
        self.press(keys)

    def wait(self):
        self.wait_until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.process.returncode

    def colour_of(self, text):
        y, line = next((y, each) for y, each in enumerate(self.text.split("\n")) if text in each)
        return self.screen.buffer[y][line.index(text)].fg

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.controller)
        os.close(self.device)

    def _read(self, seconds):
        if is_ready := select.select([self.controller], [], [], seconds)[0]:
            data = os.read(self.controller, 2**16)
            self.raw += data
            self._stream.feed(data)
        return is_ready
