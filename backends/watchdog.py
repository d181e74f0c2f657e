"""Waits for a server's reply, limits its silence and size, and hangs up when we stop waiting."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

import httpx2

import config
from backends.protocol import Request
from runs.stop import Stop

MAX_REQUEST_SECONDS = 3600  # for a reply that never falls silent
T = TypeVar("T")

_POLL_SECONDS = 0.1


def endless(limit: str) -> Stop:
    problem = f"the reply went past the limit of {limit}, and was dropped"
    return Stop(f"{problem}. Try again, or try another --model.", "truncated")


class RequestWatchdog:
    """Watches the requests of one HTTP client, which must be made with its hooks()."""

    def __init__(self, silence_seconds: float) -> None:
        self.silence_seconds = silence_seconds
        self.was_reached = False
        self.has_timed_out = False  # a reply is silent until its end, unless it is streamed
        self._last_activity = 0.0
        self._sockets: list[socket.socket] = []
        self._abandoned: set[threading.Thread] = set()

    def hooks(self) -> dict[str, list[Callable[..., None]]]:
        return {"request": [self._on_request], "response": [self._on_response]}

    def listen(
        self, produce: Callable[[], Iterable[T]], request: Request
    ) -> Generator[T, None, None]:
        """Yield what `produce` yields on another thread, so that the wait can be cancelled."""
        arrivals: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                for item in produce():
                    self._note_activity()
                    arrivals.put((item,))
                arrivals.put(None)
            except BaseException as error:
                arrivals.put(error)

        self._last_activity = started = time.monotonic()
        worker = threading.Thread(target=work, daemon=True)
        is_over = False
        try:
            worker.start()
            while not is_over:
                request.check()
                try:
                    arrival = arrivals.get(timeout=self._next_wait(started, request))
                except queue.Empty:
                    continue
                is_over = not isinstance(arrival, tuple)
                if isinstance(arrival, BaseException):
                    raise arrival
                if arrival:
                    yield arrival[0]
        finally:
            if not is_over:
                self._abandoned.add(worker)
                self.abort()

    def abort(self) -> None:
        """A server goes on working, and billing, until the connection closes."""
        for each in self._sockets:
            with contextlib.suppress(OSError):
                # Unlike close(), this also wakes the thread that is reading.
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _next_wait(self, started: float, request: Request) -> float:
        now = time.monotonic()
        if now - started > MAX_REQUEST_SECONDS:
            raise endless(f"{MAX_REQUEST_SECONDS} s")
        left = request.allow(self._last_activity + self.silence_seconds - now)
        if left <= 0:
            self.has_timed_out = True
            raise TimeoutError(f"timed out after {self.silence_seconds:g} s")
        return min(left, _POLL_SECONDS)

    def _note_activity(self) -> None:
        if threading.current_thread() in self._abandoned:
            raise ConnectionAbortedError
        self._last_activity = time.monotonic()

    def _on_request(self, request: httpx2.Request) -> None:
        limits = request.extensions.get("timeout", {})
        request.extensions["timeout"] = limits | {"connect": config.CONNECT_SECONDS}
        request.extensions["trace"] = self._on_step

    def _on_step(self, step: str, details: dict[str, Any]) -> None:
        if step.endswith(("connect_tcp.complete", "start_tls.complete")):
            opened = details["return_value"].get_extra_info("socket")
            self._sockets = [each for each in self._sockets if each.fileno() >= 0] + [opened]
        elif step.endswith("socks5_connection.failed") and isinstance(
            details["exception"], Exception
        ):
            # httpx2 would let the SOCKS library's own error through.
            raise httpx2.ProxyError(f"the SOCKS proxy failed: {details['exception']}")
        elif step.endswith("send_request_headers.started"):
            self._note_activity()  # a request that was given up while it connected is never sent

    def _on_response(self, response: httpx2.Response) -> None:
        self.was_reached = True
        self._note_activity()
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream = _WatchedBody(response.stream, self._note_activity)


class _WatchedBody(httpx2.SyncByteStream):
    def __init__(self, body: httpx2.SyncByteStream, note_activity: Callable[[], None]) -> None:
        self._body = body
        self._note_activity = note_activity

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for data in self._body:
            self._note_activity()
            size += len(data)
            if size > config.MAX_REPLY_BYTES:
                self.close()
                raise endless(f"{config.MAX_REPLY_BYTES / 2**20:g} MiB")
            yield data

    def close(self) -> None:
        self._body.close()
