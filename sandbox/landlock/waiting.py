"""Calls that wait for another process. Each gets a thread, so that the broker goes on."""

import _socket
import _thread
import ctypes
import errno
import os
import select
import struct
import time

from sandbox.landlock.lookup import status_of
from sandbox.seccomp.listener import Call, libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_RESTART_AFTER_SIGNAL = 512  # the kernel's ERESTARTSYS. It runs the handler, and restarts or fails
_SPLICE_NONBLOCK = 2
_LONGEST_PAUSE_SECONDS = 0.05


def answer_later(call: Call, answer: "Callable[[], None]") -> None:
    def run() -> None:
        try:
            answer()
        except OSError as problem:
            call.fail(problem.errno or errno.EIO)
        except Exception:  # the caller must not be left waiting
            call.fail(errno.EIO)

    _thread.start_new_thread(run, ())


def open_named_pipe(call: Call, held: int, flags: int) -> None:
    """Waits for the other end, as open() does. It takes `held` over, and closes it.

    A blocking open would outlast a caller that is killed, and then swallow the next one's data.
    """
    handle = f"/proc/self/fd/{held}"
    pipe = -1
    try:
        pause = 0.001
        while True:
            if pipe < 0:
                pipe = _open_unless_unread(handle, flags)
            if pipe >= 0 and (flags & os.O_WRONLY or _has_had_a_writer(pipe)):
                break
            if _is_interrupted(call):
                raise OSError(_RESTART_AFTER_SIGNAL, "interrupted")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        os.set_blocking(pipe, True)
        call.give(pipe, bool(flags & os.O_CLOEXEC))
    finally:
        os.close(held)
        if pipe >= 0:
            os.close(pipe)


def open_leased_file(call: Call, held: int, flags: int) -> None:
    """Waits until the holder of a lease on it lets go. It takes `held` over, and closes it."""
    opened = -1
    try:
        opened = os.open(f"/proc/self/fd/{held}", flags)
        call.give(opened, bool(flags & os.O_CLOEXEC))
    finally:
        os.close(held)
        if opened >= 0:
            os.close(opened)


def connect_until_interrupted(call: Call, socket: _socket.socket, address: bytes) -> int:
    """Returns 0 or the error's number. A wait is cut into short ones, to look out for signals."""

    def connect() -> int:
        return ctypes.get_errno() if libc.connect(socket.fileno(), address, len(address)) else 0

    time_limit = (_socket.SOL_SOCKET, _socket.SO_SNDTIMEO)
    no_limit = struct.pack("qq", 0, 0)
    if not os.get_blocking(socket.fileno()) or socket.getsockopt(*time_limit, 16) != no_limit:
        return connect()
    socket.setsockopt(*time_limit, struct.pack("qq", 0, int(_LONGEST_PAUSE_SECONDS * 1e6)))
    try:
        while (number := connect()) in (errno.EINPROGRESS, errno.EALREADY, errno.EAGAIN):
            if _is_interrupted(call):
                return _RESTART_AFTER_SIGNAL
            time.sleep(0.001)  # in case the command has made the socket non-blocking meanwhile
        return number
    finally:
        socket.setsockopt(*time_limit, no_limit)


def _is_interrupted(call: Call) -> bool:
    return not call.is_waiting() or _has_a_signal(call.thread)


def _open_unless_unread(handle: str, flags: int) -> int:
    try:
        return os.open(handle, flags | os.O_NONBLOCK)
    except OSError as problem:
        if problem.errno != errno.ENXIO:
            raise
        return -1


def _has_had_a_writer(pipe: int) -> bool:
    """tee() takes nothing from a pipe, and returns 0 only if it is empty and has no writer."""
    spare = os.pipe()
    try:
        has_writer = libc.tee(pipe, spare[1], 1, _SPLICE_NONBLOCK) != 0
    finally:
        for end in spare:
            os.close(end)
    poll = select.poll()
    poll.register(pipe, select.POLLHUP)  # one has come and gone
    return has_writer or bool(poll.poll(0))


def _has_a_signal(thread: int) -> bool:
    """The kernel gives a signal for the whole process to its first thread, if that takes it."""
    pending = int(status_of(thread, "SigPnd"), 16)
    if status_of(thread, "Tgid") == str(thread):
        pending |= int(status_of(thread, "ShdPnd"), 16)
    return bool(pending & ~int(status_of(thread, "SigBlk"), 16))
