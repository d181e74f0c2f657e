"""Literal replacement in a text, whatever its line ends."""

import bisect
import re

from workspace.errors import ToolError
from workspace.files.nearest import not_found
from workspace.files.text import LINE_END, normalise, usual_end, with_ends_of
from workspace.secrets.masking import mask_spans

MAX_LINES_NAMED = 10  # in the result of an edit

Span = tuple[int, int]

HOW_TO_CONVERT = "To convert them, run a script that rewrites the bytes, as dos2unix does."


def find(text: str, old: str) -> list[Span]:
    """The places of `old`. A lone one is followed by another that overlaps it, if there is one."""
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or use write_file.")
    pattern = re.compile(LINE_END.join(map(re.escape, normalise(old).split("\n"))))
    places = [match.span() for match in pattern.finditer(text)]
    if len(places) == 1 and (overlap := pattern.search(text, places[0][0] + 1)):
        places.append(overlap.span())
    return places


def replace(
    text: str, places: list[Span], old: str, new: str, replace_all: bool
) -> tuple[str, list[int]]:
    """Put `new` in the places where `old` was found. Also return each one's line."""
    if not places:
        raise ToolError(not_found(normalise(text), normalise(old)))
    if replace_all and len(places) == 2 and places[1][0] < places[0][1]:
        places = places[:1]
    starts = [start for start, _ in places]
    lines = _line_numbers(text, starts)
    if normalise(old) == normalise(new):
        hint = f". Line ends are kept. {HOW_TO_CONVERT}" if old != new else ""
        raise ToolError(
            f"old_text and new_text are the same ({describe(lines)}); nothing changed{hint}"
        )
    if len(starts) > 1 and not replace_all:
        raise ToolError(
            f"old_text occurs {len(starts)} times ({describe(lines)}); nothing changed. "
            f"To change all {len(starts)}, send replace_all: true. "
            "To change one, add neighbouring lines to old_text."
        )
    cuts = [edge for place in places for edge in place]
    if any(bisect.bisect(cuts, a) != bisect.bisect_left(cuts, b) for a, b in mask_spans(text)):
        raise ToolError("old_text cuts through a [masked] secret. Take all of the mask, or none.")
    usual = usual_end(text)
    pieces = []
    position = 0
    for start, end in places:
        pieces += [text[position:start], with_ends_of(text[start:end], new, usual)]
        position = end
    return "".join(pieces) + text[position:], lines


def describe(lines: list[int]) -> str:
    numbers = ", ".join(map(str, lines[:MAX_LINES_NAMED]))
    if len(lines) > MAX_LINES_NAMED:
        numbers += ", ..."
    return f"lines {numbers}" if len(lines) > 1 else f"line {numbers}"


def _line_numbers(text: str, starts: list[int]) -> list[int]:
    lines = []
    line = 1
    previous = 0
    for start in starts:
        line += normalise(text[previous:start]).count("\n")
        lines.append(line)
        previous = start
    return lines
