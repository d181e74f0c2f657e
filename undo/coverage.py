"""What a snapshot covers: which folders it looks into, and which files it copies."""

import math
import os
from collections import Counter
from pathlib import Path

import config
from runs.saved.entries import GENERATED, Entry, folders_above, read_entry, uncovered
from runs.saved.store import Store
from workspace.generated import is_cache, is_generated
from workspace.ignore import IgnoreRules, read_rules
from workspace.repository import is_git_folder

UNWATCHED = uncovered("ignored")  # .git and its kin
UNREADABLE = uncovered("unreadable folder")
TOO_MANY_FILES = uncovered("too many files")
_SMALL_BYTES = 2**16
_ANY_NAME = "a name that no rule mentions"


class Coverage:
    """Uses each .gitignore as it first was: if the model adds a file to one, undo still works."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # The rules see later pins through this dict. They would not keep an empty one.
        self._pinned: dict[str, list[str]] = {".git": []}
        self._rules = IgnoreRules(root, self._pinned)
        self._present_rules: IgnoreRules | None = None
        self._outermost: dict[str, str | None] = {"": None}  # outermost_ignored(), by folder

    def pin_rules(self, folder: str, lines: list[str] | None = None) -> None:
        """Without `lines`, the folder's .gitignore is read now."""
        if folder not in self._pinned:
            place = self._root / folder / ".gitignore"
            self._pinned[folder] = read_rules(place) if lines is None else lines

    def begin_look(self, after_command: bool) -> None:
        # What a command has just made may go by new rules too: there is nothing old in it to lose.
        self._present_rules = IgnoreRules(self._root) if after_command else None

    def outermost_ignored(self, path: str, is_folder: bool) -> str | None:
        """The ignored folder that holds the path, or else the path itself if it is ignored."""
        parent = path.rpartition("/")[0]
        if parent not in self._outermost:
            for folder in reversed(list(folders_above(path))):
                if folder not in self._outermost:
                    self._outermost[folder] = self.outermost_ignored(folder, True)
        return self._outermost[parent] or (path if self._rules.ignores(path, is_folder) else None)

    def placeholder_for(self, folder: str) -> Entry | None:
        """The entry that stands for a new folder and all in it, or None to look inside."""
        place = f"{self._root}/{folder}"
        parent, _, name = folder.rpartition("/")
        if name in config.VERSION_CONTROL or is_git_folder(Path(place), self._root):
            return UNWATCHED  # undoing half of a repository would ruin it
        is_ignored = self._is_ignored_by_name(folder, parent, name)
        if (is_cache(name) or is_generated(place, is_ignored)) and not self._holds_tracked_work(
            folder
        ):
            return GENERATED
        # If a command unlocked it later, its old files would look like new ones.
        if not self._present_rules and not os.access(place, os.R_OK | os.X_OK):
            return UNREADABLE
        return None

    def _holds_tracked_work(self, folder: str) -> bool:
        """A .gitkeep or a .gitignore is tracked only to keep its folder there."""
        paths = self._rules.tracked_below(folder)
        return any("/.git" not in path and os.path.isfile(self._root / path) for path in paths)

    def _is_ignored_by_name(self, folder: str, parent: str, name: str) -> bool:
        """Whether a rule ignores this very folder. `data/*` says nothing about data/target/."""
        sibling = f"{parent}/{_ANY_NAME}" if parent else _ANY_NAME
        for rules in filter(None, (self._rules, self._present_rules)):
            if rules.ignores(folder, True) and (
                name in config.SKIPPED_FOLDERS or not rules.ignores(sibling, True)
            ):
                return True
        return False


class CopyBudget:
    """Decides which files are copied. The others are left to holder.py."""

    def __init__(self, root: Path, coverage: Coverage) -> None:
        self._root = root
        self._coverage = coverage
        self._sizes: dict[str, int] = {}  # of the files that are copied
        self._ignored: set[str] = set()
        self._spent: Counter[bool] = Counter()  # by whether the files are ignored

    def in_order(self, sizes: dict[str, int]) -> list[str]:
        """Sources go before ignored files, and small before large, so that the most are copied."""
        for path in sizes:
            self.release(path)
        # It takes time to ask the rules, so only where the answer could matter.
        smallest_limit = min(config.MAX_IGNORED_COPY_BYTES, config.MAX_SNAPSHOT_BYTES)
        total = self._spent.total() + sum(sizes.values())
        is_tight = self._is_crowded(len(sizes)) or total > smallest_limit
        self._ignored.update(
            path
            for path, size in sizes.items()
            if (is_tight or size > _SMALL_BYTES) and self._coverage.outermost_ignored(path, False)
        )
        if not self._is_crowded(len(sizes)):
            return sorted(sizes, key=lambda path: (path in self._ignored, sizes[path]))
        # Bulk data lies behind large folders, and sources seldom do. So their sizes are multiplied.
        folders = {folder for path in sizes for folder in folders_above(path)}
        entries = Counter(path.rpartition("/")[0] for path in (*sizes, *folders))
        bulk = {f: math.prod(entries[each] for each in {f, *folders_above(f)}) for f in folders}
        return sorted(
            sizes, key=lambda path: (path in self._ignored, bulk[path.rpartition("/")[0]])
        )

    def _is_crowded(self, more: int) -> bool:
        return len(self._sizes) + more > config.MAX_SNAPSHOT_FILES

    def keep(self, path: str, size: int, store: Store, after_command: bool) -> Entry | None:
        room = config.MAX_SNAPSHOT_BYTES - self._spent.total()
        is_bulk = path in self._ignored and self._spent[True] + size > config.MAX_IGNORED_COPY_BYTES
        if is_bulk or self._is_crowded(1) or size > min(config.MAX_UNDO_FILE_BYTES, room):
            return read_entry(self._root, path, Store(store.folder, dry=True), by_link=True)
        self.spend(path, size)
        return read_entry(self._root, path, store, unlock=after_command)

    def spend(self, path: str, size: int) -> None:
        self._sizes[path] = size
        self._spent[path in self._ignored] += size

    def release(self, path: str) -> None:
        if path in self._sizes:
            self._spent[path in self._ignored] -= self._sizes.pop(path)
