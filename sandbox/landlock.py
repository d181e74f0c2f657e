"""Confinement by Landlock: builds the rule set that the supervisor applies to a command."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from sandbox.grants import Grants, is_within
from sandbox.processes import Launch
from workspace.secrets.protected import ProtectedFinder

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | 1 << 14 | 1 << 15  # truncate, ioctl

# The rights that each ABI added.
_PATH_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: 1 << 14, 5: 1 << 15, 9: 1 << 16}
TCP_ABI, UDP_ABI = 4, 10
_NETWORK_RIGHTS = {TCP_ABI: 0b0011, UDP_ABI: 0b1100}
_SCOPES = {6: 0b11}  # abstract sockets and signals

TRUNCATE_ABI = 3

# Landlock itself keeps a command out of other processes' memory and environment in /proc.
_READABLE = ("/dev/random", "/dev/urandom", "/proc", "/sys/fs/cgroup", "/sys/kernel/mm")
_WRITABLE = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


class Landlock:
    name = "landlock"
    can_mount = can_overlay = False
    can_filter_hosts = False  # it knows ports alone, so opening a proxy's would open it everywhere
    can_keep_read_only = False

    def works(self) -> bool:
        self.can_keep_read_only = abi() >= TRUNCATE_ABI
        return abi() > 0

    @contextlib.contextmanager
    def confine(self, launch: Launch, grants: Grants) -> Iterator[Launch]:
        # Programs need /dev/pts for terminals of their own, but ours is there too.
        terminal = next((os.dup(stream) for stream in (0, 1, 2) if os.isatty(stream)), 0)
        try:
            with _ruleset(grants) as ruleset:
                yield launch._replace(landlock_ruleset=ruleset, terminal=terminal)
        finally:
            if terminal:
                os.close(terminal)

    def gaps(self, root: Path, network: bool) -> str:
        protected = ProtectedFinder().find(root)
        gaps = ["change .git"] if protected.git else []
        gaps += [f"read {os.path.relpath(path, root)}" for path in protected.secrets[:1]]
        if not network and abi() < TCP_ABI:
            gaps.append("use the network")
        elif not network and abi() < UDP_ABI and gaps:
            gaps.append("send UDP")
        if not gaps:
            return ""
        return (
            f"Under Landlock, commands can still {' and '.join(gaps)}; bubblewrap would stop that."
        )


def abi() -> int:
    """The kernel's Landlock version, or 0."""
    return max(0, _call(_CREATE_RULESET, None, 0, _ASK_VERSION)) if sys.platform == "linux" else 0


@contextlib.contextmanager
def _ruleset(grants: Grants) -> Iterator[int]:
    version = abi()
    paths, network, scopes = (
        sum(rights for since, rights in table.items() if since <= version)
        for table in (_PATH_RIGHTS, _NETWORK_RIGHTS, _SCOPES)
    )
    handled = struct.pack("QQQ", paths, 0 if grants.network else network, scopes)
    descriptor = _checked(_call(_CREATE_RULESET, handled, len(handled), 0))
    try:
        for path in (*grants.readable, *_READABLE):
            _allow_reading(descriptor, os.path.realpath(path), list(grants.hidden))
        for path in (*grants.writable, *_WRITABLE):
            _allow(descriptor, path, paths & ~_MAKE_DEVICES)
        yield descriptor
    finally:
        os.close(descriptor)


def _allow_reading(descriptor: int, path: str, hidden: list[str]) -> None:
    """A rule covers all that is below it. So around a hidden file, its neighbours get one each."""
    below = [each for each in hidden if is_within(each, [path])]
    if not below:
        _allow(descriptor, path, _EXECUTE | _READ_FILE | _READ_DIR)
    elif path not in below:
        _allow(descriptor, path, _READ_DIR)
        by_child: dict[str, list[str]] = {}
        for each in below:
            by_child.setdefault(each[len(path) + 1 :].partition("/")[0], []).append(each)
        with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(path) as entries:
            for entry in (each for each in entries if not each.is_symlink()):
                _allow_reading(descriptor, entry.path, by_child.get(entry.name, []))


def _allow(descriptor: int, path: str, rights: int) -> None:
    try:
        place = os.open(path, getattr(os, "O_PATH", 0))
    except OSError:
        return
    try:
        rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & _FILE_RIGHTS, place)
        _checked(_call(_ADD_RULE, descriptor, _PATH_BENEATH, rule, 0))
    finally:
        os.close(place)


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None, use_errno=True).syscall(*words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock refused a rule")
    return result
