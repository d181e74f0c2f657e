"""Speaks to one server through the official SDK, which is async, on a thread of its own."""

import contextlib
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import anyio
import mcp_types
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

import config
from mcp_tools.failures import ServerError

MAX_MCP_PAGES = 100  # of a list of tools
# The SDK logs a server's faults with their tracebacks. We report each in one line.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Offer(NamedTuple):
    protocol: str
    instructions: str
    tools: list[mcp_types.Tool]


class Connection:
    def __init__(self, transport: Transport, is_old: bool) -> None:
        """A server that `is_old` is not first asked whether it speaks the newest revision."""
        self._mode = "legacy" if is_old else "auto"
        self.offer: Future[Offer] = Future()
        self._open = contextlib.ExitStack()
        self._portal = self._open.enter_context(start_blocking_portal())
        self._task = self._portal.start_task_soon(self._stay_connected, transport)

    @property
    def is_open(self) -> bool:
        return not self._task.done()

    def call(self, tool: str, arguments: Mapping[str, Any]) -> Future[mcp_types.CallToolResult]:
        return self._portal.start_task_soon(self._client.call_tool, tool, dict(arguments))

    def close(self) -> None:
        """A server that does not answer our goodbye is not waited for."""
        self._task.cancel()
        closer = threading.Thread(target=self._open.close, daemon=True)
        closer.start()
        closer.join(config.MCP_GOODBYE_SECONDS)

    async def _stay_connected(self, transport: Transport) -> None:
        us = mcp_types.Implementation(name="corral", version=config.VERSION)
        try:
            async with Client(
                transport, mode=self._mode, client_info=us, validate_tool_results=False
            ) as client:
                self._client = client
                tools = await _all_tools(client)
                self.offer.set_result(
                    Offer(client.protocol_version, client.instructions or "", tools)
                )
                await anyio.sleep_forever()
        except Exception as error:
            if not self.offer.done():
                self.offer.set_exception(error)


async def _all_tools(client: Client) -> list[mcp_types.Tool]:
    tools: list[mcp_types.Tool] = []
    cursor = None
    for _ in range(MAX_MCP_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if error.code == mcp_types.METHOD_NOT_FOUND or cursor == "":
                return tools
            raise
        tools += page.tools
        # The empty string is a cursor like any other. A server that repeats it means the end.
        if page.next_cursor is None or page.next_cursor == cursor == "":
            return tools
        cursor = page.next_cursor
    raise ServerError(f"its list of tools does not end within {MAX_MCP_PAGES} pages")


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def has_closed(error: BaseException) -> bool:
    return isinstance(error, ConnectionClosedError | anyio.BrokenResourceError)


def describe(error: BaseException) -> str:
    if isinstance(error, ServerError):
        return str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"its reply is not valid MCP ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    if isinstance(error, MCPError) and not has_closed(error):
        return f"it answered with an error: {error.message}"
    cause = error.__cause__ or error
    return f"the connection failed: {str(cause) or type(cause).__name__}"
