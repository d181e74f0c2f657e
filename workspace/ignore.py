"""Which files git ignores, as gitignore(5) describes it, and a walk that passes over them.

No library will do: on 300 odd sets of rules, pathspec differed from git 35 times, and dulwich 11.
"""

import functools
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import config
from workspace.files.text import start_of
from workspace.globs import compile_glob, literal_parts
from workspace.links import is_real_folder
from workspace.repository import (
    common_folder,
    git_folder,
    git_settings,
    repository_root,
    tracked_files,
    user_git_folder,
)
from workspace.secrets.protected import is_secret_folder


class _Rule:
    def __init__(self, line: str) -> None:
        self.ignores = not line.startswith("!")
        self.folders_only = line.endswith("/")
        glob = line.removeprefix("!").removesuffix("/")
        self._by_name = "/" not in glob
        self._glob = glob.removeprefix("/")
        # Looking for this text first spares most rules from being compiled or tried.
        self.required_text = max(literal_parts(self._glob), key=len)

    @functools.cached_property
    def _regex(self) -> re.Pattern[str]:
        return compile_glob(self._glob)

    def matches(self, path: str, name: str) -> bool:
        """Both begin and end with "/"."""
        subject = name if self._by_name else path
        return self.required_text in subject and bool(self._regex.fullmatch(subject, 1))


class IgnoreFile:
    """The rules of one .gitignore."""

    def __init__(self, lines: list[str], ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        globs = (_without_trailing_spaces(line) for line in lines if not line.startswith("#"))
        self._rules = [_Rule(self._folded(glob)) for glob in globs if glob]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last rule that matches ignores the path. None means that no rule matches."""
        path = self._folded(f"/{path}/")
        name = path[path.rfind("/", 0, -1) :]
        for rule in reversed(self._rules_for(path)):
            if (is_folder or not rule.folders_only) and rule.matches(path, name):
                return rule.ignores
        return None

    def may_match(self, folder: str, names: list[str]) -> Iterable[str]:
        """Those of a folder's names that may need a verdict. `folder` ends in "/" or is empty."""
        paths = {name: self._folded(f"/{folder}{name}/") for name in names}
        return [
            name
            for rule in self._rules_for("".join(paths.values()))
            for name, path in paths.items()
            if rule.required_text in path and rule.matches(path, self._folded(f"/{name}/"))
        ]

    def _rules_for(self, text: str) -> list[_Rule]:
        return [rule for rule in self._rules if rule.required_text in text]

    def _folded(self, text: str) -> str:
        return text.lower() if self._ignore_case else text


class _Repository:
    """What a repository adds to its .gitignore files. `base` is the first folder that we see."""

    def __init__(self, top: Path, base: Path) -> None:
        self._base = base
        settings = git_settings(top)
        ignorecase = settings.get("core.ignorecase", "false")
        self.ignores_case = not re.fullmatch(r"(?i)false|no|off|0+", ignorecase)
        own = settings.get("core.excludesfile", str(user_git_folder() / "ignore"))
        files = [top / os.path.expanduser(own), (common_folder(top) or top) / "info/exclude"]
        self.excludes = [line for file in files for line in _lines_of(file)]

    @functools.cached_property
    def tracked(self) -> set[str]:
        """The tracked files and the folders that hold them, relative to `base`."""
        paths: set[str] = set()
        for path in tracked_files(self._base):
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths


class _Scope(NamedTuple):
    """All that decides about the entries of one folder."""

    # Nearest first. Each has this folder's path as seen from that file, ending in "/" or empty.
    files: list[tuple[str, IgnoreFile]]
    repository: _Repository | None = None
    below_base: str = ""  # this folder's path in `repository.tracked`, spelled likewise
    is_excluded: bool = False  # then only tracked files count

    def excludes(self, name: str, is_folder: bool) -> bool:
        if self.is_excluded:
            return True
        for prefix, file in self.files:
            if (verdict := file.verdict(prefix + name, is_folder)) is not None:
                return verdict
        return False

    def excludes_all(self, folder: Path) -> bool:
        """True under "data/" or "data/*", and not under rules that let some kinds of file in."""
        names = (path.name for path in folder.glob("[!.]*"))
        return all(self.excludes(name, True) for name in itertools.chain(["any name"], names))

    def inside(self, name: str) -> "_Scope":
        files = [(f"{prefix}{name}/", file) for prefix, file in self.files]
        is_excluded = self.excludes(name, True)
        return _Scope(files, self.repository, f"{self.below_base}{name}/", is_excluded)

    def with_rules(self, lines: list[str]) -> "_Scope":
        if not any(line and line[0] != "#" for line in lines):
            return self
        file = IgnoreFile(lines, bool(self.repository and self.repository.ignores_case))
        return self._replace(files=[("", file), *self.files])


class IgnoreRules:
    """Paths are relative, with "/". What git tracks is never ignored, nor is its folder."""

    def __init__(self, root: Path, pinned: Mapping[str, list[str]] | None = None) -> None:
        """`pinned` gives, by folder, lines to use in place of the .gitignore on disk."""
        self._root = root
        self._pinned = pinned or {}
        self._scopes: dict[str, _Scope] = {}
        self._plain_folders: set[str] = set()  # known to hold neither .git nor .gitignore

    def ignores(self, path: str, is_folder: bool) -> bool:
        folder, _, name = path.rpartition("/")
        scope = self._scope(folder)
        if not ((is_folder and name in config.SKIPPED_FOLDERS) or scope.excludes(name, is_folder)):
            return False
        return not (scope.repository and scope.below_base + name in scope.repository.tracked)

    def may_ignore(self, folder: str, names: list[str]) -> set[str]:
        """Those of a folder's names for which `ignores` may be true. Usually there are few."""
        if ".git" not in "/".join(names).lower():
            self._plain_folders.add(folder)
        scope = self._scope(folder)
        found = set(names) if scope.is_excluded else set(names).intersection(config.SKIPPED_FOLDERS)
        return found.union(*(file.may_match(prefix, names) for prefix, file in scope.files))

    def tracked_below(self, folder: str) -> list[str]:
        """The paths in a folder that git tracks, or that hold something that it tracks."""
        scope = self._scope(folder.rpartition("/")[0])
        spelled = scope.below_base + folder.rpartition("/")[2]
        if not scope.repository or spelled not in scope.repository.tracked:
            return []
        inside = (path for path in scope.repository.tracked if path.startswith(f"{spelled}/"))
        return [folder + path.removeprefix(spelled) for path in inside]

    def _scope(self, folder: str) -> _Scope:
        missing = []
        above = folder
        while above not in self._scopes:
            missing.append(above)
            if not above:
                break
            above = above.rpartition("/")[0]
        for each in reversed(missing):
            self._scopes[each] = self._new_scope(each)
        return self._scopes[folder]

    def _new_scope(self, folder: str) -> _Scope:
        parent, _, name = folder.rpartition("/")
        if not folder:
            scope = _scope_from_above(self._root)
        else:
            scope = self._scopes[parent].inside(name)
            if name in config.SKIPPED_FOLDERS and self.ignores(folder, True):
                scope = scope._replace(is_excluded=True)
            if folder in self._plain_folders:
                return scope
            if git_folder(place := self._root / folder) and not self.ignores(folder, True):
                scope = _scope_from_above(place)  # no outer rule reaches into another repository
        if folder in self._pinned:
            return scope.with_rules(self._pinned[folder])
        return scope.with_rules(read_rules(self._root / folder / ".gitignore"))


def _scope_from_above(base: Path) -> _Scope:
    """The rules that reach a folder from its repository and from the folders above it."""
    top = repository_root(base)
    if top is None:
        return _Scope([])
    repository = _Repository(top, base)
    scope = _Scope([], repository).with_rules(repository.excludes)
    for name in base.relative_to(top).parts:
        scope = scope.with_rules(read_rules(top / ".gitignore")).inside(name)
        top /= name
    # A workspace in an ignored folder is a project of its own. Otherwise it would look empty.
    return _Scope([], repository) if scope.excludes_all(base) else scope._replace(below_base="")


def walk(
    root: Path,
    start: Path,
    passed_over: Callable[[str, bool], None] | None = None,
    with_ignored: bool = False,
    is_hidden: Callable[[str, bool], object] = lambda path, is_folder: False,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield what is not ignored, in order of depth and then of name. Links are not followed.

    `passed_over` is told each path that is left out or cannot be listed, and whether it is a
    folder. `with_ignored` leaves out only SKIPPED_FOLDERS and folders of secrets. `is_hidden`
    is given each absolute path.
    """
    rules = IgnoreRules(root)
    folders = deque(["" if start == root else start.relative_to(root).as_posix() + "/"])
    while folders:
        folder = folders.popleft()
        try:
            with os.scandir(os.path.join(root, folder)) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            if passed_over:
                passed_over(folder.rstrip("/") or ".", True)
            continue
        doubtful = set() if with_ignored else rules.may_ignore(folder[:-1], list(entries))
        for name in sorted(entries.keys() - {".git"}):
            path = folder + name
            entry = entries[name]
            is_folder = is_real_folder(entry)
            if with_ignored:
                is_ignored = is_folder and name in config.SKIPPED_FOLDERS
            else:
                is_ignored = name in doubtful and rules.ignores(path, is_folder)
            is_closed = (is_folder and is_secret_folder(name)) or is_hidden(entry.path, is_folder)
            if is_ignored or is_closed:
                if passed_over:
                    passed_over(path, is_folder)
                continue
            yield path, entry
            if is_folder:
                folders.append(path + "/")


def read_rules(path: Path) -> list[str]:
    return [] if os.path.islink(path) else _lines_of(path)  # git follows no link here either


def _lines_of(path: Path) -> list[str]:
    try:
        data = start_of(path, config.MAX_SETTINGS_BYTES) or b""
    except OSError:
        return []
    text = data.decode("utf-8-sig", errors="surrogateescape")
    # Only one carriage return belongs to the line end: macOS has files named "Icon\r".
    return [line.removesuffix("\r") for line in text.split("\n")] if text else []


def _without_trailing_spaces(line: str) -> str:
    bare = line.rstrip(" ")
    is_escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return line[: len(bare) + is_escaped]
