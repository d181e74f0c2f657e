"""Finds the lines that define a name, in any language, by its keywords and its indentation."""

import re
from collections.abc import Sequence

from workspace.files.text import indentation

_KEYWORD = r"def|class|function\*?|func(?: \([^()]*\))?|fn|fun|sub|struct|enum|trait|interface"
_STATEMENT = re.compile(r"\s*(?:return|await|if|elif|else|while|for|switch|with|yield|new)\b")
_TYPES = re.compile(r"(?:[\w\s*&<>\[\],:()]*[\s*&:])?")
_GOES_ON = re.compile(r"[{)\]]|where\b")  # the rest of a signature, at its own indentation
_CLOSES = re.compile(r"\}|end\b")
_LONGEST_LINE = 500  # a longer one is minified code or data


def find_definition(lines: Sequence[str], name: str) -> tuple[int, int] | None:
    """Its first and last line, counted from 1. None unless the name is defined exactly once."""
    declared = re.compile(rf"[\w\s()]*?\b(?:{_KEYWORD})\s+{re.escape(name)}\b")
    found = [
        number
        for number, line in enumerate(lines)
        if name in line and len(line) < _LONGEST_LINE and not _STATEMENT.match(line)
        if declared.match(line) or _is_signature(lines, number, name)
    ]
    return (found[0] + 1, _last_line(lines, found[0]) + 1) if len(found) == 1 else None


def _is_signature(lines: Sequence[str], number: int, name: str) -> bool:
    """As in C and Java: types, the name, the parameters, and then a brace."""
    types, found, rest = lines[number].partition(f"{name}(")
    following = lines[number + 1] if number + 1 < len(lines) else ""
    opens_a_block = rest.rstrip().endswith("{") or following.strip() == "{"
    return bool(found and opens_a_block and _TYPES.fullmatch(types) and ";" not in rest)


def _last_line(lines: Sequence[str], first: int) -> int:
    depth, last = indentation(lines[first]), first
    for number in range(first + 1, len(lines)):
        text = lines[number].strip()
        if not text or text.startswith("#") or re.fullmatch(r"\w+:", lines[number]):
            continue  # blank lines, comments, directives and labels may stand at any depth
        if indentation(lines[number]) <= depth and not _GOES_ON.match(text):
            is_own_end = _CLOSES.match(text) and indentation(lines[number]) == depth
            return number if is_own_end else last
        last = number
    return last
