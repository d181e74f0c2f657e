"""The only way out of a confined command's network: a proxy for the hosts that are allowed."""

import base64
import contextlib
import os
import queue
import selectors
import socket
import threading
from collections.abc import Callable
from urllib.parse import SplitResult, unquote, urlsplit

import config
from workspace.gate import Gate
from workspace.sandbox.hosts import Host, ProxyRequest, is_private, may_lead_to, parse_request

_BLOCK_BYTES = 2**16


class Refused(Exception):
    """Its text is for the command, the model and the person."""


class Proxy:
    """Serves one command. Its threads ask nothing; `ask_waiting` does, on the caller's thread."""

    def __init__(self, listed: list[Host], decided: dict[Host, bool]) -> None:
        """`decided` holds the person's answers that last for the whole run."""
        self.forwarded = sorted({h.port for h in listed if h.is_this_machine and h.port})
        self.refusals: dict[str, None] = {}
        self._listed, self._decided = listed, decided
        self._once: set[Host] = set()
        self._questions: queue.SimpleQueue[tuple[Host, threading.Event]] = queue.SimpleQueue()
        self._room = threading.Semaphore(config.MAX_PROXY_CONNECTIONS)
        self._sockets: set[socket.socket] = set()
        self._is_closed = False

    def serve(self, channel: socket.socket) -> None:
        threading.Thread(target=self._accept, args=(channel.dup(),), daemon=True).start()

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

    def close(self) -> None:
        self._is_closed = True
        self.ask_waiting(None)
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, channel: socket.socket) -> None:
        """The channel brings the listeners, and closes when the command ends."""
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            selector = stack.enter_context(selectors.DefaultSelector())
            selector.register(stack.enter_context(channel), selectors.EVENT_READ)
            while True:
                for key, _ in selector.select():
                    if key.data:
                        self._room.acquire()
                        job = (key.data.accept()[0], key.data.getsockname()[1])
                        threading.Thread(target=self._handle, args=job, daemon=True).start()
                        continue
                    descriptors = socket.recv_fds(channel, 1, 1)[1]
                    if not descriptors:
                        return
                    listener = stack.enter_context(socket.socket(fileno=descriptors[0]))
                    selector.register(listener, selectors.EVENT_READ, listener)

    def _handle(self, client: socket.socket, port: int) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            stack.callback(self._room.release)

            def keep(connection: socket.socket) -> socket.socket:
                self._sockets.add(stack.enter_context(connection))
                stack.callback(self._sockets.discard, connection)
                connection.settimeout(None)
                return connection

            keep(client)
            if port in self.forwarded:
                server = socket.create_connection(("localhost", port), config.CONNECT_SECONDS)
                _relay_both_ways(client, keep(server))
                return
            try:
                self._relay(client, keep)
            except ValueError as error:
                _answer(client, "400 Bad Request", f"Corral cannot pass this on: {error!a}")
            except Refused as refusal:
                if len(self.refusals) < config.MAX_NAMES_IN_A_NOTICE:
                    self.refusals[str(refusal)] = None
                _answer(client, "403 Forbidden", str(refusal))

    def _relay(self, client: socket.socket, keep: Callable[[socket.socket], socket.socket]) -> None:
        head, rest = _read_head(client)
        request = parse_request(head)
        self._require_allowed(request.host)
        upstream = _users_proxy(request)
        try:
            server = keep(_connect_to_proxy(upstream) if upstream else self._connect(request.host))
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

    def _require_allowed(self, host: Host) -> None:
        """No name is looked up before this, since a lookup alone can carry data out."""
        if any(listed.covers(host) for listed in self._listed):
            return
        if not is_private(host.name) and host not in self._decided and host not in self._once:
            answered = threading.Event()
            self._questions.put((host, answered))
            while not answered.wait(1) and not self._is_closed:
                pass
        if not (self._decided.get(host) or host in self._once):
            is_usual = host.port in (80, 443) and not host.is_this_machine
            flag = host._replace(port=None) if is_usual else host
            raise Refused(f"{host} is not open; --allow-host {flag} opens it")

    def _connect(self, host: Host) -> socket.socket:
        """The name is looked up once, and the address that was checked is the one used."""
        found = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        usable = [each for each in addresses if may_lead_to(each, host.port, self._listed)]
        if not usable:
            private = Host(addresses[0], host.port)
            raise Refused(f"{host.name} has a private address; --allow-host {private} opens that")
        for address in usable[:-1]:
            with contextlib.suppress(OSError):
                return socket.create_connection((address, host.port), config.CONNECT_SECONDS)
        return socket.create_connection((usable[-1], host.port), config.CONNECT_SECONDS)


def _users_proxy(request: ProxyRequest) -> SplitResult | None:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    scheme = "https" if request.method == "CONNECT" else "http"
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    address = next(filter(None, map(os.environ.get, names)), None)
    if not address or request.host.is_this_machine or proxy_bypass_environment(str(request.host)):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme != "http":
        raise Refused(
            f"a {proxy.scheme} proxy cannot be used for one host; --allow-network opens all"
        )
    return proxy


def _connect_to_proxy(proxy: SplitResult) -> socket.socket:
    return socket.create_connection((proxy.hostname, proxy.port or 80), config.CONNECT_SECONDS)


def _head_for(request: ProxyRequest, upstream: SplitResult | None) -> bytes:
    target, headers = request.path, list(request.headers)
    if request.method == "CONNECT":
        target, headers = str(request.host), [f"Host: {request.host}"]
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
        if not block or len(data) > config.MAX_PROXY_HEAD_BYTES:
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
