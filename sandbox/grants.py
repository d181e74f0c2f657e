"""What one confined command may reach, and how such places are compared."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import config

# Many programs keep private data in these, so none is opened as a whole.
SHARED_FOLDERS = (
    ".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", ".m2", ".gradle",
    "Documents", "Desktop", "Downloads", "/etc", "/home", "/opt", "/run", "/tmp", "/usr",
    "/usr/local", "/var", "/proc", "/sys", "/dev",
)  # fmt: skip


class Overlay(NamedTuple):
    """At `place` the command sees `lower` with `upper` on top. All its writes go to `upper`."""

    place: str
    lower: str
    upper: str
    work: str  # an empty folder beside `upper`, which the kernel needs


class Mount(NamedTuple):
    """The command sees the file or folder `source` at `place`."""

    source: str
    place: str
    is_writable: bool = False


class Grants(NamedTuple):
    """All paths are absolute."""

    root: Path  # where the command starts
    readable: Sequence[str]
    writable: Sequence[str]
    read_only: Sequence[str] = ()  # places inside writable ones
    # Places inside open ones. Each maps to the file that is shown instead, or to "" for nothing.
    hidden: Mapping[str, str] = MappingProxyType({})
    mounts: Sequence[Mount] = ()  # in order. They win over `read_only`
    overlays: Sequence[Overlay] = ()
    aliases: Sequence[Mount] = ()  # as `mounts`, but each source is an overlay's place
    # Folders of ours, in place of such as /tmp. What is open below that place still shows there.
    private: Sequence[Mount] = ()
    shared: tuple[int, ...] = ()  # the namespaces of a SharedSpace, which the command joins
    inodes: Mapping[str, int] = MappingProxyType({})  # those that guarded places must still have
    ports: Sequence[int] = ()  # on the command's own loopback, where Corral listens
    network: bool = False  # all of it


def is_within(path: str | Path, folders: Iterable[str | Path]) -> bool:
    starts = [f"{folder}".rstrip(os.sep) + os.sep for folder in folders]
    return f"{path}{os.sep}".startswith(tuple(starts))


def is_too_wide(path: str | Path) -> bool:
    """Whether opening it would open the home folder, or one that many programs share."""
    real, home = os.path.realpath(path), os.path.realpath(os.path.expanduser("~"))
    shared = (os.path.normpath(os.path.join(home, name)) for name in SHARED_FOLDERS)
    return is_within(home, [real]) or real in shared


def follow_links(path: str) -> tuple[str, dict[str, str]]:
    """Return the real place of an absolute path, and each link on the way with its target."""
    links: dict[str, str] = {}
    real, waiting, followed = os.sep, path.split(os.sep)[::-1], 0
    while waiting:
        step = os.path.normpath(os.path.join(real, waiting.pop()))
        if followed < config.MAX_LINKS_FOLLOWED and os.path.islink(step):
            links[step], followed = os.readlink(step), followed + 1
            waiting += links[step].split(os.sep)[::-1]
            real = os.sep if os.path.isabs(links[step]) else real
        else:
            real = step
    return real, links


def can_be_redirected(path: str, writable: Iterable[str | Path]) -> bool:
    """Whether a command could change where this path leads."""
    real, links = follow_links(path)
    places = list(writable)
    return any(is_within(step, places) for step in (real, *links))
