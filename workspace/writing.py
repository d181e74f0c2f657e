"""The one way in which tools change a file."""

import ast
import os
import stat
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import config
from workspace.atomic import usual_mode, write_atomically
from workspace.errors import ToolError
from workspace.gate import Gate, Write
from workspace.paths import has_twin, resolve, suggestion
from workspace.text import BinaryFile, Encoding, decode


class Original(NamedTuple):
    """A file as it is before a change."""

    path: Path
    data: bytes | None  # None: there is no file yet
    text: str  # with its own line ends
    encoding: Encoding
    unreadable: str = ""  # why `text` is empty though the file is not


def open_for_change(working_directory: str, file_path: str) -> Original:
    path = resolve(working_directory, file_path, "write to")
    if path.is_dir() or file_path.endswith(("/", os.sep)):
        raise ToolError(f'Cannot write to "{file_path}" as it is a directory')
    if not path.exists():
        if has_twin(working_directory, path):
            hint = suggestion(working_directory, path)
            raise ToolError(f'Cannot write to "{file_path}" as a name like it exists{hint}')
        return Original(path, None, "", Encoding())
    if not path.is_file():
        raise ToolError(f'Cannot write to "{file_path}" as it is not a regular file')
    # Replacing a file needs no right to write it, so its mode must be honoured by hand.
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        raise ToolError(f'Cannot write to "{file_path}" as it is read-only')
    data = _current(path) or b""
    if len(data) > config.MAX_EDIT_BYTES:
        return Original(path, data, "", Encoding(), _too_large())
    try:
        text, encoding = decode(data)
    except BinaryFile as binary:
        return Original(path, data, "", Encoding(), str(binary))
    if text.encode(encoding.name, errors="replace") != data[len(encoding.bom) :]:
        return Original(path, data, "", Encoding(), f"{encoding.name} would alter its other bytes")
    return Original(path, data, text, encoding)


def save(original: Original, text: str, gate: Gate) -> str:
    """Show, ask, record and write. Returns a warning for the model, or ""."""
    path, data = original.path, original.encoding.encode(text)
    if len(data) > config.MAX_EDIT_BYTES:
        raise ToolError(f"Nothing was written: {_too_large()}")
    if data != original.data:
        mode = usual_mode(0o666) if original.data is None else stat.S_IMODE(path.stat().st_mode)
        new_folders = [folder for folder in reversed(path.parents) if not folder.exists()]
        write = Write(path, original.data, data, mode, new_folders)
        gate.approve_write(write)
        if _current(path) != original.data or os.path.realpath(path) != str(path):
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
