"""The files that a person's rules keep the model from reading or changing.

--hide, .geminiignore and Claude Code's rules for paths all become a FileRule.
"""

import functools
import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from workspace.ignore import IgnoreFile

_IGNORES_CASE = sys.platform in ("darwin", "win32")  # as their file systems do

# hide: as a secret file, which the person can open when asked. The deny rules ask nothing.
Effect = Literal["hide", "deny reading", "deny editing", "ask before editing"]


class FileRule(NamedTuple):
    effect: Effect
    base: Path  # the folder at which the pattern starts
    pattern: str  # as a line of .gitignore
    label: str  # as the person wrote it, and where
    exceptions: tuple[str, ...] = ()  # the lines with "!" that follow it
    # Other agents' rules often name node_modules or dist only to save tokens. Commands need those.
    spares_builds: bool = False


class FileRules(NamedTuple):
    """`root` is where the model works: the project itself, or a private copy of it."""

    project: Path = Path()
    rules: tuple[FileRule, ...] = ()

    def hides(self, root: Path, place: Path) -> bool:
        """Whether the model may not read this path, as it is spelled or where it leads."""
        if not self.rules:
            return False
        matcher = self.for_reading(root)
        return any(map(matcher.rule_over, (place, Path(os.path.realpath(place)))))

    def for_reading(self, root: Path) -> "RuleMatcher":
        return self.matcher(root, "deny reading", "hide")

    def matcher(self, root: Path, *effects: Effect) -> "RuleMatcher":
        """If several rules match a path, it gives one with the first of these effects."""
        chosen = [rule for effect in effects for rule in self.rules if rule.effect == effect]
        return RuleMatcher(chosen, self.project, root)


NO_RULES = FileRules()


class RuleMatcher:
    def __init__(self, rules: Iterable[FileRule], project: Path, root: Path) -> None:
        self.rules = list(rules)
        self.project = project
        self.root = root
        self._project = _as_folder(project)
        self._root = _as_folder(root)
        self._outside = _grouped(self.rules)
        self._inside = _grouped(each for each in self.rules if not holds_project(each, project))

    def rule_at(self, path: str, is_folder: bool) -> FileRule | None:
        """For a walk, which has already asked about the folders above this absolute path."""
        if not self.rules:
            return None
        path = _plain(path)
        if path.startswith(self._root):
            path = self._project + path.removeprefix(self._root)
        for group in self._inside if path.startswith(self._project) else self._outside:
            if rule := group.rule_at(path, is_folder):
                return rule
        return None

    def rule_over(self, place: Path) -> FileRule | None:
        """The rule for this path, or for a folder above it."""
        if not self.rules:
            return None
        top = self.root if place.is_relative_to(self.root) else Path(place.anchor)
        steps = [step for step in (place, *place.parents) if top in step.parents]
        found = (self.rule_at(str(step), step != place or os.path.isdir(step)) for step in steps)
        return min(filter(None, found), key=self.rules.index, default=None)


def holds_project(rule: FileRule, project: Path) -> bool:
    """Such as Read(~/**). It cannot be meant for the project, so it holds only outside."""
    group = _Group([rule])
    return any(group.rule_at(_plain(str(step)), True) for step in (project, *project.parents))


def rule_for_path(effect: Effect, start: Path, path: str, label: str) -> FileRule:
    """For a pattern that is a path from `start`, and may lead out of it."""
    whole = Path(os.path.normpath(start / path))
    if whole != start and whole.is_relative_to(start):
        return FileRule(effect, start, f"/{whole.relative_to(start).as_posix()}", label)
    base = whole.parent
    while not start.is_relative_to(base) and set("*?[") & set(str(base)):
        base = base.parent
    pattern = f"/{whole.relative_to(base).as_posix()}"
    return FileRule(effect, Path(os.path.realpath(base)), pattern, label)


def rule_for_glob(glob: str, project: Path, label: str) -> FileRule:
    """For --hide: a line of .gitignore, or a path as a shell completes it."""
    glob = os.path.expanduser(glob.strip()).replace(os.sep, "/")
    first_folder = Path(*Path(glob).parts[:2])
    is_whole = os.path.isabs(glob) and os.path.lexists(first_folder)
    if is_whole and os.path.lexists(project / first_folder.name):  # /lib is the project's
        is_whole = Path(glob).is_relative_to(project)
    if is_whole or glob.startswith(("./", "../")):
        return rule_for_path("hide", project, glob, label)
    return FileRule("hide", project, f"\\{glob}" if glob.startswith(("#", "!")) else glob, label)


class _Group:
    """Rules that can be tried as one file, which is much quicker than one by one."""

    def __init__(self, rules: list[FileRule]) -> None:
        self._rules = rules
        self._base = _as_folder(rules[0].base)
        self._file = _as_file(rules)

    def rule_at(self, path: str, is_folder: bool) -> FileRule | None:
        below = path.removeprefix(self._base)
        if not below or below == path or not self._file.verdict(below, is_folder):
            return None
        return next(rule for rule, file in self._each if file.verdict(below, is_folder))

    @functools.cached_property
    def _each(self) -> list[tuple[FileRule, IgnoreFile]]:
        return [(rule, _as_file([rule])) for rule in self._rules]


def _grouped(rules: Iterable[FileRule]) -> list[_Group]:
    alike: dict[object, list[FileRule]] = {}
    for rule in rules:
        alike.setdefault((rule.effect, rule.base, rule.exceptions), []).append(rule)
    return list(map(_Group, alike.values()))


def _as_file(rules: list[FileRule]) -> IgnoreFile:
    lines = [*map(_as_line, rules), *rules[0].exceptions]
    return IgnoreFile([unicodedata.normalize("NFC", line) for line in lines], _IGNORES_CASE)


def _as_line(rule: FileRule) -> str:
    """All that is in a folder is that folder. So it is also closed to files that come later."""
    folder, _, last = rule.pattern.rpartition("/")
    if last in ("*", "**") and not rule.exceptions:
        folder = folder.removesuffix("/**")
        if folder.strip("/*"):
            return f"/{folder.lstrip('/')}/"
    return rule.pattern


def _as_folder(folder: Path) -> str:
    return _plain(str(folder)).rstrip("/") + "/"


def _plain(path: str) -> str:
    path = path.replace(os.sep, "/")
    if not path.isascii():  # under an ASCII locale, such names arrive as escaped bytes
        text = path.encode(errors="surrogateescape").decode(errors="surrogateescape")
        path = unicodedata.normalize("NFC", text)
    return path.lower() if _IGNORES_CASE else path
