"""Translates Ollama's reply, a JSON object on each line, into chunks of the chat API."""

import itertools
import json
from collections.abc import Iterator

import httpx2

from backends.api import unless_error
from backends.server import Json


def chat_chunks(response: httpx2.Response) -> Iterator[Json]:
    numbers = itertools.count()
    for line in filter(bytes.strip, _lines(response)):
        chunk = unless_error(json.loads(line))
        delta = chunk.get("message") or {}
        for call in delta.get("tool_calls") or []:
            call["index"] = next(numbers)
        choice = {"delta": delta}
        if chunk.get("done"):
            choice["finish_reason"] = chunk.get("done_reason") or "stop"
            chunk["usage"] = {
                "prompt_tokens": chunk.get("prompt_eval_count"),
                "completion_tokens": chunk.get("eval_count"),
            }
        yield chunk | {"choices": [choice]}


def _lines(response: httpx2.Response) -> Iterator[bytes]:
    """Not iter_lines(), which also splits at line breaks that JSON allows inside a string."""
    rest = b""
    for data in response.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from lines
    yield rest
