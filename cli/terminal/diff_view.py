"""Draws a unified diff with line numbers."""

import itertools
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import chop_cells

from cli.terminal.styles import paint
from runs.printing import harmless
from workspace.wording import counted

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": "good", "-": "bad", " ": "", "file": "bold", "note": "dim"}


class Row(NamedTuple):
    kind: str  # a key of _STYLES
    text: str
    number: int = 0  # of the line in the new file; for a removed line, in the old one
    twin: str | None = None  # the line that this one replaces, or is replaced by


def rows_of(diff: str) -> list[Row]:
    rows: list[Row] = []
    old = new = old_left = new_left = 0
    old_name = ""
    is_named = False
    is_first_hunk = True
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        sign = line[:1]
        # The hunk's counts tell a removed line "-- x" from the header "--- x".
        if (old_left > 0 or new_left > 0) and sign in ("+", "-", " "):
            rows.append(Row(sign, line[1:], old if sign == "-" else new))
            if sign != "+":
                old = old + 1
                old_left = old_left - 1
            if sign != "-":
                new = new + 1
                new_left = new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            rows += [] if is_first_hunk else [Row("note", "⋮")]
            is_named = is_first_hunk = False
        elif line.startswith("diff --git "):
            rows.append(Row("file", re.split(r' "?b/', line)[-1].removesuffix('"')))
            is_named = True
        elif line.startswith("--- "):
            old_name = line[4:]
        elif line.startswith("+++ "):
            name = old_name if line == "+++ /dev/null" else line[4:]
            rows += [] if is_named else [Row("file", name.strip('"\t')[2:])]
            is_first_hunk = True
        elif line and not line.startswith(("index ", "similarity index ", "new file mode 100644")):
            rows.append(Row("note", line.removeprefix("\\ ")))
    return _with_twins(_without_usual_line_ends(rows))


def _without_usual_line_ends(rows: list[Row]) -> list[Row]:
    """A carriage return is shown only if some lines lack it, as that may be the whole change."""
    for row, following in itertools.pairwise([*rows, Row("note", "")]):
        has_end = following.text != "No newline at end of file"
        if row.number and has_end and not row.text.endswith("\r"):
            return rows
    return [row._replace(text=row.text.removesuffix("\r")) for row in rows]


def _with_twins(rows: list[Row]) -> list[Row]:
    """Pair the removed lines with the added ones that follow, if there are as many of each."""
    runs = [list(run) for _, run in itertools.groupby(rows, lambda row: row.kind)]
    for removed, added in itertools.pairwise(runs):
        if (removed[0].kind, added[0].kind) == ("-", "+") and len(removed) == len(added):
            for index, (old, new) in enumerate(zip(removed, added, strict=True)):
                removed[index] = old._replace(twin=new.text)
                added[index] = new._replace(twin=old.text)
    return [row for run in runs for row in run]


def drawn(rows: list[Row], columns: int, most: int | None = None, see_all: str = "") -> list[str]:
    """Painted lines. After `most` of them the rest is folded, and `see_all` says how to open it."""
    digits = len(str(max((row.number for row in rows), default=0)))
    lines: list[str] = []
    for index, row in enumerate(rows):
        room = None if most is None else most - len(lines)
        pieces = list(itertools.islice(_pieces(row, digits, columns), room and room + 1))
        lines += pieces[:room]
        if room is not None and (room == 0 or len(pieces) > room):
            fold = f"  … {counted(len(rows) - index, 'more line')}; {see_all} shows all"
            return [*lines, paint(fold, "dim", sys.stdout)]
    return lines


def _pieces(row: Row, digits: int, columns: int) -> Iterator[str]:
    text = _as_shown(row.text)
    style = _STYLES[row.kind]
    if not row.number:
        yield "  " + paint(text, style, sys.stdout)
        return
    start, end = (0, 0) if row.twin is None else _changed_part(text, _as_shown(row.twin))
    width = columns - digits - 6
    number = str(row.number)
    for piece in [text] if len(text) <= width and text.isascii() else chop_cells(text, width):
        first = max(start, 0)
        last = max(end, 0)
        yield (
            paint(f"  {number:>{digits}} ", "dim", sys.stdout)
            + paint(f"{row.kind} {piece[:first]}", style, sys.stdout)
            + paint(piece[first:last], style and f"{style} part", sys.stdout)
            + paint(piece[last:], style, sys.stdout)
        )
        number = ""
        start = start - len(piece)
        end = end - len(piece)


def _as_shown(text: str) -> str:
    return harmless(text).expandtabs(4)


def _changed_part(text: str, twin: str) -> tuple[int, int]:
    """Where the text differs from its twin. Nothing is marked in a line that is mostly new."""
    start = _shared_start(text, twin)
    end = len(text) - _shared_start(text[start:][::-1], twin[start:][::-1])
    return (start, end) if 2 * (end - start) <= len(text.strip()) else (0, 0)


def _shared_start(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)
