"""What the back ends share about HTTP: proxies, certificates and network failures."""

import contextlib
import ipaddress
import ssl
from collections.abc import Iterator

import httpx2

from backends.protocol import Retry
from runs.stop import Stop


def is_loopback(url: str) -> bool:
    host = httpx2.URL(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@contextlib.contextmanager
def client_setup() -> Iterator[None]:
    """Surrounds the making of an HTTP client, which reads settings from the environment."""
    try:
        yield
    except ImportError:
        raise Stop(
            "a SOCKS proxy is set, and the socksio package is missing. Install socksio, or unset "
            "ALL_PROXY and HTTPS_PROXY."
        ) from None
    except (OSError, ssl.SSLError) as error:
        raise Stop(
            f"cannot load certificates ({error}). Check SSL_CERT_FILE and SSL_CERT_DIR."
        ) from None
    except (ValueError, httpx2.InvalidURL):
        # Its text may hold the proxy's password.
        raise Stop(
            "a proxy setting is invalid. Check ALL_PROXY, HTTPS_PROXY and NO_PROXY."
        ) from None


def network_failure(server: str, error: Exception, seconds: float) -> Retry:
    remedy = "Check the network, any proxy, and the server's address."
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        return Retry(f"the request to {server} timed out after {seconds:.3g} s", remedy, attempts=3)
    if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        return Retry(f"cannot connect to {server}: {error}", remedy)
    if isinstance(error, httpx2.HTTPError):
        return Retry(f"the connection to {server} broke ({type(error).__name__})", remedy)
    return Retry(f"{server} sent a reply that cannot be read", remedy)


def one_line(text: object, length: int = 400) -> str:
    """A server's words, cut at a space so that no half of a secret escapes its mask."""
    line = " ".join(str(text).split())
    if len(line) > length:
        return line[:length].rpartition(" ")[0] + " [cut]"
    return line.rstrip(".")
