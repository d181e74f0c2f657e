"""Merges two versions of a text, line by line. Git does it where it is installed."""

import difflib
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from workspace.trusted_programs import find_program

_COPY = "this copy"
_PROJECT = "the project"
_MARKER = re.compile(f"(?m)^(<<<<<<< {_COPY}|>>>>>>> {_PROJECT})\r?$".encode())
_MOST_CONFLICTS = 127  # git's exit code counts them. A higher one is a failure


class MergedText(NamedTuple):
    data: bytes
    has_conflicts: bool  # then `data` holds both versions of those lines, between markers


class _Edit(NamedTuple):
    """The base's lines from `start` to `end` became `lines`."""

    start: int
    end: int
    lines: list[bytes]
    is_of_copy: bool


def merge_text(base: bytes, in_copy: bytes, in_project: bytes, project: Path) -> MergedText:
    git = find_program("git", project)
    merged = _by_git(git, base, in_copy, in_project) if git else None
    return merged or _by_difflib(base, in_copy, in_project)


def has_markers(data: bytes) -> bool:
    return bool(_MARKER.search(data))


def _by_git(git: str, base: bytes, in_copy: bytes, in_project: bytes) -> MergedText | None:
    """It reads no repository and no settings, so it starts no other program."""
    variables = {
        "GIT_DIR": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),  # Windows needs it
    }
    files = {_COPY: in_copy, "base": base, _PROJECT: in_project}
    with tempfile.TemporaryDirectory(prefix="corral-merge-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        words = [git, "merge-file", "--stdout", *files]
        done = subprocess.run(words, cwd=folder, env=variables, capture_output=True, check=False)
    if 0 <= done.returncode <= _MOST_CONFLICTS:
        return MergedText(done.stdout, done.returncode > 0)
    return None


def _by_difflib(base: bytes, in_copy: bytes, in_project: bytes) -> MergedText:
    lines = base.splitlines(keepends=True)
    edits = sorted([*_edits(lines, in_copy, True), *_edits(lines, in_project, False)])
    groups: list[list[_Edit]] = []  # of edits that overlap or touch
    for edit in edits:
        if groups and edit.start <= max(each.end for each in groups[-1]):
            groups[-1].append(edit)
        else:
            groups.append([edit])
    parts = []
    has_conflicts = False
    done = 0
    for group in groups:
        start = group[0].start
        end = max(edit.end for edit in group)
        old = b"".join(lines[start:end])
        ours = _edited(lines, start, end, [edit for edit in group if edit.is_of_copy])
        theirs = _edited(lines, start, end, [edit for edit in group if not edit.is_of_copy])
        parts += lines[done:start]
        if ours in (old, theirs):
            parts.append(theirs)
        elif theirs == old:
            parts.append(ours)
        else:
            has_conflicts = True
            parts.append(_marked(ours, theirs))
        done = end
    return MergedText(b"".join([*parts, *lines[done:]]), has_conflicts)


def _edits(base: list[bytes], data: bytes, is_of_copy: bool) -> list[_Edit]:
    lines = data.splitlines(keepends=True)
    steps = difflib.SequenceMatcher(None, base, lines).get_opcodes()
    return [
        _Edit(start, end, lines[new_start:new_end], is_of_copy)
        for kind, start, end, new_start, new_end in steps
        if kind != "equal"
    ]


def _edited(lines: list[bytes], start: int, end: int, edits: list[_Edit]) -> bytes:
    result = []
    for edit in edits:
        result += [*lines[start : edit.start], *edit.lines]
        start = edit.end
    return b"".join([*result, *lines[start:end]])


def _marked(ours: bytes, theirs: bytes) -> bytes:
    ours, theirs = (text.removesuffix(b"\n") + b"\n" if text else b"" for text in (ours, theirs))
    markers = (_COPY.encode(), ours, theirs, _PROJECT.encode())
    return b"<<<<<<< %b\n%b=======\n%b>>>>>>> %b\n" % markers
