"""Prints a turn's plain lines. No text from a model or a file can drive the terminal."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from runs.events import Call, Event, Notice, Replied, Result, Start, Turn
from runs.stop import Stop

# Control characters but tab and line feed, those that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    write_raw(harmless(text) + end, stream or sys.stdout)


def write_raw(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    with _writing_to(stream):
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def write_exactly(text: str, stream: TextIO) -> None:
    """For a pipe or a file alone: no line end and no control character is touched."""
    if not hasattr(stream, "buffer"):  # a program has put its own in place of standard output
        write_raw(text, stream)
        return
    with _writing_to(stream):
        stream.buffer.write(text.encode("utf-8", "surrogateescape"))


@contextlib.contextmanager
def _writing_to(stream: TextIO) -> Iterator[None]:
    try:
        yield
        stream.flush()
    except OSError as error:
        # Or Python would fail on the same stream again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise Stop(f"the output cannot be written ({error.strerror}).", "output_closed") from error


def print_trace(event: Event, verbose: bool) -> None:
    match event:
        case Notice(text):
            show(" ".join(text.splitlines()), sys.stderr)
        case Call(name, args):
            show(f" - Calling function: {name}")
            if verbose:
                show(f"Calling function: {name}({args})")
        case Start(prompt) if verbose and prompt:
            show(f"User prompt: {prompt}")
        case Turn(number) if verbose:
            show(f"Turn {number}")
        case Replied() if verbose:
            show(f"Prompt tokens: {event.prompt_tokens}\nResponse tokens: {event.response_tokens}")
        case Result(_, response) if verbose:
            show("-> " + "\n".join(response.values()).removesuffix("\n"))
