"""Tells a project's sources from its dependencies and build output."""

import os
from pathlib import Path
from typing import Literal

import config
from workspace.generated import BYTECODE, holds_dependencies, is_cache, is_generated
from workspace.ignore import IgnoreRules
from workspace.links import is_real_folder
from workspace.repository import common_folder, git_folder

Kind = Literal["sources", "dependencies", "build", "left out"]

_PACKAGE_STORES = (".bin", ".pnpm", ".store")
_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")


class FolderKinds:
    def __init__(self, top: Path) -> None:
        self._top = top
        self.rules = IgnoreRules(top)

    def of(self, path: str) -> Kind:
        place = f"{self._top}/{path}"
        name = path.rpartition("/")[2]
        if name in config.VERSION_CONTROL:
            return "build"
        if self._is_another_worktree(place):
            return "left out"
        is_disposable = name == BYTECODE or is_cache(name)
        if not (is_disposable or is_generated(place, self.rules.ignores(path, True))):
            return "sources"
        # A .gitkeep or a .gitignore is tracked only to keep its folder there.
        tracked = (each for each in self.rules.tracked_below(path) if "/.git" not in each)
        if any(os.path.isfile(self._top / each) for each in tracked):
            return "sources"
        if is_disposable:
            return "left out"
        return "dependencies" if holds_dependencies(place) else "build"

    def _is_another_worktree(self, place: str) -> bool:
        """Other agents keep the worktrees of their tasks inside the project."""
        if not os.path.isfile(f"{place}/.git"):
            return False
        own = git_folder(Path(place))
        common = common_folder(self._top)
        return bool(own and common and own.resolve().parent == common.resolve() / "worktrees")


def is_rewritten_in_place(folder: str, name: str) -> bool:
    """Tools keep caches and records among the packages, such as node_modules/.vite."""
    return name[0] == "." and folder.endswith("node_modules") and name not in _PACKAGE_STORES


def has_changed_since(folder: Path, nanoseconds: int) -> bool:
    """Whether a file was written in this folder of dependencies or build output, caches aside."""
    waiting = [str(folder)]
    while waiting:
        above = waiting.pop()
        try:
            for entry in list(os.scandir(above)):
                name = entry.name
                if is_rewritten_in_place(above, name) and name not in _INSTALL_RECORDS:
                    continue
                if not is_real_folder(entry):
                    if entry.stat(follow_symlinks=False).st_mtime_ns > nanoseconds:
                        return True
                elif name != BYTECODE:
                    waiting.append(entry.path)
        except OSError:  # it is gone, or is being changed just now
            continue
    return False
