"""Copies the parts of a project that are no sources: repositories, dependencies, build output."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from worktrees.own_git import copy_repository
from worktrees.portable import make_portable
from worktrees.trees import TreeCopier

Part = tuple[Literal["repository", "dependencies", "build"], str]  # with its path from the top


def copy_parts(
    project: str, top: str, parts: list[Part], while_waiting: Callable[[], None] = lambda: None
) -> tuple[bool, list[str]]:
    """Returns whether files could be shared, and those that could not be read."""
    copier = TreeCopier(Path(project), while_waiting)
    for kind, path in parts:
        source = Path(project, path)
        target = Path(top, path)
        if kind == "repository":
            copy_repository(source, target, copier.project, copier)
        elif kind == "dependencies":
            share_dependencies(source, target, source, copier)
        else:  # a compiler rewrites its files in place, so they are not shared
            copier.copy_tree(str(source), str(target), shares=False)
    return copier.can_link, copier.unreadable


def share_dependencies(source: Path, target: Path, original: Path, copier: TreeCopier) -> None:
    """`original` is the folder's path in the project."""
    copier.copy_tree(str(source), str(target), shares=True)
    make_portable(target, original, copier.project)
