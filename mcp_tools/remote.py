"""A server that is reached over HTTP. It runs elsewhere, so nothing here can confine it."""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

import config
from mcp_tools.failures import ServerError
from mcp_tools.specs import ServerSpec
from sandbox.hosts import Host, parse_host


def host_of(url: str) -> Host:
    with contextlib.suppress(httpx2.InvalidURL, ValueError):
        parts = httpx2.URL(url)
        usual_port = {"http": 80, "https": 443}.get(parts.scheme)
        if usual_port:
            host = parse_host(parts.netloc.decode())
            return host._replace(port=host.port or usual_port)
    raise ServerError("its url must start with http:// or https://, and name a host")


class Remote:
    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._host = host_of(spec.url)
        self.place = f"at {self._host}, not confined"
        self.has_ended = False
        self._status = 0  # of the latest request
        self._has_flooded = False
        for name, value in spec.headers.items():
            if not re.fullmatch(r"[!-9;-~]+", name) or not re.fullmatch(r"[ -~]*", value.strip()):
                raise ServerError(f"its header {name!a} holds a line break, or is not ASCII")

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        url = self._spec.url
        most = config.MAX_MCP_BYTES
        if self._spec.uses_sse:
            async with sse_client(url, httpx_client_factory=self._client) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=most, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @property
    def may_want_sse(self) -> bool:
        """Many entries give only a url, and leave it to the client to find out."""
        return not self._spec.uses_sse and self._status in (400, 404, 405)

    def failure(self, otherwise: str) -> str:
        """Why a request failed, where HTTP knows better than the SDK."""
        if self._has_flooded:
            return f"it sent over {config.MAX_MCP_BYTES >> 20} MiB in one reply"
        if self._status in (401, 403):
            return (
                f"{self._host} refused the login (HTTP {self._status}). OAuth is not supported; "
                'give a token in "headers"'
            )
        status = f", HTTP {self._status}" if self._status >= 300 else ""
        otherwise = otherwise.partition(" For more information")[0]
        return f"{otherwise} ({self._host}{status})"

    def _client(self, *args: Any, **kwargs: Any) -> httpx2.AsyncClient:
        headers = {name: value.strip() for name, value in self._spec.headers.items()}
        return httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity", **headers},  # so that the cap counts it all
            timeout=httpx2.Timeout(None, connect=config.CONNECT_SECONDS),
            trust_env=not self._host.is_this_machine or self._spec.url.startswith("https"),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._spec.uses_sse:
            self._status = response.status_code
            # A server that was restarted has forgotten us, so the next call connects anew.
            is_known = "mcp-session-id" in response.request.headers
            self.has_ended |= is_known and self._status in (400, 404)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Capped(response.stream, self)


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, remote: Remote) -> None:
        self._stream = stream
        self._remote = remote

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > config.MAX_MCP_BYTES:
                self._remote._has_flooded = self._remote.has_ended = True
                raise httpx2.ReadError("the reply is too long")
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()
