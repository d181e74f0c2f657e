"""Text files as people save them: encodings and byte-order marks."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import config
from workspace.errors import ToolError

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
    # Only a file too large to be checked whole, and so to be written back, can need "replace".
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
