"""Reads and writes a git folder's small files. It follows no link, as a command may plant one."""

import contextlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from workspace.files.stamps import Stamp, list_folder

MAX_GIT_FOLDER_BYTES = 2**29  # of a repository's index, refs, logs and hooks together
GIT_LOCK_SECONDS = 2  # how long to wait for another git process

Files = dict[str, bytes]  # by their paths in the folder

# The folders that are read. The others hold the history itself, or belong to other programs.
_WANTED = re.compile(
    r"worktrees/([^/]+/)?|(worktrees/[^/]+/)?(?!logs/refs/remotes/)"
    r"(refs|logs|hooks|info|rebase-merge|rebase-apply|sequencer)/.*",
    re.DOTALL,
)
_NO_LINK = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_OUR_LOCK = "corral-lock"  # names the lock that we hold, so that a kill leaves none for good
_SECOND_NS = 10**9


class GitFolder:
    def __init__(self, path: Path, takes_locks: bool = True) -> None:
        self.path = path
        self._takes_locks = takes_locks
        self.stamps: dict[str, Stamp] = {}
        self._files: Files = {}

    def files(self) -> Files:
        """As they are now. It is the very same dict until one changes. A link gives its target."""
        stamps = dict(self._walk(""))
        if stamps != self.stamps:
            if sum(stamp.size for stamp in stamps.values()) > MAX_GIT_FOLDER_BYTES:
                raise OSError(0, f"it holds over {MAX_GIT_FOLDER_BYTES} bytes", self.path)
            self._files = {
                name: self._files[name] if self.stamps.get(name) == stamp else self.read(name)
                for name, stamp in stamps.items()
            }
            self.stamps = stamps
        return self._files

    def read(self, name: str) -> bytes:
        """A missing file reads as empty."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.place(name) as place:
            if os.path.islink(place):
                return os.fsencode(os.readlink(place))
            if os.path.isfile(place):
                with open(os.open(place, os.O_RDONLY | _NO_LINK), "rb") as file:
                    return file.read(MAX_GIT_FOLDER_BYTES)
        return b""

    def write(self, name: str, data: bytes, like: Stamp | None = None) -> None:
        with self.replacing(name, like) as content:
            content += data

    @contextlib.contextmanager
    def replacing(self, name: str, like: Stamp | None = None) -> Iterator[bytearray]:
        """Holds git's lock on a file, and then replaces the file with what the block has added.

        `like` gives it a mode and a time. Git tells by the index's time which entries to distrust.
        """
        content = bytearray()
        with self.locked(name) as (place, lock, descriptor):
            yield content
            with open(descriptor, "wb", closefd=False) as file:
                file.write(content)
            if like:
                os.chmod(descriptor, stat.S_IMODE(like.mode))
                os.utime(descriptor, ns=(like.modified, like.modified))
            if self._takes_locks:
                os.fsync(descriptor)
            os.replace(lock, place)

    def append(self, name: str, data: bytes) -> None:
        with self.place(name, creates=True) as place:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | _NO_LINK
            with open(os.open(place, flags, 0o666), "ab") as file:
                file.write(data)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.place(name) as place:
            os.unlink(place)
        self.remove_empty_folders(name)

    def remove_empty_folders(self, name: str) -> None:
        """Those above a file. Git takes an empty `rebase-merge` for a rebase, and needs `refs`."""
        with contextlib.suppress(OSError):
            while (name := name.rpartition("/")[0]) not in ("", "refs", "refs/heads", "refs/tags"):
                with self.place(name) as place:
                    os.rmdir(place)

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[tuple[str, str, int]]:
        """Yields the file's place, its lock's place, and the lock's descriptor."""
        with self.place(name, creates=True) as place:
            lock = f"{place}.lock" if self._takes_locks else f"{place}.{os.urandom(4).hex()}.lock"
            descriptor = self._take(lock, f"{name}.lock")
            try:
                yield place, lock, descriptor
            finally:
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(os.lstat(lock), os.fstat(descriptor)):
                        os.unlink(lock)
                os.close(descriptor)
                if self._takes_locks:
                    self.remove(_OUR_LOCK)

    @contextlib.contextmanager
    def place(self, name: str, creates: bool = False) -> Iterator[str]:
        """A path to the file that stays right even if a link replaces one of its folders."""
        if ".." in name.split("/"):  # as a command may name a ref
            raise OSError(0, f"{name} is not in the git folder")
        if sys.platform != "linux":  # no command is confined there
            yield str(self.path / name)
            return
        *folders, last = f"{self.path}/{name}".split("/")[1:]
        descriptor = os.open("/", os.O_PATH)
        try:
            for depth, folder in enumerate(folders, 1):
                if creates and depth >= len(self.path.parts):
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=descriptor)
                inner = os.open(folder, os.O_PATH | os.O_DIRECTORY | _NO_LINK, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield f"/proc/self/fd/{descriptor}/{last}"
        finally:
            os.close(descriptor)

    def _take(self, lock: str, name: str) -> int:
        deadline = time.monotonic() + GIT_LOCK_SECONDS
        while os.path.lexists(lock):
            if time.monotonic() > deadline:
                raise FileExistsError(0, f"another git process holds {name}")
            time.sleep(0.02)
        if self._takes_locks:
            self.append(_OUR_LOCK, os.fsencode(name) + b"\n")
        return os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)

    def release_old_locks(self) -> None:
        """Remove the locks that a killed Corral has left."""
        if self.read(_OUR_LOCK):
            time.sleep(GIT_LOCK_SECONDS)  # one that is alive is done by then
        for name in os.fsdecode(self.read(_OUR_LOCK)).splitlines():
            if name.endswith(".lock"):
                with contextlib.suppress(OSError), self.place(name) as lock:
                    noted = (self.path / _OUR_LOCK).lstat().st_ctime_ns
                    if abs(os.lstat(lock).st_ctime_ns - noted) < _SECOND_NS:
                        os.unlink(lock)

    def _walk(self, prefix: str) -> Iterator[tuple[str, Stamp]]:
        try:
            with self.place(prefix) as place:
                listing = list_folder(place)
        except (FileNotFoundError, NotADirectoryError):
            return
        for name, fields in listing:
            if stat.S_ISDIR(fields[0]):
                yield from (
                    self._walk(f"{prefix}{name}/") if _WANTED.fullmatch(f"{prefix}{name}/") else ()
                )
            elif not name.endswith((".lock", ".sample")):
                yield prefix + name, Stamp._make(fields)
