"""Tells what leads elsewhere: a link, and on Windows also a junction or a network path.

Python takes a junction for a folder, so a walk that trusted it would leave the workspace.
"""

import os
import stat
from pathlib import PurePath

HAS_JUNCTIONS = os.name == "nt"
_JUNCTION_TAG = 0xA0000003


def is_link(place: str | os.PathLike[str]) -> bool:
    if isinstance(place, os.DirEntry) and not HAS_JUNCTIONS:
        return place.is_symlink()  # the listing has told us already
    try:
        return stat.S_ISLNK(mode_of(os.lstat(place)))
    except (OSError, ValueError):
        return False


def is_real_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and not (HAS_JUNCTIONS and is_link(entry))


def mode_of(status: os.stat_result) -> int:
    """The mode from os.lstat, in which a junction is a link."""
    if HAS_JUNCTIONS and getattr(status, "st_reparse_tag", 0) == _JUNCTION_TAG:
        return stat.S_IFLNK | stat.S_IMODE(status.st_mode)
    return status.st_mode


def is_on_another_machine(place: PurePath, root: PurePath) -> bool:
    """Ask this first: merely to look at \\\\host\\share, Windows logs in to that host."""
    return place.drive.startswith("\\\\") and place.drive.lower() != root.drive.lower()
