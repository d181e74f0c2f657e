"""Calls that wait for another process. Each gets a thread, so that the broker goes on."""

import _thread
import errno
import os
import select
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
            if not call.is_waiting() or _has_a_signal(call.thread):
                raise OSError(_RESTART_AFTER_SIGNAL, "interrupted")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        os.set_blocking(pipe, True)
        call.give(pipe, bool(flags & os.O_CLOEXEC))
    finally:
        os.close(held)
        if pipe >= 0:
            os.close(pipe)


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
