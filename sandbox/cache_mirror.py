"""A helper program that fills a private cache from the user's, for a sandbox with no overlays.

Usage: cache_mirror USERS_CACHE PRIVATE_CACHE

Packages become links to the user's files, which stay read-only. Small files are copied, as
package managers rewrite their indexes in place. It runs confined, since an earlier command may
have left links in the private cache.
"""

import os
import shutil
import sys

_COPIED_BYTES = 4096
_UNPACKED = ("src", "checkouts")  # cargo makes these again from its archives


def mirror(source: str, target: str, depth: int = 0) -> None:
    os.makedirs(target, exist_ok=True)
    present = set(os.listdir(target))
    for entry in os.scandir(source):
        place = os.path.join(target, entry.name)
        try:
            if not entry.is_dir(follow_symlinks=False):
                if entry.name not in present:
                    is_index = entry.stat().st_size <= _COPIED_BYTES or "/index" in entry.path
                    (shutil.copyfile if is_index else os.symlink)(entry.path, place)
            elif "@" in entry.name[1:]:  # a Go module, which Go unpacks again from its archive
                continue
            elif depth or entry.name not in _UNPACKED:
                mirror(entry.path, place, depth + 1)
        except OSError:
            continue  # the package manager then says what it lacks


if __name__ == "__main__":
    mirror(sys.argv[1], sys.argv[2])
