"""Which of a command's system calls go to the broker, and which are refused outright."""

import errno
import functools
import os
import socket

from sandbox.seccomp.filters import ALLOW, NOTIFY, Argument, Rule, build_filter, fail_with
from sandbox.seccomp.observing import OBSERVED_CALLS
from sandbox.seccomp.syscalls import processor_named

_BROKERED = """
    open creat truncate mkdir mkdirat mknod mknodat rmdir unlink unlinkat rename renameat renameat2
    link linkat symlink symlinkat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
    utime utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr
    fremovexattr socket bind listen connect
"""
# A program takes these for missing from the kernel, and uses an older way.
_REFUSED = (
    # They open files or sockets where the broker cannot see it.
    "openat2", "io_uring_setup", "open_by_handle_at", "uselib",
    # They make mounts, in which a guarded file would have another path.
    "open_tree", "fsopen", "fspick", "mount_setattr",
    # The user's keyrings hold secrets.
    "add_key", "request_key", "keyctl",
    # A program's own Landlock rules would not bind the broker, so it must not rely on them.
    "landlock_create_ruleset",
)  # fmt: skip
# These change a file through a descriptor that is only for reading, or type into a terminal.
_REFUSED_IOCTLS = {
    "FS_IOC_SETFLAGS": 0x40086602,
    "FS_IOC_FSSETXATTR": 0x401C5820,
    "FS_IOC_SETVERSION": 0x40087602,
    "EXT4_IOC_SETVERSION": 0x40086604,
    "FS_IOC_ENABLE_VERITY": 0x40806685,
    "FS_IOC_SET_ENCRYPTION_POLICY": 0x800C6613,
    "FAT_IOCTL_SET_ATTRIBUTES": 0x40047211,
    "TIOCSTI": 0x5412,
}
# Btrfs makes, snapshots and removes subvolumes by ioctls of this type. Two of them only copy.
_BTRFS_IOCTL = Argument(1, 0x9400, mask=0xFF00)
_CLONING_IOCTLS = (0x40049409, 0x4020940D)
_TIOCGPTPEER = 0x5441  # opens a terminal. Programs fall back on its name
_IPV6 = 41
# By level, the options that make the kernel announce an address on the local network.
_JOINING_OPTIONS = {socket.IPPROTO_IP: (35, 39, 42, 46), _IPV6: (20, 27, 42, 46)}
_AT_FDCWD = -100
_MSG_FASTOPEN = 0x20000000
_PR_SET_DUMPABLE = 4
_SET_MODE_FILTER = 1
_NEW_LISTENER = 8
_SOCKET_TYPE_BITS = 0xF


@functools.cache
def broker_filter(machine: str, has_all_network: bool) -> bytes:
    missing = fail_with(errno.ENOSYS)
    denied = fail_with(errno.EACCES)
    is_unix = Argument(0, socket.AF_UNIX)
    folder_flags = os.O_TMPFILE | os.O_CREAT

    def without_fast_open(flags_at: int) -> list[Rule]:
        """With that flag, sending connects."""
        has_flag = Argument(flags_at, _MSG_FASTOPEN, _MSG_FASTOPEN)
        return [Rule(fail_with(errno.EOPNOTSUPP), [has_flag])]

    rules = {
        **OBSERVED_CALLS,
        **{name: [Rule(NOTIFY)] for name in _BROKERED.split()},
        **{name: [Rule(missing)] for name in _REFUSED},
        "openat": [
            # As broker._opens_no_content, to spare a walk through a tree the round trips.
            Rule(ALLOW, [Argument(2, os.O_PATH, os.O_PATH)]),
            Rule(NOTIFY, [Argument(0, _AT_FDCWD)]),
            Rule(ALLOW, [Argument(2, os.O_DIRECTORY, folder_flags)]),
            Rule(NOTIFY),
        ],
        # One of a pair of datagram sockets could still send to any other socket.
        "socketpair": [
            Rule(ALLOW, [is_unix, Argument(1, socket.SOCK_STREAM, _SOCKET_TYPE_BITS)]),
            Rule(ALLOW, [is_unix, Argument(1, socket.SOCK_SEQPACKET, _SOCKET_TYPE_BITS)]),
            Rule(denied),
        ],
        "sendto": without_fast_open(3),
        "sendmsg": without_fast_open(2),
        "sendmmsg": without_fast_open(3),
        "ioctl": [
            *(Rule(denied, [Argument(1, number)]) for number in _REFUSED_IOCTLS.values()),
            *(Rule(ALLOW, [Argument(1, number)]) for number in _CLONING_IOCTLS),
            Rule(fail_with(errno.ENOTTY), [_BTRFS_IOCTL]),
            Rule(missing, [Argument(1, _TIOCGPTPEER)]),
        ],
        "setsockopt": [
            Rule(fail_with(errno.ENODEV), [Argument(1, level), Argument(2, option)])
            for level, options in _JOINING_OPTIONS.items()
            for option in options
            if not has_all_network
        ],
        # A limit can end another process, or blind the supervisor. Landlock does not stop that.
        "prlimit64": [
            Rule(ALLOW, [Argument(0, 0)]),
            Rule(ALLOW, [Argument(2, 0), Argument(2, 0, half=1)]),  # it sets none
            Rule(fail_with(errno.EPERM)),
        ],
        # This would shut the broker out of the caller's memory. It reports success, with no effect.
        "prctl": [Rule(fail_with(0), [Argument(0, _PR_SET_DUMPABLE), Argument(1, 0)])],
        # If the broker were killed, a listener of the command's own could let every call through.
        "seccomp": [
            Rule(
                fail_with(errno.EBUSY),
                [Argument(0, _SET_MODE_FILTER), Argument(1, _NEW_LISTENER, _NEW_LISTENER)],
            )
        ],
    }
    return build_filter(processor_named(machine), rules, unknown=missing)
