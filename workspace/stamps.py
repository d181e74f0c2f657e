"""Stamps, which tell that a file has not changed without reading it."""

import operator
import os

Stamp = tuple[int, int, int, int, int]
Listing = list[tuple[str, Stamp]]

stamp_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
TICK_NS = 20_000_000  # file times lag the clock by up to this
_COARSE_TICK_NS = 2_000_000_000
_SECOND_NS = 1_000_000_000


def list_folder(folder: str) -> Listing:
    # Through a descriptor, the kernel does not walk the whole path again for each file.
    descriptor = os.open(folder, os.O_RDONLY) if os.scandir in os.supports_fd else None
    listing = []
    try:
        with os.scandir(folder if descriptor is None else descriptor) as entries:
            for entry in entries:
                try:
                    listing.append((entry.name, stamp_of(entry.stat(follow_symlinks=False))))
                except FileNotFoundError:
                    continue
    finally:
        if descriptor is not None:
            os.close(descriptor)
    return listing


def changed_at(stamp: Stamp) -> int:
    return max(stamp[2:4]) if os.name == "nt" else stamp[3]  # ctime is creation on Windows


def is_racy(stamp: Stamp, taken: int) -> bool:
    """Whether another change, in the same tick of the file system's clock, would not show."""
    tick = TICK_NS if changed_at(stamp) % _SECOND_NS else _COARSE_TICK_NS
    return changed_at(stamp) > taken - tick
