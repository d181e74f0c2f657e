"""Finds lines in the workspace's text files, within a cap and a time limit."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import config
from workspace.files.text import BinaryFile
from workspace.ignore import IgnoreRules, walk
from workspace.links import is_link
from workspace.search.candidates import Candidates, File
from workspace.search.lines import OutOfTime, matching_lines
from workspace.search.matchers import Matcher
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_file, is_secret_folder, may_be_secret
from workspace.wording import counted, list_names, printable

NO_MATCHES = "No matches found"
_IGNORED = "ignored (give one as directory to search it)"


@dataclass
class Findings:
    lines: list[str] = field(default_factory=list)
    matches: int = 0
    matched_files: set[str] = field(default_factory=set)
    stop: str = ""  # why the search ended early
    files: int = 0  # that the glob let through
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # by reason
    named_files: list[str] = field(default_factory=list)  # files whose name fits the pattern

    def text(self) -> str:
        return "\n".join([*self.lines, self.stop] if self.stop else self.lines) or NO_MATCHES

    def summary(self) -> str:
        files = counted(len(self.matched_files), "file")
        matches = counted(self.matches, "match", "matches")
        return f"{matches} in {files}" if self.lines else "no matches"

    def pass_over(self, name: str, reason: str) -> None:
        self.passed_over.setdefault(reason, []).append(name)

    def omissions(self) -> str:
        reasons = [
            f"{reason}: {self._listed(reason, names)}"
            for reason, names in sorted(self.passed_over.items())
        ]
        text = f"\n[Not searched, as {'; '.join(reasons)}]" if reasons else ""
        if self.named_files and not self.lines:  # models also search in order to find a file
            text += f"\n[Names are not searched, but these fit: {list_names(self.named_files)}]"
        return text

    def _listed(self, reason: str, names: list[str]) -> str:
        """The names of a project's pictures would be sent again with every search."""
        if self.lines and reason in ("binary", "links") and len(names) > 1:
            return f"{len(names)} files"
        return list_names(names, config.MAX_NAMES_IN_A_NOTICE)


def search(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    matcher: Matcher,
    masker: Masker,
    seconds: float,
    context: int = 0,
    prefix: str = "",  # for the names that are shown
) -> Findings:
    deadline = time.monotonic() + seconds
    found = Findings()
    room = config.MAX_CHARS
    previous = ("", 0)
    files = _files(root, start, wanted, _as_name(matcher.text), found, deadline)
    try:
        for name, path in Candidates(matcher.literals, root).among(files, deadline):
            try:
                for line in matching_lines(path, matcher, masker, deadline, context):
                    # With its path on every line, context would cost a third more.
                    text = f"{line.number}- {line.text}"
                    if line.is_match:
                        text = f"{printable(prefix + name)}:{line.number}: {line.text}"
                    room -= len(text) + 1
                    if room < 0 or found.matches + line.is_match > config.MAX_SEARCH_MATCHES:
                        found.stop = f"[...truncated at {found.matches} matches; narrow the search]"
                        return found
                    if context and found.lines and previous != (name, line.number - 1):
                        found.lines.append("--")
                    found.lines.append(text)
                    found.matched_files.add(name)
                    found.matches += line.is_match
                    previous = (name, line.number)
            except BinaryFile:
                found.pass_over(name, "binary")
            except OSError:
                found.pass_over(name, "unreadable")
    except OutOfTime:
        found.stop = f"[Search stopped after {seconds:.3g} seconds; narrow or simplify it]"
    return found


def _as_name(literal: str) -> str | None:
    """For a pattern that could be part of a path, such as "util" or "*.toml"."""
    match = re.fullmatch(r"\*?([\w./-]{3,})", literal)
    return match[1] if match else None


def _files(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    name_part: str | None,
    found: Findings,
    deadline: float,
) -> Iterator[File]:
    def pass_over(name: str, is_folder: bool) -> None:
        base = name.rpartition("/")[2]
        if not is_folder:
            if wanted(name):
                found.pass_over(name, "secret" if is_secret_file(str(root / name)) else _IGNORED)
        elif is_secret_folder(base):
            found.pass_over(f"{name}/", "secret")
        elif not os.access(root / name, os.R_OK | os.X_OK):
            found.pass_over(f"{name}/", "unreadable")
        elif base != "__pycache__":  # it holds no text
            found.pass_over(f"{name}/", _IGNORED)

    if start.is_file():
        found.files += 1
        yield start.relative_to(root).as_posix(), str(start)
        return
    for name, entry in walk(root, start, pass_over, _is_ignored_whole(root, start)):
        if time.monotonic() > deadline:
            raise OutOfTime
        if not entry.is_file(follow_symlinks=False):
            if is_link(entry) and (entry.is_dir() or wanted(name)):
                found.pass_over(name, "links")
        elif wanted(name):
            found.files += 1
            if may_be_secret(entry.name) and is_secret_file(entry.path):
                found.pass_over(name, "secret")
                continue
            if name_part and name_part in name:
                found.named_files.append(name)
            yield name, entry.path


def _is_ignored_whole(root: Path, start: Path) -> bool:
    """A folder that is named is searched, even if a rule such as "data/*" hides all of it."""
    if start == root:
        return False
    folder = start.relative_to(root).as_posix()
    rules = IgnoreRules(root)
    if rules.ignores(f"{folder}/any name", is_folder=True):
        return True
    names = (f"{folder}/{entry.name}" for entry in start.iterdir() if entry.name[0] != ".")
    return all(rules.ignores(name, (root / name).is_dir()) for name in names)
