"""A file's encoding, as chardet tells it, so that its text can be written back the same way."""

import codecs
from typing import NamedTuple

import config
from workspace.errors import ToolError

_CERTAIN = 0.95  # chardet's confidence in a coding line


class BinaryFile(ToolError):
    def __init__(self, size: int) -> None:
        super().__init__(f"Binary file ({size} bytes); it cannot be shown or changed as text")


class Encoding(NamedTuple):
    name: str = "utf-8"
    bom: bytes = b""
    is_guess: bool = False
    has_stray_bytes: bool = False  # it is UTF-8 but for a few bytes, which an edit keeps

    def encode(self, text: str) -> bytes:
        errors = "surrogateescape" if self.has_stray_bytes else "strict"
        if self.bom:
            text = text.removeprefix("\ufeff")
        try:
            return self.bom + text.encode(self.name, errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.name}, cannot hold {error.object[error.start]!a}. "
                "Use an escape or another character."
            ) from None

    def remark(self) -> str:
        """What the model should know about the text that it is shown, or ""."""
        if self.has_stray_bytes:
            return "\n[\ufffd stands for bytes that are no UTF-8. An edit around them keeps them.]"
        remark = f"\n[The encoding, {self.name}, is a guess. Bytes that you do not edit are kept.]"
        return remark if self.is_guess else ""


def encoding_of(data: bytes, size: int) -> Encoding:
    """`data` is all or the start of a file of `size` bytes."""
    if data.isascii() and b"\0" not in data:
        return Encoding()  # ASCII is written back as UTF-8
    if _is_damaged_utf_8(data):
        bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        return Encoding(bom=bom, has_stray_bytes=True)
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data),
        include_encodings=config.ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    name = found["encoding"]
    if not name or (b"\0" in data[:8000] and not name.startswith(("utf-16", "utf-32"))):
        raise BinaryFile(size)  # as for git, a NUL near the start means binary
    if name in ("utf-8-sig", "utf-16", "utf-32"):
        # These codecs would write the byte order of this machine, and not that of the file.
        name = "utf-8" if name == "utf-8-sig" else name + ("-le" if data[0] == 0xFF else "-be")
        return Encoding(name, "\ufeff".encode(name))
    return Encoding(name, is_guess=name[:3] != "utf" and found["confidence"] < _CERTAIN)


def _is_damaged_utf_8(data: bytes) -> bool:
    """chardet rules UTF-8 out for one bad byte. In other encodings, bad ones far outnumber good."""
    text, length = codecs.utf_8_decode(data, "ignore", False)  # `data` may end in mid-character
    stray = length - len(text.encode())
    good = len(text) - len(text.encode("ascii", "ignore"))
    return 0 < stray <= good and b"\0" not in data
