"""What the back ends share about HTTP: proxies, network failures, and waiting for a reply."""

import contextlib
import ipaddress
import queue
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import httpx2

import config
from backends.protocol import Retry
from runs.stop import Stop

T = TypeVar("T")

_POLL_SECONDS = 0.1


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
        return Retry(
            f"the request to {server} timed out after {seconds:.3g} s",
            remedy,
            attempts=config.TIMEOUT_ATTEMPTS,
        )
    if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        return Retry(f"cannot connect to {server}: {error}", remedy)
    if isinstance(error, httpx2.HTTPError):
        return Retry(f"the connection to {server} broke ({type(error).__name__})", remedy)
    return Retry(f"{server} sent a reply that cannot be read", remedy)


def one_line(text: object, length: int = 400) -> str:
    """Shorten a server's message. The cut is at a space, as half a secret would not be masked."""
    line = " ".join(str(text).split())
    if len(line) > length:
        return line[:length].rpartition(" ")[0] + " [cut]"
    return line.rstrip(".")


def within(
    seconds: float, produce: Callable[[], Iterable[T]], check: Callable[[], None]
) -> Iterator[T]:
    """Yield what `produce` yields on another thread. Raises TimeoutError after `seconds`.

    HTTP's own timeouts limit each read, not the whole reply. `check` may raise to end the wait.
    """
    arrivals: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def work() -> None:
        try:
            for item in produce():
                if abandoned.is_set():
                    return
                arrivals.put((item,))
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    deadline = time.monotonic() + seconds
    threading.Thread(target=work, daemon=True).start()
    try:
        while (left := deadline - time.monotonic()) > 0:
            check()
            try:
                arrival = arrivals.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            yield arrival[0]
        raise TimeoutError
    finally:
        abandoned.set()
