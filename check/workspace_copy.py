"""Shows a command the workspace with some files changed, while the real one stays as it is."""

import contextlib
import fnmatch
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import config
from runs.saved.entries import folders_above
from sandbox.commands import Commands
from sandbox.places import is_too_wide
from sandbox.policy import Gap, Scope, ThrowawayView
from sandbox.temporary import TemporaryFolder
from workspace.files.removal import remove_tree
from workspace.generated import fits
from workspace.links import is_link, mode_of
from workspace.repository import repository_root
from workspace.secrets.protected import is_secret_file, is_secret_folder


class OldFile(NamedTuple):
    data: bytes
    mode: int
    is_link: bool = False  # then `data` is its target


Files = Mapping[str, OldFile | None]  # None: it is left out


@contextlib.contextmanager
def workspace_copy(
    root: Path, files: Files, commands: Commands, may_use_view: bool
) -> Iterator[Scope]:
    """A throwaway view costs nothing and keeps every path. Without one, a copy is made."""
    # Below a file that takes a folder's place, nothing needs to be left out.
    files = {p: file for p, file in files.items() if not any(map(files.get, folders_above(p)))}
    with TemporaryFolder(commands.cache) as folder:
        if may_use_view and Gap.THROWAWAY_VIEW not in commands.sandbox(root).gaps:
            removed = [path for path, file in files.items() if file is None]
            view = ThrowawayView(folder, removed)
            view.changes.mkdir()
            for path, file in sorted(files.items()):
                _place(view.changes, path, file, root)
            yield Scope(throwaway=view)
        else:
            copy = _place_among_neighbours(root, folder)
            _copy(root, copy, root, copy, files)
            for path, file in sorted(files.items()):
                _place(copy, path, file, root)
            yield Scope(read_only=True, folder=copy, writable=[str(folder)])


def _place(base: Path, path: str, file: OldFile | None, root: Path) -> None:
    place = base
    for name in path.split("/")[:-1]:
        place /= name
        if is_link(place) or not place.is_dir():  # never write through a link
            place.unlink(missing_ok=True)
            place.mkdir()
    place = base / path
    remove_tree(place)
    place.unlink(missing_ok=True)
    if file is None:
        return
    if file.is_link:
        place.symlink_to(os.fsdecode(file.data))
    else:
        place.write_bytes(file.data)
        place.chmod(file.mode)
        if b"\0" in file.data[:100] and (
            file.mode & stat.S_IXUSR or fits(path, config.BUILD_FILES)
        ):
            os.utime(place, (1, 1))  # it was built, and must not look newer than its source
        elif (root / path).is_file():
            # Python would take the real file's bytecode for this one's, within the same second.
            time = max(place.stat().st_mtime, int((root / path).stat().st_mtime) + 1)
            os.utime(place, (time, time))


def _place_among_neighbours(root: Path, folder: Path) -> Path:
    """Where the copy goes. In a larger repository, links keep paths such as ../shared working."""
    top = repository_root(root)
    real = root if top is None or is_too_wide(top) else top
    place = folder / real.name
    for name in root.relative_to(real).parts:
        place.mkdir()
        for neighbour in set(os.listdir(real)) - {name}:
            _link_or_copy(real / neighbour, place / neighbour)
        real = real / name
        place = place / name
    return place


def _copy(source: Path, target: Path, root: Path, copy: Path, files: Files) -> None:
    target.mkdir()
    is_cmake_build = any((each / "CMakeCache.txt").exists() for each in (source, *source.parents))
    for entry in source.iterdir():
        place = target / entry.name
        mode = mode_of(entry.lstat())
        with contextlib.suppress(PermissionError):
            if entry.is_symlink():
                place.symlink_to(os.readlink(entry))
            elif stat.S_ISLNK(mode):  # a junction
                _link_or_copy(entry, place)
            elif is_secret_folder(entry.name) or is_secret_file(str(entry)):
                _link_or_copy(entry, place)  # so that it stays as hidden as it is
            elif stat.S_ISDIR(mode) and _is_shared(entry, root, files):
                _link_or_copy(entry, place)
            elif stat.S_ISDIR(mode):
                _copy(entry, place, root, copy, files)
            elif stat.S_ISREG(mode):
                shutil.copy2(entry, place)
                if is_cmake_build:
                    _move_paths(place, root, copy)


def _is_shared(folder: Path, root: Path, files: Files) -> bool:
    """Dependencies and history are large, and are not the tests."""
    names = (".git", *config.DEPENDENCY_FOLDERS)
    prefix = folder.relative_to(root).as_posix() + "/"
    return any(fnmatch.fnmatch(folder.name, name) for name in names) and not any(
        path.startswith(prefix) for path in files
    )


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.symlink_to(source, source.is_dir())
    except OSError:  # Windows allows links only to some users
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)


def _move_paths(file: Path, root: Path, copy: Path) -> None:
    """CMake writes absolute paths, which would lead the build back to the real tests."""
    status = file.stat()
    data = file.read_bytes() if status.st_size <= config.MAX_EDIT_BYTES else b""
    if os.fsencode(root.as_posix()) in data and b"\0" not in data:
        file.write_bytes(data.replace(os.fsencode(root.as_posix()), os.fsencode(copy.as_posix())))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
