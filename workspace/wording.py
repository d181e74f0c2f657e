"""Words counts and names for a person or a model."""

import re
from collections.abc import Sequence

import config


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def printable(name: str, ascii_only: bool = False) -> str:
    """Spell a file name on one line, with escapes that `resolve` understands."""
    if name.isascii() and name.isprintable():
        return name
    return "".join(
        char if char.isprintable() and (char.isascii() or not ascii_only) else ascii(char)[1:-1]
        for char in name
    )


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("```+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def list_names(names: Sequence[str], most: int | None = None) -> str:
    most = most or config.MAX_NAMES_LISTED
    more = len(names) - most
    return ", ".join(map(printable, names[:most])) + (f" and {more} more" if more > 0 else "")
