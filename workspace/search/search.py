"""Finds lines in the workspace's text files, within a cap and a time limit."""

import contextlib
import fnmatch
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import config
from workspace.files.text import BinaryFile, open_text
from workspace.ignore import walk
from workspace.paths import printable
from workspace.search.matchers import Matcher
from workspace.secrets.masking import MARGIN, Masker
from workspace.secrets.protected import is_secret_file

NO_MATCHES = "No matches found"
_BLOCK = 2**18


def search(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    matcher: Matcher,
    masker: Masker,
    seconds: float,
) -> str:
    deadline = time.monotonic() + seconds
    found: list[str] = []
    room = config.MAX_CHARS
    try:
        for name, path in _files(root, start, deadline):
            if not wanted(name):
                continue
            with contextlib.suppress(OSError, BinaryFile):
                if _lacks(path, matcher.needle) or is_secret_file(path):
                    continue
                for number, text in _matching_lines(path, matcher, masker, deadline):
                    line = f"{printable(name)}:{number}: {text}"
                    room -= len(line) + 1
                    if len(found) == config.MAX_SEARCH_MATCHES or room < 0:
                        note = f"[...truncated at {len(found)} matches; narrow the search]"
                        return "\n".join([*found, note])
                    found.append(line)
    except _OutOfTime:
        found.append(f"[Search stopped after {seconds:.3g} seconds; narrow or simplify it]")
    return "\n".join(found) or NO_MATCHES


def glob_filter(glob: str | None, below: str) -> Callable[[str], bool]:
    """A glob may fit a file's name, its path, or its path below the folder that is searched."""
    if not glob:
        return lambda path: True
    head, brace, rest = glob.removeprefix("./").partition("{")
    choices, closed, tail = rest.partition("}")
    globs = (
        [head + choice + tail for choice in choices.split(",")] if closed else [head + brace + rest]
    )
    globs += [each.replace("**/", "") for each in globs if "**/" in each]
    return lambda path: any(
        fnmatch.fnmatchcase(spelling, each)
        for spelling in (path.rpartition("/")[2], path, path.removeprefix(below + "/"))
        for each in globs
    )


class _OutOfTime(Exception):
    pass


def _files(root: Path, start: Path, deadline: float) -> Iterator[tuple[str, str]]:
    if start.is_file():
        yield start.relative_to(root).as_posix(), str(start)
    for name, entry in walk(root, start):
        if time.monotonic() > deadline:
            raise _OutOfTime
        if entry.is_file(follow_symlinks=False):
            yield name, entry.path


def _lacks(path: str, needle: bytes | None) -> bool:
    """Rule a small file out by its bytes alone, which is several times quicker than decoding."""
    if needle is None:
        return False
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        data = os.read(descriptor, _BLOCK)
    finally:
        os.close(descriptor)
    return len(data) < _BLOCK and needle not in data and b"\0" not in data  # NUL: perhaps UTF-16


def _matching_lines(
    path: str, matcher: Matcher, masker: Masker, deadline: float
) -> Iterator[tuple[int, str]]:
    def find(text: str) -> list[tuple[int, int]]:
        matches = matcher.find(text, deadline)
        if matches is None or time.monotonic() > deadline:
            raise _OutOfTime
        return matches

    reported = 0
    with open_text(path) as file:
        for first_line, text, start, end in _windows(file):
            matches = find(text[start:end])
            if not matches:
                continue
            # Match again on the masked text. Otherwise the model could guess a secret bit by bit.
            shown = masker.mask_window(text, start, end)[0]
            lines = shown.split("\n")
            for index, column in matches if shown == text[start:end] else find(shown):
                if first_line + index > reported:
                    reported = first_line + index
                    yield reported, _clip(lines[index], column)


def _windows(file: TextIO) -> Iterator[tuple[int, str, int, int]]:
    """Yield (line number, text, start, end): whole lines where possible, with margins."""
    text, start, line = "", 0, 1
    while block := file.read(_BLOCK):
        text += block
        if len(block) < _BLOCK:
            break
        end = text.rfind("\n", start, -MARGIN) + 1
        overlap = 0 if end else MARGIN // 2  # a match may lie across the cut in a very long line
        end = end or len(text) - MARGIN
        yield line, text, start, end + overlap
        line += text.count("\n", start, end)
        start = min(end, MARGIN)
        text = text[end - start :]
    yield line, text, start, len(text)


def _clip(line: str, column: int) -> str:
    width = config.MAX_MATCH_CHARS
    start = max(0, min(column - width // 2, len(line) - width))
    before = "..." if start > 0 else ""
    after = "..." if start + width < len(line) else ""
    return before + line[start : start + width] + after
