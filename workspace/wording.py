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


def list_paths(paths: Sequence[str]) -> str:
    """If they are too many, the fullest folders are counted, so that they hide no other path."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        by_folder.setdefault(path.partition("/")[0], []).append(path)
    excess = len(paths) - config.MAX_NAMES_LISTED
    for folder, held in sorted(by_folder.items(), key=lambda each: -len(each[1])):
        if excess > 0 and len(held) > 1:
            files = sum(not path.endswith("/") for path in held)
            by_folder[folder] = [f"{folder}/ ({counted(files, 'file')})"]
            excess -= len(held) - 1
    is_long = len(paths) > config.MAX_NAMES_LISTED
    return list_names([name for held in by_folder.values() for name in held] if is_long else paths)


def list_names(names: Sequence[str], most: int | None = None) -> str:
    most = most or config.MAX_NAMES_LISTED
    more = len(names) - most
    return ", ".join(map(printable, names[:most])) + (f" and {more} more" if more > 0 else "")
