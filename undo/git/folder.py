"""Reads and copies a git folder's small files. It follows no link, as a command may plant one."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from workspace.files.stamps import Stamp, stamp_of

MAX_GIT_FOLDER_BYTES = 2**29  # of a repository's index, refs, logs and hooks together

Files = dict[str, bytes]  # by their paths in the folder

# The folders that a view gets. The others hold the history itself, or belong to other programs.
_COPIED = re.compile(
    r"worktrees/([^/]+/)?|(worktrees/[^/]+/)?(?!logs/refs/remotes/)"
    r"(refs|reftable|logs|hooks|info|rr-cache|rebase-merge|rebase-apply|sequencer)/.*",
    re.DOTALL,
)
_NO_LINK = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_MISSING = (FileNotFoundError, NotADirectoryError)


class GitFolder:
    def __init__(self, path: Path) -> None:
        """`path` holds no link."""
        self.path = path
        self.stamps: dict[str, Stamp] = {}
        self._files: Files = {}
        self._is_in_bulk = False
        self._held: tuple[list[str], int] | None = None  # the latest folder, and its descriptor

    def files(self) -> Files:
        """As they are now. It is the very same dict until one changes.

        A link gives its target. A reflog gives only its stamp, as there may be thousands.
        """
        stamps = dict(self.walk("", _COPIED))
        if stamps != self.stamps:
            if sum(stamp.size for stamp in stamps.values()) > MAX_GIT_FOLDER_BYTES:
                raise OSError(0, f"it holds over {MAX_GIT_FOLDER_BYTES} bytes", self.path)
            with self.in_bulk():
                self._files = {name: self._content(name, stamp) for name, stamp in stamps.items()}
            self.stamps = stamps
        return self._files

    @contextlib.contextmanager
    def in_bulk(self) -> Iterator[None]:
        """For thousands of refs or logs: a folder is opened once for all its files."""
        self._is_in_bulk = True
        try:
            yield
        finally:
            self._is_in_bulk = False
            self._release()

    def walk(self, prefix: str, wanted: re.Pattern[str]) -> Iterator[tuple[str, Stamp]]:
        """The files in the folder `prefix`, and in those below it whose paths are `wanted`."""
        for name, stamp in self.listing(prefix).items():
            if not stat.S_ISDIR(stamp.mode):
                if not name.endswith((".lock", ".sample")):
                    yield prefix + name, stamp
            elif wanted.fullmatch(f"{prefix}{name}/"):
                yield from self.walk(f"{prefix}{name}/", wanted)

    def listing(self, prefix: str) -> dict[str, Stamp]:
        found = {}
        with (
            contextlib.suppress(*_MISSING),
            self._place(prefix) as (folder, path),
            os.scandir(path if folder is None else folder) as entries,
        ):
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    found[entry.name] = stamp_of(entry.stat(follow_symlinks=False))
        return found

    def read(self, name: str) -> bytes:
        """A missing file reads as empty."""
        with contextlib.suppress(*_MISSING), self._place(name) as (folder, last):
            mode = os.lstat(last, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                return os.fsencode(os.readlink(last, dir_fd=folder))
            if stat.S_ISREG(mode):
                with open(os.open(last, os.O_RDONLY | _NO_LINK, dir_fd=folder), "rb") as file:
                    return file.read(MAX_GIT_FOLDER_BYTES)
        return b""

    def write(self, name: str, data: bytes, like: Stamp | None = None) -> None:
        """`like` gives it a mode and a time. By the index's time, git knows what to distrust."""
        with self._place(name, creates=True) as (folder, last):
            new = f"{last}.{os.urandom(4).hex()}.lock"  # git passes over names that end so
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _NO_LINK
            with open(os.open(new, flags, 0o666, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                if like and folder is not None:
                    os.chmod(file.fileno(), stat.S_IMODE(like.mode))
                    os.utime(file.fileno(), ns=(like.modified, like.modified))
            os.replace(new, last, src_dir_fd=folder, dst_dir_fd=folder)

    def set_time(self, name: str, modified: int) -> None:
        with self._place(name) as (folder, last):
            os.utime(last, ns=(modified, modified), dir_fd=folder, follow_symlinks=folder is None)

    def link(self, name: str, target: str) -> None:
        self.remove(name)
        with self._place(name, creates=True) as (folder, last):
            os.symlink(target, last, dir_fd=folder)

    def make_folder(self, name: str, mode: int | None = None) -> None:
        with self._place(f"{name}/", creates=True) as (folder, _):
            if mode is not None and folder is not None:
                os.chmod(folder, mode)

    def remove(self, name: str) -> None:
        """Empty folders above it go too: git takes an empty `rebase-merge` for a rebase."""
        with contextlib.suppress(*_MISSING), self._place(name) as (folder, last):
            os.unlink(last, dir_fd=folder)
        with contextlib.suppress(OSError):
            while (name := name.rpartition("/")[0]) not in ("", "refs", "refs/heads", "refs/tags"):
                with self._place(name) as (folder, last):
                    os.rmdir(last, dir_fd=folder)

    def _content(self, name: str, stamp: Stamp) -> bytes:
        if self.stamps.get(name) == stamp:
            return self._files[name]
        return repr(stamp).encode() if is_reflog(name) else self.read(name)

    @contextlib.contextmanager
    def _place(self, name: str, creates: bool = False) -> Iterator[tuple[int | None, str]]:
        """Its folder, held open so that no link can replace that, and its name in there."""
        *folders, last = name.split("/")
        if ".." in (*folders, last):  # as a command may name a ref
            raise OSError(0, f"{name} is not in the git folder")
        if os.open not in os.supports_dir_fd:  # Windows, where no command is confined
            if creates:
                self.path.joinpath(*folders).mkdir(parents=True, exist_ok=True)
            yield None, str(self.path / name)
            return
        if self._held is None or self._held[0] != folders:
            self._release()
            self._held = folders, self._open(folders, creates)
        try:
            yield self._held[1], last
        finally:
            if not self._is_in_bulk:
                self._release()

    def _open(self, folders: list[str], creates: bool) -> int:
        descriptor = _open_folder(self.path)
        try:
            for folder in folders:
                if creates:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=descriptor)
                inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | _NO_LINK, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def _release(self) -> None:
        if self._held:
            os.close(self._held[1])
            self._held = None


def is_reflog(name: str) -> bool:
    """That of the stash does not count, as it is the stash itself."""
    return name.startswith("logs/refs/") and name != "logs/refs/stash"


def _open_folder(path: Path) -> int:
    """A job could replace a folder above a nested repository with a link."""
    flags = os.O_RDONLY | os.O_DIRECTORY
    if no_link_on_the_way := getattr(os, "O_NOFOLLOW_ANY", 0):  # macOS
        return os.open(path, flags | no_link_on_the_way)
    to_pass_through = getattr(os, "O_PATH", 0)  # needs no right to read the folder
    descriptor = os.open("/", flags | to_pass_through)
    try:
        for name in path.parts[1:-1]:
            inner = os.open(name, flags | to_pass_through | _NO_LINK, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        return os.open(path.name, flags | _NO_LINK, dir_fd=descriptor)
    finally:
        os.close(descriptor)
