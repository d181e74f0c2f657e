"""Finds the matching lines of one file of any size, with the lines around them."""

import time
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from workspace.files.pages import Opened
from workspace.files.text import clip
from workspace.search.matchers import Matcher
from workspace.secrets.masking import MARGIN, Masker
from workspace.secrets.private_keys import margin_before

BLOCK = 2**18


class Line(NamedTuple):
    number: int
    text: str
    is_match: bool


class OutOfTime(Exception):
    pass


def matching_lines(
    source: Opened, matcher: Matcher, masker: Masker, deadline: float, context: int
) -> Iterator[Line]:
    def find(text: str) -> list[tuple[int, int]]:
        if time.monotonic() > deadline:
            raise OutOfTime
        try:
            return matcher.find(text, deadline)
        except TimeoutError:  # it is an OSError, which would pass for an unreadable file
            raise OutOfTime from None

    reported = 0
    last_match = -context
    earlier: list[str] = []  # the end of the previous window, for context
    with source.file as file:
        for first, text, start, end in _windows(file):
            matches = find(text[start:end])
            if not matches and not context:
                continue
            if not matches and last_match + context < first and end == len(text):
                return
            # Match again on the masked text. Otherwise the model could guess a secret bit by bit.
            shown = masker.mask_window(text, start, end)[0]
            if matches and shown != text[start:end]:
                matches = find(shown)
            columns = {first + index: column for index, column in matches}
            lines = earlier + shown.removesuffix("\n").split("\n")
            top = first - len(earlier)
            for centre in (last_match, *columns):
                lowest = max(centre - context, reported + 1, top)
                for number in range(lowest, min(centre + context + 1, top + len(lines))):
                    clipped = clip(lines[number - top], columns.get(number, 0))
                    yield Line(number, clipped, number in columns)
                    reported = number
                last_match = centre
            earlier = lines[-context:] if context and shown.endswith("\n") else []


def _windows(file: TextIO) -> Iterator[tuple[int, str, int, int]]:
    """Yield (line number, text, start, end): whole lines where possible, with margins."""
    text = ""
    start = 0
    line = 1
    while block := file.read(BLOCK):
        text += block
        if len(block) < BLOCK:
            break
        end = text.rfind("\n", start, -MARGIN) + 1
        overlap = 0 if end else MARGIN // 2  # a match may lie across the cut in a very long line
        end = end or len(text) - MARGIN
        yield line, text, start, end + overlap
        line += text.count("\n", start, end)
        kept = margin_before(text, end)
        text = kept + text[end:]
        start = len(kept)
    yield line, text, start, len(text)
