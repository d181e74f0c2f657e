"""The commands that the closing lines offer, ready to be pasted."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import config
from cli.flags import command_line
from cli.settings_file import settings_path
from runs.events import End
from workspace.paths import root_of


def with_hints(end: End, given: Mapping[str, Any], root: Path) -> End:
    """Add the commands that undo the prompt, and that go on with it. `given` are the flags."""
    # If the run made a folder named calculator here, that would now be taken for the workspace.
    if "workspace" not in given and root == Path.cwd() and os.path.isdir(config.WORKING_DIR):
        given = {"workspace": ".", **given}
    if end.run and (end.changed_files or end.git_applied):
        end.undo = workspace_command(given, "--undo", f"{end.run}:{end.prompt}")
    if end.run and end.error and end.status != "replay_ended":
        forgotten = {name: value for name, value in given.items() if name not in ("check", "tries")}
        end.resume = command_line(forgotten, "--resume", end.run)
    add_warnings(end, given, root)
    return end


def workspace_command(given: Mapping[str, Any], *words: str) -> str:
    place = {name: given[name] for name in ("workspace", "worktree") if name in given}
    return command_line(place, *words)


def add_warnings(end: End, given: Mapping[str, Any], root: Path) -> None:
    if end.git_unapplied and end.run:
        end.apply_git = workspace_command(given, "--apply-git", end.run)
    if "worktree" in given and (end.changed_files or end.git_applied):
        project = {name: value for name, value in given.items() if name != "worktree"}
        end.merge = workspace_command(project, "--merge", given["worktree"])
    # A settings file in this workspace loosens nothing here, but it does in every other.
    places = (root_of(str(settings_path())), root_of(str(settings_path().parent)) / "config.toml")
    if any(root / path in places for path in end.changed_files):
        end.warnings.append(f"Corral's own settings changed, so review them: {settings_path()}")
