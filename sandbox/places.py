"""Compares the places that are opened to commands, and follows the links that lead to them."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import config
from workspace.secrets.protected import plain_spelling

# Many programs keep private data in these, so none is opened as a whole.
SHARED_FOLDERS = (
    ".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", ".m2", ".gradle",
    "Documents", "Desktop", "Downloads", "/etc", "/home", "/opt", "/run", "/tmp", "/usr",
    "/usr/local", "/var", "/proc", "/sys", "/dev",
    "Library", "Library/Application Support", "Library/Caches", "Library/Preferences", "/Library",
    "/Applications", "/Users", "/Volumes", "/System", "/System/Volumes", "/System/Volumes/Data",
    "/private", "/opt/homebrew",
)  # fmt: skip


def is_within(path: str | Path, folders: Iterable[str | Path]) -> bool:
    starts = [f"{folder}".rstrip(os.sep) + os.sep for folder in folders]
    if sys.platform == "darwin":  # realpath() keeps the case in which a name was typed
        return plain_spelling(f"{path}{os.sep}").startswith(tuple(map(plain_spelling, starts)))
    return f"{path}{os.sep}".startswith(tuple(starts))


def is_too_wide(path: str | Path) -> bool:
    """Whether opening it would open the home folder, or one that many programs share."""
    real = os.path.realpath(path)
    home = os.path.realpath(os.path.expanduser("~"))
    shared = [os.path.normpath(os.path.join(home, name)) for name in SHARED_FOLDERS]
    if is_within(home, [real]) or real in shared:
        return True
    # One folder can have several real paths: on a Mac, /private/tmp, or any in another case.
    if not os.path.isdir(real):
        return False
    status = os.stat(real)
    return any(_is_same(status, each) for each in (home, *map(str, Path(home).parents), *shared))


def _is_same(status: os.stat_result, path: str) -> bool:
    try:
        return os.path.samestat(status, os.stat(path))
    except OSError:
        return False


def follow_links(path: str) -> tuple[str, dict[str, str]]:
    """Return the real place of an absolute path, and each link on the way with its target."""
    links: dict[str, str] = {}
    real = os.sep
    waiting = path.split(os.sep)[::-1]
    followed = 0
    while waiting:
        step = os.path.normpath(os.path.join(real, waiting.pop()))
        if followed < config.MAX_LINKS_FOLLOWED and os.path.islink(step):
            links[step] = os.readlink(step)
            followed += 1
            waiting += links[step].split(os.sep)[::-1]
            real = os.sep if os.path.isabs(links[step]) else real
        else:
            real = step
    return real, links


def can_be_redirected(path: str, writable: Iterable[str | Path]) -> bool:
    """Whether a command could change where this path leads."""
    real, links = follow_links(path)
    places = list(writable)
    return any(is_within(step, places) for step in (real, *links))


def real_paths(paths: Iterable[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths]
