"""The line numbers that the full tool set shows, and keeping them out of what it writes."""

import re

from workspace.errors import ToolError
from workspace.files.kinds import is_source

_NUMBERED = re.compile(r"^(\d{1,9})\|(.*)$", re.MULTILINE)
_FOOTER = re.compile(r"^\[Lines \d+-\d+ of [^\]\n]+\]$", re.MULTILINE)


def lines_of(text: str) -> list[str]:
    """Unlike splitlines, this takes no form feed for a line end, and so agrees with editors."""
    return text.removesuffix("\n").split("\n")


def numbered(text: str, first: int) -> str:
    return "\n".join(f"{number}|{line}" for number, line in enumerate(lines_of(text), first))


def footer(first: int, last: int, total: str, following: tuple[int, int] | None = None) -> str:
    """`following` is the next start_line and offset."""
    text = f"Lines {first}-{last} of {total}"
    if following:
        line, offset = following
        text += f". Continue with start_line={line}"
        if offset:
            text += f", offset={offset}"
    return f"[{text}]"


def last_number(result: str, end: int) -> int | None:
    """The number of the line that `end` lies in. None if the result is no numbered page."""
    if not _NUMBERED.match(result) or not _FOOTER.search(result):
        return None
    line = _NUMBERED.match(result, result.rfind("\n", 0, end) + 1)
    return int(line[1]) if line else None


def refuse_line_numbers(name: str, shown: str, **arguments: str) -> None:
    """`shown` is the file's present text. A file may well have lines like "7|x" of its own."""
    for argument, text in arguments.items():
        if copied := _copied_line(name, shown, text):
            raise ToolError(
                f'{argument} holds "{copied[:60]}", but line numbers and the [Lines ...] note are '
                "no part of a file. Nothing changed. Send the text without them. If you do mean "
                "them, write them with a command."
            )


def _copied_line(name: str, shown: str, text: str) -> str | None:
    if (note := _FOOTER.search(text)) and not _FOOTER.search(shown):
        return note[0]
    found = [line for line in _NUMBERED.finditer(text) if line[0] not in shown]
    if not found or _NUMBERED.search(shown):
        return None
    own_lines = dict(enumerate(lines_of(shown), 1))
    for line in found:
        if line[2].strip() and own_lines.get(int(line[1])) == line[2]:
            return line[0]
    # Changed lines, or those of another file. In code, no text starts each line that way.
    is_all_numbered = len(found) == len(lines_of(text))
    is_one_expression = (
        len(found) == 1 and not text.endswith("\n") and not found[0][2][:1].isspace()
    )
    if is_all_numbered and is_source(name) and not is_one_expression:
        return found[0][0]
    return None
