"""Finds the `@path` imports in the text of an instruction file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workspace.links import is_on_another_machine

MAX_IMPORT_DEPTH = 4
# Code and comments are matched first, so that an @ inside them is passed over.
_IMPORT = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+).*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]+`|<!--.*?(?:-->|\Z)"
    r"|(?<![^\s(*_\[])@(?P<path>(?:\\ |[^\s`\0]){1,500})",
    re.DOTALL | re.MULTILINE,
)
_AFTER_A_PATH = ".,;:!?)]*_"


def imports_in(text: str, file: Path) -> Iterator[Path]:
    """A word such as @alice or @types/node is left alone, unless there is such a file."""
    for match in _IMPORT.finditer(text):
        if not match["path"]:
            continue
        name = match["path"].replace("\\ ", " ").partition("#")[0].rstrip(_AFTER_A_PATH)
        if name.startswith("~/"):
            name = os.path.expanduser(name)
        path = Path(os.path.normpath(file.parent / name))
        if is_on_another_machine(path, file.parent):
            continue
        if os.path.isfile(path) or name.lower().endswith(".md"):
            yield path
