"""What the back ends share about HTTP: proxies, network failures, and busy servers."""

import contextlib
import ipaddress
import ssl
import time
from collections.abc import Iterator, Mapping

import httpx2

import config
from backends.protocol import Retry
from runs.stop import Stop

OVERLOAD_ATTEMPTS = 9  # their waits add up to about two minutes
TIMEOUT_ATTEMPTS = 3
BUSY = (429, 502, 503, 504, 529)  # these statuses can last for a minute or two, and then pass
# The last four are how code fails on a body that is not what the API promises.
FAILURES = (
    httpx2.HTTPError, httpx2.SSEError, TimeoutError,
    ValueError, TypeError, AttributeError, LookupError,
)  # fmt: skip
_CHECK_NETWORK = "Check the network, any proxy, and the server's address."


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
    except (OSError, ssl.SSLError) as error:
        raise Stop(
            f"cannot load certificates ({error}). Check SSL_CERT_FILE and SSL_CERT_DIR."
        ) from None
    except (ValueError, httpx2.InvalidURL):
        # Its text may hold the proxy's password.
        raise Stop(
            "a proxy setting is invalid. Check ALL_PROXY, HTTPS_PROXY and NO_PROXY."
        ) from None


def network_failure(
    server: str, error: Exception, was_reached: bool, how_to_start: str = ""
) -> Retry | Stop:
    if isinstance(error, TimeoutError):
        remedy = "Try again later, or allow more silence with --request-seconds."
        return Retry(f"the request to {server} {error}", remedy, TIMEOUT_ATTEMPTS)
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return Stop(
            f"the certificate of {server} is not trusted ({error}). If your network has its own "
            "authority, name its certificate's file in SSL_CERT_FILE.",
            "model_error",
        )
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        problem = f"cannot connect to {server} ({error})"
        remedy = how_to_start or _CHECK_NETWORK
        # A server that has answered before may only be restarting.
        return (
            Retry(problem, remedy) if was_reached else Stop(f"{problem}. {remedy}", "model_error")
        )
    if isinstance(error, httpx2.HTTPError):
        return Retry(f"the connection to {server} broke ({type(error).__name__})", _CHECK_NETWORK)
    return Retry(f"{server} sent a reply that cannot be read", _CHECK_NETWORK, may_stream=False)


def not_listed(server: str, error: Exception) -> Stop:
    if isinstance(error, httpx2.TransportError):
        return Stop(f"{server} does not answer ({error}). {_CHECK_NETWORK}")
    return Stop(f"{server} answers, but would not list its models. Check the address and key.")


def busy(problem: str, remedy: str, headers: Mapping[str, str], status: str) -> Retry | Stop:
    """Be patient, and wait as long as the server asks."""
    wait = retry_after(headers)
    if wait and wait > config.MAX_QUOTA_WAIT_SECONDS:
        return Stop(f"{problem}. It asks for a wait of {wait / 60:.0f} minutes. {remedy}", status)
    return Retry(problem, remedy, OVERLOAD_ATTEMPTS, wait, status=status)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds, or a date."""
    from email.utils import parsedate_to_datetime

    value = headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def one_line(text: object, length: int = 400) -> str:
    """Shorten a server's message. The cut is at a space, as half a secret would not be masked."""
    line = " ".join(str(text).split())
    if len(line) > length:
        return line[:length].rpartition(" ")[0] + " [cut]"
    return line.rstrip(".")
