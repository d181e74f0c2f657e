"""Finds the file that a command's path leads to, and holds it. Runs in the supervisor.

A held file is judged and used through its descriptor. So nothing that the command does meanwhile,
to its memory or to links, can put another file in its place.
"""

import ctypes
import errno
import os
import stat
import struct

from sandbox.seccomp.listener import AT_FDCWD, Call, checked, libc

_OPENAT2 = 437
_RESOLVE_NO_SYMLINKS = 4
_MAX_LINKS = 40
_PROC_MAGIC = 0x9FA0
# The broker could open all of its own entry in /proc, such as its memory. `ps` needs only these.
_PUBLIC_PARTS = ("stat", "status", "statm", "cmdline", "comm")


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Held:
    """A file, folder or link. Its descriptor gives no access to the content."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.handle = f"/proc/self/fd/{descriptor}"  # a path that leads to this very file
        self.path = os.readlink(self.handle)  # its real path, or a text such as "pipe:[7]"
        self.status = os.fstat(descriptor)

    @property
    def has_no_place(self) -> bool:
        """A pipe, a socket or a file in memory, which only its holders can reach."""
        if self.path.startswith("/memfd:corral-"):  # the broker's own, should one ever leak
            return False
        is_in_memory = self.path.startswith("/memfd:") and not self.status.st_nlink
        return is_in_memory or not self.path.startswith("/")


class Entry:
    """A name in a held folder. It need not exist."""

    def __init__(self, folder: Held, name: str) -> None:
        self.folder = folder.descriptor
        self.name = name  # with any slash that followed it, as that changes what a call does
        self.path = os.path.normpath(os.path.join(folder.path, name))

    def exists(self) -> bool:
        return os.access(self.name.rstrip("/"), os.F_OK, dir_fd=self.folder, follow_symlinks=False)


class Lookup:
    """Resolves the paths of one call, as its thread would. `close` lets go of all that it holds."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._descriptors: list[int] = []
        self.met_a_link = False

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def keep(self, descriptor: int) -> int:
        self._descriptors.append(descriptor)
        return descriptor

    def descriptor(self, number: int) -> Held:
        """What the caller has open under this number. AT_FDCWD gives its current folder."""
        return self._hold(self._callers(number))

    def file(self, folder: int, path: str, follows: bool = True) -> Held:
        """`folder` is the caller's descriptor from which a relative path starts."""
        return self._hold(self._resolve(self._start(folder, path), path, follows))

    def entry(self, folder: int, path: str) -> Entry:
        return self.entry_from(self._start(folder, path), path)

    def entry_behind_links(self, folder: int, path: str) -> Entry:
        """Where a file is made if the path ends in a link that leads nowhere."""
        entry = self.entry(folder, path)
        for _ in range(_MAX_LINKS):
            try:
                target = os.readlink(entry.name, dir_fd=entry.folder)
            except OSError:
                return entry
            entry = self.entry_from(entry.folder, target)
        raise error(errno.ELOOP)

    def entry_from(self, start: int, path: str) -> Entry:
        """`start` is a descriptor of ours."""
        above = path[: path.rstrip("/").rfind("/") + 1]
        name = path[len(above) :]
        if name.startswith("/"):  # the path is the root folder
            above = "/"
            name = "."
        return Entry(self._hold(self._resolve(start, above or ".", follows=True)), name)

    def _start(self, folder: int, path: str) -> int:
        if not path:
            raise error(errno.ENOENT)
        return AT_FDCWD if path.startswith("/") else self._callers(folder)

    def _callers(self, number: int) -> int:
        part = "cwd" if number == AT_FDCWD else f"fd/{number}"
        try:
            return self.keep(os.open(f"/proc/{self._call.thread}/{part}", os.O_PATH))
        except FileNotFoundError:
            raise error(errno.EBADF) from None

    def _resolve(self, start: int, path: str, follows: bool) -> int:
        """The kernel does it, unless there is a link: /proc/self would lead it to the broker."""
        flags = os.O_PATH | os.O_CLOEXEC | (0 if follows else os.O_NOFOLLOW)
        how = struct.pack("QQQ", flags, 0, _RESOLVE_NO_SYMLINKS)
        try:
            found = checked(libc.syscall(_OPENAT2, start, os.fsencode(path), how, len(how)))
        except OSError as problem:
            if problem.errno != errno.ELOOP:
                raise
            self.met_a_link = True
            return self._walk(start, path, follows)
        return self.keep(found)

    def _walk(self, here: int, path: str, follows: bool) -> int:
        waiting = _names_in(path)
        links = 0
        while waiting:
            name = waiting.pop()
            folder = here
            here = self.keep(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
            if not stat.S_ISLNK(os.fstat(here).st_mode) or not (follows or waiting):
                continue
            links += 1
            if links > _MAX_LINKS:
                raise error(errno.ELOOP)
            link = self._hold(here).path
            if _threads_in(link):  # it leads to an open file, which may have no path
                here = self.keep(os.open(name, os.O_PATH, dir_fd=folder))
            else:
                waiting += _names_in(self._target_of(link, here))
                here = folder
        return here

    def _target_of(self, link: str, descriptor: int) -> str:
        if link == "/proc/self":
            return status_of(self._call.thread, "Tgid")
        if link == "/proc/thread-self":
            return f"{status_of(self._call.thread, 'Tgid')}/task/{self._call.thread}"
        return os.readlink("", dir_fd=descriptor)

    def _hold(self, descriptor: int) -> Held:
        held = Held(descriptor)
        if threads := _threads_in(held.path):
            is_ours = any(os.path.exists(f"/proc/self/task/{each}") for each in threads)
            if is_ours and held.path.split("/", 3)[-1] not in _PUBLIC_PARTS:
                raise error(errno.EACCES)
        elif not held.path.startswith("/proc") and _is_in_a_proc(held):
            raise error(errno.EACCES)  # in a second mount of it, our entry cannot be told
        # Only now is it sure that the memory and the folders that we read were the caller's.
        if not self._call.is_waiting():
            raise error(errno.ESRCH)
        return held


def status_of(thread: int, field: str) -> str:
    descriptor = os.open(f"/proc/{thread}/status", os.O_RDONLY)
    try:
        text = os.read(descriptor, 2**14)
    finally:
        os.close(descriptor)
    return text.partition(f"\n{field}:\t".encode())[2].partition(b"\n")[0].decode()


def _names_in(path: str) -> list[str]:
    """The last comes first. A slash at the end demands a folder, as "/." does."""
    names = [name for name in path.split("/") if name]
    if path.startswith("/"):
        names.insert(0, "/")
    if path.endswith("/"):
        names.append(".")
    return names[::-1]


def _threads_in(path: str) -> list[str]:
    """Both numbers of /proc/A/task/B. A held folder still leads to B after A has ended."""
    if not path.startswith("/proc/"):
        return []
    names = path.removesuffix(" (deleted)").split("/")[2:]
    if not names[0].isdigit():
        return []
    return [names[0], *names[2:3]] if names[1:2] == ["task"] else names[:1]


def _is_in_a_proc(held: Held) -> bool:
    if os.major(held.status.st_dev):  # it is on a disk
        return False
    description = ctypes.create_string_buffer(256)
    checked(libc.fstatfs(held.descriptor, description))
    return bool(struct.unpack_from("l", description)[0] == _PROC_MAGIC)
