"""Finds lines in the workspace's text files, within a cap and a time limit."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import config
from workspace.files.documents import is_pdf
from workspace.files.pages import open_as_shown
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
MAX_FILES_NAMED = 60  # after the lines of a result that is cut
COUNTING_SECONDS = 2  # spent on counting the matches that do not fit
_IGNORED = "ignored (give one as directory to search it)"
_HIDDEN = "hidden by the user"

IsHidden = Callable[[str, bool], object]  # is given an absolute path, and whether it is a folder


@dataclass
class Findings:
    lines: list[str] = field(default_factory=list)
    shown: int = 0  # matches among `lines`
    counts: Counter[str] = field(default_factory=Counter)  # all matches, by file
    unshown: Counter[str] = field(default_factory=Counter)  # those that are not among `lines`
    stop: str = ""  # why the search ended early
    files: int = 0  # that the glob let through
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # by reason

    def text(self) -> str:
        parts = list(self.lines)
        if self.unshown:
            total = f"at least {self.summary()}" if self.stop else self.summary()
            parts.append(f"[...truncated at {self.shown} of {total}. The rest are in:]")
            parts += _with_counts(self.unshown, MAX_FILES_NAMED)
        return "\n".join(filter(None, [*parts, self.stop])) or NO_MATCHES

    def file_list(self) -> str:
        parts = _with_counts(self.counts, config.MAX_LISTING_ENTRIES)
        return "\n".join(filter(None, [*parts, self.stop])) or NO_MATCHES

    def summary(self) -> str:
        files = counted(len(self.counts), "file")
        matches = counted(self.counts.total(), "match", "matches")
        return f"{matches} in {files}" if self.counts else "no matches"

    def pass_over(self, name: str, reason: str) -> None:
        self.passed_over.setdefault(reason, []).append(name)

    def omissions(self) -> str:
        reasons = [
            f"{reason}: {self._listed(reason, names)}"
            for reason, names in sorted(self.passed_over.items())
        ]
        return f"\n[Not searched, as {'; '.join(reasons)}]" if reasons else ""

    def _listed(self, reason: str, names: list[str]) -> str:
        """The names of a project's pictures would be sent again with every search."""
        if (self.lines or self.counts) and reason in ("binary", "links") and len(names) > 1:
            return f"{len(names)} files"
        return list_names(names, config.MAX_NAMES_IN_A_NOTICE)


def search(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    is_hidden: IsHidden,
    matcher: Matcher,
    masker: Masker,
    seconds: float,
    context: int = 0,
    prefix: str = "",  # for the names that are shown
    most_chars: int | None = None,  # of the lines. With 0, matches are only counted
) -> Findings:
    began = time.monotonic()
    deadline = began + seconds
    found = Findings()
    room = config.MAX_CHARS if most_chars is None else most_chars
    previous = ("", 0)
    files = _files(root, start, wanted, is_hidden, found, deadline)
    is_one_pdf = is_pdf(start)  # a PDF takes too long to read for a search of many files
    if not is_one_pdf:
        files = Candidates(matcher.literals, root).among(files, deadline)
    try:
        for name, path in files:
            shown_name = printable(prefix + name)
            try:
                source = open_as_shown(path, reads_pdf=is_one_pdf)
                around = context if room > 0 else 0
                for line in matching_lines(
                    source, matcher, masker.for_file(name), deadline, around
                ):
                    found.counts.update([shown_name] if line.is_match else [])
                    mark = ":" if line.is_match else "-"
                    text = f"{shown_name}{mark}{line.number}{mark} {line.text}"
                    is_one_too_many = line.is_match and found.shown == config.MAX_SEARCH_MATCHES
                    if room > 0 and (len(text) >= room or is_one_too_many):
                        room = 0
                        deadline = min(deadline, time.monotonic() + COUNTING_SECONDS)
                    if room <= 0:
                        found.unshown.update([shown_name] if line.is_match else [])
                        continue
                    if context and found.lines and previous != (name, line.number - 1):
                        found.lines.append("--")
                    found.lines.append(text)
                    found.shown += line.is_match
                    room -= len(text) + 1
                    previous = (name, line.number)
            except BinaryFile:
                found.pass_over(name, "binary")
            except OSError:
                found.pass_over(name, "unreadable")
    except OutOfTime:
        found.stop = _stopped(min(seconds, deadline - began))
    return found


def find_files(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    is_hidden: IsHidden,
    seconds: float,
    prefix: str = "",
) -> Findings:
    """By their names alone."""
    found = Findings()
    names = []
    try:
        for name, _ in _files(root, start, wanted, is_hidden, found, time.monotonic() + seconds):
            names.append(printable(prefix + name))
    except OutOfTime:
        found.stop = _stopped(seconds)
    found.lines = sorted(names[: config.MAX_LISTING_ENTRIES])
    if rest := names[config.MAX_LISTING_ENTRIES :]:
        folders = Counter(f"{name.rpartition('/')[0] or '.'}/" for name in rest)
        found.lines.append(
            f"[...truncated at {len(found.lines)} of {len(names):,} files. The rest are in:]"
        )
        found.lines += _with_counts(folders, MAX_FILES_NAMED)
    return found


def _stopped(seconds: float) -> str:
    return f"[Search stopped after {seconds:.3g} seconds; narrow or simplify it]"


def _with_counts(counts: Counter[str], most: int) -> list[str]:
    """If not all fit, those with the highest counts."""
    named = dict(counts.most_common(most))
    lines = [f"{name} ({count})" for name, count in sorted(named.items())]
    if len(counts) > most:
        rest = counts.total() - sum(named.values())
        lines.append(f"[...and {len(counts) - most:,} more, with {rest:,} together]")
    return lines


def _files(
    root: Path,
    start: Path,
    wanted: Callable[[str], bool],
    is_hidden: IsHidden,
    found: Findings,
    deadline: float,
) -> Iterator[File]:
    def pass_over(name: str, is_folder: bool) -> None:
        base = name.rpartition("/")[2]
        if is_hidden(str(root / name), is_folder):
            if is_folder or wanted(name):
                found.pass_over(f"{name}/" if is_folder else name, _HIDDEN)
        elif not is_folder:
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
    for name, entry in walk(root, start, pass_over, _is_ignored_whole(root, start), is_hidden):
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
