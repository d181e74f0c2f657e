"""Finds the files of the workspace that the user's own git will run, or take its settings from."""

import contextlib
import os
import re
from pathlib import Path

import config
from workspace.files.text import start_of
from workspace.repository import common_folder, git_settings, repository_root


def hook_paths(root: Path) -> set[str]:
    """Files and folders, relative to `root`. They need not exist yet."""
    top = repository_root(root)
    common = common_folder(top) if top else None
    if top is None or common is None:
        return set()
    settings = {name: os.path.expanduser(value) for name, value in git_settings(top).items()}
    folder = top / settings.get("core.hookspath", common / "hooks")
    found = [
        folder,
        *(common / v for name, v in settings.items() if re.match("include.*path", name)),
    ]
    with contextlib.suppress(OSError):
        for hook in (each for each in folder.iterdir() if each.suffix != ".sample"):
            # A hook is often a link, or a stub that names the real thing. Husky's is one level up.
            found += [hook, folder.parent / hook.name] if folder.name == "_" else [hook]
            text = os.fsdecode(start_of(hook, config.MAX_SETTINGS_BYTES) or b"")
            named = (top / word for word in set(re.findall(r"[\w.][\w./-]{1,200}", text)))
            found += filter(os.path.isfile, named)
    places = (Path(spell(path)) for path in found for spell in (os.path.abspath, os.path.realpath))
    return {place.relative_to(root).as_posix() for place in places if root in place.parents}
