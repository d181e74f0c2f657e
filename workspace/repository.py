"""What Corral knows about git repositories. It runs git only to list the settings, because a
repository's settings can make other git commands run any program.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.files.text import start_of
from workspace.git_config import list_settings
from workspace.git_index import DAMAGE, SPARSE_FOLDER, SUBMODULE, hash_name_in, read_index
from workspace.links import is_on_another_machine

_MAX_INDEX_BYTES = 2**28  # over two million files
_ODD_STEP = re.compile(rb"/\.{0,2}/")  # in a path: an empty name, "." or ".."


def repository_root(root: Path) -> Path | None:
    """The top folder of the repository, worktree or submodule that holds `root`."""
    return next((folder for folder in (root, *root.parents) if git_folder(folder)), None)


def git_folder(top: Path) -> Path | None:
    """Where the index is. In a worktree or a submodule, `.git` is a file that names the place."""
    if os.path.isdir(top / ".git"):
        return top / ".git"
    label, _, place = _text(top / ".git").partition(": ")
    if label != "gitdir" or is_on_another_machine(top / place, top):
        return None
    return top / place if os.path.isdir(top / place) else None


def common_folder(top: Path) -> Path | None:
    """Where the objects and settings are, which all of a repository's worktrees share."""
    folder = git_folder(top)
    common = folder / _text(folder / "commondir") if folder else None
    return None if common is None or is_on_another_machine(common, top) else common


def worktree_of(folder: Path) -> Path:
    """The reverse of git_folder()."""
    if linked := _text(folder / "gitdir"):
        return (folder / linked).parent
    named = re.search(r"(?im)^\s*worktree\s*=\s*(.+)$", _text(folder / "config"))
    return folder / named[1] if named else folder.parent


def is_git_folder(place: Path, root: Path) -> bool:
    """Whether a repository keeps its history here, under whatever name, such as `.bare`."""
    if not (os.path.lexists(place / "HEAD") and os.path.isdir(place / "objects")):
        return False
    named = filter(None, map(common_folder, (root, place.parent)))
    return os.path.isdir(place / "worktrees") or place in (each.resolve() for each in named)


def is_in_git_folder(place: Path, root: Path) -> bool:
    folders = (each for each in (place, *place.parents) if each not in (root, *root.parents))
    return any(each.name == ".git" or is_git_folder(each, root) for each in folders)


def git_settings(top: Path) -> dict[str, str]:
    """What the user's git would use there, by keys such as "core.ignorecase"."""
    return {each.key: each.value for each in list_settings(git_folder(top), top)}


def user_git_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")


def tracked_files(root: Path) -> frozenset[str]:
    """The files below `root` that git tracks, also in submodules: relative to it, with "/".

    Empty outside a repository, and where the index is damaged.
    """
    top = repository_root(root)
    if top is None:
        return frozenset()
    prefix = "" if top == root else root.relative_to(top).as_posix() + "/"
    return frozenset(_tracked_below(top, prefix))


def _tracked_below(top: Path, prefix: str) -> Iterator[str]:
    for path, mode in _index_entries(top):
        if not path.startswith(prefix) or mode == SPARSE_FOLDER:
            continue
        name = path.removeprefix(prefix)
        if mode != SUBMODULE:
            yield name
        elif os.path.realpath(top / path) == os.path.join(os.path.realpath(top), *path.split("/")):
            yield from (f"{name}/{inner}" for inner in _tracked_below(top / path, ""))


def _index_entries(top: Path) -> list[tuple[str, int]]:
    """Each entry's path and mode."""
    folder = git_folder(top)
    if folder is None:
        return []
    hash_name = hash_name_in(os.fsencode(_text((common_folder(top) or folder) / "config")))
    try:
        entries = read_index(
            lambda name: start_of(folder / name, _MAX_INDEX_BYTES) or b"", hash_name
        )
    except (OSError, *DAMAGE):
        return []
    return [
        (os.fsdecode(entry.path), entry.mode)
        for entry in entries
        if not _ODD_STEP.search(b"/%b/" % entry.path)
    ]


def _text(file: Path) -> str:
    try:
        data = start_of(file, config.MAX_SETTINGS_BYTES) or b""
        return os.fsdecode(data.replace(b"\0", b"")).strip()
    except (OSError, UnicodeError):
        return ""
