"""Colours and signs. Only the terminal's own palette is used, so they suit any background."""

import os
import sys
from typing import TextIO

from runs.printing import harmless

# Yellow is hard to read on white, and blue on black.
_CODES = {
    "bold": 1, "dim": 2, "bad": 31, "good": 32, "warning": 35, "accent": 36,
    "bad part": "31;7", "good part": "32;7",
}  # fmt: skip
_ASCII_SIGNS = str.maketrans(
    {"✓": "+", "✗": "x", "·": "|", "…": "~", "│": "|", "⋮": ":", "•": "*", "▌": "|", "─": "-"}
    | {"→": ">"}
)


def can_redraw(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return can_redraw(stream) and not os.environ.get("NO_COLOR")


def size_of(stream: TextIO) -> os.terminal_size:
    try:
        columns, lines = os.get_terminal_size(stream.fileno())
    except (OSError, ValueError):
        columns = lines = 0
    return os.terminal_size((max(columns or 80, 20), lines or 24))


def paint(text: str, style: str, stream: TextIO) -> str:
    """Text from anywhere, made harmless and ready to be written to this stream."""
    text = with_known_signs(harmless(text), stream)
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if text and style and has_colour(stream) else text


def with_known_signs(text: str, stream: TextIO) -> str:
    is_unicode = (stream.encoding or "utf").lower().startswith("utf")
    return text if is_unicode else text.translate(_ASCII_SIGNS)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))


def enable_escape_codes() -> None:
    """An older Windows console prints them as text until it is told to obey them."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.windll.kernel32
        mode = ctypes.c_ulong()
        for handle in map(kernel.GetStdHandle, (-11, -12)):  # standard output and error
            if kernel.GetConsoleMode(handle, ctypes.byref(mode)):
                kernel.SetConsoleMode(handle, mode.value | 4)  # virtual terminal processing
