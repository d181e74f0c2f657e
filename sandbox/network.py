"""The ways in and out of confined commands' network: hosts, forwarded and published ports."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Protocol

import config
from sandbox.hosts import Host, parse_host
from sandbox.proxy import Proxy
from workspace.gate import Access, Gate

_FIRST_RANDOM_PORT = 32768  # the kernel picks ports from here on, so nobody means to browse to one


class PrivateLoopback(Protocol):
    """The localhost that a sandbox gives the model's commands, as Corral reaches it."""

    def listen(self, port: int) -> socket.socket: ...

    def connect(self, port: int) -> socket.socket: ...

    def listening_ports(self) -> set[int]: ...


class Network:
    def __init__(self, allow_host: Iterable[str], publish: Iterable[int]) -> None:
        self._to_publish = list(dict.fromkeys(publish))
        self.published: list[str] = []  # a sentence on each
        self._hosts = list(map(parse_host, allow_host))
        self._decided: dict[Host, bool] = {}
        self._forwarders: dict[int, Callable[[], None]] = {}  # each stops forwarding its port
        self._space: PrivateLoopback | None = None
        self._shared_proxy: Proxy | None = None
        self._our_ports: set[int] = set()  # where Corral listens in the shared network
        self._server_ports: set[int] = set()  # where a job has listened, or is expected to
        self._asked_ports: set[int] = set(self._to_publish)

    @property
    def has_hosts(self) -> bool:
        return bool(self._hosts) or any(self._decided.values())

    @contextlib.contextmanager
    def own_proxy(self) -> Iterator[Proxy]:
        """For a command with a network of its own."""
        with contextlib.closing(Proxy(list(self._hosts), self._decided)) as proxy:
            yield proxy

    @contextlib.contextmanager
    def shared_proxy(self, space: PrivateLoopback) -> Iterator[Proxy]:
        """For one of the commands that share a network. It lasts as long as that does."""
        if self._shared_proxy is None:
            self._space = space
            self._shared_proxy = Proxy(self._hosts, self._decided)
            self._shared_proxy.connect_inside = space.connect
            self._shared_proxy.accept(space.listen(self._shared_proxy.port))
            self._our_ports.add(self._shared_proxy.port)
        proxy = self._shared_proxy
        for port in set(proxy.forwarded) - self._our_ports:
            with contextlib.suppress(OSError):  # a job has taken that port
                self._forwarders[port] = proxy.forward(space.listen(port))
                self._our_ports.add(port)
        yield proxy

    def allow(self, names: Iterable[str]) -> None:
        """From now on these hosts are open, and no others."""
        hosts = list(map(parse_host, names))
        for host in set(hosts).difference(self._hosts):
            for refused in list(filter(host.covers, self._decided)):
                del self._decided[refused]
        self._hosts[:] = hosts  # the shared proxy holds this list too
        for port in list(self._forwarders):
            if not any(host.covers(Host("localhost", port)) for host in hosts):
                self._forwarders.pop(port)()
                self._our_ports.discard(port)

    def connect(self, host: Host, gate: Gate, is_all_open: bool) -> socket.socket:
        """For Corral itself. Its localhost is that of the jobs, where one serves that port."""
        if host.is_this_machine and host.port and not is_all_open:
            if self._space and host.port in self.servers():
                return self._space.connect(host.port)
            is_listed = any(each.covers(host) for each in self._hosts)
            if not is_listed and host.port in listening_ports():
                gate.approve_access(Access("host", f"localhost:{host.port}"))
        with self.own_proxy() as proxy:
            return proxy.connect(host, gate, is_all_open)

    def servers(self) -> list[int]:
        """The ports on which jobs listen now."""
        ports = self._space.listening_ports() - self._our_ports if self._space else set()
        self._server_ports |= ports
        return sorted(ports)

    def is_for_a_job(self, port: int) -> bool:
        return port in self._server_ports

    def publish(self, gate: Gate, has_jobs: bool) -> list[str]:
        """Publish the ports of --publish, and offer to publish new servers. Returns what to say."""
        servers = self.servers() if has_jobs else []  # the kernel takes long to list them
        new = [p for p in servers if p < _FIRST_RANDOM_PORT and p not in self._asked_ports]
        self._asked_ports.update(new)
        ports = self._to_publish
        self._to_publish = []
        if new and gate.approve_publish(new):
            ports += new
        addresses = [self._publish(port) for port in ports if self._shared_proxy]
        self.published += addresses
        return addresses

    def close(self) -> None:
        if self._shared_proxy:
            self._shared_proxy.close()

    def _publish(self, port: int) -> str:
        assert self._space and self._shared_proxy
        try:
            listener = socket.create_server(
                ("127.0.0.1", port), backlog=config.MAX_PROXY_CONNECTIONS
            )
        except OSError:  # the person's own server may be there
            listener = socket.create_server(("127.0.0.1", 0))
        self._shared_proxy.forward(listener, partial(self._space.connect, port))
        outside = listener.getsockname()[1]
        self._server_ports |= {port, outside}
        why = "" if outside == port else ", as this machine's own is not free"
        return f"In a browser, http://127.0.0.1:{outside} leads to the commands' port {port}{why}."


def listening_ports(process: str = "/proc/self") -> set[int]:
    """The TCP ports with a server, in the network of that process."""
    ports = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(os.path.join(process, "net", table)) as file:
            ports |= {int(port, 16) for port in re.findall(r":(\w{4}) \w+:0000 0A ", file.read())}
    return ports
