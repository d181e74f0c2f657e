"""Lets commands cache Python's bytecode outside the workspace, without ever running old code.

Python trusts cached bytecode whose source has the same size and the same second, and a quick
edit can meet both. So the cache folder has a default ACL under which new files cannot be read.
`refresh` makes one readable once its source is known to be at rest.
"""

import contextlib
import os
import stat
import struct
import time
from pathlib import Path

from sandbox.grants import is_within

_DEFAULT_ACL = "system.posix_acl_default"
# Version 2, then the owner's, group's and others' rights: the owner may write and enter.
_WRITE_ONLY = struct.pack("<I" + "HHi" * 3, 2, 0x01, 0o3, -1, 0x04, 0, -1, 0x20, 0, -1)


class BytecodeCache:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder, self._root = folder, root
        self._began, self._refreshed = time.time(), 0.0

    def variables(self) -> dict[str, str]:
        """Makes the cache ready for a command. Empty where it cannot be kept safely."""
        try:
            self.folder.mkdir(exist_ok=True)
            os.chmod(self.folder, 0o700, follow_symlinks=False)
            os.setxattr(self.folder, _DEFAULT_ACL, _WRITE_ONLY, follow_symlinks=False)
        except (OSError, NotImplementedError):  # no ACLs here, or a C library from before 2020
            return {}
        self.refresh()
        return {
            "PYTHONPYCACHEPREFIX": str(self.folder),
            "PYTHONDONTWRITEBYTECODE": "",
            "PIP_COMPILE": "false",  # or it would list files of this cache as part of a package
        }

    def refresh(self, after_seconds: float = 0) -> None:
        """Follows no link, as commands can write in the folder."""
        last = self._refreshed
        if time.time() - last < after_seconds:
            return
        self._refreshed = time.time()
        with contextlib.suppress(OSError):
            for path, folders, files, descriptor in os.fwalk(self.folder):
                sources = path.removeprefix(str(self.folder))
                is_library = "site-packages" in sources or not is_within(sources, [self._root])
                has_new = os.fstat(descriptor).st_mtime > last - 1
                for name in folders if has_new else ():
                    _make_readable(name, descriptor)
                for name in files if has_new or not is_library else ():
                    with contextlib.suppress(OSError):
                        self._keep_or_remove(name, descriptor, sources, is_library)

    def _keep_or_remove(self, name: str, folder: int, sources: str, is_library: bool) -> None:
        if not name.endswith(".pyc"):
            return
        cached = os.stat(name, dir_fd=folder, follow_symlinks=False)
        try:
            changed = os.stat(f"{sources}/{name.partition('.')[0]}.py").st_ctime
        except OSError:
            changed = time.time()
        # The few files that this run edits are never cached, as `mv` may bring an old time back.
        if int(changed) >= int(cached.st_mtime) or (changed > self._began and not is_library):
            os.unlink(name, dir_fd=folder)
        elif not cached.st_mode & stat.S_IRUSR:
            _make_readable(name, folder)


def _make_readable(name: str, folder: int) -> None:
    with contextlib.suppress(OSError, ValueError, NotImplementedError):  # such as for a link
        os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
