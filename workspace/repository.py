"""What Corral knows about git repositories. It reads git's files itself and never runs git,
because a repository's settings can make git run any program.

dulwich 1.2 cannot stand in: it reads no split index, and misreads long names in version 4.
"""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.files.text import start_of
from workspace.links import is_on_another_machine

_MAX_INDEX_BYTES = 2**28  # over two million files
_SUBMODULE, _SPARSE_FOLDER = 0o160000, 0o040000
_SETTING = re.compile(
    r'^[ \t]*(?:\[([^\]\n]*)\][ \t]*)?(?:([\w-]+)[ \t]*(?:=((?:"[^"\n]*"|[^#;\n])*))?)?', re.M
)


def repository_root(root: Path) -> Path | None:
    """The top folder of the repository, worktree or submodule that holds `root`."""
    return next((folder for folder in (root, *root.parents) if git_folder(folder)), None)


def git_folder(top: Path) -> Path | None:
    """Where the index is. In a worktree or a submodule, `.git` is a file that names the place."""
    if os.path.isdir(top / ".git"):
        return top / ".git"
    label, _, place = _text(top / ".git").partition(": ")
    if label != "gitdir" or is_on_another_machine(top / place, top):
        return None
    return top / place if os.path.isdir(top / place) else None


def common_folder(top: Path) -> Path | None:
    """Where the objects and settings are, which all of a repository's worktrees share."""
    folder = git_folder(top)
    common = folder / _text(folder / "commondir") if folder else None
    return None if common is None or is_on_another_machine(common, top) else common


def git_settings(top: Path) -> dict[str, str]:
    """The user's and the repository's settings, by lower-case names such as "core.ignorecase"."""
    files = [user_git_folder() / "config", Path(os.path.expanduser("~/.gitconfig"))]
    if common := common_folder(top):
        files.append(common / "config")
    settings, section = {}, ""
    for file in files:
        for heading, name, value in _SETTING.findall(_text(file)):
            section = heading or section
            if name:
                settings[f"{section}.{name}".lower()] = value.strip().replace('"', "")
    return settings


def user_git_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")


def tracked_files(root: Path) -> frozenset[str]:
    """The files below `root` that git tracks, also in submodules: relative to it, with "/".

    Empty outside a repository, and where the index is damaged.
    """
    top = repository_root(root)
    if top is None:
        return frozenset()
    prefix = "" if top == root else root.relative_to(top).as_posix() + "/"
    return frozenset(_tracked_below(top, prefix))


def _tracked_below(top: Path, prefix: str) -> Iterator[str]:
    for path, mode in _index_entries(top):
        if not path.startswith(prefix) or mode == _SPARSE_FOLDER:
            continue
        name = path.removeprefix(prefix)
        if mode != _SUBMODULE:
            yield name
        elif os.path.realpath(top / path) == os.path.join(os.path.realpath(top), *path.split("/")):
            yield from (f"{name}/{inner}" for inner in _tracked_below(top / path, ""))


def _index_entries(top: Path) -> list[tuple[str, int]]:
    """Each entry's path and mode. The format is in gitformat-index(5)."""
    folder = git_folder(top)
    if folder is None:
        return []
    hash_size = 32 if git_settings(top).get("extensions.objectformat") == "sha256" else 20
    try:
        entries, link = _read_index(folder / "index", hash_size)
        if any(link[:hash_size]):  # a split index: most entries are in a second file
            shared, _ = _read_index(folder / f"sharedindex.{link[:hash_size].hex()}", hash_size)
            deleted = set(_set_bits(link[hash_size:], len(shared)))
            entries += [entry for place, entry in enumerate(shared) if place not in deleted]
    except (OSError, ValueError, IndexError, struct.error):
        return []
    return [
        (os.fsdecode(path), mode)
        for path, mode in entries
        if not any(step in b"/" + path + b"/" for step in (b"//", b"/./", b"/../"))
    ]


def _read_index(file: Path, hash_size: int) -> tuple[list[tuple[bytes, int]], bytes]:
    """The entries, and the "link" extension if there is one."""
    data = start_of(file, _MAX_INDEX_BYTES) or b""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    layout = struct.Struct(f">24xI{12 + hash_size}xH")
    entries, position, path = [], 12, b""
    for _ in range(count):
        mode, flags = layout.unpack_from(data, position)
        start = position + layout.size + (2 if flags & 0x4000 else 0)
        if version == 4:  # a path says how much of the previous one to drop, then what follows
            dropped, start = _number_at(data, start)
            end = data.index(0, start)
            path, position = path[: len(path) - dropped] + data[start:end], end + 1
        else:  # an entry is padded to a multiple of eight bytes
            end = data.index(0, start)
            path, position = data[start:end], position + (end - position + 8) // 8 * 8
        if len(path) > 2**15:
            raise ValueError("not a path")
        entries.append((path, mode))
    while position < len(data) - hash_size:
        name, size = struct.unpack_from(">4sI", data, position)
        position += 8 + size
        if name == b"link":
            return entries, data[position - size : position]
    return entries, b""


def _number_at(data: bytes, position: int) -> tuple[int, int]:
    """Read a number of variable length. Also return the position after it."""
    number = -1
    for end in range(position, position + 4):
        number = (number + 1) << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("too large a number")


def _set_bits(bitmap: bytes, most: int) -> Iterator[int]:
    """Read an EWAH bitmap: each marker gives a run of equal words and a count of literal ones."""
    if not bitmap:
        return
    (count,) = struct.unpack_from(">I", bitmap, 4)
    words, place = iter(struct.unpack_from(f">{count}Q", bitmap, 8)), 0
    for marker in words:
        run = (marker >> 1 & 0xFFFFFFFF) * 64
        if marker & 1:
            yield from range(place, min(place + run, most))
        place += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (place + bit for bit in range(64) if word >> bit & 1)
            place += 64


def _text(file: Path) -> str:
    try:
        data = start_of(file, config.MAX_SETTINGS_BYTES) or b""
        return os.fsdecode(data.replace(b"\0", b"")).strip()
    except (OSError, UnicodeError):
        return ""
