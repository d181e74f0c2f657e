"""Decides which folders a snapshot looks into."""

import os
from pathlib import Path

import config
from workspace.ignore import IgnoreRules, read_rules
from workspace.undo.entries import GENERATED, Entry, folders_above, uncovered
from workspace.undo.generated import VERSION_CONTROL, count_entries, is_generated

# Runs of format 1 say this of every ignored path. Now it marks only .git and its kin.
UNWATCHED = uncovered("ignored")
SHUT, CROWDED = uncovered("unreadable folder"), uncovered("too many files")
_ANY_NAME = "a name that no rule mentions"


class Coverage:
    """It goes by each .gitignore as it first was, so that no edit to one hides files from undo."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # The rules see later pins through this dict. They would not keep an empty one.
        self._pinned: dict[str, list[str]] = {".git": []}
        self._rules = IgnoreRules(root, self._pinned)
        self._present_rules: IgnoreRules | None = None
        self._ignored_sizes: dict[str, int] = {}  # the outermost ignored folders that are covered

    def pin_rules(self, folder: str, lines: list[str] | None = None) -> None:
        """Without `lines`, the folder's .gitignore is read now."""
        if folder not in self._pinned:
            place = self._root / folder / ".gitignore"
            self._pinned[folder] = read_rules(place) if lines is None else lines

    def begin_look(self, after_command: bool) -> None:
        # What a command has just made may go by new rules too: there is nothing old in it to lose.
        self._present_rules = IgnoreRules(self._root) if after_command else None

    def recall(self, entries: dict[str, Entry]) -> None:
        """Learn which folders are ignored, for a snapshot that was loaded and not taken."""
        for path in sorted(path for path, entry in entries.items() if entry.kind == "folder"):
            if self.outermost_ignored(path, True) == path:
                place = f"{self._root}/{path}"
                self._ignored_sizes[path] = count_entries(place, config.MAX_SNAPSHOT_FILES)

    @property
    def most_entries(self) -> int:
        return config.MAX_SNAPSHOT_FILES + sum(self._ignored_sizes.values())

    def outermost_ignored(self, path: str, is_folder: bool) -> str | None:
        """The ignored folder that holds the path, or else the path itself if it is ignored."""
        if self._ignored_sizes:
            for folder in folders_above(path):
                if folder in self._ignored_sizes:
                    return folder
        return path if self._rules.ignores(path, is_folder) else None

    def stand_in_for(self, folder: str) -> Entry | None:
        """The entry that stands for a new folder and all in it, or None to look inside."""
        place, (parent, _, name) = f"{self._root}/{folder}", folder.rpartition("/")
        if name in VERSION_CONTROL:  # undoing half of a repository would ruin it
            return UNWATCHED
        is_ignored = self._rules.ignores(folder, True)
        is_singled_out = self._is_singled_out(folder, parent, name)
        if is_generated(place, is_singled_out) and not self._holds_tracked_work(folder):
            return GENERATED
        # If a command unlocked it later, its old files would look like new ones.
        if not self._present_rules and not os.access(place, os.R_OK | os.X_OK):
            return SHUT
        if is_ignored and self.outermost_ignored(folder, True) == folder:
            self._ignored_sizes.pop(folder, None)
            room = config.MAX_SNAPSHOT_FILES - sum(self._ignored_sizes.values())
            if (size := count_entries(place, room)) > room:
                return CROWDED
            self._ignored_sizes[folder] = size
        return None

    def _holds_tracked_work(self, folder: str) -> bool:
        """A .gitkeep or a .gitignore is tracked only to keep its folder there."""
        paths = self._rules.tracked_below(folder)
        return any("/.git" not in path and os.path.isfile(self._root / path) for path in paths)

    def _is_singled_out(self, folder: str, parent: str, name: str) -> bool:
        """Whether a rule ignores this very folder. `data/*` says nothing about data/target/."""
        sibling = f"{parent}/{_ANY_NAME}" if parent else _ANY_NAME
        for rules in filter(None, (self._rules, self._present_rules)):
            if rules.ignores(folder, True) and (
                name in config.SKIPPED_FOLDERS or not rules.ignores(sibling, True)
            ):
                return True
        return False
