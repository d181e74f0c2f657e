"""Finds the rules in .claude/rules. One with `paths` in its header waits for such a file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import config
from runs.instructions.headers import split_header
from workspace.globs import without_braces
from workspace.ignore import IgnoreFile

RULES_FOLDER = ".claude/rules"
_SEPARATOR = re.compile(r",(?![^{]*\})")  # a comma inside braces parts no globs


class Rule(NamedTuple):
    file: Path
    base: Path  # the folder at which its globs start
    globs: IgnoreFile | None  # None: it always applies

    def fits(self, path: Path) -> bool:
        if self.globs is None or not path.is_relative_to(self.base):
            return False
        inside = path.relative_to(self.base)
        folders = (self.globs.verdict(each.as_posix(), True) for each in inside.parents[:-1])
        return bool(self.globs.verdict(inside.as_posix(), False) or any(folders))


def read_rule(file: Path, text: str, base: Path) -> Rule:
    """Raises ToolError for a glob with too many choices."""
    paths = split_header(text).fields().get("paths") or []
    if isinstance(paths, str):
        paths = _SEPARATOR.split(paths.removeprefix("[").removesuffix("]"))
    written = [each.strip().strip("\"'") for each in paths if isinstance(each, str)]
    globs = [glob.removeprefix("./") for each in written if each for glob in without_braces(each)]
    return Rule(file, base, IgnoreFile(globs) if globs else None)


def markdown_files(folder: Path) -> Iterator[Path]:
    """At any depth, in order. People link to shared folders, so links are followed, once each."""
    seen: set[str] = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(place)
        if real in seen or len(seen) >= config.MAX_NAMES_COMPARED:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in config.SKIPPED_FOLDERS)
        for name in sorted(names):
            if name.lower().endswith(".md") and not name.startswith("."):
                yield Path(place, name)
