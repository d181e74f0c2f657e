"""Tells the commands' own TCP servers from the machine's others. Runs in the supervisor.

Commands share the machine's loopback. The kernel gives each socket a number that is never used
again, its cookie. Each broker adds the cookies of its command's servers to a file that they share.
"""

import _socket
import os
import struct

from sandbox.seccomp.observer import host_text

_SO_COOKIE = 57
_COOKIE_BYTES = 8
# See sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_DONE = 3
_LISTENING = 1 << 10
_HEADER = struct.Struct("IHHII")


class Servers:
    def __init__(self, shared_file: int) -> None:
        self._file = shared_file
        self._cookies: set[bytes] = set()
        self._bytes_read = 0

    def add(self, server: _socket.socket) -> None:
        os.write(self._file, server.getsockopt(_socket.SOL_SOCKET, _SO_COOKIE, _COOKIE_BYTES))

    def are_all_own(self, host: str, port: int) -> bool:
        """Whether a command's server, and no other, would take a connection to this address."""
        found = [
            cookie
            for family in (_socket.AF_INET, _socket.AF_INET6)
            for address, cookie in listeners_on(family, port)
            if address == host or address == "::" or (address == "0.0.0.0" and ":" not in host)
        ]
        new = os.pread(
            self._file, os.fstat(self._file).st_size - self._bytes_read, self._bytes_read
        )
        self._bytes_read += len(new)
        self._cookies.update(new[i : i + _COOKIE_BYTES] for i in range(0, len(new), _COOKIE_BYTES))
        return bool(found) and self._cookies.issuperset(found)


def listeners_on(family: int, port: int) -> list[tuple[str, bytes]]:
    """The address and cookie of each. /proc/net/tcp has no cookies, and takes far longer."""
    request = struct.pack("BBxxI48x", family, _socket.IPPROTO_TCP, _LISTENING)
    header = _HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0)
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    found = []
    try:
        kernel.send(header + request)
        replies = b""
        while True:
            replies = replies or kernel.recv(2**16)
            size, kind = _HEADER.unpack_from(replies)[:2]
            body = replies[_HEADER.size : size]
            replies = replies[(size + 3) // 4 * 4 :]
            if kind != _BY_FAMILY:
                break
            if int.from_bytes(body[4:6]) == port:
                address = body[8:12] if family == _socket.AF_INET else body[8:24]
                found.append((host_text(address), body[44:52]))
    finally:
        kernel.close()
    if kind != _DONE or any(body[:4]):
        raise OSError(-struct.unpack_from("i", body)[0], "the kernel does not list its servers")
    return found
