"""On Windows, ends a command with all that it has started, also when we are killed.

Its processes are put in a job, which Windows ends when the last handle to that is closed.
"""

import contextlib
import ctypes
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator

_SUSPENDED = 0x4
_NO_WINDOW = 0x8000000
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_LIMITS_BYTES = 144 if struct.calcsize("P") == 8 else 112
_FLAGS_OFFSET = 16


@contextlib.contextmanager
def in_a_job(start: Callable[..., subprocess.Popen[bytes]]) -> Iterator[subprocess.Popen[bytes]]:
    if sys.platform != "win32":
        raise NotImplementedError("only Windows has jobs")
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.CreateJobObjectW.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    limits = ctypes.create_string_buffer(_LIMITS_BYTES)
    struct.pack_into("I", limits, _FLAGS_OFFSET, _KILL_ON_CLOSE)
    with contextlib.ExitStack() as stack:
        stack.callback(kernel.CloseHandle, job)
        if not kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _LIMITS_BYTES):
            raise ctypes.WinError(ctypes.get_last_error())
        # Suspended, so that it starts nothing before it is in the job. Its console is not ours.
        process = start(creationflags=_SUSPENDED | _NO_WINDOW)
        stack.callback(process.wait)
        stack.callback(process.kill)
        stack.callback(kernel.TerminateJobObject, job, 1)
        handle = ctypes.c_void_p(int(vars(process)["_handle"]))
        if not kernel.AssignProcessToJobObject(job, handle):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(handle)
        yield process
