"""Decides which files a snapshot copies. The others are kept by a hard link, where that works."""

import math
from collections import Counter
from pathlib import Path

import config
from runs.saved.entries import TOO_LARGE, Entry, folders_above, read_entry, uncovered
from runs.saved.store import Store
from undo.coverage import Coverage

_SMALL_BYTES = 2**16
_LEFT_OUT = uncovered("too many files to copy")


class CopyBudget:
    def __init__(self, root: Path, coverage: Coverage) -> None:
        self._root, self._coverage = root, coverage
        self._sizes: dict[str, int] = {}  # of the files that are copied
        self._ignored: set[str] = set()
        self._spent: Counter[bool] = Counter()  # by whether the files are ignored

    def in_order(self, sizes: dict[str, int]) -> list[str]:
        """Sources go before ignored files, and small before large, so that the most are copied."""
        for path in sizes:
            self.release(path)
        # It takes time to ask the rules, so only where the answer could matter.
        is_tight = self._is_crowded(len(sizes)) or self._spent.total() + sum(sizes.values()) > min(
            config.MAX_IGNORED_COPY_BYTES, config.MAX_SNAPSHOT_BYTES
        )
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
        if self._is_crowded(1) and not after_command:  # undo could not remove a new one
            return _LEFT_OUT
        room = config.MAX_SNAPSHOT_BYTES - self._spent.total()
        may_copy = size <= min(config.MAX_UNDO_FILE_BYTES, room)
        is_bulk = path in self._ignored and self._spent[True] + size > config.MAX_IGNORED_COPY_BYTES
        if is_bulk or not may_copy:
            entry = read_entry(self._root, path, store, by_link=True)
            if entry != TOO_LARGE or not may_copy:
                return entry
        self.spend(path, size)
        return read_entry(self._root, path, store, unlock=after_command)

    def spend(self, path: str, size: int) -> None:
        self._sizes[path] = size
        self._spent[path in self._ignored] += size

    def release(self, path: str) -> None:
        if path in self._sizes:
            self._spent[path in self._ignored] -= self._sizes.pop(path)
