"""Tells Corral of each change that a command is about to make. Runs in the supervisor.

Each goes into a log. If the file has a second name, the call also waits for Corral, which then
copies the file. sandbox/write_watch.py is the other end.
"""

import ctypes
import errno
import os
import stat
import struct
import time

from sandbox.seccomp.attempt_writer import Places
from sandbox.seccomp.listener import AT_FDCWD, Call, checked, libc, signed

# The kinds of record in the log.
CONTENT = "content"  # a file is written to, or gets another time
ATTRIBUTES = "attributes"  # its mode, owner or extended attributes change
NAME = "name"  # a name is made or removed
MOVE = "move"  # likewise, with all that is below it
OUTSIDE = "outside"  # an opened place outside the workspace is changed, or a server is reached
UNKNOWN = "unknown"  # a call could not be read

# What each call does, and its targets. A target is given by the positions of three arguments: a
# descriptor, a path from there, and flags. None stands for an argument that the call lacks.
_PATH = [(None, 0, None)]
_FROM_FOLDER = [(0, 1, None)]
_DESCRIPTOR = [(0, None, None)]
CHANGING_CALLS: "dict[str, tuple[str, list[tuple[int | None, int | None, int | None]]]]" = {}
for _kind, _targets, _names in (
    (CONTENT, _PATH, "open creat truncate utime utimes"),
    (CONTENT, _FROM_FOLDER, "openat openat2 futimesat"),
    (CONTENT, [(0, 1, 3)], "utimensat"),
    (ATTRIBUTES, _PATH, "chmod chown lchown setxattr lsetxattr removexattr lremovexattr"),
    (ATTRIBUTES, _DESCRIPTOR, "fchmod fchown fsetxattr fremovexattr"),
    (ATTRIBUTES, _FROM_FOLDER, "fchmodat"),
    (ATTRIBUTES, [(0, 1, 3)], "fchmodat2"),
    (ATTRIBUTES, [(0, 1, 4)], "fchownat"),
    (NAME, _PATH, "mkdir mknod rmdir unlink"),
    (NAME, _FROM_FOLDER, "mkdirat mknodat unlinkat"),
    (NAME, [(None, 1, None)], "link symlink"),
    (NAME, [(1, 2, None)], "symlinkat"),
    (NAME, [(2, 3, None)], "linkat"),
    (MOVE, [(None, 0, None), (None, 1, None)], "rename"),
    (MOVE, [(0, 1, None), (2, 3, None)], "renameat renameat2"),
):
    CHANGING_CALLS |= dict.fromkeys(_names.split(), (_kind, list(_targets)))

WRITING_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_TRUNC, os.O_CREAT)
ANSWER = struct.Struct("B??")  # an error's number or 0; the file was replaced; all files are held
_FLAGS_AT = {"open": 1, "openat": 2}
_MODE_AT = {"fchmod": 1, "chmod": 1, "fchmodat": 2, "fchmodat2": 2}
_NEVER_FOLLOW = ("lchown", "lsetxattr", "lremovexattr")
_AT_SYMLINK_NOFOLLOW = 0x100
_RESOLVE_IN_ROOT = 0x10
_MAX_LINKS = 40
_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr")
_OWN_DESCRIPTORS = ("/dev/fd/", "/proc/self/fd/", "/proc/thread-self/fd/")
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EXDEV, errno.EFAULT, errno.EACCES)


class WriteReporter:
    def __init__(
        self,
        log: int,
        channel: int,
        workspace: str,  # this and the places are spelled as the command sees them
        guarded: list[str],  # in the workspace, and closed to the command
        opened: list[str],  # outside it, and opened by the person
    ) -> None:
        self._log = log
        self._channel = channel
        self._prefix = workspace.rstrip("/") + "/"
        self._guarded = Places(guarded)
        self._opened = Places(opened)
        self._reached: set[str] = set()
        self._are_all_held = False  # until then, Corral must hear of removals too

    def has_answered(self, call: Call) -> bool:
        """Report the call. Unless this has answered it, it may now go on."""
        if call.name not in CHANGING_CALLS:
            return False
        kind, targets = CHANGING_CALLS[call.name]
        try:
            if not _may_change(call):
                return False
            return any(self._report(call, kind, *target) for target in targets)
        except Exception as problem:
            will_fail_too = isinstance(problem, OSError) and problem.errno in _LEADS_NOWHERE
            if not will_fail_too and call.is_waiting():
                self._note(UNKNOWN, "")
            return False

    def note_server(self, address: str) -> None:
        """A host and port, or the path of a socket."""
        if not address.startswith("/") or address in self._opened:
            self._note_outside(address)

    def _report(
        self, call: Call, kind: str, start_at: int | None, path_at: int | None, flags_at: int | None
    ) -> bool:
        arguments = call.arguments
        start = AT_FDCWD if start_at is None else signed(arguments[start_at])
        address = 0 if path_at is None else arguments[path_at]
        start, path = _past_own_descriptor(start, call.read_text(address) if address else "")
        if path == "/dev/null":
            return False
        status = None
        if kind in (NAME, MOVE):
            place = _place_of_name(call, start, path)
        else:
            flags = 0 if flags_at is None else arguments[flags_at]
            follows = not (call.name in _NEVER_FOLLOW or flags & _AT_SYMLINK_NOFOLLOW)
            place, status = _find_file(call, start, path, follows)
        if not place.startswith(self._prefix):
            if place in self._opened and not call.name.startswith("mkdir"):
                self._note_outside(place)
            return False
        if place in self._guarded:
            return False
        inside = place[len(self._prefix) :]
        inode = status.st_ino if status and _has_second_name(status) else 0
        self._note(kind, inside, inode, status.st_mtime_ns if status else 0)
        if self._are_all_held and not inode:
            return False
        is_answered = self._wait_for_corral(call, kind, inside, inode, is_by_descriptor=not path)
        self._note(kind, inside, inode)  # with the time at which the call goes on
        return is_answered

    def _wait_for_corral(
        self, call: Call, kind: str, path: str, inode: int, is_by_descriptor: bool
    ) -> bool:
        # A descriptor goes on leading to the shared file, so Corral gives the copy the new mode.
        sets_mode = is_by_descriptor and call.name in _MODE_AT
        mode = call.arguments[_MODE_AT[call.name]] & 0o7777 if sets_mode else ""
        os.write(self._channel, os.fsencode(f"{kind}\0{path}\0{inode}\0{mode}"))
        answer = os.read(self._channel, ANSWER.size)
        if not answer:  # Corral is gone
            call.fail(errno.EIO)
            return True
        error_number, was_replaced, self._are_all_held = ANSWER.unpack(answer)
        if error_number:
            call.fail(error_number)
        elif was_replaced and sets_mode:
            call.succeed()
        elif was_replaced and is_by_descriptor:
            call.fail(errno.EROFS)
        else:
            return False
        return True

    def _note_outside(self, target: str) -> None:
        if target not in self._reached:
            self._reached.add(target)
            self._note(OUTSIDE, target)

    def _note(self, kind: str, path: str, inode: int = 0, modified: int = 0) -> None:
        record = f"{kind}\0{path}\0{time.time_ns()}\0{inode}\0{modified}\0"
        os.write(self._log, os.fsencode(record))


def _may_change(call: Call) -> bool:
    if call.name == "openat2":
        flags = struct.unpack("Q", call.read(call.arguments[2], 8))[0]
    elif call.name in _FLAGS_AT:
        flags = call.arguments[_FLAGS_AT[call.name]]
    else:
        return True
    return bool(flags & sum(WRITING_FLAGS))


def _has_second_name(status: os.stat_result) -> bool:
    return status.st_nlink > 1 and stat.S_ISREG(status.st_mode)


def _past_own_descriptor(start: int, path: str) -> tuple[int, str]:
    """To the supervisor, /proc/self would mean the supervisor."""
    if path in _STREAMS:
        return _STREAMS.index(path), ""
    if path.startswith("/proc/self/cwd/"):
        return AT_FDCWD, "./" + path.removeprefix("/proc/self/cwd/")
    if path.startswith(_OWN_DESCRIPTORS):
        number, _, rest = path.partition("/fd/")[2].partition("/")
        if number.isdecimal():
            return int(number), rest.lstrip("/")
    return start, path


def _starting_point(call: Call, start: int) -> str:
    return f"/proc/{call.thread}/" + ("cwd" if start == AT_FDCWD else f"fd/{start}")


def _place_of_name(call: Call, start: int, path: str) -> str:
    """With the links on the way followed, but not one at the end."""
    above, slash, name = path.rstrip("/").rpartition("/")
    if not slash:
        return f"{os.readlink(_starting_point(call, start))}/{name}"
    return f"{_describe(_hold(call, start, above + slash, follows=True))[0]}/{name}"


def _find_file(
    call: Call, start: int, path: str, follows: bool
) -> tuple[str, os.stat_result | None]:
    """The file's real path and its status, or else the path at which it would be made."""
    for _ in range(_MAX_LINKS):
        try:
            return _describe(_hold(call, start, path, follows))
        except FileNotFoundError:
            place = _place_of_name(call, start, path)
        try:
            target = os.readlink(f"/proc/{call.thread}/root{place}")
        except OSError:
            return place, None
        path = os.path.join(os.path.dirname(place), target)
    raise OSError(errno.ELOOP, "too many links")


def _describe(held: int) -> tuple[str, os.stat_result]:
    try:
        return os.readlink(f"/proc/self/fd/{held}"), os.fstat(held)
    finally:
        os.close(held)


def _hold(call: Call, start: int, path: str, follows: bool) -> int:
    """A handle on the file as the caller finds it, among its own mounts."""
    if not path:
        return os.open(_starting_point(call, start), os.O_PATH)
    if not path.startswith("/"):
        path = f"{os.readlink(_starting_point(call, start))}/{path}"
    flags = os.O_PATH | os.O_CLOEXEC | (0 if follows else os.O_NOFOLLOW)
    how = struct.pack("QQQ", flags, 0, _RESOLVE_IN_ROOT)
    root = os.open(f"/proc/{call.thread}/root", os.O_PATH)
    try:
        while True:
            held = libc.syscall(call.number_of("openat2"), root, os.fsencode(path), how, len(how))
            # The kernel gives up on a path with ".." if anything is renamed meanwhile.
            if held >= 0 or ctypes.get_errno() != errno.EAGAIN:
                return checked(held)
    finally:
        os.close(root)
