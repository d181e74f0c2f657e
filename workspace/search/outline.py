"""An outline of a project's files that fits a budget, with source and tests first."""

import bisect
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.file_rules import NO_RULES, FileRules
from workspace.files.kinds import is_aside, is_source, is_test
from workspace.ignore import walk
from workspace.links import is_real_folder
from workspace.wording import counted, printable

_NAMES_PER_FOLDER = (1000, 40, 24, 16, 10, 6, 3)
_DEPTHS = (8, 6, 5, 4, 3, 2, 1)


def project_files(root: Path, start: Path, rules: FileRules = NO_RULES) -> list[str]:
    """The files that are not ignored, shallowest first. In a huge project, only the first."""
    entries = walk(root, start, is_hidden=rules.for_reading(root).rule_at)
    paths = (path for path, entry in entries if not is_real_folder(entry))
    return list(itertools.islice(paths, config.MAX_OUTLINE_FILES))


def outline(files: list[str], room: int) -> str:
    """The fullest form that takes at most `room` bytes of a request."""
    for form in _forms([printable(path) for path in files]):
        lines = list(filter(None, form))
        sizes = list(itertools.accumulate(len(json.dumps(line)) for line in lines))
        if not lines or sizes[-1] <= room:
            return "\n".join(lines) or "(none)"
    more = "[...and more]"
    return "\n".join([*lines[: bisect.bisect(sizes, room - len(more))], more])


def _forms(files: list[str]) -> Iterator[list[str]]:
    top: list[str] = []
    source: list[str] = []
    tests: list[str] = []
    rest: list[str] = []
    for path in files:
        if "/" not in path:
            top.append(path)
        elif not is_source(path) or is_aside(path):
            rest.append(path)
        else:
            (tests if is_test(path) else source).append(path)
    if not source and not tests:  # then the rest is the project
        source, rest = rest, source
    code = sorted(name for name in top if is_source(name) and name[0] != ".")
    top = sorted(set(top) - set(code), key=lambda name: (name[0] == ".", name))
    others = _counted(rest, 1, "other ")
    yield [*code, *sorted(source), *sorted(tests), *top, *sorted(rest)]
    yield [*code, *sorted(source), *sorted(tests), *top, *others]
    for most in _NAMES_PER_FOLDER:
        lines = [_some(code, 2 * most), *_grouped(source, most), *_grouped(tests, most // 3)]
        yield [*lines, _some(top, max(most, 12)), *others]
    ending = [_some(top, 8), _some(others, 6)]
    for most in _NAMES_PER_FOLDER[2:]:
        yield [
            _some(code, 2 * most),
            *_grouped(source, most),
            *_counted(tests, 1, "test "),
            *ending,
        ]
    for depth in _DEPTHS:
        folders = _counted(source, depth) + _counted(tests, (depth + 1) // 2, "test ")
        yield [_some(code, 6), *folders, *ending]


def _grouped(paths: list[str], most: int) -> list[str]:
    """A line for each folder, such as "src/{a.py, b.py and 3 more}"."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        folders.setdefault(folder, []).append(name)
    return [
        f"{folder}/{names[0]}" if len(names) == 1 else f"{folder}/{{{_some(names, most)}}}"
        for folder, names in sorted(folders.items())
    ]


def _counted(paths: list[str], depth: int, kind: str = "") -> list[str]:
    counts = Counter("/".join(path.split("/")[:-1][:depth]) for path in paths)
    ordered = sorted(counts, key=lambda folder: (folder.startswith("."), folder))
    noun = f"{kind}file"
    return [f"{folder}/ ({counted(counts[folder], noun)})" for folder in ordered]


def _some(names: list[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
