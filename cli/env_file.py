"""Reads a .env file as people really save it."""

import io
import re
from pathlib import Path

from workspace.line_ends import normalise
from workspace.text import decode

_MAX_BYTES = 2**20
# What word processors, chat programs and web pages make of quotes and spaces.
_PLAIN = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u00a0\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f\u2060\x1a", "")
)
_QUOTED_LINE = re.compile(r"""^[ \t]*(["'])((?:export )?\w+ *=.*)\1[ \t]*$""", re.MULTILINE)
_SHELL_PREFIX = re.compile(r"^[ \t]*(?:set[ \t]+|\$env:)", re.MULTILINE | re.IGNORECASE)


def read_env_file(path: Path) -> tuple[dict[str, str], str]:
    """Return the variables, and the text that they were read from."""
    from dotenv.parser import parse_stream  # only a run that has such a file pays for it

    with path.open("rb") as file:
        text = normalise(decode(file.read(_MAX_BYTES))[0]).translate(_PLAIN)
    text = _QUOTED_LINE.sub(r"\2", _SHELL_PREFIX.sub("", text))  # cmd.exe's echo keeps the quotes
    bindings = parse_stream(io.StringIO(text))
    return {
        each.key: each.value.strip() for each in bindings if each.key and each.value is not None
    }, text
