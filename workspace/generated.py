"""Recognises folders of build output and dependencies, and compares folders by their times."""

import contextlib
import fnmatch
import hashlib
import os
import stat
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import config
from workspace.files.stamps import Stamp, changed_between, list_folder, stamp_of
from workspace.links import is_link, is_real_folder

BYTECODE = "__pycache__"
_LOCK_FILES = (
    "*.lock",
    "*.lockb",
    "*[-.]lock.*",
    "*shrinkwrap.json",
    "requirements*.txt",
    "go.sum",
)


class Listed(NamedTuple):
    digest: int  # of the names and inodes in a folder
    inodes: Sequence[int]


Listings = dict[str, Listed]


def fits(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_generated(place: str, is_ignored: bool) -> bool:
    """One sign is not enough: `build/` can hold sources, and an ignored folder can hold data."""
    name = os.path.basename(place)
    is_named = fits(name, config.DEPENDENCY_FOLDERS + config.BUILD_FOLDERS)
    if is_named and is_ignored:
        return True
    if (is_named or is_ignored) and _holds(place, config.BUILD_MARKERS):
        return True
    return (is_named or is_ignored or "env" in name) and _holds(place, config.DEPENDENCY_MARKERS)


def is_cache(path: str) -> bool:
    """Caches of tools, such as .pytest_cache. They hold neither sources nor code that runs."""
    name = path.rpartition("/")[2]
    is_other = name in config.VERSION_CONTROL or fits(name, config.DEPENDENCY_FOLDERS)
    return name in config.SKIPPED_FOLDERS and not is_other


def holds_dependencies(place: str) -> bool:
    named = fits(os.path.basename(place), config.DEPENDENCY_FOLDERS)
    return named or _holds(place, config.DEPENDENCY_MARKERS)


def is_rebuilt_unaided(place: Path) -> bool:
    """A cache, or dependencies with a lock file beside them or in a folder above."""
    if is_cache(place.name) or place.name == BYTECODE:
        return True
    if not holds_dependencies(str(place)):
        return False
    for folder in place.parents:
        with contextlib.suppress(OSError):
            names = os.listdir(folder)
            if any(fits(name, _LOCK_FILES) for name in names):
                return True
            if ".git" in names:
                break
    return False


def fingerprint(root: Path, folder: str) -> str:
    """Changes with any file inside. It stays the same when the folder is moved away and back."""
    rows = [
        (path, stamp.mode) if stat.S_ISDIR(stamp.mode) else (path, *stamp[:3])
        for path, stamp in _walk(root, folder)
    ]
    return hashlib.sha256(ascii([folder, *sorted(rows)]).encode()).hexdigest()


def files_below(root: Path, folder: str) -> Iterator[str]:
    return (path for path, stamp in _walk(root, folder) if not stat.S_ISDIR(stamp.mode))


def note_listings(root: Path, folder: str, listings: Listings) -> None:
    waiting = [folder]
    while waiting:
        waiting += _note_listing(root, waiting.pop(), listings)


def _note_listing(root: Path, folder: str, listings: Listings) -> list[str]:
    """Returns its subfolders."""
    try:
        entries = [] if is_link(root / folder) else list(os.scandir(root / folder))
        found = frozenset((entry.name, entry.inode()) for entry in entries)
        inodes = array("Q", sorted(inode % 2**64 for _, inode in found))
        listings[folder] = Listed(hash(found), inodes)
    except OSError:
        listings.pop(folder, None)
        return []
    return [f"{folder}/{entry.name}" for entry in entries if is_real_folder(entry)]


def touched(root: Path, folder: str, since: int, until: float, listings: Listings) -> list[str]:
    """The paths at or below `folder` that changed in that time, by ctime, which none can set.

    A folder is listed, with a "/", only if no path in it is: then something was removed from it,
    or it was moved here. `listings` tells that from a scratch file that came and went.
    """
    try:
        found = [(folder, stamp_of(os.lstat(root / folder)))]
    except OSError:
        return []
    found = [row for row in [*found, *_walk(root, folder)] if changed_between(row[1], since, until)]
    before = {path: listings.get(path) for path, stamp in found if stat.S_ISDIR(stamp.mode)}
    for path in before:
        _note_listing(root, path, listings)
    found = [(p, stamp) for p, stamp in found if not before.get(p) or before[p] != listings.get(p)]
    parents = {path.rpartition("/")[0] for path, _ in found}
    return sorted(p + "/" * stat.S_ISDIR(stamp.mode) for p, stamp in found if p not in parents)


def _holds(place: str, markers: tuple[str, ...]) -> bool:
    return any(os.path.lexists(f"{place}/{marker}") for marker in markers)


def _walk(root: Path, folder: str) -> Iterator[tuple[str, Stamp]]:
    waiting = [] if is_link(root / folder) else [f"{folder}/"]
    while waiting:
        prefix = waiting.pop()
        try:
            listing = list_folder(f"{root}/{prefix}")
        except OSError:
            continue
        for name, fields in listing:
            yield prefix + name, Stamp._make(fields)
            if stat.S_ISDIR(fields[0]):
                waiting.append(f"{prefix}{name}/")
