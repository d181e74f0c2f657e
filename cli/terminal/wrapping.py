"""Fits plain text to the terminal's width. rich's own wrapping has no hanging indent."""

import re
import sys

from rich.cells import cell_len, chop_cells, set_cell_size

from cli.terminal.styles import paint, size_of
from runs.printing import harmless


def columns() -> int:
    return size_of(sys.stdout).columns - 1  # some terminals wrap as the last column is filled


def prose(text: str, style: str = "") -> list[str]:
    """Painted rows. A long word, such as a path, is left whole so that it can be copied."""
    rows = (row for line in text.split("\n") for row in _rows(line, columns(), "  ", chops=False))
    return [paint(row, style, sys.stdout) for row in rows]


def details(lines: list[str], rows: int, is_dim: bool = True) -> list[str]:
    """Painted lines of output, set off by a bar. Each gets at most `rows` rows."""
    bar = paint("  │ ", "dim", sys.stdout)
    return [
        bar + paint(row, "dim" if is_dim else "", sys.stdout)
        for line in lines
        for row in wrapped(line, columns() - 4, _hanging_indent(line), rows)
    ]


def wrapped(text: str, width: int, indent: str, most: int) -> list[str]:
    """At most that many rows. If the text goes on, the last ends in a sign that says so."""
    if most == 1 and "\n" not in text:
        row = harmless(text[: 2 * width]).expandtabs(4).rstrip()
        is_whole = cell_len(row) <= width and not text[2 * width :].strip()
        return [row if is_whole else set_cell_size(row, width - 1) + "…"]
    start = text.rstrip()[: 2 * most * width]
    first, *others = start.split("\n")
    lines = [first, *(indent + line for line in others)]
    rows = [row for line in lines for row in _rows(line, width, indent, chops=True)]
    if len(rows) <= most and start == text.rstrip():
        return rows
    *rows, last = rows[:most]
    return [*rows, set_cell_size(last, width - 1).rstrip() + "…"]


def _rows(line: str, width: int, indent: str, chops: bool) -> list[str]:
    rows = [""]
    for word in re.findall(r" *[^ ]+", harmless(line).expandtabs(4)):
        is_too_long = cell_len(word) > width - len(indent)
        if rows[-1] and cell_len(rows[-1] + word) > width and not is_too_long:
            rows.append(indent + word.lstrip())
        else:
            rows[-1] += word
        while chops and cell_len(rows[-1]) > width:
            fitting = chop_cells(rows[-1], width)[0]
            rows[-1:] = [fitting, indent + rows[-1][len(fitting) :]]
    return rows


def _hanging_indent(line: str) -> str:
    """So that the rest of a long line is not taken for a line of its own."""
    text = line.expandtabs(4)
    return " " * min(len(text) - len(text.lstrip()) + 2, columns() // 4)
