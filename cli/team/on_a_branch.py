"""For --verify: a branch must not pass by changing the set-up that judges it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cli.team.discovery import PROJECT_FILE
from runs.saved.entries import Change
from runs.settings import Settings
from workspace.wording import list_names


def objection_to_setup(
    settings: Settings, root: Path, changes: Sequence[Change], old_files: Iterable[str]
) -> str:
    """It is "" if there is none."""
    is_waived = settings.tests == "may-change" and settings.sources["tests"] != PROJECT_FILE
    changed = {each.path: each for each in changes if each.path in settings.team.watched}
    if is_waived or not changed:
        return ""
    judged = dict.fromkeys([*old_files, *(each.path for each in changes if each.after)])
    if hidden := [path for path in judged if settings.file_rules.hides(root, root / path)]:
        return f"{list_names(list(changed))} changed, and a rule hides {list_names(hidden)}"
    was_there = PROJECT_FILE in changed and changed[PROJECT_FILE].before is not None
    if was_there and PROJECT_FILE in settings.sources.values():
        return f"{PROJECT_FILE} changed, and it says how this work is judged"
    return ""
