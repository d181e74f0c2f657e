"""Turns what differs in generated folders after a command into changes that undo can take back."""

import functools
import stat
from collections.abc import Callable, Iterator

from runs.saved.entries import Change, Entry, permissions
from runs.saved.store import Version
from undo.generated_files import Difference, Seen
from undo.snapshot import Snapshot
from workspace.files.stamps import changed_at
from workspace.generated import holds_dependencies
from workspace.installed_code import can_run_later

IsClaimed = Callable[[Difference], bool]


class GeneratedChanges:
    def __init__(self, snapshot: Snapshot, since: int, was_look_quick: bool) -> None:
        """If the look before the command was quick, it has missed the person's writes in place."""
        self._snapshot = snapshot
        self._since = since
        self._was_look_quick = was_look_quick
        self.by_folder: dict[str, list[Change]] = {}
        self.unclaimed: dict[str, list[Difference]] = {}  # what others changed, by folder

    def collect(self, is_claimed: IsClaimed) -> None:
        for folder, differences in self._snapshot.in_generated.items():
            for difference in filter(self._is_news, differences):
                if is_claimed(difference):
                    if changes := list(self._changes(difference)):
                        self.by_folder.setdefault(folder, []).extend(changes)
                elif not _has_only_a_new_status(difference):
                    self.unclaimed.setdefault(folder, []).append(difference)

    def _is_news(self, difference: Difference) -> bool:
        path, old, new = difference
        if path in self._snapshot.written:  # the snapshot itself follows those
            return False
        if not (old and new and _is_file(old) and old.stamp.inode == new.stamp.inode):
            return True
        is_overwritten = new.stamp.inode in self._snapshot.generated.overwritten
        if not self._was_look_quick or is_overwritten or old.stamp.mode != new.stamp.mode:
            return changed_at(new.stamp) >= self._since or old.stamp[:3] != new.stamp[:3]
        return new.stamp.modified >= self._since and old.stamp[:3] != new.stamp[:3]

    def _changes(self, difference: Difference) -> Iterator[Change]:
        path, old, new = difference
        before = _entry(old)
        after = _entry(new)
        change = Change(path, before, after)
        if old and before and _is_file(old):
            version = self._version_at_the_start(old, new)
            change = self._snapshot.kept(path, before._replace(data=version.name), version, after)
        if new and _is_file(new) and new.stamp.modified >= self._since:
            self._snapshot.holder.passing.add(Version.of(new.stamp))
        if change.before != change.after:
            yield change

    def _version_at_the_start(self, old: Seen, new: Seen | None) -> Version:
        """The person may have written to the file since it was last seen."""
        seen = Version.of(old.stamp)
        if not self._was_look_quick:
            return seen
        linked = self._snapshot.holder.linked_version(seen.inode)
        if linked == seen:
            return seen
        versions = list(self._copied_versions.get(seen.inode, ()))
        is_the_commands = seen.inode in self._snapshot.generated.overwritten
        if linked and not is_the_commands and not (new and linked == Version.of(new.stamp)):
            versions.append(linked)
        later = [each for each in versions if seen.modified < each.modified < self._since]
        return max(later, key=lambda each: each.modified, default=seen)

    @functools.cached_property
    def _copied_versions(self) -> dict[int, list[Version]]:
        return self._snapshot.holder.copied_versions()


def changed_code(snapshot: Snapshot, since: int) -> dict[str, list[str]]:
    """Look at every file, and return the dependencies that were written in place since then."""

    def is_rewritten(difference: Difference) -> bool:
        _, old, new = difference
        if not (old and new) or old.stamp.inode != new.stamp.inode:
            return False
        return changed_at(new.stamp) >= since and not _has_only_a_new_status(difference)

    found = snapshot.generated.refresh(snapshot.generated.tops, None, True, lambda: None)
    rewritten = {folder: list(filter(is_rewritten, each)) for folder, each in found.items()}
    return code_among(snapshot, rewritten)


def code_among(snapshot: Snapshot, found: dict[str, list[Difference]]) -> dict[str, list[str]]:
    """By folder of dependencies: the new or changed files that can run later."""
    root = snapshot.root
    code = {}
    for folder, differences in found.items():
        if holds_dependencies(f"{root}/{folder}"):
            files = (path for path, _, new in differences if new and not _is_folder(new))
            code[folder] = sorted(
                path for path in files if path not in snapshot.written and can_run_later(root, path)
            )
    return {folder: paths for folder, paths in code.items() if paths}


def _has_only_a_new_status(difference: Difference) -> bool:
    _, old, new = difference
    if not (old and new):
        return False
    return old.stamp[:3] == new.stamp[:3] and old.stamp.inode == new.stamp.inode


def _is_folder(seen: Seen) -> bool:
    return stat.S_ISDIR(seen.stamp.mode)


def _is_file(seen: Seen) -> bool:
    return stat.S_ISREG(seen.stamp.mode)


def _entry(seen: Seen | None) -> Entry | None:
    """A socket or a pipe counts as nothing."""
    if seen is None:
        return None
    mode = seen.stamp.mode
    if stat.S_ISREG(mode):
        return Entry("file", permissions(mode), Version.of(seen.stamp).name)
    if stat.S_ISDIR(mode):
        return Entry("folder", permissions(mode), "")
    return Entry("link", 0, seen.target) if stat.S_ISLNK(mode) else None
