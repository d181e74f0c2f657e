"""Reads host names and proxy requests, and decides which addresses a name may lead to."""

import ipaddress
import re
from collections.abc import Collection
from typing import NamedTuple

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]{1,253})(?::([0-9]{1,5}))?")
_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}")
_REQUEST_LINE = re.compile(r"([A-Z]{1,20}) ([!-~]+) HTTP/1\.[01]")
_HEADER = re.compile(r"([!#-'*+.^-z|~A-Z0-9-]+):[ \t]*([^\0\r\n]*)")
_FOR_ONE_HOP = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")
# A browser calls these by itself at each start, for its updates, and works as well without them.
_BROWSER_UPKEEP = re.compile(
    r"(clients\d|android\.clients|mtalk)\.google\.com|redirector\.gvt1\.com"
    r"|(update|optimizationguide-pa|safebrowsing|content-autofill)\.googleapis\.com"
    r"|detectportal\.firefox\.com|[\w.-]+\.(services|telemetry)\.mozilla\.(com|org)"
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Host(NamedTuple):
    name: str  # in lower case; or an address
    port: int | None  # None: any

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"

    @property
    def is_this_machine(self) -> bool:
        return self.name in _LOOPBACK

    @property
    def is_loopback(self) -> bool:
        """In any spelling. A connection to 0.0.0.0 leads to this machine too."""
        try:
            address = ipaddress.ip_address(self.name)
        except ValueError:
            return f".{self.name}".endswith(".localhost")
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified

    @property
    def is_browser_upkeep(self) -> bool:
        return bool(_BROWSER_UPKEEP.fullmatch(self.name))

    def covers(self, other: "Host") -> bool:
        is_same = self.name == other.name or (self.is_this_machine and other.is_this_machine)
        return is_same and self.port in (None, other.port)


class ProxyRequest(NamedTuple):
    host: Host
    method: str  # CONNECT asks for a tunnel, and has none of the rest
    path: str = ""
    headers: tuple[str, ...] = ()
    body_bytes: int = 0


def parse_host(text: str) -> Host:
    """Raises ValueError for anything but NAME or NAME:PORT."""
    match = _AUTHORITY.fullmatch(text.lower()) if text.isascii() else None
    if not match or not 0 < int(match[2] or 1) < 2**16:
        raise ValueError(text)
    name = match[1].strip("[]").removesuffix(".")
    # A name cannot end in a number, so "127.1" and its kin are refused.
    if match[1].startswith("[") or not _NAME.fullmatch(name):
        name = str(ipaddress.ip_address(name))
    return Host(name, int(match[2]) if match[2] else None)


def parse_request(head: bytes) -> ProxyRequest:
    """`head` ends before the blank line. Raises ValueError for all that is not plainly right."""
    first, *lines = head.decode("latin-1").split("\r\n")
    request = _REQUEST_LINE.fullmatch(first)
    headers = [header for line in lines if (header := _HEADER.fullmatch(line))]
    if not request or len(headers) < len(lines):
        raise ValueError("it is no HTTP request")
    method, target = request.groups()
    if method == "CONNECT":
        if (host := parse_host(target)).port is None:
            raise ValueError("it names no port")
        return ProxyRequest(host, method)
    url = re.fullmatch(r"http://([^/?#]+)(/[^#]*)?", target, re.IGNORECASE)
    if not url:
        raise ValueError("it names no http:// address")
    host = parse_host(url[1])
    lengths = [each[2].strip() for each in headers if each[1].lower() == "content-length"]
    # Only a body of known length is passed on, so that no second request can follow it.
    if any(each[1].lower() == "transfer-encoding" for each in headers) or not re.fullmatch(
        "[0-9]{0,15}", ",".join(lengths)
    ):
        raise ValueError("its body needs one Content-Length")
    kept = [each[0] for each in headers if each[1].lower() not in _FOR_ONE_HOP]
    return ProxyRequest(
        host._replace(port=host.port or 80),
        method,
        url[2] or "/",
        (f"Host: {host}", *kept, "Connection: close"),
        int("".join(lengths) or 0),
    )


def is_private(name: str) -> bool:
    """Whether this is an address of this machine or its network. A name is not."""
    try:
        address = ipaddress.ip_address(name.partition("%")[0])
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    if isinstance(address, ipaddress.IPv6Address):
        if address in ipaddress.ip_network("64:ff9b::/96"):  # an IPv4 address, translated
            address = ipaddress.IPv4Address(int(address) % 2**32)
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    return not address.is_global or address.is_multicast


def may_lead_to(address: str, port: int | None, listed: Collection[Host]) -> bool:
    """An allowed name may lead to a private address only if the user listed that address too."""
    return not is_private(address) or any(host.covers(Host(address, port)) for host in listed)
