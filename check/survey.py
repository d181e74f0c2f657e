"""Lists a workspace's own files."""

import contextlib
import hashlib
import os
from pathlib import Path

import config
from workspace.generated import holds_dependencies, is_cache, is_generated
from workspace.secrets.protected import is_secret_folder


class Survey:
    """The workspace's own files, without dependencies, history and caches."""

    def __init__(self, root: Path) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.folders: list[str] = []
        self.left_out: list[str] = []
        self.has_build_folder = False
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with contextlib.suppress(OSError), os.scandir(root / prefix) as entries:
                for entry in entries:
                    waiting += self._add(prefix + entry.name, entry)

    @property
    def digest(self) -> str:
        """Changes when any of the files is written."""
        stamps = [(path, each.st_size, each.st_ctime_ns) for path, each in self.files.items()]
        return hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()

    def _add(self, path: str, entry: os.DirEntry[str]) -> list[str]:
        name = entry.name
        if is_cache(name) or name == "__pycache__":
            return []
        if name in config.VERSION_CONTROL:
            self.left_out.append(path)
        elif not entry.is_dir(follow_symlinks=False):
            self.files[path] = entry.stat(follow_symlinks=False)
        elif is_secret_folder(name) or (name != "vendor" and holds_dependencies(entry.path)):
            self.left_out.append(path)
        elif is_generated(entry.path, is_ignored=False):
            self.has_build_folder = True
        else:
            self.folders.append(path)
            return [f"{path}/"]
        return []
