"""Writes to stdout and stderr, so that no text from a model or a file can drive the terminal."""

import os
import re
import sys
from typing import TextIO

from runs.stop import Stop

# Control characters but tab and line feed, those that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    write_raw(harmless(text) + end, stream or sys.stdout)


def write_raw(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Or Python would fail on the same stream again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise Stop(f"the output cannot be written ({error.strerror}).", "output_closed") from None
