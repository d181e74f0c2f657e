"""Where the copies of --worktree lie, and how a path in one relates to its project.

    STATE/copies/HASH/.project               the project's path
    STATE/copies/HASH/NAME/PROJECT           the copy, under the project's own folder name
    STATE/copies/HASH/NAME/PROJECT.corral    what worktrees/ keeps about it

A copy is recognised by its place alone, so it is just as safe when it is named with -C.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from workspace.repository import repository_root
from workspace.user_folders import state_home

PROJECT_FILE = ".project"


class Copy(NamedTuple):
    project: Path  # the top of what was copied. The workspace may be a folder in it
    folder: Path

    @classmethod
    def named(cls, name: str, project: Path) -> "Copy":
        """It need not exist."""
        digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
        return cls(project, state_home() / "copies" / digest / name)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def top(self) -> Path:
        return self.folder / self.project.name

    @property
    def notes(self) -> Path:
        return self.folder / f"{self.project.name}.corral"

    def from_project(self, path: str | Path) -> str:
        """The copy's counterpart of an absolute path. One outside the project stays as it is."""
        return _moved(str(path), self.project, self.top)

    def to_project(self, path: str | Path) -> str:
        return _moved(str(path), self.top, self.project)


def copy_holding(path: Path) -> Copy | None:
    """`path` is a real path."""
    if "copies" not in path.parts or not path.is_relative_to(home := state_home() / "copies"):
        return None
    parts = path.relative_to(home).parts
    project = _project_of(home / parts[0]) if len(parts) > 2 else None
    if project is None or parts[2] != project.name:
        return None
    return Copy(project, home / parts[0] / parts[1])


def copies_of(root: Path) -> list[Copy]:
    """Those of this workspace, and of the repository that it is a part of."""
    projects = dict.fromkeys([root, repository_root(root) or root])
    return [copy for each in projects for copy in _copies_in(Copy.named("_", each).folder.parent)]


def all_copies(unfinished: bool = False) -> list[Copy]:
    """With `unfinished`, those beside whose name a scratch folder lies. They need not exist."""
    folders = sorted(state_home().glob("copies/*"))
    if not unfinished:
        return [copy for folder in folders for copy in _copies_in(folder)]
    return [
        Copy(project, folder / scratch.stem.removeprefix("."))
        for folder in folders
        if (project := _project_of(folder))
        for scratch in folder.glob(".*.*")
        if scratch.is_dir()
    ]


def find_copy(root: Path, name: str) -> Copy | None:
    return next((copy for copy in copies_of(root) if copy.name == name), None)


def path_in_copy(root: Path, path: str) -> str:
    """What a path that the model gave stands for, as it takes a copy for the project itself."""
    copy = copy_holding(root)
    if copy is None:
        return path
    if os.path.isabs(path):
        return copy.from_project(path)
    if Path(os.path.normpath(root / path)).is_relative_to(root):
        return path
    return copy.from_project(os.path.normpath(Path(copy.to_project(root), path)))


def _copies_in(folder: Path) -> list[Copy]:
    """A name that starts with a dot is that of unfinished work, or of a lock."""
    project = _project_of(folder)
    if project is None:
        return []
    return [Copy(project, each) for each in sorted(folder.glob("[!.]*")) if each.is_dir()]


def _project_of(folder: Path) -> Path | None:
    try:
        return Path(os.fsdecode((folder / PROJECT_FILE).read_bytes()))
    except OSError:
        return None


def _moved(path: str, old: Path, new: Path) -> str:
    whole = Path(os.path.normpath(path))
    if not whole.is_relative_to(old):
        return path
    return str(new / whole.relative_to(old))
