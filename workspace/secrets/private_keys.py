"""Finds the lines of private keys, also where they are indented, quoted, escaped or cut off."""

import re
from collections.abc import Iterator

from workspace.secrets.words import is_words

# How much text to keep on each side of a cut, so that a secret across the cut is still found.
MARGIN = 8192

_EDGE = re.compile(r"(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-{4,5}|Private-Lines: \d+")
_OTHER_EDGE = re.compile(r"-{4} ?(?:BEGIN|END) |Private-MAC")
_LINE = re.compile(r"(?<!\\)(?:[A-Za-z0-9+/=]|\\/){16,}")
_SHORT_LINE = re.compile(r"(?:(?<=\\n)|(?<=[\s\"'>]))[A-Za-z0-9+/=]{4,15}(?=\\[rn]|[\s\"']|$)")
_LONGEST_GAP = 200  # between two lines: quotes, a file name from grep, or a header's fields
_HEADER = "-----BEGIN PRIVATE KEY-----\n"
_WEB_KEY_PART = re.compile(
    r"""(?<![\w-])(?:d|p|q|dp|dq|qi|k|priv)\\?["']? ?(?::|=>?)\s*\\?["']?([\w+/=-]{20,})""",
    re.ASCII,
)

Span = tuple[int, int]


def key_lines(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        for edge in _EDGE.finditer(text):
            if not edge[0].startswith("END"):
                yield from _lines_after(text, edge.end())
        yield from headless_lines(text)


def web_key_parts(text: str) -> Iterator[Span]:
    """The private numbers of a JSON Web Key, which is known by its field `kty`."""
    if "kty" in text:
        for part in _WEB_KEY_PART.finditer(text):
            is_in_key = "kty" in text[max(0, part.start() - MARGIN) : part.end() + MARGIN]
            if is_in_key and not is_words(part[1]):
                yield part.span(1)


def headless_lines(text: str) -> list[Span]:
    """The lines of keys whose start was cut off, as `tail` does."""
    lines = []
    position = 0
    is_open = False
    for edge in _EDGE.finditer(text):
        is_end = edge[0].startswith("END")
        if is_end and not is_open:
            lines += _lines_before(text, position, edge.start())
        position = edge.end()
        is_open = not is_end
    return lines


def margin_before(text: str, position: int) -> str:
    """The text to keep in front of `position`. If it starts inside a key, it gets a header."""
    cut = max(0, position - MARGIN)
    if cut and any(
        abs(start - cut) < _LONGEST_GAP or start < cut < end for start, end in key_lines(text)
    ):
        return _HEADER + text[cut:position]
    return text[cut:position]


def _lines_after(text: str, position: int) -> list[Span]:
    lines: list[Span] = []
    while start := _next_line(text, position):
        line = _LINE.match(text, start)
        assert line
        lines.append(line.span())
        position = line.end()
    if end := _OTHER_EDGE.search(text, position, position + _LONGEST_GAP):
        short = _SHORT_LINE.finditer(text, position, end.start())
        lines += [each.span() for each in short if lines or not is_words(each[0])]
    return lines


def _next_line(text: str, position: int) -> int | None:
    """Code that follows a header in a constant is no key: a key's next line is near, and random."""
    limit = position + _LONGEST_GAP + 100
    if edge := _OTHER_EDGE.search(text, position, limit):
        limit = edge.start()
    for line in _LINE.finditer(text, position, limit):
        if line.start() - position <= _LONGEST_GAP and _is_key_line(line[0]):
            return line.start()
    return None


def _lines_before(text: str, start: int, end: int) -> list[Span]:
    lines: list[Span] = []
    position = end
    for line in reversed(list(_LINE.finditer(text, start, end))):
        if position - line.end() > _LONGEST_GAP or _OTHER_EDGE.search(
            text, line.end(), position - 5
        ):
            break
        if _is_key_line(line[0]):
            lines.append(line.span())
            position = line.start()
    return lines + _lines_after(text, lines[0][1]) if lines else []


def _is_key_line(line: str) -> bool:
    return bool(line.strip("=/+")) and (len(line) >= 60 or not is_words(line))
