"""Says where the user's rules for files hold for the file tools, but not for commands."""

import os
from collections.abc import Collection
from pathlib import Path

import config
from sandbox.places import is_within
from sandbox.policy import Gap
from sandbox.toolchains import system_folders
from workspace.file_rules import FileRules
from workspace.repository import tracked_files
from workspace.secrets.ruled_files import RuledFinder
from workspace.wording import list_names


def gaps_in_rules(rules: FileRules, root: Path, gaps: Collection[Gap]) -> list[str]:
    """`gaps` are those of the sandbox."""
    reading = rules.for_reading(root).rules
    unenforced = list(reading) if Gap.HIDDEN_FILES in gaps else []
    if Gap.READ_ONLY_PARTS in gaps:
        unenforced += rules.matcher(root, "deny editing").rules
    if unenforced:
        labels = _listed([rule.label for rule in unenforced])
        return [f"Nothing here can hold commands to these rules, only the file tools: {labels}."]

    sentences = []
    finder = RuledFinder(rules, root)
    if spared := [
        os.path.relpath(path, root) + ("/" if os.path.isdir(path) else "")
        for path in finder.spared(root)
        if _matters(path)
    ]:
        sentences.append(f"Commands need {_listed(spared)}, so only the file tools are kept out.")
    system = system_folders()
    of_system = [
        rule.label
        for rule in reading
        if not root.is_relative_to(rule.base) or rule.base == Path(root.anchor)
        if is_within(rule.base / rule.pattern.lstrip("/"), system)
    ]
    if of_system:
        sentences.append(f"Commands can read the system's folders, despite {_listed(of_system)}.")
    hidden = {Path(path).relative_to(root).as_posix() for path in finder.find(root).hidden}
    if in_history := sorted(hidden & _with_folders(tracked_files(root))) if hidden else []:
        sentences.append(
            f"Git tracks {_listed(in_history)}, so a command can still read the committed text."
        )
    return sentences


def _matters(folder: str) -> bool:
    """Nobody hides a cache for what it holds, and git's history has a sentence of its own."""
    name = os.path.basename(folder)
    return "cache" not in name and name not in config.VERSION_CONTROL


def _with_folders(paths: Collection[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def _listed(names: list[str]) -> str:
    return list_names(names, config.MAX_NAMES_IN_A_NOTICE)
