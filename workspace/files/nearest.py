"""After a failed edit: where the text nearly is, and how it differs."""

import unicodedata
from collections import Counter

from workspace.files.text import clip

MAX_NEAREST_LINES = 30  # shown after a failed edit
MAX_LINES_SEARCHED_FOR_NEAREST = 20_000
_PIECE = 12  # characters of a line that are looked for at a time


def not_found(text: str, old: str) -> str:
    lines = text.split("\n")
    wanted = old.strip("\n").split("\n")
    start = _nearest([line.strip() for line in lines], [line.strip() for line in wanted])
    if start is None:
        return "old_text was not found, nor anything like it; nothing changed. Read the file again."
    found = lines[start : start + len(wanted)]
    differing = next((n for n in range(len(found)) if not _fits(found, wanted, n)), None)
    first = max(0, (differing or 0) + 3 - MAX_NEAREST_LINES)
    report = ["old_text was not found; nothing changed. The nearest lines:"]
    for n, line in enumerate(found[first : first + MAX_NEAREST_LINES], start + first + 1):
        report.append(f"{n}: {clip(line)}")
    if differing is not None:
        report += _difference(start + differing + 1, found[differing], wanted[differing])
    return "\n".join(report)


def _fits(found: list[str], wanted: list[str], n: int) -> bool:
    """old_text may start and end in the middle of a line."""
    if len(wanted) > 1 and n == 0:
        return found[n].endswith(wanted[n])
    if len(wanted) > 1 and n == len(wanted) - 1:
        return found[n].startswith(wanted[n])
    return found[n] == wanted[n]


def _difference(number: int, theirs: str, yours: str) -> list[str]:
    is_spacing = theirs.split() == yours.split() and (theirs + yours).isascii()
    shift = 0 if is_spacing else _shift(theirs, yours)
    column = _agreement(theirs, shift, yours)
    kind = " in whitespace (tabs or spaces)" if is_spacing else ""
    pair = theirs[shift + column : shift + column + 1], yours[column : column + 1]
    if all(pair) and not "".join(pair).isascii():
        kind = f", with {_named(pair[0])} where you have {_named(pair[1])}"
    return [
        f"Line {number} differs{kind}:",
        f"  file:  {clip(theirs, shift + column)!r}",
        f"  yours: {clip(yours, column)!r}",
    ]


def _shift(theirs: str, yours: str) -> int:
    """Where in the file's line the model's text was meant to start."""
    places = range(0, min(len(yours), 6000), _PIECE // 2)
    shifts = {theirs.find(yours[place : place + _PIECE]) - place for place in places}
    return max([0, *(at for at in shifts if at > 0)], key=lambda at: _agreement(theirs, at, yours))


def _agreement(theirs: str, start: int, yours: str) -> int:
    """For how many characters the two agree."""
    pairs = list(zip(theirs[start : start + len(yours)], yours, strict=False))
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _named(char: str) -> str:
    return f"{char!r} (U+{ord(char):04X} {unicodedata.name(char, 'unnamed')})"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where `wanted` fits best: each line that matches votes for a starting place."""
    votes: Counter[int] = Counter()
    places = {line: n for n, line in reversed(list(enumerate(wanted))) if line}
    for index, line in enumerate(lines):
        if line in places:
            votes[max(0, index - places[line])] += len(line)
    anchor = max(wanted, key=len)
    if max(votes.values(), default=0) < len(anchor) / 2:
        like = _line_like(lines[:MAX_LINES_SEARCHED_FOR_NEAREST], anchor)
        if like is not None:
            return max(0, like - wanted.index(anchor))
    return votes.most_common(1)[0][0] if votes else None


def _line_like(lines: list[str], anchor: str) -> int | None:
    """The line that holds the most pieces of `anchor`, if that is a fair share of them."""
    size = min(_PIECE, max(3, len(anchor) // 4))
    step = max(1, len(anchor) // 50)
    pieces = [anchor[at : at + size] for at in range(0, len(anchor) - size + 1, step)]
    hits = [sum(piece in line for piece in pieces) for line in lines]
    return hits.index(max(hits)) if max(hits) > len(pieces) / 4 else None
