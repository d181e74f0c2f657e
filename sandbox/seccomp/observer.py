"""Reads what each stopped call asks for, and tells the writer. Runs in the supervisor.

It enforces nothing. A command that changes a path after we have read it only spoils a notice.
"""

import _socket
import os
import sys

from sandbox.seccomp.attempt_writer import AttemptWriter
from sandbox.seccomp.interruptions import add_restart_flag
from sandbox.seccomp.listener import AT_FDCWD, Call, Listener, signed
from sandbox.seccomp.write_reporter import WriteReporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# What each call does, and its paths. A path is given by the positions of two arguments: the
# folder from which it starts (None for the current one), and its text.
_PLAIN = [(None, 0)]
_FROM_FOLDER = [(0, 1)]
PATH_CALLS: "dict[str, tuple[str, Sequence[tuple[int | None, int]]]]" = {
    "open": ("open", _PLAIN),
    "openat": ("open", _FROM_FOLDER),
    "creat": ("write", _PLAIN),
    "stat": ("look", _PLAIN),
    "newfstatat": ("look", _FROM_FOLDER),
    "statx": ("look", _FROM_FOLDER),
    "access": ("look", _PLAIN),
    "faccessat": ("look", _FROM_FOLDER),
    "faccessat2": ("look", _FROM_FOLDER),
    "chdir": ("look", _PLAIN),
    "execve": ("read", _PLAIN),
    "mkdir": ("make", _PLAIN),
    "mkdirat": ("make", _FROM_FOLDER),
    "rmdir": ("write", _PLAIN),
    "unlink": ("write", _PLAIN),
    "unlinkat": ("write", _FROM_FOLDER),
    "rename": ("write", [(None, 0), (None, 1)]),
    "renameat": ("write", [(0, 1), (2, 3)]),
    "renameat2": ("write", [(0, 1), (2, 3)]),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_MAX_REMEMBERED = 50_000
_MAX_ADDRESS_BYTES = 128


class Observer:
    def __init__(self, writer: AttemptWriter, reporter: WriteReporter | None) -> None:
        self.writer = writer
        self.reporter = reporter
        self._seen: set[tuple[str, str]] = set()

    def serve(self, listener: Listener, is_wrapped: bool) -> None:
        """A wrapper's own calls, up to its exec, are not the command's."""
        execs_to_skip = 2 if is_wrapped else 0
        while call := listener.receive():
            if call.name == "rt_sigaction":
                add_restart_flag(call)
            elif not execs_to_skip:
                if self.reporter and self.reporter.has_answered(call):
                    continue
                if not _is_only_for_reporter(call):
                    self.observe(call)
            elif call.name == "execve":
                execs_to_skip -= 1
            call.proceed()

    def observe(self, call: Call) -> None:
        try:
            self._observe(call)
        except Exception:  # whatever goes wrong here, the command must go on
            return

    def _observe(self, call: Call) -> None:
        if call.name == "connect":
            self.report_server(call)
            self._observe_connect(call, _address_in(call))
            return
        arguments = call.arguments
        action, paths = PATH_CALLS[call.name]
        for folder_at, text_at in paths:
            if action == "open":
                action = "write" if arguments[text_at + 1] & _WRITING else "read"
            folder = AT_FDCWD if folder_at is None else signed(arguments[folder_at])
            self.note(call, action, folder, call.read_text(arguments[text_at]))

    def report_server(self, connect: Call) -> None:
        if self.reporter:
            address = _address_in(connect)
            if (path := unix_path(address)).startswith("/"):
                self.reporter.note_server(os.path.realpath(path))
            elif internet := host_and_port(address):
                self.reporter.note_server(address_text(*internet))

    def note(self, call: Call, action: str, folder: int, path: str) -> None:
        if not path.startswith("/"):
            start = "cwd" if folder == AT_FDCWD else f"fd/{folder}"
            path = f"{os.readlink(f'/proc/{call.thread}/{start}')}/{path}"
        if not self._is_new(action, path):
            return
        if action == "make":  # `mkdir -p` asks for each folder on the way
            action = "look" if os.path.isdir(path) else "write"
        self.writer.note_path(call.thread, action, os.path.normpath(path))

    def _observe_connect(self, call: Call, address: bytes) -> None:
        if path := unix_path(address):
            self.note(call, "socket", AT_FDCWD, path)
        elif internet := host_and_port(address):
            target = address_text(*internet)
            if self._is_new("connect", target) and not _has_listener(call.thread, internet[1]):
                self.writer.record(call.thread, "connect", target)

    def _is_new(self, action: str, target: str) -> bool:
        if (action, target) in self._seen:
            return False
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        self._seen.add((action, target))
        return True


def _is_only_for_reporter(call: Call) -> bool:
    """A program that walks a tree makes thousands of calls that start from an open folder."""
    if call.name not in PATH_CALLS:
        return call.name != "connect"
    folder_at = PATH_CALLS[call.name][1][0][0]
    return folder_at is not None and signed(call.arguments[folder_at]) != AT_FDCWD


def _address_in(connect: Call) -> bytes:
    return connect.read(connect.arguments[1], min(connect.arguments[2], _MAX_ADDRESS_BYTES))


def family_of(address: bytes) -> int:
    return int.from_bytes(address[:2], sys.byteorder)


def unix_path(address: bytes) -> str:
    """The path in a C socket address, or "" if it is of another kind."""
    is_unix = family_of(address) == _socket.AF_UNIX
    return os.fsdecode(address[2:].partition(b"\0")[0]) if is_unix else ""


def host_and_port(address: bytes) -> tuple[str, int] | None:
    """Of a C socket address for IPv4 or IPv6."""
    port = int.from_bytes(address[2:4])
    if family_of(address) == _socket.AF_INET and len(address) >= 8:
        return host_text(address[4:8]), port
    if family_of(address) == _socket.AF_INET6 and len(address) >= 24:
        return host_text(address[8:24]), port
    return None


def host_text(packed: bytes) -> str:
    """An IPv4 address has one spelling here, even if it came inside an IPv6 one."""
    if len(packed) == 4 or packed.startswith(bytes(10) + b"\xff\xff"):
        return _socket.inet_ntop(_socket.AF_INET, packed[-4:])
    return _socket.inet_ntop(_socket.AF_INET6, packed)


def address_text(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _has_listener(thread: int, port: int) -> bool:
    """In that thread's network. Port 0 only asks which route an address would take."""
    if port == 0:
        return True
    for table in ("tcp", "tcp6"):
        path = f"/proc/{thread}/net/{table}"
        if not os.path.exists(path):
            continue
        with open(path, "rb") as file:
            next(file)
            for line in file:
                _, local, _, state = line.split()[:4]
                if state != b"0A":  # the listeners come first
                    break
                if local.endswith(b":%04X" % port):
                    return True
    return False
