"""Finds the files of the workspace that the user's own git will run, or take its settings from."""

import contextlib
import os
import re
from pathlib import Path

import config
from sandbox.git_settings import COMMAND_KEY, words_of
from workspace.files.text import start_of
from workspace.git_config import list_settings
from workspace.repository import common_folder, git_folder, repository_root


def hook_paths(root: Path) -> set[str]:
    """Files and folders, relative to `root`. They need not exist yet."""
    top = repository_root(root)
    common = common_folder(top) if top else None
    if top is None or common is None:
        return set()
    folder = common / "hooks"
    found = []
    for setting in list_settings(git_folder(top), root):
        if setting.key == "core.hookspath":
            folder = top / os.path.expanduser(setting.value)
        elif setting.is_include:
            found.append(Path(setting.included_file))
        elif COMMAND_KEY.fullmatch(setting.key):
            named = [
                *(top / word for word in words_of(setting.value)),
                *_named_in(setting.value, top),
            ]
            found += [path for path in named if not os.path.isdir(path)]
    found.append(folder)
    with contextlib.suppress(OSError):
        for hook in (each for each in folder.iterdir() if each.suffix != ".sample"):
            # A hook is often a link, or a stub that names the real thing. Husky's is one level up.
            found += [hook, folder.parent / hook.name] if folder.name == "_" else [hook]
            found += _named_in(os.fsdecode(start_of(hook, config.MAX_SETTINGS_BYTES) or b""), top)
    places = (Path(spell(path)) for path in found for spell in (os.path.abspath, os.path.realpath))
    return {place.relative_to(root).as_posix() for place in places if root in place.parents}


def _named_in(script: str, top: Path) -> list[Path]:
    named = (top / word for word in set(re.findall(r"[\w.][\w./-]{1,200}", script)))
    return [path for path in named if os.path.isfile(path)]
