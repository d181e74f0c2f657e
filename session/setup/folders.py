"""Refuses a workspace, or a state folder, that is missing or unsafe."""

import os
from pathlib import Path

import config
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Stop
from workspace.paths import root_of
from workspace.user_folders import PROGRAM_FOLDER


def checked_root(settings: Settings) -> Path:
    """The workspace's real path. A folder that is missing or too wide is refused."""
    named = settings.workspace
    is_ops = settings.traits.is_for_machine
    if not os.path.isdir(named):
        if settings.is_own_project:
            raise Stop(f"-C {named}: there is no such folder.", "usage")
        if is_ops:
            samples = PROGRAM_FOLDER / "runbooks"
            remedy = f"Put your runbooks there, or try -C {samples}"
            raise Stop(f"there is no {config.OPS_WORKING_DIR}. {remedy}")
        raise Stop(f"there is no {named} here. Use -C . to work in this folder, or try --demo.")
    root = root_of(named)
    if root_of(os.path.expanduser("~")).is_relative_to(root) or root == root.parent:
        what = "the root folder" if root == root.parent else "or holds your home folder"
        raise Stop(f"{root} is {what}, too wide a workspace. Name a project with -C.", "usage")
    is_installed = PROGRAM_FOLDER.parent.name in ("site-packages", "dist-packages")
    if is_installed and root.is_relative_to(PROGRAM_FOLDER) and not is_ops:
        raise Stop(f"{root} is part of Corral's installation. Work on a copy of it.", "usage")
    return root


def state_for(settings: Settings) -> StateFolder:
    """That of the folder in which work happens: with --worktree, the copy."""
    state = project_state(settings)
    if settings.worktree is None:
        return state
    root = Path(settings.folder)
    if not root.is_dir():
        raise Stop(f'the copy "{settings.worktree}" has no folder {root.name}.', "usage")
    return StateFolder(root, state.home)


def project_state(settings: Settings) -> StateFolder:
    """That of the workspace as the person named it. Its copies share the answers kept there."""
    root = checked_root(settings)
    home = settings.state_home
    if home.is_relative_to(root) or root.is_relative_to(home / "workspaces"):
        raise Stop(f"the state folder {home} overlaps the workspace. Set CORRAL_HOME elsewhere.")
    return StateFolder(root, home)
