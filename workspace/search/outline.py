"""What the model is shown of a workspace before its first turn."""

import config
from workspace.errors import ToolError
from workspace.files.pages import read_page
from workspace.ignore import walk
from workspace.paths import existing_file, printable, root_of
from workspace.secrets.masking import Masker


def outline(working_directory: str) -> str:
    """The shallowest paths that fit the cap."""
    root = root_of(working_directory)
    lines, room, more = [], config.MAX_OUTLINE_CHARS, ""
    for path, entry in walk(root, root):
        line = printable(path) + ("/" if entry.is_dir(follow_symlinks=False) else "")
        room -= len(line) + 1
        if room < 0:
            more = "\n[...and more]"
            break
        lines.append(line)
    return "\n".join(sorted(lines)) + more or "(none)"


def agents_md(working_directory: str, masker: Masker) -> str:
    try:
        path = existing_file(working_directory, "./AGENTS.md", "read")
        page = read_page(path, 1, 0, config.MAX_AGENTS_MD_CHARS, masker)
    except (ToolError, OSError):
        return ""
    return page.shown + ("\n[...read AGENTS.md for the rest]" if page.following else "")
