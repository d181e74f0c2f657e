"""Gives a copy a repository of its own, which shares only the files that git never rewrites."""

import os
import re
import subprocess
from pathlib import Path

from undo.git.folder import GitFolder
from undo.git.runner import borrowed_objects
from undo.git.state import OBJECT_NAME
from workspace.links import is_real_folder
from workspace.repository import common_folder, git_folder
from workspace.trusted_programs import find_program
from worktrees.trees import TreeCopier

_HISTORY = ("objects", "lfs")
# In a git folder that several worktrees share, these belong to the main one alone.
_OF_THE_MAIN_WORKTREE = re.compile(
    r"index|sharedindex\..*|[A-Z_]+|config\.worktree|modules|rebase-merge|rebase-apply|sequencer"
)
_TIP_FOLDERS = re.compile(r"refs/|refs/(heads|tags)/.*", re.DOTALL)


def copy_repository(top: Path, target_top: Path, project: Path, copier: TreeCopier) -> None:
    """`top` holds a .git: the project itself, a submodule, or a clone inside it."""
    own = git_folder(top)
    common = common_folder(top)
    if own is None or common is None:
        return
    own = own.resolve()
    common = common.resolve()
    target = target_top / ".git"
    if top != project and own == common and _is_a_submodules(own, top, project):
        target.write_bytes(
            b"gitdir: %b\n" % os.fsencode(Path(os.path.relpath(own, top)).as_posix())
        )
        return
    _copy_git_folder(common, target, copier, is_linked=own != common)
    if own != common:
        _add_worktrees_files(own, target)
    if own != top / ".git":
        _set_worktree(target, project)


def tips_of(top: Path) -> set[str]:
    """What its branches, tags and stashes lead to. It reads the files, and so may name more."""
    own = git_folder(top)
    common = common_folder(top)
    if own is None or common is None:
        return set()
    folder = GitFolder(common.resolve())
    texts = [folder.read(name) for name, _ in folder.walk("refs/", _TIP_FOLDERS)]
    texts += re.findall(rb"(?m)^\w+(?= refs/(?:heads|tags)/)", folder.read("packed-refs"))
    texts += re.findall(rb"(?m)^\w+ (\w+)", folder.read("logs/refs/stash"))
    texts.append(GitFolder(own.resolve()).read("HEAD"))
    tips = set(OBJECT_NAME.findall(os.fsdecode(b" ".join(texts))))
    if tables := folder.read("reftable/tables.list"):  # their names change with any ref
        tips.add(os.fsdecode(tables))
    return tips


def head_of(top: Path) -> tuple[str, str]:
    """The ref that a copy is on, and its commit. Each is "" if there is none."""
    git = find_program("git", top)
    if git is None or not (top / ".git").is_dir():
        return "", ""
    # These only read refs, so no setting can make them start a program.
    variables = {**os.environ, "GIT_DIR": str(top / ".git")}
    found = []
    for words in (["symbolic-ref", "-q", "HEAD"], ["rev-parse", "-q", "--verify", "HEAD"]):
        done = subprocess.run([git, *words], env=variables, capture_output=True, check=False)
        found.append(os.fsdecode(done.stdout).partition("\n")[0])
    return found[0], found[1]


def _is_a_submodules(folder: Path, top: Path, project: Path) -> bool:
    """Whether the folder is copied as a part of an outer repository's."""
    above = (each for each in top.parents if each.is_relative_to(project))
    return any(folder.is_relative_to(each / ".git" / "modules") for each in above)


def _copy_git_folder(source: Path, target: Path, copier: TreeCopier, is_linked: bool) -> None:
    """The history comes last, so that it has all that the refs name even if git is at work."""
    target.mkdir()
    is_repository = (source / "HEAD").is_file() and (source / "objects").is_dir()
    entries = sorted(copier.entries_in(str(source)), key=lambda entry: entry.name in _HISTORY)
    for entry in entries:
        name = entry.name
        if name.endswith(".lock") or (is_repository and name in ("worktrees", "gc.pid")):
            continue
        if is_linked and _OF_THE_MAIN_WORKTREE.fullmatch(name):
            continue
        if is_repository and name in _HISTORY and entry.is_dir():
            copier.copy_tree(entry.path, str(target / name), shares=True)
        elif is_real_folder(entry):
            _copy_git_folder(Path(entry), target / name, copier, is_linked=False)
        else:
            copier.copy_entry(entry, str(target / name), shares=False)
    if is_repository and (borrowed := borrowed_objects(source)):  # their paths may be relative
        lines = "".join(f"{place}\n" for place in borrowed)
        GitFolder(target).write("objects/info/alternates", os.fsencode(lines))


def _add_worktrees_files(own: Path, target: Path) -> None:
    """A linked worktree's HEAD and index become those of the copy's only worktree."""
    source = GitFolder(own)
    for name, stamp in source.walk("", re.compile(r"(?!modules/|reftable/).*", re.DOTALL)):
        if name not in ("gitdir", "commondir", "locked"):
            GitFolder(target).write(name, source.read(name), like=stamp)


def _set_worktree(folder: Path, project: Path) -> None:
    """Its settings may say that it has no files, or that they lie elsewhere."""
    git = find_program("git", project)
    for file in (folder / "config", folder / "config.worktree"):
        for key in ("core.worktree", "core.bare") if git and file.exists() else ():
            words = [str(git), "config", "--file", str(file), "--unset-all", key]
            subprocess.run(words, cwd=project.anchor, capture_output=True, check=False)
