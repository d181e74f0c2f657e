"""Turns what differs in generated folders after a command into changes that undo can take back."""

import functools
import stat
from collections.abc import Callable, Iterator

from runs.saved.entries import Change, Entry, permissions
from runs.saved.store import Version
from undo.generated_files import Difference, Seen
from undo.snapshot import Snapshot
from workspace.files.stamps import changed_at

IsClaimed = Callable[[Difference], bool]


class GeneratedChanges:
    def __init__(self, snapshot: Snapshot, since: int, is_watched: bool) -> None:
        """If the command's writes were watched, the look before it was not thorough."""
        self._snapshot = snapshot
        self._since = since
        self._is_watched = is_watched
        self.by_folder: dict[str, list[Change]] = {}
        self.unclaimed: list[str] = []  # the folders in which others changed something

    def collect(self, is_claimed: IsClaimed) -> None:
        for folder, differences in self._snapshot.in_generated.items():
            for difference in filter(self._is_news, differences):
                if is_claimed(difference):
                    if changes := list(self._changes(difference)):
                        self.by_folder.setdefault(folder, []).extend(changes)
                elif folder not in self.unclaimed:
                    self.unclaimed.append(folder)

    def _is_news(self, difference: Difference) -> bool:
        path, old, new = difference
        if path in self._snapshot.written:  # the snapshot itself follows those
            return False
        if not (old and new and _is_file(old) and old.stamp.inode == new.stamp.inode):
            return True
        is_overwritten = new.stamp.inode in self._snapshot.generated.overwritten
        if not self._is_watched or is_overwritten or old.stamp.mode != new.stamp.mode:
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
        if not self._is_watched:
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
