"""JSON as editors allow it, with comments and trailing commas."""

import json
import re
from typing import Any


def parse_jsonc(text: str) -> Any:
    """Raises JSONDecodeError, as json.loads does."""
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
