"""Keeps the start and the end of a process's output, without colours, and words its result."""

import codecs
import copy
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

import config
from workspace.secrets.masking import MARGIN, Masker

LIVE_OUTPUT_CHARS = 1000  # of a running command, for the terminal
_BLOCK_BYTES = 2**16
_PACED_BYTES_A_SECOND = 2**22
_PAUSE_SECONDS = 0.04
_SMALLEST_BUFFER_BYTES = 1024
_LABEL_CHARS = 200  # room for the lines around the output
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[78=>M])"
)
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
_LINE_START = re.compile(r"\x1b\[[01]?G")
_RUBBED_OUT = re.compile(r"[^\n\x08]\x08")
_IF_NOT_UTF_8 = "corral-console" if os.name == "nt" else "backslashreplace"


def _in_console_encoding(error: UnicodeError) -> tuple[str, int]:
    """cmd.exe and many other Windows programs write in that."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("oem", "backslashreplace"), error.end


codecs.register_error("corral-console", _in_console_encoding)


class Capture:
    def __init__(self, is_shell: bool = False) -> None:
        """A shell command's output also loses its progress bars, and more of it is kept."""
        self.length = 0
        self.written_at = 0.0
        self.is_shell = is_shell
        self._head: list[str] = []
        saved = config.MAX_SAVED_OUTPUT_CHARS if is_shell else 0
        self._head_room = max(saved, config.MAX_CHARS) + MARGIN
        self._tail = self._open_line = ""
        self._before = ""  # the end of what was taken earlier, where a secret may have begun
        self._is_open = self._is_in_word = self._has_new = self.was_cleaned = False
        self._bytes = 0
        self.is_paced = False  # so that a job which floods us cannot slow down all else
        self._lock = threading.Lock()

    def drain(self, pipe: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors=_IF_NOT_UTF_8)
        with pipe:
            while block := pipe.read(_BLOCK_BYTES):
                with self._lock:
                    self._add_lines(self._open_line + decoder.decode(block))
                    self._bytes += len(block)
                    self.written_at = time.monotonic()
                    self._has_new = True
                if self.is_paced and self.length > self._head_room:
                    time.sleep(len(block) / _PACED_BYTES_A_SECOND)
        with self._lock:
            rest = self._open_line + decoder.decode(b"", final=True)
            self._open_line = ""
            self._add(rest)

    def take(self) -> "Capture":
        """The output since the last call. An unfinished line comes again once it has grown."""
        with self._lock:
            taken = copy.copy(self)  # it gets our list of pieces, and we start a new one
            is_arriving = time.monotonic() - self.written_at < _PAUSE_SECONDS
            if self._has_new and self._open_line:
                taken._add(self._open_line)
                taken._is_open = True
                # A program's buffer fills up in mid-word, at a multiple of its size.
                taken._is_in_word = is_arriving or self._bytes % _SMALLEST_BUFFER_BYTES == 0
            self._head = []
            self._before = self._tail[-MARGIN:]
            self.length = 0
            self._has_new = self._has_new and is_arriving
            self.was_cleaned = False
        return taken

    def text(self, size: int, masker: Masker, save: Callable[[str], str] | None = None) -> str:
        """`save` keeps a text for later, and returns its path."""
        head = "".join([self._before, *self._head])
        first = len(self._before)
        tail = self._tail
        held = len(tail) - masker.settled_length(tail, self._is_in_word) if self._is_open else 0
        if self.length <= size:
            return masker.mask_window(head, first, max(first, len(head) - held))[0]
        start = masker.mask_window(head[: first + size + MARGIN], first, first + size // 2)[0]
        end = masker.mask_window(tail, len(tail) - size // 2, len(tail) - held)[0]
        note = f"[...{self.length - size // 2 * 2} characters left out...]"
        if save and self.is_shell:
            kept = min(self.length - held, config.MAX_SAVED_OUTPUT_CHARS)
            path = save(masker.mask_window(head, first, first + kept)[0])
            is_whole = kept == self.length - held
            how_much = "all of it" if is_whole else f"its first {kept} characters"
            note += f" [To see more, run grep or sed on {path}, which holds {how_much}]"
        return f"{start}\n{note}\n{end}"

    def last(self, size: int, masker: Masker) -> str:
        """The end of text that is still arriving, short of what may become a secret."""
        tail = self._tail + self._cleaned(self._open_line)
        end = masker.settled_length(tail)
        return masker.mask_window(tail, max(0, end - size), end)[0]

    def _add_lines(self, text: str) -> None:
        """The last line waits, as an escape may be cut in two, or the line drawn again."""
        cut = text.rfind("\n") + 1
        if len(text) - cut > _BLOCK_BYTES:
            text = text[:cut] + self._cleaned(text[cut:])
            cut = cut if len(text) - cut <= _BLOCK_BYTES else len(text)
        self._open_line = text[cut:]
        self._add(text[:cut])

    def _add(self, text: str) -> None:
        text = self._cleaned(text)
        if self.length < self._head_room:
            self._head.append(text[: self._head_room - self.length])
        self.length += len(text)
        self._tail = (self._tail + text)[-config.MAX_CHARS - MARGIN :]

    def _cleaned(self, text: str) -> str:
        """A carriage return at a line's end stays, as it may be the very change in a diff."""
        text = whole = text.replace(os.linesep, "\n")
        if "\x1b" in text:
            text = _ESCAPE.sub("", _LINE_START.sub("\r", text)) if self.is_shell else text
            text = _COLOUR.sub("", text)
        if self.is_shell and "\r" in text:
            lines = text.split("\n")
            text = "\n".join(line[line.rstrip("\r").rfind("\r") + 1 :] for line in lines)
        if self.is_shell and "\x08" in text:
            text = _RUBBED_OUT.sub("", text)
        self.was_cleaned |= self.is_shell and text != whole
        return text


def last_output(stdout: Capture, stderr: Capture, masker: Masker) -> str:
    """The end of the stream that was written last, for a person to watch."""
    latest = max(stdout, stderr, key=lambda capture: capture.written_at)
    return latest.last(LIVE_OUTPUT_CHARS, masker)


class Outcome(NamedTuple):
    code: int | None  # None: it ran out of time, or is a job that gave none
    seconds: float
    stdout: Capture
    stderr: Capture
    is_merged: bool = False  # `stdout` holds both streams, in the order in which they were written
    denials: tuple[str, ...] = ()  # what confinement may have stopped, and how to open it
    hidden: str = ""  # a note on the files that were hidden from it
    job: str = ""  # a note on the job that it is, or has left running
    published: tuple[str, ...] = ()  # the addresses that now lead to a job's server

    @property
    def has_timed_out(self) -> bool:
        return self.code is None and not self.job

    def report(self, size: int, masker: Masker, save: Callable[[str], str] | None = None) -> str:
        masker.refresh()  # the command may have changed a .env, and its output is about to be cut
        lines = []
        if self.has_timed_out:
            lines.append(f"Error: timed out after {round(self.seconds, 1):g} seconds")
        elif self.code:
            lines.append(f"Process exited with code {self.code}")
        room = max(size - _LABEL_CHARS, size // 2)
        streams = (("STDOUT", self.stdout, self.stderr), ("STDERR", self.stderr, self.stdout))
        for label, stream, other in streams:
            if stream.length:
                share = room - min(other.length, room // 2)
                text = stream.text(share, masker, save)
                if not stream.is_shell:
                    text = text.replace("\r\n", "\n")
                lines.append(text if self.is_merged else f"{label}:\n{text}")
        if not self.stdout.length and not self.stderr.length:
            lines.append("No output produced")
        return "\n".join([line.removesuffix("\n") for line in lines[:-1]] + lines[-1:])


def with_notes(text: str, notes: Sequence[str]) -> str:
    return "\n".join([text.rstrip("\n"), *(f"[{note}]" for note in notes)]) if notes else text
