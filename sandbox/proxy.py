"""The only way out of a confined command's network: a proxy for the hosts that are allowed."""

import base64
import contextlib
import os
import queue
import socket
import threading
from collections.abc import Callable
from functools import partial
from urllib.parse import SplitResult, unquote, urlsplit

import config
from sandbox.denials import Denial
from sandbox.hosts import Host, ProxyRequest, is_private, may_lead_to, parse_request
from workspace.gate import Gate

MAX_PROXY_HEAD_BYTES = 2**16
_BLOCK_BYTES = 2**16
Connect = Callable[[], socket.socket]


class Refused(Exception):
    """Its text is for the command, the model and the person."""

    def __init__(self, host: Host, problem: str, flag: str) -> None:
        self.host = host
        self.denial = Denial(str(host), problem, flag)
        super().__init__(str(self.denial))


class Proxy:
    """Serves one network. Its threads ask nothing; `ask_waiting` does, on the caller's thread."""

    def __init__(self, listed: list[Host], decided: dict[Host, bool]) -> None:
        """`decided` holds the person's answers that last for the whole run."""
        self.refusals: dict[Denial, None] = {}
        self._listed = listed
        self._decided = decided
        self._once: set[Host] = set()
        self._questions: queue.SimpleQueue[tuple[Host, threading.Event]] = queue.SimpleQueue()
        self._room = threading.Semaphore(config.MAX_PROXY_CONNECTIONS)
        self._sockets: set[socket.socket] = set()
        self._is_closed = False
        # Connects to a port on the commands' own localhost. No no_proxy suits every program.
        self.connect_inside: Callable[[int], socket.socket] | None = None
        self.port = next(p for p in range(config.PROXY_PORT, 2**16) if p not in self.forwarded)

    @property
    def forwarded(self) -> list[int]:
        """The ports of this machine that commands can reach."""
        return sorted({host.port for host in self._listed if host.is_this_machine and host.port})

    def serve(self, channel: socket.socket) -> None:
        """The channel brings the listeners that were opened in a new sandbox."""
        threading.Thread(target=self._receive, args=(channel.dup(),), daemon=True).start()

    def accept(self, listener: socket.socket, connect: Connect | None = None) -> None:
        """Without `connect`, its clients speak to the proxy, and name their hosts."""
        self._sockets.add(listener)
        threading.Thread(target=self._accept, args=(listener, connect), daemon=True).start()

    def forward(
        self, listener: socket.socket, connect: Connect | None = None
    ) -> Callable[[], None]:
        """By default, to the same port of this machine. Returns a function that stops it."""
        address = ("localhost", listener.getsockname()[1])
        self.accept(
            listener, connect or partial(socket.create_connection, address, config.CONNECT_SECONDS)
        )
        return partial(_shut_down, listener)

    def take_refusals(self) -> list[Denial]:
        """This also ends what was allowed for one command."""
        found = list(self.refusals)
        self.refusals = {}
        self._once = set()
        return found

    def ask_waiting(self, gate: Gate | None) -> None:
        while not self._questions.empty():
            host, answered = self._questions.get()
            try:
                if gate and host not in self._once and host not in self._decided:
                    answer = gate.approve_host(str(host))
                    if answer == "once":
                        self._once.add(host)
                    else:
                        self._decided[host] = answer == "always"
            finally:
                answered.set()

    def connect(self, host: Host, gate: Gate, is_all_open: bool) -> socket.socket:
        """For Corral itself. Raises Refused or OSError."""
        if not is_all_open:
            if not (is_private(host.name) or any(each.covers(host) for each in self._listed)):
                self._questions.put((host, threading.Event()))
                self.ask_waiting(gate)
            self._require_allowed(host)
        request = ProxyRequest(host, "CONNECT")
        if upstream := _users_proxy(request):
            with contextlib.ExitStack() as unless_connected:
                server = unless_connected.enter_context(_connect_to_proxy(upstream))
                server.sendall(_head_for(request, upstream))
                with contextlib.suppress(ValueError):
                    if _read_head(server)[0].split()[1:2] == [b"200"]:
                        unless_connected.pop_all()
                        return server
            raise ConnectionRefusedError(f"the user's proxy refused {host}")
        if is_all_open:
            return socket.create_connection((host.name, host.port), config.CONNECT_SECONDS)
        return self._connect(host)

    def close(self) -> None:
        self._is_closed = True
        self.ask_waiting(None)
        for each in list(self._sockets):
            _shut_down(each)

    def _receive(self, channel: socket.socket) -> None:
        with channel, contextlib.suppress(OSError):
            while descriptors := socket.recv_fds(channel, 1, 1)[1]:
                listener = socket.socket(fileno=descriptors[0])
                (self.accept if listener.getsockname()[1] == self.port else self.forward)(listener)

    def _accept(self, listener: socket.socket, connect: Connect | None) -> None:
        with listener, contextlib.suppress(OSError):
            while not self._is_closed:
                client = listener.accept()[0]
                self._room.acquire()
                threading.Thread(target=self._handle, args=(client, connect), daemon=True).start()
        self._sockets.discard(listener)

    def _handle(self, client: socket.socket, connect: Connect | None) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            stack.callback(self._room.release)

            def keep(connection: socket.socket) -> socket.socket:
                self._sockets.add(stack.enter_context(connection))
                stack.callback(self._sockets.discard, connection)
                connection.settimeout(None)
                return connection

            keep(client)
            if connect:
                _relay_both_ways(client, keep(connect()))
                return
            try:
                self._relay(client, keep)
            except ValueError as error:
                _answer(client, "400 Bad Request", f"Corral cannot pass this on: {error!a}")
            except Refused as refusal:
                has_room = len(self.refusals) < config.MAX_NAMES_IN_A_NOTICE
                if has_room and not refusal.host.is_browser_upkeep:
                    self.refusals[refusal.denial] = None
                _answer(client, "403 Forbidden", str(refusal))

    def _relay(self, client: socket.socket, keep: Callable[[socket.socket], socket.socket]) -> None:
        head, rest = _read_head(client)
        request = parse_request(head)
        server = self._commands_own_server(request.host)
        if server is None:
            self._require_allowed(request.host)
        upstream = None if server else _users_proxy(request)
        try:
            if upstream:
                server = _connect_to_proxy(upstream)
            server = keep(server or self._connect(request.host))
        except OSError as error:
            _answer(client, "502 Bad Gateway", f"Cannot reach {request.host}: {error}")
            return
        if request.method != "CONNECT":
            server.sendall(_head_for(request, upstream) + rest[: request.body_bytes])
            _relay_both_ways(client, server, max(0, request.body_bytes - len(rest)))
            return
        if upstream:
            server.sendall(_head_for(request, upstream))
            reply, early = _read_head(server)
            if reply.split()[1:2] != [b"200"]:
                _answer(client, "502 Bad Gateway", f"The user's proxy refused {request.host}")
                return
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + early)
        else:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        server.sendall(rest)
        _relay_both_ways(client, server)

    def _commands_own_server(self, host: Host) -> socket.socket | None:
        if self.connect_inside and host.is_loopback and host.port and host.port != self.port:
            with contextlib.suppress(OSError):
                return self.connect_inside(host.port)
        return None

    def _require_allowed(self, host: Host) -> None:
        """No name is looked up before this, since a lookup alone can carry data out."""
        if any(listed.covers(host) for listed in self._listed):
            return
        may_ask = not (is_private(host.name) or host.is_browser_upkeep)
        if may_ask and host not in self._decided and host not in self._once:
            answered = threading.Event()
            self._questions.put((host, answered))
            while not answered.wait(1) and not self._is_closed:
                pass
        if not (self._decided.get(host) or host in self._once):
            is_usual = host.port in (80, 443) and not host.is_this_machine
            flag = host._replace(port=None) if is_usual else host
            raise Refused(host, f"{host} is not open", f"--allow-host {flag}")

    def _connect(self, host: Host) -> socket.socket:
        """The name is looked up once, and the address that was checked is the one used."""
        found = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        usable = [each for each in addresses if may_lead_to(each, host.port, self._listed)]
        if not usable:
            private = Host(addresses[0], host.port)
            raise Refused(host, f"{host.name} has a private address", f"--allow-host {private}")
        for address in usable[:-1]:
            with contextlib.suppress(OSError):
                return socket.create_connection((address, host.port), config.CONNECT_SECONDS)
        return socket.create_connection((usable[-1], host.port), config.CONNECT_SECONDS)


def _shut_down(connection: socket.socket) -> None:
    """Unlike closing it, this wakes the thread that waits on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _users_proxy(request: ProxyRequest) -> SplitResult | None:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    scheme = "https" if request.method == "CONNECT" else "http"
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    address = next(filter(None, map(os.environ.get, names)), None)
    if not address or request.host.is_this_machine or proxy_bypass_environment(str(request.host)):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme != "http":
        problem = f"a {proxy.scheme} proxy cannot be used for {request.host} alone"
        raise Refused(request.host, problem, "--allow-network")
    return proxy


def _connect_to_proxy(proxy: SplitResult) -> socket.socket:
    return socket.create_connection((proxy.hostname, proxy.port or 80), config.CONNECT_SECONDS)


def _head_for(request: ProxyRequest, upstream: SplitResult | None) -> bytes:
    target = request.path
    headers = list(request.headers)
    if request.method == "CONNECT":
        target = str(request.host)
        headers = [f"Host: {request.host}"]
    elif upstream:
        target = f"http://{request.host}{request.path}"
    if upstream and upstream.username:  # added out here, where the command cannot see it
        login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
        headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    return "\r\n".join([f"{request.method} {target} HTTP/1.1", *headers, "", ""]).encode("latin-1")


def _read_head(connection: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        block = connection.recv(_BLOCK_BYTES)
        if not block or len(data) > MAX_PROXY_HEAD_BYTES:
            raise ValueError("its head is unfinished or too long")
        data += block
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _answer(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    client.sendall(head.encode() + body)


def _relay_both_ways(
    client: socket.socket, server: socket.socket, most_sent: int | None = None
) -> None:
    sender = threading.Thread(target=_copy, args=(client, server, most_sent), daemon=True)
    sender.start()
    _copy(server, client, None)
    sender.join()


def _copy(source: socket.socket, target: socket.socket, most: int | None) -> None:
    with contextlib.suppress(OSError):
        while most != 0 and (block := source.recv(min(most or _BLOCK_BYTES, _BLOCK_BYTES))):
            target.sendall(block)
            most = most and most - len(block)
    if most != 0:
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)
