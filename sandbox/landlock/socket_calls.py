"""Makes, binds and connects sockets on a command's behalf. Runs in the supervisor.

Docker forbids taking a descriptor from another process. So the broker makes each socket, and keeps
a copy until that is connected or listening, or until the command has closed its own.
"""

import _socket
import _thread
import errno
import os
import select
import time

from sandbox.landlock.file_calls import take_umask
from sandbox.landlock.guard import Denied, Guard
from sandbox.landlock.lookup import Lookup, error
from sandbox.landlock.own_servers import Servers
from sandbox.landlock.waiting import answer_later, connect_until_interrupted
from sandbox.seccomp.listener import AT_FDCWD, Call, checked, libc, signed
from sandbox.seccomp.observer import address_text, family_of, host_and_port, unix_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_DNS_PORT = 53
_TYPE_BITS = 0xF
_NETLINK_PROTOCOLS = (0, 4)  # to list network interfaces, and sockets
_MAX_ADDRESS_BYTES = 128
_MAX_PATH_BYTES = 108
_SWEEP_SECONDS = 0.2
_HANDSHAKE_MILLISECONDS = 5


class Copy:
    """The broker's own descriptor for one of the command's sockets."""

    def __init__(self, socket: _socket.socket) -> None:
        self.socket = socket  # it closes when the last thread has let go of it
        self.descriptor = socket.fileno()
        self.name = os.readlink(f"/proc/self/fd/{self.descriptor}")  # such as "socket:[7]"
        self.is_stream = socket.type != _socket.SOCK_DGRAM and socket.family != _socket.AF_NETLINK
        self.last_seen = ""  # the entry in /proc by which the command holds it
        self.is_given = False

    def is_connected(self) -> bool:
        try:
            self.socket.getpeername()
        except OSError:
            return False
        return self.is_stream


class Sockets:
    def __init__(
        self,
        guard: Guard,
        servers: Servers,
        routes: dict[int, int] | None,
        processes: "Callable[[], list[int]]",
    ) -> None:
        """`routes` maps each open port of this machine to where it leads. None opens all hosts."""
        self._guard = guard
        self._servers = servers
        self._routes = routes
        self._processes = processes
        self._copies: dict[str, Copy] = {}
        self._listening: set[str] = set()
        # The Unix sockets that the command has bound. Each type of socket has its own names.
        self._bound: dict[tuple[int, bytes], str] = {}
        self._is_sweeping = False

    def make(self, call: Call) -> None:
        family, flags, protocol = map(signed, call.arguments[:3])
        kind = flags & _TYPE_BITS
        if not _is_allowed(family, kind, protocol):
            raise error(errno.EPROTONOSUPPORT if family in _INTERNET else errno.EAFNOSUPPORT)
        copy = Copy(_socket.socket(family, flags, protocol))
        is_closed_network = family in _INTERNET and self._routes is not None
        if is_closed_network:
            # Then a server on 0.0.0.0 hears only this machine. Undoing it takes a capability.
            copy.socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        if kind == _socket.SOCK_DGRAM and (is_closed_network or family == _socket.AF_UNIX):
            mute(copy.descriptor)
        self._copies[copy.name] = copy
        try:
            number = call.give(copy.descriptor, bool(flags & _socket.SOCK_CLOEXEC))
            copy.last_seen = f"/proc/{call.thread}/fd/{number}"
        finally:
            copy.is_given = True
        if not self._is_sweeping:
            self._is_sweeping = True
            _thread.start_new_thread(self._keep_sweeping, ())

    def bind(self, call: Call, lookup: Lookup) -> None:
        address = _address_of(call)
        copy = self._copy_for(call, lookup, otherwise=errno.EINVAL)
        if copy.socket.family == _socket.AF_UNIX and (path := unix_path(address)):
            address = self._address_to_make(call, lookup, path)
        elif copy.socket.family in _INTERNET and self._routes is not None:
            # A link-local address would move the socket from the loopback to a real interface.
            own = host_and_port(address)
            if not (own and _is_loopback(_ANY_ADDRESS.get(own[0], own[0]))):
                raise error(errno.EADDRNOTAVAIL)
        try:
            checked(libc.bind(copy.descriptor, address, len(address)))
        except OSError as problem:
            if problem.errno != errno.EADDRINUSE:
                raise
            self._sweep()  # our copy of a socket that the command has closed may hold the address
            checked(libc.bind(copy.descriptor, address, len(address)))
        if copy.socket.family == _socket.AF_UNIX:
            self._bound[copy.socket.type, os.fsencode(copy.socket.getsockname())] = copy.name
        call.succeed()

    def listen(self, call: Call, lookup: Lookup) -> None:
        if lookup.descriptor(signed(call.arguments[0])).path not in self._listening:
            copy = self._copy_for(call, lookup, otherwise=errno.EINVAL)
            if copy.socket.family in _INTERNET:
                self._servers.add(copy.socket)
            checked(libc.listen(copy.descriptor, signed(call.arguments[1])))
            self._listening.add(copy.name)
            self._copies.pop(copy.name, None)
            del copy  # before the command goes on, and perhaps closes its own
        call.succeed()

    def connect(self, call: Call, lookup: Lookup) -> None:
        address = _address_of(call)
        copy = self._copy_for(call, lookup, otherwise=errno.EISCONN)
        held = -1
        if family_of(address) == _socket.AF_UNSPEC:
            if not copy.is_stream and self._routes is not None:
                call.succeed()  # to disconnect it would also free it from the loopback
                return
        elif copy.socket.family in _INTERNET:
            address = self._internet_address(copy, address)
        elif copy.socket.family == _socket.AF_UNIX and (path := unix_path(address)):
            socket_file = lookup.file(AT_FDCWD, path)
            self._guard.require_reachable(socket_file)
            held = os.dup(socket_file.descriptor)
            address = address[:2] + f"/proc/self/fd/{held}".encode()
        elif copy.socket.family == _socket.AF_UNIX:
            # An abstract name is the command's only while it holds the socket that has the name.
            server = self._bound.get((copy.socket.type, address[2:]))
            if not server or server not in _open_files_of(self._processes()):
                raise error(errno.ECONNREFUSED)
        waiting = [copy]
        del copy
        answer_later(call, lambda: self._connect(call, waiting, address, held))

    def _connect(self, call: Call, waiting: list[Copy], address: bytes, held: int) -> None:
        """Our copy is gone before the answer. Else the other side would not see a close at once."""
        copy = waiting.pop()
        number = connect_until_interrupted(call, copy.socket, address)
        if held >= 0:
            os.close(held)
        if number == errno.EINPROGRESS:
            poll = select.poll()
            poll.register(copy.descriptor, select.POLLOUT)
            poll.poll(_HANDSHAKE_MILLISECONDS)
        if copy.is_connected():
            self._copies.pop(copy.name, None)
        del copy
        call.fail(number) if number else call.succeed()

    def _internet_address(self, copy: Copy, address: bytes) -> bytes:
        """The address to connect to, if it is open."""
        if self._routes is None:
            return address
        if not (target := host_and_port(address)):
            raise error(errno.EAFNOSUPPORT)
        host, port = target
        host = _ANY_ADDRESS.get(host, host)
        if not _is_loopback(host):
            raise Denied("connect", address_text(host, port), errno.ENETUNREACH)
        family = family_of(address)
        if not copy.is_stream:
            if port != _DNS_PORT:  # it can send nothing. Programs do this to sort addresses
                return _packed(family, host, port)
        elif self._servers.are_all_own(host, port):
            return _packed(family, host, port)
        elif port in self._routes and host == "127.0.0.1":
            return _packed(family, host, self._routes[port])
        elif self._routes.get(port) == port and host == "::1":
            return _packed(family, host, port)
        raise Denied("connect", address_text(host, port), errno.ECONNREFUSED)

    def _address_to_make(self, call: Call, lookup: Lookup, path: str) -> bytes:
        """bind() takes no held folder, and programs read back the path that it was given.

        So it gets a path with no link in it. The brokers' lock keeps links and renames off it.
        """
        start = lookup.descriptor(AT_FDCWD)
        entry = lookup.entry_from(start.descriptor, path)
        if lookup.met_a_link:
            path = entry.path
            lookup.met_a_link = False
            entry = lookup.entry(AT_FDCWD, path)
        if lookup.met_a_link:  # the folder was removed, and a link has taken its name
            raise error(errno.ENOENT)
        try:
            self._guard.require_creatable(entry)
        except FileExistsError:
            raise error(errno.EADDRINUSE) from None
        if not path.startswith("/"):
            os.chdir(start.handle)
        name = os.fsencode(path)
        if len(name) > _MAX_PATH_BYTES:
            raise error(errno.ENAMETOOLONG)
        take_umask(call)
        return _socket.AF_UNIX.to_bytes(2, "little") + name

    def _copy_for(self, call: Call, lookup: Lookup, otherwise: int) -> Copy:
        """A socket of which we have no copy is connected or listening already."""
        number = signed(call.arguments[0])
        name = lookup.descriptor(number).path
        if not (copy := self._copies.get(name)):
            raise error(otherwise if name.startswith("socket:") else errno.ENOTSOCK)
        copy.last_seen = f"/proc/{call.thread}/fd/{number}"
        return copy

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(_SWEEP_SECONDS)
            self._sweep()

    def _sweep(self) -> None:
        """Drops the copies that are of no more use. It holds none during the slow search."""
        seen = {copy.name: copy.last_seen for copy in list(self._copies.values()) if copy.is_given}
        moved = {name for name, link in seen.items() if _target_of(link) != name}
        holders = _open_files_of(self._processes()) if moved else {}
        for copy in list(self._copies.values()):
            if copy.name in moved and copy.last_seen == seen[copy.name]:
                copy.last_seen = holders.get(copy.name, "")
            if copy.is_given and (not copy.last_seen or copy.is_connected()):
                self._copies.pop(copy.name, None)


def mute(descriptor: int) -> None:
    """A datagram names its own address, where no filter can see it. So none may be sent.

    The socket itself is allowed, as Java and the C library list network interfaces through one.
    """
    libc.shutdown(descriptor, _socket.SHUT_WR)  # for UDP it reports an error, and still does it


def _is_allowed(family: int, kind: int, protocol: int) -> bool:
    if family == _socket.AF_UNIX:
        return kind in (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET, _socket.SOCK_DGRAM)
    if family == _socket.AF_NETLINK:
        return protocol in _NETLINK_PROTOCOLS
    usual = {_socket.SOCK_STREAM: _socket.IPPROTO_TCP, _socket.SOCK_DGRAM: _socket.IPPROTO_UDP}
    return family in _INTERNET and kind in usual and protocol in (0, usual[kind])


def _is_loopback(host: str) -> bool:
    return host == "::1" or host.startswith("127.")


def _packed(family: int, host: str, port: int) -> bytes:
    """The kernel gets the very address that was judged. It has its own ideas about 0.0.0.0."""
    start = family.to_bytes(2, "little") + port.to_bytes(2)
    if family == _socket.AF_INET:
        return start + _socket.inet_pton(family, host) + bytes(8)
    spelling = host if ":" in host else f"::ffff:{host}"
    return start + bytes(4) + _socket.inet_pton(family, spelling) + bytes(4)


def _address_of(call: Call) -> bytes:
    size = signed(call.arguments[2])
    if not 2 <= size <= _MAX_ADDRESS_BYTES:
        raise error(errno.EINVAL)
    return call.read(call.arguments[1], size)


def _target_of(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _open_files_of(processes: list[int]) -> dict[str, str]:
    """For each, one entry in /proc that leads to it."""
    found: dict[str, str] = {}
    for process in processes:
        try:
            links = [entry.path for entry in os.scandir(f"/proc/{process}/fd")]
        except OSError:
            continue
        found |= {_target_of(link): link for link in links}
    return found
