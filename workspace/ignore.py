"""Nested .gitignore rules, and a walk that follows them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.protected import is_secret_folder
from workspace.text import BinaryFile, decode

_MAX_BYTES = 2**20
_MAX_WILDCARDS = 6  # matching takes time to the power of this


class IgnoreFile:
    """One .gitignore. pathspec decides; two combined patterns rule most names out first."""

    def __init__(self, lines: list[str]) -> None:
        from pathspec import GitIgnoreSpec  # slow to import, and often not needed

        kept, of_names, of_paths = [], [], []
        for line in lines:
            bare = line.removeprefix("!")
            if line.startswith("#") or not bare.strip() or bare.count("*") > _MAX_WILDCARDS:
                continue
            by_name = "/" not in bare.rstrip().rstrip("/")
            try:
                regex = GitIgnoreSpec.from_lines(["/" * by_name + bare]).patterns[0].regex
            except (ValueError, re.error, IndexError):
                continue  # git passes over a bad pattern too
            if regex:
                kept.append(line)
                (of_names if by_name else of_paths).append(re.sub(r"\?P<\w+>", "?:", regex.pattern))
        self._spec = GitIgnoreSpec.from_lines(kept)
        self._names, self._paths = (re.compile("|".join(p) or "(?!)") for p in (of_names, of_paths))

    def verdict(self, path: str, name: str) -> bool | None:
        if self._names.match(name) or self._paths.search(path):
            return self._spec.check_file(path).include
        return None


class IgnoreRules:
    """Paths are relative, with "/". Ask only about entries of folders that are not ignored."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._chains: dict[str, list[tuple[int, IgnoreFile]]] = {}

    def ignores(self, path: str, is_folder: bool) -> bool:
        folder, _, name = path.rpartition("/")
        if is_folder:
            if name in config.SKIPPED_FOLDERS:
                return True
            path, name = path + "/", name + "/"
        for prefix_length, rules in self._chain(folder):
            if (verdict := rules.verdict(path[prefix_length:], name)) is not None:
                return verdict
        return False

    def _chain(self, folder: str) -> list[tuple[int, IgnoreFile]]:
        """The files that apply in a folder, nearest first."""
        if folder not in self._chains:
            lines = [] if folder else _lines(self._root / ".git/info/exclude")
            lines += _lines(self._root / folder / ".gitignore")
            own = [(len(folder) + bool(folder), IgnoreFile(lines))] if lines else []
            self._chains[folder] = own + (self._chain(folder.rpartition("/")[0]) if folder else [])
        return self._chains[folder]


def walk(root: Path, start: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield what is not ignored, in order of depth and then of name. Links are not followed."""
    rules = IgnoreRules(root)
    folders = deque(["" if start == root else start.relative_to(root).as_posix() + "/"])
    while folders:
        folder = folders.popleft()
        try:
            with os.scandir(root / folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
            if rules.ignores(path, is_folder) or (is_folder and is_secret_folder(entry.name)):
                continue
            yield path, entry
            if is_folder:
                folders.append(path + "/")


def _lines(path: Path) -> list[str]:
    if not os.path.isfile(path) or os.path.islink(path):
        return []
    try:
        with path.open("rb") as file:
            return decode(file.read(_MAX_BYTES))[0].splitlines()
    except (OSError, BinaryFile):
        return []
