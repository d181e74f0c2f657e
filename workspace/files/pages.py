"""Reads one page of a text file of any size, in constant memory."""

import io
import os
from pathlib import Path
from typing import NamedTuple, TextIO

import config
from workspace.errors import ToolError
from workspace.files import notebooks
from workspace.files.documents import is_pdf, read_pdf
from workspace.files.numbering import footer, lines_of, numbered
from workspace.files.text import Encoding, open_text
from workspace.secrets.masking import MARGIN, Masker
from workspace.secrets.private_keys import margin_before
from workspace.wording import counted

MAX_NOTEBOOK_BYTES = 64 * 2**20  # a larger notebook is read as plain JSON
MAX_COUNTED_CHARS = 2**27  # past these, a file's lines are not counted to its end
_BLOCK_CHARS = 2**16
_SHORT_LINE_CHARS = 20  # a page of shorter lines ends early, as their numbers take room too


class Opened(NamedTuple):
    file: TextIO
    encoding: Encoding
    is_notebook: bool = False

    @property
    def remark(self) -> str:
        return notebooks.REMARK if self.is_notebook else self.encoding.remark()


class Page(NamedTuple):
    shown: str  # with secrets masked
    text: str
    start: int  # characters before it in the file
    is_last: bool
    following: tuple[int, int] | None  # the next start_line and offset, if it was cut short
    size: int  # the most that it could hold
    source: Opened
    first_line: int
    total_lines: str  # "" if they were not counted

    @property
    def summary(self) -> str:
        lines = counted(len(self.text.splitlines()), "line")
        return f"{lines}, more follow" if self.following else lines

    @property
    def footer(self) -> str:
        last = self.first_line + len(lines_of(self.text)) - 1
        return footer(self.first_line, last, self.total_lines, self.following)

    def with_numbers(self) -> str:
        """The page as the full tool set gives it."""
        if not self.text:
            return "[The file is empty]"
        return f"{numbered(self.shown, self.first_line)}\n{self.footer}{self.source.remark}"

    def report(self, name: str, tools: str) -> str:
        """The page as the model gets it: the text, then where to go on, then any remark."""
        text = self.shown
        encoding = self.source.encoding
        if self.following:
            line, offset = self.following
            text += f'[...File "{name}" truncated at {self.size} characters]'
            text += f" Continue with start_line={line}, offset={offset}."
        if self.source.is_notebook:
            return text + notebooks.REMARK
        # The classic set gives Western text bare, as programs that read its results expect.
        is_western = text.encode(encoding.name, "replace") == text.encode("cp1252", "replace")
        return text if tools == "classic" and is_western else text + encoding.remark()


def page_size(context_tokens: int | None) -> int:
    """The characters of one read in the full tool set: at most about a quarter of the context."""
    most = config.MAX_RANGE_CHARS
    return min(most, context_tokens * 3 // 4) if context_tokens else most


def open_as_shown(path: Path | str, reads_pdf: bool = False) -> Opened:
    """Open the text that the model sees: the file's own, a long notebook's cells, or a PDF's."""
    if reads_pdf and is_pdf(path):
        return Opened(io.StringIO(read_pdf(path)), Encoding())
    file, encoding = open_text(path)
    if not notebooks.is_notebook(path) or os.path.getsize(path) > MAX_NOTEBOOK_BYTES:
        return Opened(file, encoding)
    with file:
        text = file.read()
    notebook = notebooks.as_notebook(path, text)
    return Opened(io.StringIO(notebook.view if notebook else text), encoding, bool(notebook))


def read_page(
    path: Path, start_line: int, offset: int, masker: Masker, end_line: int | None = None
) -> Page:
    """A page that ends wherever MAX_CHARS does, as the classic tool set gives it."""
    source = open_as_shown(path)
    size = config.MAX_RANGE_CHARS if end_line or source.is_notebook else config.MAX_CHARS
    with source.file:
        return _page(source, start_line, offset, end_line, masker, size, by_lines=False)


def read_lines(
    source: Opened, start_line: int, offset: int, end_line: int | None, masker: Masker, size: int
) -> Page:
    """A page that ends with a whole line if it can, and knows how many lines there are."""
    with source.file:
        return _page(source, start_line, offset, end_line, masker, size, by_lines=True)


def _page(
    source: Opened,
    start_line: int,
    offset: int,
    end_line: int | None,
    masker: Masker,
    size: int,
    by_lines: bool,
) -> Page:
    if start_line < 0 or offset < 0:
        raise ToolError("start_line and offset cannot be negative")
    if end_line is not None and end_line < max(start_line, 1):
        raise ToolError("end_line cannot be less than start_line. It is the last line to show.")
    file = source.file
    # `text[position:]` is still unread. Some earlier text is kept: a secret may start there.
    text = ""
    position = 0
    dropped = 0
    line = 1
    column = 0
    to_skip = offset
    while line < start_line or to_skip:
        if position == len(text):
            kept = margin_before(text, position)
            dropped += len(text) - len(kept)
            text = kept + file.read(_BLOCK_CHARS)
            position = len(kept)
            if position == len(text):
                break
        if line >= start_line:
            stop = min(len(text), position + to_skip)
            to_skip -= stop - position
        else:
            stop = _after_lines(text, position, start_line - line)
        line, column = _advance(line, column, text[position:stop])
        position = stop
    text += file.read(size + MARGIN)
    if position == len(text) and (start_line > 1 or offset):
        raise ToolError(f"That is past the end of the file, which has {line - (not column)} lines")
    wanted = _after_lines(text, position, max(0, end_line - line + 1)) if end_line else len(text)
    end = min(wanted, position + size)
    if by_lines:
        end = min(end, _after_lines(text, position, max(1, size // _SHORT_LINE_CHARS)))
        if end < wanted:
            end = text.rfind("\n", position, end) + 1 or end
    shown, end = masker.mask_window(text, position, end)
    following = _advance(line, column, text[position:end]) if end < wanted else None
    return Page(
        shown=shown,
        text=text[position:end],
        start=dropped + position,
        is_last=end >= len(text),
        following=following,
        size=size,
        source=source,
        first_line=line,
        total_lines=_total_lines(line, text[position:], file) if by_lines else "",
    )


def _total_lines(line: int, block: str, file: TextIO) -> str:
    """`block` starts in that line, and `file` holds what follows it."""
    counted_chars = 0
    ends_a_line = True
    while block:
        if counted_chars > MAX_COUNTED_CHARS:
            return f"at least {line}"
        line += block.count("\n")
        counted_chars += len(block)
        ends_a_line = block.endswith("\n")
        block = file.read(_BLOCK_CHARS)
    return str(line - 1 if ends_a_line else line)


def _after_lines(text: str, position: int, count: int) -> int:
    """The position after `count` more line ends, or the end of the text if it has fewer."""
    if text.count("\n", position) < count:
        return len(text)
    return len(text) - len(text[position:].split("\n", count)[-1])


def _advance(line: int, column: int, text: str) -> tuple[int, int]:
    if "\n" not in text:
        return line, column + len(text)
    return line + text.count("\n"), len(text) - text.rfind("\n") - 1
