"""Literal replacement in a text, and errors that show how to get it right."""

import bisect
import difflib
import re

import config
from workspace.errors import ToolError
from workspace.files.text import LINE_END, normalise, usual_end, with_ends_of
from workspace.secrets.masking import mask_spans


def replace(text: str, old: str, new: str, replace_all: bool) -> tuple[str, list[int]]:
    """Return the new text and the first few lines where `old` stood, one entry a replacement."""
    old = normalise(old)
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or use write_file.")
    pattern = re.compile(LINE_END.join(map(re.escape, old.split("\n"))))
    matches = list(pattern.finditer(text))
    if not matches:
        raise ToolError(_not_found(normalise(text), old))
    starts = [match.start() for match in matches]
    if len(starts) == 1 and not replace_all and (overlap := pattern.search(text, starts[0] + 1)):
        starts.append(overlap.start())
    lines = _line_numbers(text, starts)
    if old == normalise(new):
        raise ToolError(f"old_text and new_text are the same ({describe(lines)}); nothing changed")
    if len(starts) > 1 and not replace_all:
        raise ToolError(
            f"old_text occurs {len(starts)} times ({describe(lines)}); nothing changed. "
            "Add neighbouring lines to pick one, or set replace_all."
        )
    cuts = [edge for match in matches for edge in match.span()]
    if any(bisect.bisect(cuts, a) != bisect.bisect_left(cuts, b) for a, b in mask_spans(text)):
        raise ToolError("old_text cuts through a [masked] secret. Take all of the mask, or none.")
    usual = usual_end(text)
    return pattern.sub(lambda match: with_ends_of(match[0], new, usual), text), lines


def describe(lines: list[int]) -> str:
    numbers = ", ".join(map(str, lines[: config.MAX_LINES_NAMED]))
    if len(lines) > config.MAX_LINES_NAMED:
        numbers += ", ..."
    return f"lines {numbers}" if len(lines) > 1 else f"line {numbers}"


def _line_numbers(text: str, starts: list[int]) -> list[int]:
    lines, line, previous = [], 1, 0
    for start in starts:
        line += normalise(text[previous:start]).count("\n")
        lines.append(line)
        previous = start
    return lines


def _not_found(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")[: config.MAX_NEAREST_LINES]
    start = _nearest([line.strip() for line in lines], [line.strip() for line in wanted])
    if start is None:
        return "old_text was not found, nor anything like it; nothing changed. Read the file again."
    found = lines[start : start + len(wanted)]
    report = ["old_text was not found; nothing changed. The nearest lines:"]
    report += [f"{start + n + 1}: {line[: config.MAX_MATCH_CHARS]}" for n, line in enumerate(found)]
    for n, (theirs, yours) in enumerate(zip(found, wanted, strict=False)):
        if theirs != yours:
            spacing = " in whitespace (tabs or spaces)" if theirs.split() == yours.split() else ""
            report.append(f"Line {start + n + 1} differs{spacing}:")
            report += [
                f"  file:  {theirs[: config.MAX_MATCH_CHARS]!r}",
                f"  yours: {yours[: config.MAX_MATCH_CHARS]!r}",
            ]
            break
    return "\n".join(report)


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where `wanted` fits best: each line that matches votes for a starting place."""
    votes: dict[int, int] = {}
    places = {line: n for n, line in reversed(list(enumerate(wanted))) if line}
    for index, line in enumerate(lines):
        if line in places:
            start = max(0, index - places[line])
            votes[start] = votes.get(start, 0) + len(line)
    if votes:
        return max(votes, key=votes.__getitem__)
    anchor = max(wanted, key=len)
    clipped = [
        line[: config.MAX_MATCH_CHARS] for line in lines[: config.MAX_LINES_SEARCHED_FOR_NEAREST]
    ]
    close = difflib.get_close_matches(
        anchor[: config.MAX_MATCH_CHARS], set(clipped), n=1, cutoff=0.5
    )
    return max(0, clipped.index(close[0]) - wanted.index(anchor)) if close else None
