"""Opens and changes files on a command's behalf. Runs in the supervisor.

Each method holds the file or its folder, asks the guard, and then makes the call itself.
"""

import errno
import fcntl
import os
import stat
import struct

from sandbox.landlock.guard import Guard
from sandbox.landlock.lookup import Entry, Held, Lookup, error, status_of
from sandbox.landlock.waiting import answer_later, open_leased_file, open_named_pipe
from sandbox.seccomp.listener import AT_FDCWD, Call, checked, libc, signed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_AT_SYMLINK_NOFOLLOW = 0x100
_AT_REMOVEDIR = 0x200
_AT_SYMLINK_FOLLOW = 0x400
_AT_EMPTY_PATH = 0x1000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_ONLY_NEW = os.O_CREAT | os.O_EXCL
_NOT_WAITING = os.O_NONBLOCK | os.O_RDWR
_MAX_ATTRIBUTE_BYTES = 2**16
_SHARED_FOLDERS = ("/dev/shm", "/dev/pts")
_TIOCGPTN = 0x80045430
_OWN_TERMINAL = os.makedev(5, 0)  # /dev/tty
_NEW_TERMINAL = os.makedev(5, 2)  # /dev/ptmx
_TERMINALS_MAJOR = 136  # /dev/pts/N


class FileCall:
    def __init__(
        self,
        call: Call,
        lookup: Lookup,
        guard: Guard,
        record: "Callable[[Call, str, str], None]",
    ) -> None:
        """`record` takes the kind and the target of an attempt."""
        self._call = call
        self._lookup = lookup
        self._guard = guard
        self._record = record

    def open(self, folder: int, address: int, flags: int, mode: int) -> None:
        """Answers the call itself, with a descriptor."""
        folder = signed(folder)
        flags = signed(flags)
        path = self._call.read_text(address)
        follows = not flags & os.O_NOFOLLOW
        if flags & _ONLY_NEW == _ONLY_NEW:
            self._create(self._lookup.entry(folder, path), flags, mode)
            return
        try:
            file = self._lookup.file(folder, path, follows)
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
            find = self._lookup.entry_behind_links if follows else self._lookup.entry
            try:
                self._create(find(folder, path), flags, mode)
                return
            except FileExistsError:  # another command has just made it
                file = self._lookup.file(folder, path, follows)
        self._open_existing(file, flags, mode)

    def change(self) -> None:
        """Makes any other call on files. An older form is a newer one with fixed arguments."""
        a, b, c, d, e, _ = self._call.arguments
        here = AT_FDCWD
        entry = self._entry
        file = self._file
        match self._call.name:
            case "mkdir":
                self._make_folder(entry(here, a), b)
            case "mkdirat":
                self._make_folder(entry(a, b), c)
            case "mknod":
                self._make_node(entry(here, a), b)
            case "mknodat":
                self._make_node(entry(a, b), c)
            case "unlink":
                self._remove(entry(here, a), 0)
            case "rmdir":
                self._remove(entry(here, a), _AT_REMOVEDIR)
            case "unlinkat":
                self._remove(entry(a, b), c)
            case "rename":
                self._rename(entry(here, a), entry(here, b), 0)
            case "renameat":
                self._rename(entry(a, b), entry(c, d), 0)
            case "renameat2":
                self._rename(entry(a, b), entry(c, d), e)
            case "symlink":
                self._symlink(self._call.read_text(a), entry(here, b))
            case "symlinkat":
                self._symlink(self._call.read_text(a), entry(b, c))
            case "link":
                self._link(file(here, a, _AT_SYMLINK_NOFOLLOW), entry(here, b))
            case "linkat":
                nofollow = 0 if e & _AT_SYMLINK_FOLLOW else _AT_SYMLINK_NOFOLLOW
                self._link(file(a, b, e | nofollow), entry(c, d))
            case _:
                self._change_attributes()

    def _change_attributes(self) -> None:
        """Landlock has no rule for most of these, so only the guard stops them."""
        a, b, c, d, e, _ = self._call.arguments
        here = AT_FDCWD
        handle = self._handle_to_change
        match self._call.name:
            case "truncate":
                os.truncate(handle(here, a), b if b < 2**63 else -1)
            case "chmod":
                os.chmod(handle(here, a), b & 0o7777)
            case "fchmod":
                os.chmod(handle(a), b & 0o7777)
            case "fchmodat":
                os.chmod(handle(a, b), c & 0o7777)
            case "fchmodat2":
                os.chmod(handle(a, b, d), c & 0o7777)
            case "chown":
                _set_owner(handle(here, a), b, c)
            case "lchown":
                _set_owner(handle(here, a, _AT_SYMLINK_NOFOLLOW), b, c)
            case "fchown":
                _set_owner(handle(a), b, c)
            case "fchownat":
                _set_owner(handle(a, b, e), c, d)
            case "utime":
                _set_times(self._times_in_seconds(b), handle(here, a))
            case "utimes":
                _set_times(self._times(b, 1000), handle(here, a))
            case "futimesat":
                _set_times(self._times(c, 1000), handle(a, b or None))
            case "utimensat":
                _set_times(self._times(c, 1), handle(a, b or None, d))
            case "setxattr" | "lsetxattr" | "fsetxattr":
                if d > _MAX_ATTRIBUTE_BYTES:
                    raise error(errno.E2BIG)
                name = self._call.read_text(b)
                value = self._call.read(c, d)
                os.setxattr(self._owner_of_attribute(), name, value, signed(e))
            case "removexattr" | "lremovexattr" | "fremovexattr":
                name = self._call.read_text(b)
                os.removexattr(self._owner_of_attribute(), name)
            case _:
                raise error(errno.ENOSYS)

    def _create(self, entry: Entry, flags: int, mode: int) -> None:
        self._guard.require_creatable(entry)
        take_umask(self._call)
        # With O_EXCL, the kernel follows no link and opens nothing that exists.
        self._give(
            os.open(entry.name, flags | os.O_EXCL, mode & 0o7777, dir_fd=entry.folder), flags
        )

    def _open_existing(self, file: Held, flags: int, mode: int) -> None:
        kind = stat.S_IFMT(file.status.st_mode)
        if kind == stat.S_IFDIR and flags & os.O_CREAT:
            raise error(errno.EISDIR)
        flags &= ~(os.O_CREAT | os.O_NOFOLLOW)
        if flags & _WRITING:
            self._guard.require_changeable(file)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            take_umask(self._call)
        stand_in = self._guard.stand_in_for(file)
        if stand_in is not None and kind not in (stat.S_IFDIR, stat.S_IFLNK):
            self._open_stand_in(file, stand_in, flags)
        elif kind == stat.S_IFCHR:
            self._open_device(file, flags)
        elif kind == stat.S_IFIFO and not (file.has_no_place or flags & _NOT_WAITING):
            held = os.dup(file.descriptor)
            answer_later(self._call, lambda: open_named_pipe(self._call, held, flags))
        elif kind == stat.S_IFREG and not flags & os.O_NONBLOCK:
            self._open_without_stalling(file, flags)
        else:
            self._give(os.open(file.handle, flags, mode & 0o7777), flags)

    def _open_without_stalling(self, file: Held, flags: int) -> None:
        try:
            descriptor = os.open(file.handle, flags | os.O_NONBLOCK)
        except BlockingIOError:
            held = os.dup(file.descriptor)
            answer_later(self._call, lambda: open_leased_file(self._call, held, flags))
            return
        os.set_blocking(descriptor, True)
        self._give(descriptor, flags)

    def _open_stand_in(self, file: Held, stand_in: str, flags: int) -> None:
        self._record(self._call, "read", file.path)
        if not stand_in:  # it reads as empty, so load_dotenv() still works
            stand_in = f"/proc/self/fd/{self._lookup.keep(os.memfd_create('hidden'))}"
        self._give(os.open(stand_in, os.O_RDONLY), flags)

    def _open_device(self, file: Held, flags: int) -> None:
        """Of all the user's terminals, a command may open only those that it has made."""
        handle = file.handle
        device = file.status.st_rdev
        if device == _OWN_TERMINAL:
            device = _terminal_of(self._call.thread)
            if os.major(device) != _TERMINALS_MAJOR:
                raise error(errno.ENXIO)
            handle = self._lookup.file(AT_FDCWD, f"/dev/pts/{os.minor(device)}").handle
        # It is held by now, so it cannot become a newer terminal of the same number.
        if os.major(device) == _TERMINALS_MAJOR and not self._guard.is_own_terminal(device):
            raise error(errno.EACCES)
        descriptor = os.open(handle, flags | os.O_NOCTTY)
        if device == _NEW_TERMINAL:
            (number,) = struct.unpack("I", fcntl.ioctl(descriptor, _TIOCGPTN, bytes(4)))
            self._guard.add_terminal(f"/dev/pts/{number}")
        self._give(descriptor, flags)

    def _give(self, descriptor: int, flags: int) -> None:
        # A program that is open for writing cannot be started. But execve() waits for us too,
        # and by then ours is closed.
        try:
            self._call.give(descriptor, bool(flags & os.O_CLOEXEC))
        finally:
            os.close(descriptor)

    def _make_folder(self, entry: Entry, mode: int) -> None:
        self._guard.require_creatable(entry)
        take_umask(self._call)
        os.mkdir(entry.name, mode & 0o7777, dir_fd=entry.folder)

    def _make_node(self, entry: Entry, mode: int) -> None:
        """Landlock refuses devices."""
        self._guard.require_creatable(entry)
        take_umask(self._call)
        os.mknod(entry.name, mode & 0xFFFF, dir_fd=entry.folder)

    def _remove(self, entry: Entry, flags: int) -> None:
        self._guard.require_removable(entry)
        checked(libc.unlinkat(entry.folder, os.fsencode(entry.name), signed(flags)))

    def _rename(self, old: Entry, new: Entry, flags: int) -> None:
        self._guard.require_removable(old)
        self._guard.require_movable(old)
        self._guard.require_movable(new)
        ends = (old.folder, os.fsencode(old.name), new.folder, os.fsencode(new.name))
        checked(libc.syscall(self._call.number_of("renameat2"), *ends, signed(flags)))

    def _symlink(self, target: str, entry: Entry) -> None:
        self._guard.require_creatable(entry)
        os.symlink(target, entry.name, dir_fd=entry.folder)

    def _link(self, file: Held, entry: Entry) -> None:
        self._guard.require_creatable(entry)
        if not self._guard.can_change(file):  # or it could be changed under its new name
            raise error(errno.EXDEV)  # programs then make a copy
        os.link(file.handle, entry.name, dst_dir_fd=entry.folder, follow_symlinks=True)

    def _entry(self, folder: int, address: int) -> Entry:
        return self._lookup.entry(signed(folder), self._call.read_text(address))

    def _file(self, folder: int, address: int | None, flags: int = 0) -> Held:
        """With no path, `folder` is the descriptor of the file itself."""
        path = "" if address is None else self._call.read_text(address)
        if address is None or (not path and flags & _AT_EMPTY_PATH):
            return self._lookup.descriptor(signed(folder))
        return self._lookup.file(signed(folder), path, not flags & _AT_SYMLINK_NOFOLLOW)

    def _handle_to_change(self, folder: int, address: int | None = None, flags: int = 0) -> str:
        """A refusal is not recorded. Git, for one, tries to touch its objects, and copes."""
        file = self._file(folder, address, flags)
        # A command may write to /dev/null and touch it. As root, it could also chmod it.
        is_device = stat.S_ISCHR(file.status.st_mode) and self._call.name != "utimensat"
        is_shared_device = is_device and not self._guard.is_own_terminal(file.status.st_rdev)
        if is_shared_device or file.path in _SHARED_FOLDERS or not self._guard.can_change(file):
            raise error(errno.EACCES)
        return file.handle

    def _owner_of_attribute(self) -> str:
        first = self._call.arguments[0]
        if self._call.name.startswith("f"):
            return self._handle_to_change(first)
        flags = _AT_SYMLINK_NOFOLLOW if self._call.name.startswith("l") else 0
        return self._handle_to_change(AT_FDCWD, first, flags)

    def _times(self, address: int, nanoseconds_per_unit: int) -> bytes | None:
        """The times of last use and change, as utimensat() takes them. None stands for now."""
        if not address:
            return None
        used, used_part, changed, changed_part = struct.unpack("4q", self._call.read(address, 32))
        used_part *= nanoseconds_per_unit
        changed_part *= nanoseconds_per_unit
        return struct.pack("4q", used, used_part, changed, changed_part)

    def _times_in_seconds(self, address: int) -> bytes | None:
        if not address:
            return None
        used, changed = struct.unpack("2q", self._call.read(address, 16))
        return struct.pack("4q", used, 0, changed, 0)


def take_umask(call: Call) -> None:
    """Only the broker's main thread makes files, so it can use the caller's mask as its own."""
    os.umask(int(status_of(call.thread, "Umask"), 8))


def _set_owner(handle: str, user: int, group: int) -> None:
    checked(libc.chown(handle.encode(), signed(user), signed(group)))


def _set_times(times: bytes | None, handle: str) -> None:
    checked(libc.utimensat(AT_FDCWD, handle.encode(), times, 0))


def _terminal_of(thread: int) -> int:
    with open(f"/proc/{thread}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[4])
