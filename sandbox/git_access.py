"""What git needs in order to read the workspace's repository, and to tell the truth about it."""

import os
from fnmatch import fnmatch
from pathlib import Path

import config
from sandbox.home import read_settings
from sandbox.places import is_too_wide, is_within
from workspace.ignore import walk
from workspace.repository import (
    common_folder,
    git_folder,
    git_settings,
    repository_root,
    tracked_files,
)
from workspace.secrets.protected import is_secret_file


def enclosing_project(root: Path) -> Path | None:
    """The repository of which the workspace is one part. Without it, git takes it for deleted."""
    top = repository_root(root)
    if top is None or top == root or is_too_wide(top) or not tracked_files(root):
        return None
    return top


def linked_git_folders(top: Path) -> list[str]:
    """Where a worktree or a submodule keeps its history.

    A command could write a `.git` file that names any repository. So one is believed only if
    the place that it names points back here.
    """
    named = git_folder(top) if os.path.isfile(top / ".git") else None
    if named is None or is_within(folder := os.path.realpath(named), [top]):
        return []
    back = (read_settings(os.path.join(folder, "gitdir"), []) or "").strip()
    if back and os.path.realpath(os.path.join(folder, back)) == str(top / ".git"):
        return [str(Path(folder).parent.parent)] if Path(folder).parent.name == "worktrees" else []
    if os.path.isfile(os.path.join(folder, "commondir")):
        return []
    back = git_settings(top).get("core.worktree", "")
    return [folder] if back and os.path.realpath(os.path.join(folder, back)) == str(top) else []


def with_real_folders(places: list[str]) -> list[str]:
    """Each `.git`, and the folder that it names if it is a file. That may be called `.bare`."""
    named = (common_folder(Path(place).parent) for place in places if os.path.isfile(place))
    return [*places, *(str(each) for each in named if each and os.path.isfile(each / "HEAD"))]


def private_parts(top: Path, root: Path) -> list[str]:
    """The secret and ignored files of a repository, outside the workspace.

    Dependencies and build output are left open, as one package often needs another's.
    """
    shared = (*config.DEPENDENCY_FOLDERS, *config.BUILD_FOLDERS, *config.SKIPPED_FOLDERS)
    # Husky keeps its hooks in an ignored folder, and git passes over a hook that it cannot see.
    hooks = top / git_settings(top).get("core.hookspath", ".git/hooks")
    found = []

    def passed_over(path: str, is_folder: bool) -> None:
        if hooks != top and is_within(top / path, [hooks]):
            return
        if not (is_folder and any(fnmatch(os.path.basename(path), name) for name in shared)):
            found.append(str(top / path))

    secrets = [entry.path for _, entry in walk(top, top, passed_over) if is_secret_file(entry.path)]
    return [p for p in found + secrets if not (is_within(p, [root]) or os.path.islink(p))]
