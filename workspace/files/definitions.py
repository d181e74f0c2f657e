"""Finds the lines that define a name, in any language, by its keywords and its indentation."""

import re
from collections.abc import Sequence

from workspace.files.text import indentation

_KEYWORD = r"def|class|function\*?|func(?: \([^()]*\))?|fn|fun|sub|struct|enum|trait|interface"
_STATEMENT = re.compile(r"\s*(?:return|await|if|elif|else|while|for|switch|with|yield|new)\b")
_DECLARED = re.compile(
    rf"[\w\s()]*?\b(?:(?:{_KEYWORD})\s+(?:self\.)?(\w+)|const (\w+) = (?:async )?\(.*=>)"
)
_SIGNATURE = re.compile(r"(?:[\w\s*&<>\[\],:()]*?[\s*&:])??(\w++)\([^;]*")
_GOES_ON = re.compile(r"[{)\]]|where\b")  # the rest of a signature, at its own indentation
_CLOSES = re.compile(r"\}|end\b")
_LONGEST_LINE = 500  # a longer one is minified code or data


def find_definition(lines: Sequence[str], name: str) -> tuple[int, int] | None:
    """Its first and last line, counted from 1. None unless the name is defined exactly once."""
    found = [n for n, line in enumerate(lines) if name in line and _defined_at(lines, n) == name]
    return (found[0] + 1, _last_line(lines, found[0]) + 1) if len(found) == 1 else None


def dropped_definitions(old: str, new: str) -> list[str]:
    """The names that `old` defines and `new` does not, if those are most of them."""
    old_lines, new_lines = old.splitlines(), new.splitlines()
    names, kept = (
        dict.fromkeys(filter(None, (_defined_at(lines, n) for n in range(len(lines)))))
        for lines in (old_lines, new_lines)
    )
    dropped = [name for name in names if name not in kept]
    return dropped if len(dropped) > max(1, len(names) / 2) else []


def _defined_at(lines: Sequence[str], number: int) -> str | None:
    line = lines[number]
    if len(line) >= _LONGEST_LINE or _STATEMENT.match(line):
        return None
    if declared := _DECLARED.match(line):
        return declared[1] or declared[2]
    # As in C and Java: types, the name, the parameters, and then a brace.
    following = lines[number + 1] if number + 1 < len(lines) else ""
    opens_a_block = line.rstrip().endswith("{") or following.strip() == "{"
    signature = _SIGNATURE.fullmatch(line) if opens_a_block else None
    return signature[1] if signature else None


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
