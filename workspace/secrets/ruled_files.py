"""Finds the files that the person's rules close to commands, for the sandbox to enforce."""

import fnmatch
import os
import re
from pathlib import Path
from typing import NamedTuple

import config
from workspace.file_rules import FileRule, FileRules, RuleMatcher
from workspace.secrets.protected import FileFinder


class Ruled(NamedTuple):
    hidden: list[str]
    read_only: list[str]


class RuledFinder:
    def __init__(self, rules: FileRules, root: Path) -> None:
        self._hidden = _Finder(rules.for_reading(root))
        self._read_only = _Finder(rules.matcher(root, "deny editing"))

    def find(self, place: Path) -> Ruled:
        """Those in the workspace, or in another folder that is open to commands."""
        return Ruled(self._hidden.find(place)[0], self._read_only.find(place)[0])

    def spared(self, place: Path) -> list[str]:
        """The folders and lock files that a rule names, but that builds need."""
        return sorted({*self._hidden.find(place)[1], *self._read_only.find(place)[1]})


class _Finder:
    def __init__(self, matcher: RuleMatcher) -> None:
        self._matcher = matcher
        self._finder = FileFinder(self._is_wanted)
        self._narrower: dict[tuple[FileRule, ...], _Finder] = {}
        self._dependencies = _any_of(*config.DEPENDENCY_FOLDERS, *config.SKIPPED_FOLDERS)
        self._builds = _any_of(*config.BUILD_FOLDERS)
        self._spares_builds = any(rule.spares_builds for rule in matcher.rules)

    def find(self, place: Path) -> tuple[list[str], list[str]]:
        """The paths that are closed, and those that are spared."""
        closed: list[str] = []
        spared: list[str] = []
        for path in self._finder.find(place)[0] if self._matcher.rules else ():
            if not self._is_needed_by_builds(path):
                closed.append(path)
                continue
            if not os.path.isdir(path):
                spared.append(path)
                continue
            if self._matcher.rule_at(path, True):
                spared.append(path)
            inner = self._with(self._rules_inside(os.path.basename(path)))
            closed += inner.find(Path(path))[0]
        return closed, spared

    def _is_needed_by_builds(self, path: str) -> bool:
        name = os.path.basename(path)
        is_folder = os.path.isdir(path)
        if is_folder:
            is_needed = bool(self._dependencies.match(name) or self._builds.match(name))
        else:
            is_needed = name.endswith(config.LOCK_FILE_ENDINGS)
        return is_needed and not self._with(self._firm_rules())._matcher.rule_at(path, is_folder)

    def _is_wanted(self, entry: os.DirEntry[str]) -> bool:
        if self._spares_builds and self._dependencies.match(entry.name) and os.path.isdir(entry):
            return True
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        return self._matcher.rule_at(entry.path, is_folder) is not None

    def _firm_rules(self) -> tuple[FileRule, ...]:
        return tuple(rule for rule in self._matcher.rules if not rule.spares_builds)

    def _rules_inside(self, name: str) -> tuple[FileRule, ...]:
        """Read(**/*secret*) would break many a package. Read(vendor/licence.key) is meant."""
        names_a_part = re.compile(rf"(?:^|/){re.escape(name)}/.*[^*/]")
        return tuple(
            rule
            for rule in self._matcher.rules
            if not rule.spares_builds or names_a_part.search(rule.pattern)
        )

    def _with(self, rules: tuple[FileRule, ...]) -> "_Finder":
        if rules not in self._narrower:
            matcher = RuleMatcher(rules, self._matcher.project, self._matcher.root)
            self._narrower[rules] = _Finder(matcher)
        return self._narrower[rules]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))
