"""Keeps the start and the end of a process's output, and words its result."""

import codecs
import time
from typing import IO, NamedTuple

import config
from workspace.secrets.masking import MARGIN, Masker

_BLOCK_BYTES = 2**16
_LABEL_CHARS = 200  # room for the lines around the output


class Capture:
    def __init__(self) -> None:
        self.length, self.written_at = 0, 0.0
        self._head = self._tail = ""
        self._kept = config.MAX_CHARS + MARGIN

    def drain(self, pipe: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
        with pipe:
            while block := pipe.read(_BLOCK_BYTES):
                self._add(decoder.decode(block))
        self._add(decoder.decode(b"", final=True))

    def text(self, size: int, masker: Masker) -> str:
        if self.length <= size:
            return masker.mask(self._head)
        start = masker.mask_window(self._head, 0, size // 2)[0]
        end = masker.mask_window(self._tail, len(self._tail) - size // 2, len(self._tail))[0]
        return f"{start}\n[...{self.length - size // 2 * 2} characters left out...]\n{end}"

    def last(self, size: int, masker: Masker) -> str:
        """The end of text that is still arriving, short of what may become a secret."""
        tail = self._tail
        end = masker.settled_length(tail)
        return masker.mask_window(tail, max(0, end - size), end)[0]

    def _add(self, text: str) -> None:
        self.written_at = time.monotonic()
        self.length += len(text)
        self._head += text[: self._kept - len(self._head)]
        self._tail = (self._tail + text)[-self._kept :]


def last_output(stdout: Capture, stderr: Capture, masker: Masker) -> str:
    """The end of the stream that was written last, for a person to watch."""
    latest = max(stdout, stderr, key=lambda capture: capture.written_at)
    return latest.last(config.LIVE_OUTPUT_CHARS, masker)


class Outcome(NamedTuple):
    code: int | None  # None: it ran out of time
    seconds: float
    stdout: Capture
    stderr: Capture

    def report(self, size: int, masker: Masker) -> str:
        lines = []
        if self.code is None:
            lines.append(f"Error: timed out after {round(self.seconds, 1):g} seconds")
        elif self.code:
            lines.append(f"Process exited with code {self.code}")
        room = max(size - _LABEL_CHARS, size // 2)
        streams = (("STDOUT", self.stdout, self.stderr), ("STDERR", self.stderr, self.stdout))
        for label, stream, other in streams:
            if stream.length:
                share = room - min(other.length, room // 2)
                lines.append(f"{label}:\n" + stream.text(share, masker).replace("\r\n", "\n"))
        if not self.stdout.length and not self.stderr.length:
            lines.append("No output produced")
        return "\n".join([line.removesuffix("\n") for line in lines[:-1]] + lines[-1:])
