"""The one way in which tools change a file."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

import config
from workspace.copies import path_in_copy
from workspace.errors import ToolError
from workspace.files.atomic import usual_mode, write_atomically
from workspace.files.notebooks import REMARK, Notebook, as_notebook
from workspace.files.replacing import HOW_TO_CONVERT
from workspace.files.syntax import syntax_warning
from workspace.files.text import BinaryFile, Encoding, decode, normalise, usual_end, with_ends_of
from workspace.gate import Gate, Write
from workspace.paths import has_twin, look_alike, root_of, suggestion
from workspace.secrets.masking import Masker
from workspace.wording import printable


class TextFile(NamedTuple):
    """A file as it is before a change."""

    path: Path
    name: str  # as the model spelled it
    root: Path
    data: bytes | None = None  # None: there is no file yet
    text: str = ""  # with its own line ends
    encoding: Encoding = Encoding()
    unreadable: str = ""  # why `text` is empty though the file is not
    notebook: Notebook | None = None  # if the model is shown its cells

    @classmethod
    def open(cls, working_directory: str, path: Path, name: str) -> "TextFile":
        file = cls(path, name, root_of(working_directory))
        if not path.exists():
            if has_twin(working_directory, path):
                hint = suggestion(working_directory, path)
                raise ToolError(f'Cannot write to "{name}" as a name like it exists{hint}')
            return file
        if not path.is_file():
            raise ToolError(f'Cannot write to "{name}" as it is not a regular file')
        # We write by replacing the file, which the system allows even if it is read-only.
        if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ToolError(f'Cannot write to "{name}" as it is read-only')
        data = _current(path) or b""
        if len(data) > config.MAX_EDIT_BYTES:
            return file._replace(data=data, unreadable=_too_large())
        try:
            text, encoding = decode(data)
        except BinaryFile as binary:
            return file._replace(data=data, unreadable=str(binary))
        if encoding.has_stray_bytes:
            text = data[len(encoding.bom) :].decode(errors="surrogateescape")
        elif encoding.bom + text.encode(encoding.name, errors="replace") != data:
            reason = f"saving it as {encoding.name} would alter other bytes, so use a script"
            return file._replace(data=data, unreadable=reason)
        notebook = as_notebook(path, text)
        return file._replace(data=data, text=text, encoding=encoding, notebook=notebook)

    @property
    def shown(self) -> str:
        """The text as a read gives it."""
        return self.notebook.view if self.notebook else self.as_read(self.text)

    def as_read(self, text: str) -> str:
        """How a read would give this text, if the file held it."""
        if self.encoding.has_stray_bytes:
            text = text.encode(errors="surrogateescape").decode(errors="replace")
        return normalise(text)

    def rewritten(self, content: str, masker: Masker) -> str:
        """The model's `content`, with this file's line ends and the secrets behind its masks."""
        content = content.removesuffix(self.encoding.remark())  # in case the model copied it
        if self.encoding.has_stray_bytes:
            content = self._with_stray_bytes(content)
        if self.notebook and not content.lstrip().startswith("{"):
            view = normalise(content).removesuffix(REMARK)
            return self.notebook.with_view(masker.restore(view, self.shown))
        return with_ends_of(self.text, masker.restore(content, self.text), usual_end(self.text))

    def _with_stray_bytes(self, content: str) -> str:
        """A line that is written as it was read gets its bytes back."""
        originals: dict[str, set[str]] = {}
        for line in normalise(self.text).split("\n"):
            originals.setdefault(self.as_read(line), set()).add(line)
        lines = normalise(content).split("\n")
        for index, line in enumerate(lines):
            if "\ufffd" not in line:
                continue
            if len(originals.get(line, ())) != 1:
                raise ToolError(
                    f'"{self.name}" has bytes that are no UTF-8, and are shown as \ufffd. Writing '
                    "that in their place would lose them. Edit around them, or use a script."
                )
            (lines[index],) = originals[line]
        return "\n".join(lines)

    def write(self, text: str, gate: Gate) -> str:
        """Show, ask, record and write. Returns what the model should know besides, or ""."""
        path = self.path
        data = self.encoding.encode(text)
        if len(data) > config.MAX_EDIT_BYTES:
            raise ToolError(f"Nothing was written: {_too_large()}")
        notes = self._notes(text, gate, is_changed=data != self.data)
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
        return notes + syntax_warning(path, self.text, text, data)

    def _notes(self, text: str, gate: Gate, is_changed: bool) -> str:
        notes = []
        real = self.path.relative_to(self.root).as_posix()
        if os.path.normpath(self.root / path_in_copy(self.root, self.name)) != str(self.path):
            notes.append(f'Its real path in the working directory is "{printable(real)}".')
        if self.data is None and (other := look_alike(self.root, self.path)):
            notes.append(
                f'This is a new file. If you meant "{printable(other)}", that is unchanged.'
            )
        if not is_changed:
            notes.append("Nothing changed.")
        is_script = text.startswith("#!") or self.path.suffix == ".sh"
        if usual_end(self.text) == "\r\n" and (is_script or not is_changed):
            notes.append(f"Its CRLF line ends were kept. {HOW_TO_CONVERT}")
        elif not is_changed and usual_end(self.text):
            notes.append(f"Its line ends were kept. {HOW_TO_CONVERT}")
        if is_changed and self.data is not None and _has_other_names(self.path, gate):
            notes.append("It was a hard link: its other names keep the old content.")
        return (f"\nNote: {' '.join(notes)}" if notes else "") + self.encoding.remark()


def _has_other_names(path: Path, gate: Gate) -> bool:
    status = path.stat()
    return status.st_nlink > 1 and status.st_nlink - gate.links_for_undo(status) > 1


def _too_large() -> str:
    return f"a file of over {config.MAX_EDIT_BYTES} bytes can be changed only by a script"


def _current(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(config.MAX_EDIT_BYTES + 1)
    except FileNotFoundError:
        return None
