"""The numbers of Linux's system calls, on the two kinds of processor that Corral supports."""

import functools
import os
import sys
from typing import NamedTuple

# On x86-64, then on arm64, which lacks the older forms.
_NUMBERS = {
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "stat": (4, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "chdir": (80, 49),
    "execve": (59, 221),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "rt_sigaction": (13, 134),
    "setsockopt": (54, 208),
    "prlimit64": (302, 261),
    "ioctl": (16, 29),
    "prctl": (157, 167),
    "seccomp": (317, 277),
    "uselib": (134, None),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    "open_tree": (428, 428),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "openat2": (437, 437),
    "mount_setattr": (442, 442),
    "landlock_create_ruleset": (444, 444),
}
LAST_REVIEWED = 462  # mseal, of Linux 6.10. Later calls may reach files in ways unknown here
_AUDIT_CODES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


class Processor(NamedTuple):
    audit_code: int  # by which a filter tells this processor's calls from 32-bit ones
    numbers: dict[str, int]


def processor_named(machine: str) -> Processor:
    column = list(_AUDIT_CODES).index(machine)
    numbers = {name: row[column] for name, row in _NUMBERS.items()}
    return Processor(_AUDIT_CODES[machine], {k: n for k, n in numbers.items() if n is not None})


@functools.cache
def this_processor() -> Processor | None:
    if sys.platform != "linux" or sys.maxsize < 2**32 or os.uname().machine not in _AUDIT_CODES:
        return None
    return processor_named(os.uname().machine)
