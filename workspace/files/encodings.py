"""A file's encoding, as chardet tells it, so that its text can be written back the same way."""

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

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + (text.removeprefix("\ufeff") if self.bom else text).encode(self.name)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.name}, cannot hold {error.object[error.start]!a}. "
                "Use an escape or another character."
            ) from None

    def remark(self) -> str:
        """What the model should know about the text that it is shown, or ""."""
        remark = f"\n[The encoding, {self.name}, is a guess. Bytes that you do not edit are kept.]"
        return remark if self.is_guess else ""


def encoding_of(data: bytes, size: int) -> Encoding:
    """`data` is all or the start of a file of `size` bytes."""
    if data.isascii() and b"\0" not in data:
        return Encoding()  # ASCII is written back as UTF-8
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
