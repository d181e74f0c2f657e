"""Keeps the end of a child process from failing its parent's calls. Runs in the supervisor.

Until we have received a stopped call, a signal can interrupt it. The kernel then repeats the call
only if the signal's handler was set with SA_RESTART. Otherwise even stat() fails, with EINTR, which
no program expects. In dash, `true & test -e FILE` would now and then deny that the file exists.

So each handler of SIGCHLD gets that flag. Other signals are left alone: they are rare, and programs
send them in order to interrupt a read.
"""

import ctypes
import os
import struct

from sandbox.seccomp.listener import Call, libc

_SA_RESTART = 0x10000000
_LAST_SPECIAL_HANDLER = 1  # SIG_DFL and SIG_IGN
_FLAGS_OFFSET = 8


def add_restart_flag(call: Call) -> None:
    """To the struct that a stopped rt_sigaction(SIGCHLD, ...) points to."""
    address = call.arguments[1]
    if not address:
        return
    try:
        handler, flags = struct.unpack("QQ", call.read(address, 16))
        if handler > _LAST_SPECIAL_HANDLER and not flags & _SA_RESTART:
            _write(call, address + _FLAGS_OFFSET, struct.pack("Q", flags | _SA_RESTART))
    except (OSError, OverflowError):  # the kernel will tell it of a bad address
        return


def _write(call: Call, address: int, data: bytes) -> None:
    """It must never reach another process that has since taken the caller's number."""
    try:
        memory = os.open(f"/proc/{call.thread}/mem", os.O_WRONLY)
    except PermissionError:  # we are under Landlock, and so can reach only the command's processes
        buffer = ctypes.create_string_buffer(data)
        ours = struct.pack("QQ", ctypes.addressof(buffer), len(data))
        libc.process_vm_writev(call.thread, ours, 1, struct.pack("QQ", address, len(data)), 1, 0)
        return
    try:
        if call.is_waiting():
            os.pwrite(memory, data, address)
    finally:
        os.close(memory)
