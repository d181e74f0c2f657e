"""Reads a small file that a person wrote for Corral, such as config.toml or a SKILL.md."""

import json
import re
from pathlib import Path
from typing import Any

import config
from workspace.errors import ToolError
from workspace.files.text import decode, normalise, start_of


def read_settings_text(path: Path | str) -> str:
    """The text of a ToolError goes on a sentence about the file, such as "is not text"."""
    try:
        data = start_of(path, config.MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise ToolError(f"cannot be read ({error.strerror})") from None
    if data is None:
        raise ToolError("is missing, or is not a regular file")
    if len(data) > config.MAX_SETTINGS_BYTES:
        raise ToolError(f"is over {config.MAX_SETTINGS_BYTES} bytes. Shorten it")
    try:
        return normalise(decode(data)[0])
    except ToolError:
        raise ToolError("is not text. Save it as UTF-8") from None


def parse_jsonc(text: str) -> Any:
    """JSON as editors allow it, with comments and trailing commas. Raises JSONDecodeError."""
    try:
        return json.loads(text)  # json5 takes ten seconds a megabyte, and splits escaped emoji
    except json.JSONDecodeError:
        import json5
    # JSON5 would drop the backslash of "C:\data" silently, so make it an escape that it refuses.
    text = re.sub(r'(\\["\\/bfnrtu])|\\', lambda escape: escape[1] or r"\x\\", text)
    value, problem, position = json5.parse(text or " ")
    if problem:
        raise json.JSONDecodeError(problem.partition(" ")[2], text, position)
    return value
