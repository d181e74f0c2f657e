"""Carries the protocol's messages, one JSON object a line.

The SDK's own transport takes only pipes, and gives no answer to some kinds of bad input.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from acp import RequestError

from runs.printing import harmless

MAX_EDITOR_MESSAGE_BYTES = 50 * 2**20  # with --acp

Message = dict[str, Any]
_POLL_SECONDS = 0.02
_GOODBYE_SECONDS = 2


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """From now on, a tool that prints writes to stderr, and one that reads finds nothing."""
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    sys.stdout.flush()
    os.dup2(2, 1)
    return incoming, outgoing


class Lines:
    """`stop_work` is called when the input has ended, until each request has had its answer."""

    def __init__(
        self, incoming: BinaryIO, outgoing: BinaryIO, stop_work: Callable[[], None]
    ) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._stop_work = stop_work
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._unanswered = 0
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, daemon=True).start()

    def end_input(self) -> None:
        self._lines.put_nowait(b"")

    def end_soon(self) -> None:
        """For a signal's handler. An editor that has stopped reading is not waited for long."""
        self._loop.call_soon_threadsafe(self.end_input)
        if sys.platform != "win32":
            # The alarm interrupts a blocked write, which then goes on to nowhere.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            ours = self._outgoing.fileno()
            signal.signal(signal.SIGALRM, lambda number, frame: os.dup2(nowhere, ours))
            signal.alarm(_GOODBYE_SECONDS)

    async def receive(self) -> Message | None:
        while line := await self._lines.get():
            if not line.strip():
                continue
            try:
                message = _parse(line)
            except RequestError as error:
                self._write({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})
                continue
            self._unanswered += "method" in message and "id" in message
            return message
        while self._unanswered:
            self._stop_work()
            await asyncio.sleep(_POLL_SECONDS)
        return None

    async def send(self, message: Message) -> None:
        self._unanswered -= "method" not in message
        self._write(message)

    async def close(self) -> None:
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        with contextlib.suppress(OSError):
            self._outgoing.close()

    def _write(self, message: Message) -> None:
        # Some clients print what they get on a terminal. An id must go back as it came.
        safe = {key: value if key == "id" else _harmless(value) for key, value in message.items()}
        try:
            self._outgoing.write(json.dumps(safe, separators=(",", ":")).encode() + b"\n")
            self._outgoing.flush()
        except (OSError, ValueError):  # the editor has gone
            self.end_input()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended first
            with contextlib.suppress(OSError):
                while line := self._incoming.readline(MAX_EDITOR_MESSAGE_BYTES + 1):
                    self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
                    while line and not line.endswith(b"\n"):  # the rest of a line that is too long
                        line = self._incoming.readline(MAX_EDITOR_MESSAGE_BYTES)
            self._loop.call_soon_threadsafe(self.end_input)


def _parse(line: bytes) -> Message:
    if len(line) > MAX_EDITOR_MESSAGE_BYTES:
        limit = f"A message can be at most {MAX_EDITOR_MESSAGE_BYTES} bytes long."
        raise RequestError.invalid_request({"details": limit})
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        raise RequestError.parse_error() from None
    if not isinstance(message, dict) or not isinstance(message.get("id"), int | str | None):
        raise RequestError.invalid_request()
    is_answer = "method" not in message and (
        "result" in message or isinstance(message.get("error"), dict)
    )
    if not is_answer and not isinstance(message.get("method"), str):
        raise RequestError.invalid_request()
    return message


def _harmless(value: Any) -> Any:
    if isinstance(value, dict):
        return {harmless(str(key)): _harmless(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_harmless(each) for each in value]
    return value if isinstance(value, int | float | None) else harmless(str(value))
