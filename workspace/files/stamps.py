"""A stamp is a file's size, times and inode. While it stays the same, so does the content."""

import operator
import os
import struct
import sys
from typing import NamedTuple

from workspace import links
from workspace.file_times import COARSE_TICK_NS, TICK_NS


class Stamp(NamedTuple):
    mode: int
    size: int
    modified: int  # in nanoseconds, as is `status_changed`
    status_changed: int
    inode: int


# The stamps in a listing are plain tuples, which are quicker to make, and most are only compared.
Listing = list[tuple[str, tuple[int, ...]]]

_fields_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_with_link_count = operator.attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino", "st_nlink"
)
_SECOND_NS = 1_000_000_000


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(links.mode_of(status), *_fields_of(status)[1:])


def list_folder(folder: str, counts_links: bool = False) -> Listing:
    """With `counts_links`, each stamp is followed by the number of the file's names."""
    fields_of = _with_link_count if counts_links else _fields_of
    # Through a descriptor, the kernel does not walk the whole path again for each file.
    descriptor = os.open(folder, os.O_RDONLY) if os.scandir in os.supports_fd else None
    listing: Listing = []
    try:
        with os.scandir(folder if descriptor is None else descriptor) as entries:
            for entry in entries:
                try:
                    if links.HAS_JUNCTIONS:  # Windows, whose listings also lack the inodes
                        status = os.lstat(entry)
                        listing.append(
                            (entry.name, (links.mode_of(status), *fields_of(status)[1:]))
                        )
                    else:
                        listing.append((entry.name, fields_of(entry.stat(follow_symlinks=False))))
                except FileNotFoundError:
                    continue
    finally:
        if descriptor is not None:
            os.close(descriptor)
    return listing


def changed_at(stamp: Stamp) -> int:
    if os.name == "nt":  # where status_changed is the time of creation
        return max(stamp.modified, stamp.status_changed)
    return stamp.status_changed


def is_racy(stamp: Stamp, taken: int) -> bool:
    """Whether the file changed so recently that a second change could leave the same stamp."""
    tick = TICK_NS if changed_at(stamp) % _SECOND_NS else COARSE_TICK_NS
    return changed_at(stamp) > taken - tick


def changed_between(stamp: Stamp, since: int, until: float) -> bool:
    """`since` is itself a file's time, so only a coarser clock needs any slack."""
    slack = 0 if changed_at(stamp) % _SECOND_NS else COARSE_TICK_NS
    return since - slack <= changed_at(stamp) <= until


def born_at(path: str) -> int | None:
    """When a file was made, which neither a move nor a write changes. None if that is unknown."""
    if sys.platform != "linux":
        try:
            status = os.lstat(path)
        except OSError:
            return None
        # The tick makes up for a clock that is finer than the times it is compared with.
        return int(getattr(status, "st_birthtime", status.st_ctime) * _SECOND_NS) + TICK_NS
    import ctypes  # Python has no statx(2), which alone tells this on Linux

    here = -100
    no_follow = 0x100
    birth_bit = 0x800
    birth_offset = 80
    found = ctypes.create_string_buffer(256)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(here, os.fsencode(path), no_follow, birth_bit, found):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", found, birth_offset)
    is_known = struct.unpack_from("I", found)[0] & birth_bit and seconds
    return seconds * _SECOND_NS + nanoseconds if is_known else None
