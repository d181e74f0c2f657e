"""Works out what one side must become to have the other's changes too. It changes nothing."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import config
from runs.saved.entries import Entry, folders_above
from workspace.generated import fits
from worktrees.base import FOLDER, UNREADABLE, Base, Side
from worktrees.text_merge import merge_text

MAX_RENAME_CANDIDATES = 1000  # with more new files, only an unchanged file is seen to have moved
_SAME_FILE_SHARE = 0.5  # of its lines, by which a new file is taken for a deleted one, as in git


class Wanted(NamedTuple):
    entry: Entry | None
    data: bytes | None = None  # None: the source has this file, at this path


@dataclass
class Outcome:
    steps: dict[str, Wanted] = field(default_factory=dict)  # for the target
    settled: dict[str, Entry | None] = field(default_factory=dict)  # the source's changes, as taken
    conflicts: dict[str, str] = field(default_factory=dict)  # path: how. Its step has markers
    ignored: list[str] = field(default_factory=list)  # changes that stay where they are


def three_way(base: Base, source: Side, target: Side) -> Outcome:
    return _ThreeWay(base, source, target).outcome()


def is_by_product(side: Side, path: str) -> bool:
    """Such as a log or an object file, which nobody would miss."""
    return fits(path.rpartition("/")[2], config.BUILD_FILES) and side.ignores(path)


class _ThreeWay:
    def __init__(self, base: Base, source: Side, target: Side) -> None:
        self._base = base
        self._source = source
        self._target = target
        self._is_merge = source.top == base.copy.top
        self._theirs = base.changes_in(source)
        self._ours = base.changes_in(target)
        self._result = Outcome()
        self._renames: set[str] = set()  # the new paths that have been matched with old ones

    def outcome(self) -> Outcome:
        result = self._result
        for path, entry in self._theirs.items():
            if is_by_product(self._source, path):
                continue
            if entry != self._target.files.get(path) and self._stays(path):
                result.ignored += [] if FOLDER in (entry, self._base.files.get(path)) else [path]
                continue
            result.settled[path] = entry
            if path not in result.steps:  # or it was the other half of a rename
                self._settle(path)
        self._fit_folders()
        for path in list(filter(self._is_ignored, result.conflicts)):
            result.ignored.append(path)
            for of_paths in (result.conflicts, result.steps, result.settled):
                of_paths.pop(path, None)
        result.steps = {
            path: wanted
            for path, wanted in sorted(result.steps.items())
            if wanted.entry != self._target.files.get(path)
        }
        return result

    def _is_ignored(self, path: str) -> bool:
        """A new rule of one side does not hold for a file that the other side has."""
        target = self._target
        return self._source.ignores(path) and (path not in target.files or target.ignores(path))

    def _stays(self, path: str) -> bool:
        """Of ignored files only text crosses, so a test's database never replaces the real one."""
        if not self._is_ignored(path):
            return False
        entry = self._source.files.get(path)
        return entry is None or entry.kind != "file" or self._source.read(path) is None

    def _settle(self, path: str) -> None:
        old = self._base.files.get(path)
        theirs = self._source.files.get(path)
        ours = self._target.files.get(path)
        result = self._result
        if UNREADABLE in (theirs, ours):
            result.conflicts[path] = "it cannot be read"
        elif ours in (old, theirs):
            result.steps[path] = Wanted(theirs)
        elif theirs and ours and theirs.kind == ours.kind == "file":
            self._merge_file(path, old=path, theirs=path, ours=path)
        elif theirs and ours:
            result.conflicts[path] = "both sides changed it"
        elif theirs is None and (new := self._renamed(path, self._source, self._theirs)):
            result.steps[path] = Wanted(None)
            self._merge_file(new, old=path, theirs=new, ours=path)
        elif ours is None and (new := self._renamed(path, self._target, self._ours)):
            self._merge_file(new, old=path, theirs=path, ours=new)
        else:
            deleter = "the copy" if (theirs is None) == self._is_merge else "the project"
            result.conflicts[path] = f"{deleter} deleted it, and the other side changed it"

    def _merge_file(self, path: str, old: str, theirs: str, ours: str) -> None:
        """The others are its paths in the base, the source and the target."""
        before = self._base.files.get(old)
        their_entry = self._source.files[theirs]
        our_entry = self._target.files[ours]
        mode = our_entry.mode if before and their_entry.mode == before.mode else their_entry.mode
        result = self._result
        if path == theirs == ours and before and our_entry.data in (before.data, their_entry.data):
            result.steps[path] = Wanted(their_entry._replace(mode=mode))
            return
        if path == theirs == ours and their_entry.data == (before or our_entry).data:
            result.steps[path] = Wanted(our_entry._replace(mode=mode))
            return
        was_a_file = before is not None and before.kind == "file"
        old_text = self._base.read(old) if was_a_file else b""
        their_text = self._source.read(theirs)
        our_text = self._target.read(ours)
        if old_text is None or their_text is None or our_text is None:
            result.conflicts[path] = "both sides changed it, and it is binary or large"
            return
        in_copy, in_project = (their_text, our_text) if self._is_merge else (our_text, their_text)
        merged = merge_text(old_text, in_copy, in_project, self._base.copy.project)
        entry = Entry("file", mode, hashlib.sha256(merged.data).hexdigest())
        result.steps[path] = Wanted(entry, merged.data)
        if merged.has_conflicts:
            result.conflicts[path] = "both sides changed the same lines"

    def _renamed(self, path: str, side: Side, changes: dict[str, Entry | None]) -> str | None:
        """The new text file to which that side has moved this one, if there is one."""
        other = self._target if side is self._source else self._source
        if (old := self._base.read(path)) is None or other.read(path) is None or not old.strip():
            return None
        taken = (self._base.files, other.files, self._renames)
        new_files = [
            new
            for new, entry in changes.items()
            if entry and entry.kind == "file" and not any(new in each for each in taken)
        ]
        unchanged = [
            new for new in new_files if side.files[new].data == self._base.files[path].data
        ]
        candidates = unchanged or (new_files if len(new_files) <= MAX_RENAME_CANDIDATES else [])
        shares = {new: _common_share(old, side.read(new) or b"") for new in candidates}
        name = path.rpartition("/")[2]
        best = max(shares, key=lambda new: (shares[new], new.endswith(f"/{name}")), default=None)
        if best is None or shares[best] < _SAME_FILE_SHARE:
            return None
        self._renames.add(best)
        return best

    def _fit_folders(self) -> None:
        """A folder stays while it holds anything, and nothing is written through a link."""
        result = self._result
        steps = result.steps
        final = self._target.files | {path: wanted.entry for path, wanted in steps.items()}
        staying = [p for p, entry in final.items() if entry and p not in steps]
        staying += [*self._target.generated, *(f"{p}/.git" for p in self._target.repositories)]
        occupied = {folder for path in staying for folder in folders_above(path)}
        for path in [path for path in steps if path in occupied]:
            if self._target.files.get(path) == FOLDER and steps[path].entry != FOLDER:
                if steps.pop(path).entry:
                    result.conflicts[path] = "it is a folder on one side, and a file on the other"
                final[path] = FOLDER
        for path in [path for path, wanted in steps.items() if wanted.entry]:
            above = [folder for folder in folders_above(path) if folder]
            if blocking := [each for each in above if final.get(each) not in (None, FOLDER)]:
                del steps[path]
                result.conflicts[blocking[0]] = (
                    "it is a folder on one side, and a file on the other"
                )
            else:
                steps.update((each, Wanted(FOLDER)) for each in above if not final.get(each))


def _common_share(one: bytes, other: bytes) -> float:
    first = set(one.splitlines())
    second = set(other.splitlines())
    return sum(map(len, first & second)) / max(sum(map(len, first)), sum(map(len, second)), 1)
