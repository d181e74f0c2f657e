"""Carries messages over a process's pipes, one a line. The SDK's own way cannot confine it."""

import contextlib
import io
import json
import os
from collections.abc import AsyncIterator
from typing import IO, Any

import anyio
import mcp_types
from anyio.to_thread import run_sync
from mcp.shared.message import SessionMessage

import config


class Pipes:
    def __init__(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self.stray_line = ""  # the latest that was no message
        self.has_flooded = self.has_ended = False
        self._stdin, self._stdout = stdin, io.BufferedReader(stdout)  # type: ignore[type-var]
        self._bytes = self._lines = 0  # since our last request

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        to_sdk, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_sdk = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with to_sdk, contextlib.suppress(anyio.BrokenResourceError):
                while message := await run_sync(self._next_message, abandon_on_cancel=True):
                    await to_sdk.send(SessionMessage(message))
                self.has_ended = True

        async def write() -> None:
            with from_sdk:
                async for each in from_sdk:
                    await run_sync(self._send, each.message, abandon_on_cancel=True)

        with incoming, outgoing:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(write)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    def _send(self, message: mcp_types.JSONRPCMessage) -> None:
        if isinstance(message, mcp_types.JSONRPCRequest):
            self._bytes = self._lines = 0
        fields = message.model_dump(mode="json", by_alias=True, exclude_unset=True)
        data = memoryview(json.dumps(fields).encode() + b"\n")
        with contextlib.suppress(OSError, ValueError):  # the reader reports that it has gone
            while data:
                data = data[os.write(self._stdin.fileno(), data) :]

    def _next_message(self) -> mcp_types.JSONRPCMessage | None:
        """None once the server has ended, or has sent too much."""
        while line := self._stdout.readline(config.MAX_MCP_BYTES + 1):
            self._bytes = self._bytes + len(line)
            self._lines = self._lines + 1
            if self._bytes > config.MAX_MCP_BYTES or self._lines > config.MAX_MCP_LINES:
                self.has_flooded = True
                break
            text = line.decode(errors="replace").strip()
            message = _message_in(text) if text.startswith("{") else None
            if message is None:  # many servers print a greeting, or their log, here
                self.stray_line = text[: config.MAX_CHARS] or self.stray_line
            elif not isinstance(message, mcp_types.JSONRPCNotification):  # we use none of those
                return message
        self._stdout.close()
        return None


def _message_in(text: str) -> mcp_types.JSONRPCMessage | None:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    with contextlib.suppress(ValueError):
        return mcp_types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
    if type(fields.get("id")) not in (int, str) or "method" in fields:
        return None
    # It was meant as a reply, so its request need not wait for another.
    error = mcp_types.ErrorData(code=mcp_types.PARSE_ERROR, message="its reply is not valid MCP")
    return mcp_types.JSONRPCError(jsonrpc="2.0", id=fields["id"], error=error)
