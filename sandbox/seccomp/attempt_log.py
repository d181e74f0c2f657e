"""What a command asked the kernel for, and its policy denies."""

import os
import threading
from typing import Literal, NamedTuple, cast

Kind = Literal["read", "write", "connect", "socket"]


class Attempt(NamedTuple):
    """read: a closed place that exists, or a hidden file that was opened.
    write: a place that cannot be changed.
    connect: an address such as 127.0.0.1:5432, at which no command was listening.
    socket: a closed Unix socket that exists.
    """

    kind: Kind
    target: str  # a real path, or an address
    program: str = ""  # the name of the first program that asked


class AttemptLog:
    """A file in memory, to which the supervisor's writer adds."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("corral-attempts")
        self._data = b""
        self._is_closed = False
        self._reading = threading.RLock()

    def read(self) -> list[Attempt]:
        with self._reading:
            if not self._is_closed:
                self._data = os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)
            fields = os.fsdecode(self._data).split("\0")[:-1]
        records = zip(fields[0::3], fields[1::3], fields[2::3], strict=False)
        return [Attempt(cast(Kind, kind), target, program) for kind, target, program in records]

    def close(self) -> None:
        """What it holds can still be read."""
        with self._reading:
            self.read()
            self._is_closed = True
            os.close(self.descriptor)
