"""Puts text and diffs into the forms that an editor draws. An editor reads text as Markdown."""

import re
from collections.abc import Iterator
from pathlib import Path

from acp import schema

from cli.terminal.diff_view import Row, rows_of
from runs.printing import harmless
from workspace.wording import fenced

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

_NEXT_HUNK = Row("note", "⋮")
_NO_LINE_END = Row("note", "No newline at end of file")
# An underscore inside a word is no markup, and nor is a backslash before a letter.
_MARKUP = re.compile(r"[`*\[<]|\\(?!\w)|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))


def block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def verbatim(text: str) -> list[Content]:
    return [schema.ContentToolCallContent(content=block(fenced(text)))] if text.strip() else []


def changes(diff: str, root: Path, path: str | None = None) -> list[Content]:
    """An editor compares two texts itself, so each hunk is taken apart into its two sides.

    With no `path`, the diff's own headers name the files.
    """
    content: list[Content] = []
    name = path or ""
    for rows in _sections(rows_of(diff)):
        if rows[0].kind == "file":
            name = path or rows[0].text
        notes = [r.text for r in rows if r.kind == "note" and r not in (_NEXT_HUNK, _NO_LINE_END)]
        if any(row.number for row in rows):
            file = str(root / name)
            old = _side(rows, "-") or None
            new = _side(rows, "+")
            content.append(schema.FileEditToolCallContent(path=file, old_text=old, new_text=new))
        elif rows[0].kind == "file" and not notes:
            notes = [f"{name}: an empty file"]
        content += verbatim("\n".join(notes))
    return content


def _sections(rows: list[Row]) -> Iterator[list[Row]]:
    """A section starts at each file, and at each hunk but a file's first."""
    section: list[Row] = []
    for row in rows:
        if section and (row.kind == "file" or row == _NEXT_HUNK):
            yield section
            section = []
        section.append(row)
    if section:
        yield section


def _side(rows: list[Row], sign: str) -> str:
    """A carriage return is spelled out, as it is only left in a row where it is the change."""
    lines = []
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        if row.kind in (sign, " "):
            lines.append(harmless(row.text) + "\n" * (following != _NO_LINE_END))
    return "".join(lines)
