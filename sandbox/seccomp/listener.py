"""Receives the system calls that a filter has stopped, and answers them. Runs in the supervisor."""

import _socket
import ctypes
import errno
import fcntl
import os
import select
import struct

AT_FDCWD = -100  # in place of a folder's descriptor: the current folder
PATH_MAX = 4096

_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_NO_SPECULATION_PENALTY = 4  # or kernels before 5.16 slow down every filtered process
_NEW_LISTENER = 8
_WAIT_KILLABLE = 32  # from Linux 5.19: once we have a call, no signal handler interrupts it
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_IS_VALID = 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_SET_FLAGS = 0x40082104
_WAKE_ON_SAME_CPU = 1
_CONTINUE = 1
_ADD_AND_ANSWER = 2
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_BLANK_NOTIFICATION = bytes(_NOTIFICATION.size)
_RESPONSE = struct.Struct("QqiI")
# The calls that only ask about a file, so that no sandbox needs to judge them, and their path.
_LOOKS = {"stat": 0, "access": 0, "newfstatat": 1, "statx": 1, "faccessat": 1, "faccessat2": 1}
_SHORT_PATH_BYTES = 256
_MAX_PATHS_REMEMBERED = 50_000
_SPAN = struct.Struct("QQ")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    """The result of a C function, or its error."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def signed(argument: int) -> int:
    """An argument of C's type int. The kernel ignores the upper half of its register."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


class Call:
    """One system call, whose thread waits for an answer."""

    __slots__ = ("_listener", "arguments", "id", "name", "thread")

    def __init__(self, listener: "Listener", notification: bytes) -> None:
        self._listener = listener
        fields = _NOTIFICATION.unpack(notification)
        self.id: int = fields[0]
        self.thread: int = fields[1]
        self.name = listener.names[fields[2]]
        self.arguments: tuple[int, ...] = fields[3:]

    def read(self, address: int, size: int) -> bytes:
        """A copy of some of the caller's memory."""
        data = self._listener.read_memory(self.thread, address, size) if size else b""
        if len(data) < size:
            raise OSError(errno.EFAULT, "bad address")
        return data

    def read_text(self, address: int) -> str:
        for size in (_SHORT_PATH_BYTES, PATH_MAX):
            data = self._listener.read_memory(self.thread, address, size)
            if (end := data.find(0)) >= 0:
                return os.fsdecode(data[:end])
        raise OSError(errno.ENAMETOOLONG if len(data) == PATH_MAX else errno.EFAULT, "bad text")

    def number_of(self, name: str) -> int:
        """Of another system call, for which the C library may have no function."""
        return self._listener.numbers[name]

    def is_waiting(self) -> bool:
        """If so, its thread's number has not passed to another process."""
        try:
            fcntl.ioctl(self._listener.descriptor, _IS_VALID, struct.pack("Q", self.id))
        except OSError:
            return False
        return True

    def proceed(self) -> None:
        """The kernel carries it out. Its memory may have changed since we read it."""
        self._respond(0, _CONTINUE)

    def succeed(self) -> None:
        self._respond(0, 0)

    def fail(self, error_number: int) -> None:
        self._respond(-error_number, 0)

    def give(self, descriptor: int, closes_on_exec: bool) -> int:
        """The call returns a copy of our descriptor. So does this, as the caller's number."""
        flags = os.O_CLOEXEC if closes_on_exec else 0
        request = struct.pack("QIIII", self.id, _ADD_AND_ANSWER, descriptor, 0, flags)
        return checked(libc.ioctl(self._listener.descriptor, _ADD_DESCRIPTOR, request))

    def _respond(self, error: int, flags: int) -> None:
        try:
            fcntl.ioctl(self._listener.descriptor, _SEND, _RESPONSE.pack(self.id, 0, error, flags))
        except FileNotFoundError:  # the caller was killed
            return


class Listener:
    """Make it before the fork. Then the child calls `install`, and the supervisor `attach`."""

    def __init__(self, program: bytes, numbers: dict[str, int]) -> None:
        self.names = {number: name for name, number in numbers.items()}
        self.descriptor = -1
        self._looks = {numbers[name]: at for name, at in _LOOKS.items() if name in numbers}
        self._looked_at: set[bytes] = set()
        self._program = program
        self.numbers = numbers
        self._ours, theirs = _socket.socketpair()
        # Out of the way of the low numbers, which a sandbox's entry may take for its own use.
        self._theirs = _socket.socket(fileno=fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 100))
        theirs.close()
        self._buffer = ctypes.create_string_buffer(2**16)  # the largest extended attribute
        self._buffer_address = ctypes.addressof(self._buffer)
        self._copied = memoryview(self._buffer).cast("B")

    def install(self, only_observes: bool) -> None:
        """Raises OSError on an old kernel, or if an outer sandbox holds the only listener."""
        instructions = ctypes.create_string_buffer(self._program)
        program = struct.pack("HP", len(self._program) // 8, ctypes.addressof(instructions))
        seccomp = self.numbers["seccomp"]
        flags = _NEW_LISTENER | _NO_SPECULATION_PENALTY
        try:
            checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
            made = libc.syscall(seccomp, _SET_MODE_FILTER, flags | _WAIT_KILLABLE, program)
            # Without that flag, a signal could repeat a call that a broker has already made.
            if made < 0 and only_observes:
                made = libc.syscall(seccomp, _SET_MODE_FILTER, flags, program)
            checked(made)
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", made))
            self._theirs.sendmsg([b"."], [rights])
            os.close(made)
        finally:
            self._theirs.close()

    def attach(self) -> bool:
        """Returns whether the child has installed the filter."""
        self._theirs.close()
        rights = self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        self._ours.close()
        if not rights:
            return False
        self.descriptor = struct.unpack("i", rights[0][2])[0]
        libc.ioctl(self.descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)  # faster, from Linux 6.6
        return True

    def receive(self) -> Call | None:
        """Waits for the next call. None when no process is left."""
        while True:
            try:
                return self._receive_past_repeats()
            except (FileNotFoundError, InterruptedError):  # a signal took the call back
                poll = select.poll()
                poll.register(self.descriptor, select.POLLHUP)
                if any(events & select.POLLHUP for _, events in poll.poll(0)):
                    return None

    def _receive_past_repeats(self) -> Call:
        """Most calls ask whether a path exists that was asked about before. They go on at once.

        This loop is the main cost of observing, so it calls no Python function.
        """
        ours = _SPAN.pack(self._buffer_address, _SHORT_PATH_BYTES)
        while True:
            notification = fcntl.ioctl(self.descriptor, _RECEIVE, _BLANK_NOTIFICATION)
            id_, thread, number, *arguments = _NOTIFICATION.unpack(notification)
            if (position := self._looks.get(number)) is None:
                return Call(self, notification)
            theirs = _SPAN.pack(arguments[position], _SHORT_PATH_BYTES)
            count = libc.process_vm_readv(thread, ours, 1, theirs, 1, 0)
            path = self._buffer.value
            if path not in self._looked_at or len(path) >= count:
                is_whole = path.startswith(b"/") and len(path) < count
                if is_whole and len(self._looked_at) < _MAX_PATHS_REMEMBERED:
                    self._looked_at.add(path)
                return Call(self, notification)
            fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(id_, 0, 0, _CONTINUE))

    def read_memory(self, thread: int, address: int, size: int) -> bytes:
        """As much of it as is mapped. Only the thread that receives calls may use this."""
        size = min(size, len(self._copied))
        ours = _SPAN.pack(self._buffer_address, size)
        count = libc.process_vm_readv(thread, ours, 1, _SPAN.pack(address, size), 1, 0)
        return bytes(self._copied[: checked(count)])
