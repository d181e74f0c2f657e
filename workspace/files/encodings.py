"""Works out a file's encoding, so that its text can be turned back into the same bytes."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import config
from workspace.errors import ToolError
from workspace.files.legacy import guess_legacy_encoding

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARED = re.compile(
    rb"(?:[^\r\n]*\r?\n)??[ \t]*(?:#[^\r\n]*?coding[:=]|<\?xml[^>]*encoding=.)[ \t]*([-\w.]+)"
)
# Such a mention may be about another file, so it counts only where the text is not UTF-8.
_MENTIONED = re.compile(
    rb"(?:<meta[^>]*charset=|@charset |-\*-.*coding: |fileencoding=)\W?([-\w]+)"
)
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_SAMPLE_BYTES = 8192
_BLOCK_BYTES = 2**20

# A byte that is no character is shown as Python would show it, such as \udce9 for the byte E9.
STRAY = re.compile(r"\\udc([0-9a-f]{2})")
SHOW_STRAYS = "corral-show-strays"


def _show_strays(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    strays = error.object[error.start : error.end]
    return "".join(f"\\udc{byte:02x}" for byte in strays), error.end


codecs.register_error(SHOW_STRAYS, _show_strays)


class BinaryFile(ToolError):
    def __init__(self, size: int) -> None:
        super().__init__(f"Binary file ({size} bytes); it cannot be shown or changed as text")


class Encoding(NamedTuple):
    name: str = "utf-8"
    bom: bytes = b""
    is_guess: bool = False
    has_strays: bool = False
    # Shift-JIS and Big5 have two codes for some characters. These are the file's unusual ones.
    spellings: tuple[tuple[str, bytes], ...] = ()

    def encode(self, text: str) -> bytes:
        return self.bom + self.bytes_of(text.removeprefix("\ufeff") if self.bom else text)

    def bytes_of(self, text: str) -> bytes:
        if self.has_strays:
            text = STRAY.sub(lambda stray: chr(0xDC00 + int(stray[1], 16)), text)
        for char, code in self.spellings:
            text = text.replace(char, "".join(chr(0xDC00 + b if b > 127 else b) for b in code))
        errors = "surrogateescape" if self.has_strays or self.spellings else "strict"
        try:
            return text.encode(self.name, errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.name}, cannot hold {error.object[error.start]!a}. "
                "Use an escape or another character."
            ) from None

    def giving_back(self, text: str, data: bytes) -> "Encoding | None":
        """This encoding, adjusted so that `text` becomes `data` again. None if it cannot be."""
        try:
            if self.encode(text) == data:
                return self
            adjusted = self._replace(spellings=tuple(self._unusual_codes(data).items()))
            return adjusted if adjusted.encode(text) == data else None
        except (ToolError, UnicodeError):
            return None

    def _unusual_codes(self, data: bytes) -> dict[str, bytes]:
        pairs = set(re.findall(rb"[\x81-\xfe].", data)) | set(re.findall(rb"[\xe0-\xfe].", data))
        chars = {code: code.decode(self.name, errors="ignore") for code in sorted(pairs)}
        return {
            char: code
            for code, char in chars.items()
            if len(char) == 1 and len(usual := char.encode(self.name)) == 2 and usual != code
        }

    def remark(self) -> str:
        """What the model should know about the text that it is shown, or ""."""
        if self.is_guess:
            return (
                f"\n[The encoding, {self.name}, is a guess. Bytes that you do not edit are kept.]"
            )
        if self.has_strays:
            return "\n[A byte that is not UTF-8 is shown as \\udcXX, and is kept if left so.]"
        return ""


def detect(file: BinaryIO) -> Encoding:
    sample = file.read(_SAMPLE_BYTES)
    for encoding in _certain_encodings(sample):
        if _decodes(file, encoding):
            return encoding
    if b"\0" in sample or len(_CONTROL.findall(sample.decode("latin-1"))) > len(sample) // 50:
        raise BinaryFile(file.seek(0, io.SEEK_END))
    if sample.startswith(codecs.BOM_UTF8):
        return Encoding("utf-8", codecs.BOM_UTF8, has_strays=True)
    file.seek(0)
    data = file.read(config.MAX_EDIT_BYTES) + file.readline(_SAMPLE_BYTES)
    if _is_mostly_utf8(data):
        return Encoding(has_strays=True)
    if (named := _named(_MENTIONED.search(sample))) and _decodes(file, Encoding(named)):
        return Encoding(named)
    return Encoding(guess_legacy_encoding(data), is_guess=True)


def _certain_encodings(sample: bytes) -> Iterator[Encoding]:
    if marked := next((Encoding(name, bom) for bom, name in _BOMS if sample.startswith(bom)), None):
        yield marked
    elif b"\0" in sample:
        for name, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
            mostly_latin = high_bytes.count(0) > 0.6 * len(high_bytes)
            if mostly_latin and not _CONTROL.search(sample.decode(name, errors="ignore")):
                yield Encoding(name)
    elif sample.startswith(codecs.BOM_UTF8):
        yield Encoding("utf-8", codecs.BOM_UTF8)
    else:
        if declared := _named(_DECLARED.match(sample)):
            yield Encoding(declared)
        yield Encoding()


def _named(match: re.Match[bytes] | None) -> str | None:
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


def _is_mostly_utf8(data: bytes) -> bool:
    """Legacy text forms a valid sequence now and then by chance, but seldom a whole word."""
    words = re.findall(rb"[\x80-\xff]+", data)
    whole = [word for word in words if word.decode(errors="ignore").encode() == word]
    if 2 * len(whole) >= len(words):
        return True
    text = b" ".join(words).decode(errors="replace")
    strays = text.count("\ufffd")
    return len(text.replace(" ", "")) - strays >= 3 * strays
