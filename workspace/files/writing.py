"""The one way in which tools change a file."""

import ast
import os
import stat
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import config
from workspace.errors import ToolError
from workspace.files.atomic import usual_mode, write_atomically
from workspace.files.text import BinaryFile, Encoding, decode, usual_end, with_ends_of
from workspace.gate import Gate, Write
from workspace.paths import has_twin, suggestion
from workspace.secrets.masking import Masker


class TextFile(NamedTuple):
    """A file as it is before a change."""

    path: Path
    name: str  # as the model spelled it
    data: bytes | None = None  # None: there is no file yet
    text: str = ""  # with its own line ends
    encoding: Encoding = Encoding()
    unreadable: str = ""  # why `text` is empty though the file is not

    @classmethod
    def open(cls, working_directory: str, path: Path, name: str) -> "TextFile":
        if not path.exists():
            if has_twin(working_directory, path):
                hint = suggestion(working_directory, path)
                raise ToolError(f'Cannot write to "{name}" as a name like it exists{hint}')
            return cls(path, name)
        if not path.is_file():
            raise ToolError(f'Cannot write to "{name}" as it is not a regular file')
        # We write by replacing the file, which the system allows even if it is read-only.
        if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ToolError(f'Cannot write to "{name}" as it is read-only')
        data = _current(path) or b""
        if len(data) > config.MAX_EDIT_BYTES:
            return cls(path, name, data, unreadable=_too_large())
        try:
            text, encoding = decode(data)
        except BinaryFile as binary:
            return cls(path, name, data, unreadable=str(binary))
        if text.encode(encoding.name, errors="replace") != data[len(encoding.bom) :]:
            return cls(path, name, data, unreadable=f"{encoding.name} would alter its other bytes")
        return cls(path, name, data, text, encoding)

    def rewritten(self, content: str, masker: Masker) -> str:
        """The model's `content`, with this file's line ends and the secrets behind its masks."""
        return with_ends_of(self.text, masker.restore(content, self.text), usual_end(self.text))

    def write(self, text: str, gate: Gate) -> str:
        """Show, ask, record and write. Returns a warning for the model, or ""."""
        path, data = self.path, self.encoding.encode(text)
        if len(data) > config.MAX_EDIT_BYTES:
            raise ToolError(f"Nothing was written: {_too_large()}")
        if data != self.data:
            mode = usual_mode(0o666) if self.data is None else stat.S_IMODE(path.stat().st_mode)
            new_folders = [folder for folder in reversed(path.parents) if not folder.exists()]
            write = Write(path, self.data, data, mode, new_folders)
            gate.approve_write(write)
            if _current(path) != self.data or os.path.realpath(path) != str(path):
                raise ToolError("The file changed while this write was waiting. Read it again.")
            with gate.writing(write):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, [data], mode)
        return _syntax_warning(data) if path.suffix == ".py" else ""


def _too_large() -> str:
    return f"a file of over {config.MAX_EDIT_BYTES} bytes can be changed only by a script"


def _current(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(config.MAX_EDIT_BYTES + 1)
    except FileNotFoundError:
        return None


def _syntax_warning(source: bytes) -> str:
    if len(source) > config.MAX_SYNTAX_CHECK_BYTES:
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        version = "{}.{}".format(*sys.version_info)
        return f"\nWarning: syntax error at line {line}, for Python {version}: {reason}"
    return ""
