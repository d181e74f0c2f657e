"""Tells the keys that installed packages bring along, such as a test server's, from secrets.

Hiding those would break the package, and `rm -rf node_modules` too.
"""

import contextlib
import os
import re
import stat
from pathlib import Path

_IN_A_PACKAGE = re.compile(r"/(?:node_modules|site-packages)/[^/]+/")


class ShippedFiles:
    """A command could move a secret's folder into a package. So every secret's inode is put on
    a list that lasts, and a file on that list stays hidden wherever it is.
    """

    def __init__(self, inode_list: Path) -> None:
        self._list = inode_list

    def secrets_among(self, paths: list[str], below: str) -> list[str]:
        if not paths:
            return []
        inodes = {path: _inode_of_file(path) for path in paths}
        with open(self._list, "a+", encoding="ascii") as file:
            file.seek(0)
            listed = set(file.read().split())
            secrets = [
                path
                for path, inode in inodes.items()
                if not inode or inode in listed or not _IN_A_PACKAGE.search(path, len(below))
            ]
            new = {inodes[path] for path in secrets} - listed - {""}
            file.write("".join(f"\n{inode}" for inode in new))
        return secrets


def _inode_of_file(path: str) -> str:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return str(status.st_ino)
    return ""
