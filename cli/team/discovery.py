"""Reads the files of a project's set-up, and the user's own settings for Claude Code."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cli.settings_file import lies_inside, read_project_file
from cli.team.entry import Entry
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.files.digests import digest_of
from workspace.files.settings_text import read_settings_text
from workspace.repository import repository_root
from workspace.user_folders import claude_folder

PROJECT_FILE = "corral.toml"
IGNORE_FILE = ".geminiignore"
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
# What other agents read, and Corral does not.
_OF_OTHERS = {
    ".claude/agents": "Corral has no subagents",
    ".claudeignore": "Claude Code does not read it either. Use hide in corral.toml",
    ".cursorignore": "use hide in corral.toml",
    ".aiderignore": "use hide in corral.toml",
    ".crushignore": "use hide in corral.toml",
    ".codex/hooks.json": "only Claude Code's hooks are run",
    ".codex/config.toml": "it is for Codex",
    ".gemini/settings.json": "it is for Gemini CLI",
}


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)  # the model could have written these
    users: list[Entry] = field(default_factory=list)  # these hold as they are
    files: list[str] = field(default_factory=list)
    watched: list[str] = field(default_factory=lambda: [PROJECT_FILE, IGNORE_FILE, *CLAUDE_FILES])
    notices: list[str] = field(default_factory=list)
    skipped_hooks: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    disables_hooks: bool = False


def read_setup(root: Path, moves_backend: Callable[[str], bool]) -> Found:
    """`moves_backend` tells whether a model's name would choose another back end."""
    found = Found()
    if os.path.lexists(root / PROJECT_FILE):
        _read_project_file(root, moves_backend, found)
    elif os.path.exists(root / f"{PROJECT_FILE}.txt"):  # as Notepad saves it
        found.notices.append(f"{PROJECT_FILE}.txt is not read: its name must be {PROJECT_FILE}.")
    users_file = claude_folder() / "settings.json"
    top = repository_root(root) or root
    # What a repository hides stays hidden when only a part of it is the workspace.
    for folder in (each for each in (root, *root.parents) if each.is_relative_to(top)):
        up = "../" * (len(root.parts) - len(folder.parts))
        if os.path.lexists(folder / IGNORE_FILE):
            _read_ignore_file(folder / IGNORE_FILE, up + IGNORE_FILE, found)
        for name in CLAUDE_FILES:
            if os.path.lexists(folder / name) and folder / name != users_file:
                _read_claude_file(root, folder / name, up + name, found)
        if up and os.path.lexists(folder / PROJECT_FILE):
            _read_hiding(folder, up, found)
    _drop_hooks_if_disabled(found)
    if os.path.lexists(users_file):
        _read_claude_file(root, users_file, users_source(), found)
        _drop_hooks_if_disabled(found)
    return found


def users_source() -> str:
    """The user's own settings file, as they know it."""
    path = claude_folder() / "settings.json"
    is_at_home = path.is_relative_to(Path.home())
    return f"~/{path.relative_to(Path.home()).as_posix()}" if is_at_home else str(path)


def files_of_others(root: Path) -> list[str]:
    return [f"{name}: {why}" for name, why in _OF_OTHERS.items() if os.path.lexists(root / name)]


def _read_project_file(root: Path, moves_backend: Callable[[str], bool], found: Found) -> None:
    found.files.append(PROJECT_FILE)
    for name, value in read_project_file(root / PROJECT_FILE).items():
        if name in ("backend", "base_url") or (name == "model" and moves_backend(value)):
            found.notices.append(
                f"Ignored {name.replace('_', '-')} in {PROJECT_FILE}: a project cannot choose a "
                "back end or its address. Use a flag, or your own settings file."
            )
        elif name == "tools" and value == "ops":
            found.notices.append(f'Ignored tools = "ops" in {PROJECT_FILE}: use the flag.')
        else:
            for item in _items(value):
                digest = ""
                if name in ("mcp", "output_schema"):  # what such a file says needs trust too
                    digest = digest_of(Path(item))
                    found.watched.append(os.path.relpath(item, root))
                found.entries.append(Entry.of(PROJECT_FILE, "setting", [name, item, digest]))


def _items(value: Any) -> list[Any]:
    """Each is trusted by itself, so that a question shows only what is new."""
    if isinstance(value, dict):
        return [{name: table} for name, table in value.items()]
    return value if isinstance(value, list) else [value]


def _read_hiding(folder: Path, up: str, found: Found) -> None:
    source = up + PROJECT_FILE
    values = read_project_file(folder / PROJECT_FILE)
    found.files.append(source)
    for glob in values.pop("hide", ()):
        found.entries.append(Entry.of(source, "setting", ["hide", glob, ""]))
    if values:
        found.unused.append(f"all but hide in {source}: it is for that folder as the workspace")


def _read_ignore_file(path: Path, source: str, found: Found) -> None:
    try:
        lines = read_settings_text(path).split("\n")
    except ToolError as refusal:
        raise Stop(f"{path}: it {refusal}.", "usage") from None
    found.files.append(source)
    # Gemini CLI trims each line too.
    lines = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    lines = [
        line.replace("./", "/", 1) if line.startswith(("./", "!./")) else line for line in lines
    ]
    for position, line in enumerate(lines):
        if not line.startswith("!"):
            exceptions = [later for later in lines[position:] if later.startswith("!")]
            found.entries.append(Entry.of(source, "ignore", [line, *exceptions]))


def _read_claude_file(root: Path, path: Path, source: str, found: Found) -> None:
    from hooks.hook_scripts import digests_of_scripts  # only a project with such a file loads these
    from hooks.settings_files import read_claude_settings

    settings = read_claude_settings(path, source)
    found.files.append(source)
    found.skipped_hooks += settings.skipped_hooks
    found.unused += settings.unused
    is_users = source == users_source() and not lies_inside(path, root)
    if source == users_source() and not is_users:
        found.watched.append(os.path.relpath(os.path.realpath(path), root))
    rules = found.users if is_users else found.entries
    rules += [Entry.of(source, "rule", list(rule)) for rule in settings.rules]
    if source.startswith("../"):
        why = "it is for that folder as the workspace"
        found.unused += [f"the {hook} in {source}: {why}" for hook in settings.hooks]
        return
    found.disables_hooks = found.disables_hooks or settings.disables_hooks
    for hook in settings.hooks:
        scripts = digests_of_scripts(hook.command, root)
        entry = Entry.of_hook(hook._replace(scripts=scripts, is_users=source == users_source()))
        (found.users if is_users and not any(scripts.values()) else found.entries).append(entry)


def _drop_hooks_if_disabled(found: Found) -> None:
    """Those read so far. So a project can turn off its own hooks, but not the user's."""
    if not found.disables_hooks:
        return
    for entries in (found.entries, found.users):
        hooks = [entry.hook for entry in entries if entry.kind == "hook"]
        found.unused += [f"the {it} in {it.source}: disableAllHooks is set" for it in hooks]
        entries[:] = [entry for entry in entries if entry.kind != "hook"]
    found.disables_hooks = False
