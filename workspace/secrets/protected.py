"""Which files hold secrets, and where they and the .git folders are."""

import fnmatch
import functools
import os
import re
import time
import unicodedata
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import config
from workspace.file_times import COARSE_TICK_NS
from workspace.walking import WALKING

MAX_PEM_BYTES = 2**16  # read of a .pem file, to see whether it holds a private key
# What editors, file managers and people add to the name of a copy.
_COPY = re.compile(
    r"^copy of |^#|^\.(?=.+\.sw[a-p]$)|[~#. ]+$|(?: - copy| copy(?: \d+)?| ?\(\d+\))(?=\.\w+$|$)"
    r"|[-._](?:bak|backup|bkp?|old|orig|save|saved|copy|prev|tmp|new|rej|sw[a-p]|~?\d[\d_t:-]*)\d*$"
    r"|[-._](?:bak|backup|old|copy)(?=\.\w+$)"
)


class Protected(NamedTuple):
    secrets: list[str]
    git: list[str]


class _Listed(NamedTuple):
    stamp: tuple[int, ...] | None  # None: it changed so lately that a second change could keep it
    subfolders: list[str]
    wanted: list[str]


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


@functools.cache
def _a_word_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    pieces = (re.split(r"\[.*\]|\W", each) for each in (*patterns, "*.pem"))
    return re.compile("|".join(sorted({max(words, key=len) for words in pieces})))


def plain_spelling(name: str) -> str:
    """One spelling for all the names that a Mac's file systems take for the same."""
    if name.isascii():
        return name.lower()
    visible = "".join(each for each in name if unicodedata.category(each) != "Cf")
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", visible).casefold())


def may_be_secret(name: str) -> bool:
    """Quickly rules out most names. Even a copy's name keeps each word of the original's."""
    return _a_word_of(config.SECRET_FILES).search(plain_spelling(name)) is not None


def is_secret_file(path: str) -> bool:
    name = _suspect_name(os.path.basename(path))
    if name and name.endswith(".pem"):  # certificates share this ending, and are public
        return _holds_private_key(path)
    return bool(name) and not os.path.isdir(path)


def _suspect_name(name: str) -> str | None:
    """The name of the secret file that this is, or is a copy of."""
    if not may_be_secret(name):
        return None
    names = [plain_spelling(name)]
    while (original := _COPY.sub("", names[-1])) != names[-1]:
        names.append(original)
    suspect = next(filter(_any_of((*config.SECRET_FILES, "*.pem")).match, names), None)
    return (
        suspect if suspect and not any(map(_any_of(config.NOT_SECRET_FILES).match, names)) else None
    )


def is_secret_folder(name: str) -> bool:
    return plain_spelling(name) in config.SECRET_FOLDERS


def is_secret(root: Path, place: Path) -> bool:
    return any(map(is_secret_folder, place.relative_to(root).parts)) or is_secret_file(str(place))


class ProtectedFinder:
    """Walks the whole workspace, as secrets are usually among the files that git ignores."""

    def __init__(self) -> None:
        self._finder = FileFinder(_may_be_protected)

    def find(self, root: Path) -> Protected:
        suspects, locked = self._finder.find(root)
        found = Protected(locked, [])  # a script could unlock a folder that we cannot look into
        for path in suspects:
            name = os.path.basename(path)
            if name in config.VERSION_CONTROL:
                found.git.append(path)
            elif is_secret_folder(name) or is_secret_file(path):
                found.secrets.append(path)
        return found


def _may_be_protected(entry: os.DirEntry[str]) -> bool:
    if entry.name in config.VERSION_CONTROL or is_secret_folder(entry.name):
        return True
    return not entry.is_dir(follow_symlinks=False) and bool(_suspect_name(entry.name))


class FileFinder:
    """Finds entries at any depth. Asked again, it lists only the folders that have changed."""

    def __init__(
        self, is_wanted: Callable[[os.DirEntry[str]], bool], skipped: Container[str] = ()
    ) -> None:
        self._is_wanted = is_wanted
        self._skipped = skipped
        self._walks: dict[Path, dict[str, _Listed]] = {}  # the latest of each root

    def find(self, root: Path) -> tuple[list[str], list[str]]:
        """The wanted paths, and the folders that we may not list."""
        with WALKING:
            known = self._walks.get(root, {})
            listed = {}
            locked = []
            waiting = [str(root)]
            while waiting:
                folder = waiting.pop()
                try:
                    listed[folder] = self._list(folder, known.get(folder))
                except PermissionError:
                    locked.append(folder)
                except OSError:  # it has gone meanwhile
                    continue
                else:
                    waiting += listed[folder].subfolders
            self._walks[root] = listed
            return [path for each in listed.values() for path in each.wanted], locked

    def _list(self, folder: str, known: _Listed | None) -> _Listed:
        now = time.time_ns()
        # With "/.", a folder that can be listed but not entered is refused too.
        status = os.stat(f"{folder}/.")
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        if known and known.stamp == stamp:
            return known
        subfolders = []
        wanted = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if self._is_wanted(entry):
                    wanted.append(entry.path)
                elif entry.is_dir(follow_symlinks=False) and entry.name not in self._skipped:
                    subfolders.append(entry.path)
        is_at_rest = max(stamp[:2]) < now - COARSE_TICK_NS
        return _Listed(stamp if is_at_rest else None, subfolders, wanted)


def _holds_private_key(path: str) -> bool:
    if not os.path.isfile(path):  # reading a pipe would never end
        return False
    try:
        with open(path, "rb") as file:
            return b"PRIVATE KEY" in file.read(MAX_PEM_BYTES)
    except OSError:
        return True
