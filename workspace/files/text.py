"""Text files as people save them: reading them in their encoding, and keeping their line ends."""

import io
import os
import re
from pathlib import Path
from typing import TextIO

import config
from workspace.files.diffs import unchanged_lines
from workspace.files.encodings import BinaryFile as BinaryFile
from workspace.files.encodings import Encoding as Encoding
from workspace.files.encodings import encoding_of

LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_SPLIT = re.compile(r"(\r\n|\r|\n)")
# What word processors, chat programs and web pages make of quotes and spaces.
_PLAIN = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u00a0\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f\u2060\x1a", "")
)


def decode(data: bytes) -> tuple[str, Encoding]:
    """The text, with its line ends as they are, and its encoding."""
    encoding = encoding_of(data, len(data))
    return data[len(encoding.bom) :].decode(encoding.name, errors="replace"), encoding


def open_text(path: Path | str) -> tuple[TextIO, Encoding]:
    """Open a file of any size for reading, with every line end as "\\n"."""
    with open(path, "rb") as start:
        encoding = encoding_of(start.read(config.MAX_EDIT_BYTES), os.path.getsize(path))
    file = open(path, "rb")  # noqa: SIM115 (the wrapper closes it)
    file.seek(len(encoding.bom))
    return io.TextIOWrapper(file, encoding.name, errors="replace"), encoding


def normalise(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_punctuation(text: str) -> str:
    """For settings that were pasted: straight quotes, plain spaces and nothing invisible."""
    return text.translate(_PLAIN)


def usual_end(text: str) -> str:
    """The commonest line end, or "" in a text that has none."""
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def with_ends_of(old: str, new: str, usual: str) -> str:
    """Give the lines of `new` the ends that they had in `old`; new lines get `usual`."""
    if not usual:
        return new
    new = new.replace("\r\n", "\n")
    if normalise(old).replace("\n", usual) == old:
        return new.replace("\n", usual)
    pieces = _SPLIT.split(old)
    old_lines = pieces[::2]
    old_ends = pieces[1::2]
    lines = new.split("\n")
    ends = [usual] * (len(lines) - 1) + [""]
    for old_index, index in unchanged_lines(old_lines, lines):
        if old_index < len(old_ends) and ends[index]:
            ends[index] = old_ends[old_index]
    for index in range(1, len(lines)):
        if ends[index - 1] == "\r" and not lines[index] and ends[index] == "\n":
            ends[index] = "\r"  # or the two ends would read as one
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def clip(line: str, column: int = 0) -> str:
    """A long line's part around `column`."""
    width = config.MAX_MATCH_CHARS
    start = max(0, min(column - width // 2, len(line) - width))
    before = "..." if start > 0 else ""
    after = "..." if start + width < len(line) else ""
    return before + line[start : start + width] + after


def start_of(path: Path | str, most_bytes: int) -> bytes | None:
    """Read a file that a script may have made huge, or replaced with a pipe that never ends.

    Returns None if there is no regular file. One that cannot be read raises OSError.
    """
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read(most_bytes)


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
