"""Builds Landlock rule sets. The kernel's page userspace-api/landlock is the reference."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator

from sandbox.places import is_within
from sandbox.policy import Policy

_CREATE_RULESET = 444
_ADD_RULE = 445
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE = 1
_WRITE_FILE = 2
_READ_FILE = 4
_READ_DIR = 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE = 1 << 14
_DEVICE_IOCTL = 1 << 15
_REACH_SOCKET = 1 << 16
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _DEVICE_IOCTL | _REACH_SOCKET

# The rights that each ABI added.
_PATH_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: _TRUNCATE, 5: _DEVICE_IOCTL, 9: _REACH_SOCKET}
TCP_ABI = 4
UDP_ABI = 10
_NETWORK_RIGHTS = {TCP_ABI: 0b0011, UDP_ABI: 0b1100}
_SCOPES = {6: 0b11}  # abstract sockets and signals
_SIGNAL_SCOPE = {6: 0b10}

TRUNCATE_ABI = 3

# Landlock itself keeps a command out of other processes' memory and environment in /proc.
_READABLE = ("/dev/random", "/dev/urandom", "/proc", "/sys/fs/cgroup", "/sys/kernel/mm")
WRITABLE_DEVICES = (
    "/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm",
)  # fmt: skip


def abi() -> int:
    """The kernel's Landlock version, or 0."""
    return max(0, _call(_CREATE_RULESET, None, 0, _ASK_VERSION)) if sys.platform == "linux" else 0


@contextlib.contextmanager
def policy_ruleset(policy: Policy, is_for_broker: bool) -> Iterator[int]:
    """Opens the policy's places. A broker decides on TCP itself."""
    paths = _rights_in(_PATH_RIGHTS)
    network = 0 if policy.has_all_network else _rights_in(_NETWORK_RIGHTS)
    reading = _READING
    if is_for_broker:
        network = 0
        reading |= paths & _REACH_SOCKET
    with _ruleset(paths, network, _rights_in(_SCOPES)) as descriptor:
        hidden = _hidden_outside(policy)
        for path in (*policy.read, *_READABLE):
            _allow_reading(descriptor, os.path.realpath(path), reading, hidden)
        for path in (*policy.write, *WRITABLE_DEVICES):
            _allow(descriptor, path, paths & ~_MAKE_DEVICES)
        yield descriptor


def commands_ruleset() -> contextlib.AbstractContextManager[int]:
    """A second layer, for a command whose broker writes and connects for it. It opens nothing."""
    writing = _rights_in(_PATH_RIGHTS) & ~(_READING | _DEVICE_IOCTL)
    tcp = _NETWORK_RIGHTS[TCP_ABI] if abi() >= TCP_ABI else 0
    return _ruleset(writing, tcp, _rights_in(_SIGNAL_SCOPE))


def _hidden_outside(policy: Policy) -> list[str]:
    """Inside a writable place, no rule can close a file."""
    return [path for path in policy.hide if not is_within(path, policy.write)]


def _rights_in(table: dict[int, int]) -> int:
    version = abi()
    return sum(rights for since, rights in table.items() if since <= version)


@contextlib.contextmanager
def _ruleset(paths: int, network: int, scopes: int) -> Iterator[int]:
    """These rights are denied, but where a rule allows them."""
    handled = struct.pack("QQQ", paths, network, scopes)
    descriptor = _checked(_call(_CREATE_RULESET, handled, len(handled), 0))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _allow_reading(descriptor: int, path: str, rights: int, hidden: list[str]) -> None:
    """A rule covers all that is below it. So around a hidden file, its neighbours get one each."""
    below = [each for each in hidden if is_within(each, [path])]
    if not below:
        _allow(descriptor, path, rights)
    elif path not in below:
        _allow(descriptor, path, _READ_DIR)
        by_child: dict[str, list[str]] = {}
        for each in below:
            by_child.setdefault(each[len(path) + 1 :].partition("/")[0], []).append(each)
        with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(path) as entries:
            for entry in (each for each in entries if not each.is_symlink()):
                _allow_reading(descriptor, entry.path, rights, by_child.get(entry.name, []))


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
