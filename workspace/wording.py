"""Words counts and names for a person or a model."""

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


def list_names(names: Sequence[str], most: int | None = None) -> str:
    most = most or config.MAX_NAMES_LISTED
    more = len(names) - most
    return ", ".join(map(printable, names[:most])) + (f" and {more} more" if more > 0 else "")
