"""Nested .gitignore rules, and a walk that follows them."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import config
from workspace.files.text import BinaryFile, decode, start_of
from workspace.secrets.protected import is_secret_folder


class IgnoreFile:
    """One .gitignore. pathspec translates its patterns, and we match them against whole paths.

    pathspec's own matching lets a rule about a folder decide for all that is below it, which git
    does not do for `!folder/`. It is also slow: here one combined pattern rules most names out.
    """

    def __init__(self, lines: list[str]) -> None:
        self._rules = [rule for line in reversed(lines) if (rule := _rule(line))]
        self._any_name, self._any_path = (
            re.compile("|".join(r.regex.pattern for r in self._rules if r.by_name == by) or "(?!)")
            for by in (True, False)
        )

    def verdict(self, path: str, name: str) -> bool | None:
        """A folder's path and name end with "/". None means that no rule applies."""
        if self._any_name.fullmatch(name) or self._any_path.fullmatch(path):
            for rule in self._rules:
                if rule.regex.fullmatch(name if rule.by_name else path):
                    return rule.ignores
        return None


class _Rule(NamedTuple):
    regex: re.Pattern[str]
    by_name: bool
    ignores: bool


def _rule(line: str) -> _Rule | None:
    from pathspec import GitIgnoreSpec  # slow to import, and often not needed

    bare = line.removeprefix("!")
    if line.startswith("#") or not bare.strip() or bare.count("*") > config.MAX_IGNORE_WILDCARDS:
        return None
    bare = re.sub(r"(^|/)\*\*(/?) *$", r"\1**/*\2", bare)  # all that is inside, not the folder
    bare = re.sub(r"^/?(?:\*\*/)+(?=[^/]+/? *$)", "", bare)
    by_name = "/" not in bare.rstrip().rstrip("/")
    try:
        regex = GitIgnoreSpec.from_lines([f"/{bare}" if by_name else bare]).patterns[0].regex
    except (ValueError, re.error, IndexError):
        return None  # git passes over a bad pattern too
    if regex is None:
        return None
    unnamed = re.compile(re.sub(r"\?P<\w+>", "?:", regex.pattern))  # so that they can be combined
    return _Rule(unnamed, by_name, not line.startswith("!"))


class IgnoreRules:
    """Paths are relative, with "/". Ask only about entries of folders that are not ignored."""

    def __init__(self, root: Path, pinned: Mapping[str, list[str]] | None = None) -> None:
        """`pinned` gives, by folder, lines to use in place of the .gitignore on disk."""
        self._root, self._pinned = root, pinned or {}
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
            lines = [] if folder else read_rules(self._root / ".git/info/exclude")
            lines += (
                self._pinned[folder]
                if folder in self._pinned
                else read_rules(self._root / folder / ".gitignore")
            )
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


def read_rules(path: Path) -> list[str]:
    if os.path.islink(path):
        return []
    try:
        return decode(start_of(path, config.MAX_SETTINGS_BYTES) or b"")[0].splitlines()
    except (OSError, BinaryFile):
        return []
