"""Asks the user's own git for its settings, with includes and their conditions resolved.

This is the one git command that runs unconfined, as it must read the user's home folder. It only
reads files, and no setting can make it start a program.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from workspace.trusted_programs import find_program

_SECONDS = 5  # an included file could be a pipe that never ends
_ROW = re.compile(r"([^\0]*)\0([^\0]*)\0([^\0\n]*)(\n[^\0]*)?\0")
# These would lead git to another repository, or to another file of settings.
_REDIRECTING = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_CONFIG")


class Setting(NamedTuple):
    key: str  # such as "remote.Origin.url". Only the middle part keeps its case
    value: str
    scope: str = ""  # system, global, local, worktree or command
    file: str = ""

    @property
    def is_include(self) -> bool:
        return bool(re.fullmatch(r"include\.path|includeif\..*\.path", self.key))

    @property
    def included_file(self) -> str:
        return os.path.join(os.path.dirname(self.file), os.path.expanduser(self.value))


def list_settings(git_folder: Path | None, root: Path, file: str = "") -> list[Setting]:
    """In git's order, so the last one wins. Empty without git, or if git cannot read them.

    `root` is the workspace. With `file`, only that file is listed, with what it includes.
    """
    program = find_program("git", root)
    if program is None:
        return []
    variables = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    variables["GIT_DIR"] = str(git_folder or os.devnull)
    words = [program, "config", "--list", "--includes", "--show-scope", "--show-origin", "-z"]
    if file:
        words += ["--file", file]
    try:
        listing = subprocess.run(
            words,
            cwd=root.anchor or None,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    settings = []
    for scope, origin, key, value in _ROW.findall(os.fsdecode(listing)):
        path = origin.removeprefix("file:") if origin.startswith("file:") else ""
        settings.append(Setting(key, value[1:] if value else "true", scope, path))
    return settings


def is_true(value: str | None) -> bool:
    return not re.fullmatch(r"(?i)false|no|off|0*", value or "")


def settings_text(settings: list[Setting]) -> str:
    """As a file that git reads back to the same keys and values."""
    lines = []
    last_heading = ""
    for setting in settings:
        section, _, rest = setting.key.partition(".")
        subsection, has_one, name = rest.rpartition(".")
        heading = f"[{section} {_quoted(subsection)}]" if has_one else f"[{section}]"
        if heading != last_heading:
            lines.append(heading)
            last_heading = heading
        lines.append(f"\t{name} = {_quoted(setting.value)}")
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
