"""Gets one web address for fetch_url, within a limit on its size and its time."""

import contextlib
import http.client
import re
import socket
import string
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import config
from sandbox.hosts import Host, parse_host
from sandbox.proxy import Refused
from workspace.errors import ToolError

MAX_DOWNLOAD_BYTES = 10 * 2**20
MAX_REDIRECTS = 10
_POLL_SECONDS = 0.1
_PORTS = {"http": 80, "https": 443}
_REDIRECTS = (301, 302, 303, 307, 308)
_NEVER_TEXT = re.compile(r"(?:image|audio|video|font)/(?!svg)|.*(?:zip|x-tar|wasm|executable)")
_HEADERS = {
    "User-Agent": f"Corral/{config.VERSION}",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
    "Connection": "close",
}


class Reply(NamedTuple):
    url: str  # after any redirects
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class _Address(NamedTuple):
    url: str
    host: Host
    is_secure: bool
    target: str  # the path and the query


def download(
    url: str, connect: Callable[[Host], socket.socket], seconds: float, watch: Callable[[], None]
) -> Reply:
    """`connect` decides on each host. `watch` is called while a reply comes, and may raise."""
    seconds_left = seconds
    for _ in range(MAX_REDIRECTS + 1):
        address = _address(url)
        try:
            with connect(address.host) as connection:
                began = time.monotonic()  # the time that a question takes does not count
                reply = _within(began + seconds_left, address, connection, watch)
        except Refused as refusal:
            raise ToolError(f"Cannot fetch {url}: {refusal}") from None
        except TimeoutError:
            raise ToolError(f"{url} is too slow. A fetch may take {seconds:.3g} seconds") from None
        except (OSError, ValueError, zlib.error, http.client.HTTPException) as error:
            raise ToolError(f"Cannot fetch {url}: {str(error)[:200]!r}") from None
        seconds_left -= time.monotonic() - began
        if reply.status not in _REDIRECTS or not reply.headers["Location"]:
            return reply
        location = quote(reply.headers["Location"].encode("latin-1"), safe=string.punctuation)
        with contextlib.suppress(ValueError):  # it is refused as the next address
            location = urljoin(url, location)
        url = location
    raise ToolError(f"Cannot fetch {url}: it comes after over {MAX_REDIRECTS} redirects")


def _address(url: str) -> _Address:
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or "@" in parts.netloc:
            raise ValueError(url)
        name = (parts.hostname or "").encode("idna").decode()
        name = f"[{name}]" if ":" in name else name
        host = parse_host(f"{name}:{parts.port or _PORTS[parts.scheme]}")
    except ValueError:
        raise ToolError(
            f"Cannot fetch {url[:200]!r}. Give an http:// or https:// address, with no login in it"
        ) from None
    target = parts.path or "/"
    if parts.query:
        target += f"?{parts.query}"
    return _Address(url, host, parts.scheme == "https", quote(target, safe=string.punctuation))


def _within(
    deadline: float, address: _Address, connection: socket.socket, watch: Callable[[], None]
) -> Reply:
    """A socket's own time limit would not stop a server that sends a byte now and then."""
    connection.settimeout(None)
    with connection.dup() as handle, ThreadPoolExecutor(1) as pool:
        reply = pool.submit(_get, address, connection)
        try:
            while not wait([reply], _POLL_SECONDS).done:
                watch()
                if time.monotonic() > deadline:
                    raise TimeoutError
            return reply.result()
        finally:
            with contextlib.suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)  # wakes the thread


def _get(address: _Address, connection: socket.socket) -> Reply:
    host = address.host
    if address.is_secure:
        import httpx2

        context = httpx2.create_ssl_context()  # trusts what the requests to the model do
        connection = context.wrap_socket(connection, server_hostname=host.name)
    client = http.client.HTTPConnection(host.name, host.port)
    client.default_port = _PORTS["https" if address.is_secure else "http"]
    client.sock = connection
    with contextlib.closing(client):
        client.request("GET", address.target, headers=_HEADERS)
        with client.getresponse() as response:
            is_redirect = response.status in _REDIRECTS
            body = b"" if is_redirect else _body(address.url, response)
            return Reply(address.url, response.status, response.headers, body)


def _body(url: str, response: http.client.HTTPResponse) -> bytes:
    kind = response.headers.get_content_type()
    if _NEVER_TEXT.match(kind):
        raise ToolError(f"{url} is {kind}, and no text. Download it with a command")
    too_large = ToolError(
        f"{url} is over {MAX_DOWNLOAD_BYTES >> 20} MiB. Download it with a command"
    )
    if (response.length or 0) > MAX_DOWNLOAD_BYTES:
        raise too_large
    body = response.read(MAX_DOWNLOAD_BYTES + 1)
    if len(body) > MAX_DOWNLOAD_BYTES:
        raise too_large
    is_cut = bool(response.length)
    if body and response.headers.get("Content-Encoding", "").lower() == "gzip":
        unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
        body = unpacker.decompress(body, MAX_DOWNLOAD_BYTES + 1)
        if len(body) > MAX_DOWNLOAD_BYTES:
            raise too_large
        is_cut = not unpacker.eof
    if is_cut:
        raise ToolError(f"The reply from {url} broke off before its end")
    return body
