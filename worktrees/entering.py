"""Finds or makes the copy that a session is to work in, and says how well it is kept apart."""

from collections.abc import Callable
from pathlib import Path

from sandbox.git_access import enclosing_project
from sandbox.interface import Sandbox
from sandbox.policy import Gap
from workspace.copies import Copy, find_copy
from workspace.files.removal import remove_tree
from workspace.user_folders import state_home
from workspace.wording import printable
from worktrees.making import make_copy
from worktrees.record import checked_name, locked, remove_scratch, states_of

_PRIVATE_COPY = (
    "\n\nYou work in a private copy of the project, which the user merges later. "
    "{where} Other tasks may be at work in other copies."
)


def open_copy(
    root: Path, name: str, notice: Callable[[str], None], is_own_project: bool = True
) -> Copy:
    """In a folder of a repository, all of that is copied, as one package often needs another."""
    if copy := find_copy(root, name):
        return copy
    around = enclosing_project(root) if is_own_project else None
    if around and state_home().is_relative_to(around):  # the copy would have to hold itself
        around = None
    copy = Copy.named(checked_name(name), around or root)
    with locked(copy):
        if not copy.folder.exists():
            remove_scratch(copy)
            for state in states_of(copy):  # of an earlier copy of this name
                remove_tree(state.folder)
            make_copy(copy, notice)
            notice(f'Made the copy "{name}", in {printable(str(copy.top))}')
    return copy


def warning_for(copy: Copy, sandbox: Sandbox) -> str:
    project = printable(str(copy.project))
    if Gap.CONFINEMENT in sandbox.gaps:
        return (
            f"Nothing confines commands, so nothing keeps them in the copy: one that names "
            f"{project}, as an editable install elsewhere may, reads and changes your own files."
        )
    if Gap.SUBSTITUTES in sandbox.gaps:
        return (
            f"{sandbox.name.capitalize()} cannot show the copy at the project's path, so "
            f"{project} is closed to commands. A build that remembers that path will fail."
        )
    return ""


def briefing_for(copy: Copy, sandbox: Sandbox) -> str:
    where = "It is at the project's usual path."
    if Gap.SUBSTITUTES in sandbox.gaps:
        where = f"It is in {copy.top}. Never use {copy.project}, which holds the user's own files."
    return _PRIVATE_COPY.format(where=where)
