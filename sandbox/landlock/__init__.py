"""Confinement by Landlock: builds the rule set that restrict.py applies to a command."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from sandbox.interface import Prepared
from sandbox.places import is_within
from sandbox.policy import Gap, Policy
from sandbox.processes import EntryCode, Launch
from sandbox.without_mounts import mirror_caches, without_mounts
from workspace.secrets.protected import ProtectedFinder

_CREATE_RULESET = 444
_ADD_RULE = 445
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE = 1
_WRITE_FILE = 2
_READ_FILE = 4
_READ_DIR = 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | 1 << 14 | 1 << 15  # truncate, ioctl

# The rights that each ABI added.
_PATH_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: 1 << 14, 5: 1 << 15, 9: 1 << 16}
TCP_ABI = 4
UDP_ABI = 10
_NETWORK_RIGHTS = {TCP_ABI: 0b0011, UDP_ABI: 0b1100}
_SCOPES = {6: 0b11}  # abstract sockets and signals

TRUNCATE_ABI = 3

# Landlock itself keeps a command out of other processes' memory and environment in /proc.
_READABLE = ("/dev/random", "/dev/urandom", "/proc", "/sys/fs/cgroup", "/sys/kernel/mm")
_WRITABLE = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


class Landlock:
    name = "landlock"

    def __init__(self) -> None:
        # It has no network of its own. Its rules know ports alone, so opening the port of a
        # proxy would open that port on every host.
        self.gaps = frozenset(Gap) - {Gap.CONFINEMENT}
        self._mirrored: set[str] = set()

    def works(self, root: Path, cache: Path) -> bool:
        if abi() >= TRUNCATE_ABI:
            self.gaps -= {Gap.READ_ONLY_WORKSPACE}
        return abi() > 0

    @contextlib.contextmanager
    def prepare_launch(self, launch: Launch, policy: Policy) -> Iterator[Prepared]:
        mirror_caches(self, policy, self._mirrored)
        launch, policy = without_mounts(launch, policy)
        with contextlib.ExitStack() as stack:
            # Programs need /dev/pts for terminals of their own, but ours is there too.
            terminal = next((os.dup(stream) for stream in (0, 1, 2) if os.isatty(stream)), 0)
            if terminal:
                stack.callback(os.close, terminal)
            ruleset = stack.enter_context(_ruleset(policy))
            descriptors = (ruleset, terminal) if terminal else (ruleset,)
            entry = EntryCode("sandbox/landlock/restrict", (ruleset, terminal), descriptors)
            yield Prepared(launch._replace(entry=entry), policy)

    def reset(self) -> None:
        pass

    def warning(self, root: Path, has_all_network: bool) -> str:
        protected = ProtectedFinder().find(root)
        gaps = ["change .git"] if protected.git else []
        gaps += [f"read {os.path.relpath(path, root)}" for path in protected.secrets[:1]]
        if not has_all_network and abi() < TCP_ABI:
            gaps.append("use the network")
        elif not has_all_network and abi() < UDP_ABI and gaps:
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
def _ruleset(policy: Policy) -> Iterator[int]:
    version = abi()
    paths, network, scopes = (
        sum(rights for since, rights in table.items() if since <= version)
        for table in (_PATH_RIGHTS, _NETWORK_RIGHTS, _SCOPES)
    )
    handled = struct.pack("QQQ", paths, 0 if policy.has_all_network else network, scopes)
    descriptor = _checked(_call(_CREATE_RULESET, handled, len(handled), 0))
    try:
        for path in (*policy.read, *_READABLE):
            _allow_reading(descriptor, os.path.realpath(path), list(policy.hide))
        for path in (*policy.write, *_WRITABLE):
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
