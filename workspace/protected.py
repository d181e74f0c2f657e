"""Which files hold secrets, and where they and the .git folders are."""

import fnmatch
import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import config

_PEM_BYTES = 2**16


@dataclass
class Protected:
    secrets: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def is_secret_file(path: str) -> bool:
    name = os.path.basename(path).lower().rstrip(". ")
    if name.endswith(".pem"):  # certificates share this ending, and are public
        return _holds_private_key(path)
    return bool(
        _any_of(config.SECRET_FILES).match(name)
        and not _any_of(config.NOT_SECRET_FILES).match(name)
        and not os.path.isdir(path)
    )


def is_secret_folder(name: str) -> bool:
    return name.lower() in config.SECRET_FOLDERS


def is_secret(root: Path, place: Path) -> bool:
    return any(map(is_secret_folder, place.relative_to(root).parts)) or is_secret_file(str(place))


def find_protected(root: Path) -> Protected:
    """Walk the whole workspace: secrets are usually among the files that git ignores."""
    found = Protected()
    folders = [str(root)]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except PermissionError:
            found.secrets.append(folder)  # a script could unlock it, and we cannot look inside
            continue
        except OSError:
            continue
        for entry in entries:
            if entry.name == ".git":
                found.git.append(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                (found.secrets if is_secret_folder(entry.name) else folders).append(entry.path)
            elif is_secret_file(entry.path):
                found.secrets.append(entry.path)
    return found


def _holds_private_key(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return b"PRIVATE KEY" in file.read(_PEM_BYTES)
    except OSError:
        return True
