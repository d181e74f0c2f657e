"""Text files as people save them: encodings, byte-order marks and line ends."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import config
from workspace.errors import ToolError
from workspace.files.diffs import unchanged_lines

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARED = re.compile(
    rb"(?:[^\r\n]*\r?\n)??[ \t]*(?:#[^\r\n]*?coding[:=]|<\?xml[^>]*encoding=.)[ \t]*([-\w.]+)"
)
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_SAMPLE_BYTES = 8192
_BLOCK_BYTES = 2**20
LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_SPLIT = re.compile(r"(\r\n|\r|\n)")


class BinaryFile(ToolError):
    def __init__(self, size: int) -> None:
        super().__init__(f"Binary file ({size} bytes); it cannot be shown or changed as text")


class Encoding(NamedTuple):
    name: str = "utf-8"
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + (text.removeprefix("\ufeff") if self.bom else text).encode(self.name)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.name}, cannot hold {error.object[error.start]!a}. "
                "Use an escape or another character."
            ) from None


def decode(data: bytes) -> tuple[str, Encoding]:
    """The text, with its line ends as they are, and the encoding that gives `data` back."""
    encoding = _detect(io.BytesIO(data))
    return data[len(encoding.bom) :].decode(encoding.name, errors="replace"), encoding


def open_text(path: Path | str) -> TextIO:
    """Open a file of any size for reading, with every line end as "\\n"."""
    file = open(path, "rb")  # noqa: SIM115 (the wrapper closes it)
    try:
        encoding = _detect(file)
    except BaseException:
        file.close()
        raise
    file.seek(len(encoding.bom))
    # "replace" matters only in a file too large to be checked whole, and that is never written.
    return io.TextIOWrapper(file, encoding.name, errors="replace")


def _detect(file: BinaryIO) -> Encoding:
    sample = file.read(_SAMPLE_BYTES)
    for encoding in _candidates(sample):
        if _decodes(file, encoding):
            return encoding
    raise BinaryFile(file.seek(0, io.SEEK_END))


def _candidates(sample: bytes) -> Iterator[Encoding]:
    if marked := next((Encoding(name, bom) for bom, name in _BOMS if sample.startswith(bom)), None):
        yield marked
    elif b"\0" in sample:
        for name, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
            mostly_latin = high_bytes.count(0) > 0.6 * len(high_bytes)
            if mostly_latin and not _CONTROL.search(sample.decode(name, errors="ignore")):
                yield Encoding(name)
    else:
        bom = codecs.BOM_UTF8 if sample.startswith(codecs.BOM_UTF8) else b""
        if declared := _declared_encoding(sample):
            yield Encoding(declared)
        yield Encoding("utf-8", bom)
        if len(_CONTROL.findall(sample.decode("latin-1"))) <= len(sample) // 50:
            yield Encoding("cp1252", bom)
            yield Encoding("latin-1", bom)  # it takes any bytes, and gives them back


def _declared_encoding(sample: bytes) -> str | None:
    match = _DECLARED.match(sample)
    try:
        name = match[1].decode() if match else None
        return name if name and "a\n\\+".encode(name) == b"a\n\\+" else None
    except (LookupError, UnicodeError):
        return None


def _decodes(file: BinaryIO, encoding: Encoding) -> bool:
    decoder = codecs.getincrementaldecoder(encoding.name)()
    file.seek(len(encoding.bom))
    try:
        while file.tell() <= config.MAX_EDIT_BYTES:
            block = file.read(_BLOCK_BYTES)
            decoder.decode(block, final=not block)
            if not block:
                break
    except UnicodeError:
        return False
    return True


def normalise(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
    old_lines, old_ends = pieces[::2], pieces[1::2]
    lines = new.split("\n")
    ends = [usual] * (len(lines) - 1) + [""]
    for old_index, index in unchanged_lines(old_lines, lines):
        if old_index < len(old_ends) and ends[index]:
            ends[index] = old_ends[old_index]
    for index in range(1, len(lines)):
        if ends[index - 1] == "\r" and not lines[index] and ends[index] == "\n":
            ends[index] = "\r"  # or the two ends would read as one
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def start_of(path: Path | str, most_bytes: int) -> bytes | None:
    """Read a file that a script may have made huge, or replaced with a pipe that never ends.

    Returns None if there is no regular file. One that cannot be read raises OSError.
    """
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read(most_bytes)
