"""Reads one page of a text file of any size, in constant memory."""

from pathlib import Path
from typing import NamedTuple

from workspace.errors import ToolError
from workspace.files.text import open_text
from workspace.secrets.masking import MARGIN, Masker

_BLOCK_CHARS = 2**16


class Page(NamedTuple):
    shown: str  # with secrets masked
    text: str
    start: int  # characters before it in the file
    following: tuple[int, int] | None  # the start_line and offset of the next page


def read_page(path: Path, start_line: int, offset: int, size: int, masker: Masker) -> Page:
    if start_line < 0 or offset < 0:
        raise ToolError("start_line and offset cannot be negative")
    with open_text(path) as file:
        # `text[position:]` is still unread. Some earlier text is kept: a secret may start there.
        text, position, dropped = "", 0, 0
        line, column, to_skip = 1, 0, offset
        while line < start_line or to_skip:
            if position == len(text):
                kept = text[-MARGIN:]
                dropped += len(text) - len(kept)
                text, position = kept + file.read(_BLOCK_CHARS), len(kept)
                if position == len(text):
                    break
            if line >= start_line:
                stop = min(len(text), position + to_skip)
                to_skip -= stop - position
            elif line + text.count("\n", position) < start_line:
                stop = len(text)
            else:
                stop = len(text) - len(text[position:].split("\n", start_line - line)[-1])
            line, column = _advance(line, column, text[position:stop])
            position = stop
        text += file.read(size + MARGIN)
    if position == len(text) and (start_line > 1 or offset):
        raise ToolError(f"That is past the end of the file, which has {line - (not column)} lines")
    shown, end = masker.mask_window(text, position, position + size)
    following = _advance(line, column, text[position:end]) if end < len(text) else None
    return Page(shown, text[position:end], dropped + position, following)


def _advance(line: int, column: int, text: str) -> tuple[int, int]:
    if "\n" not in text:
        return line, column + len(text)
    return line + text.count("\n"), len(text) - text.rfind("\n") - 1
