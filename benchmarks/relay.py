"""Stands between another agent and the model: passes on chat requests alone, and counts them."""

import contextlib
import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import IO, Self

import httpx2

from backends.server import Json, Server


class Relay:
    def __init__(
        self, socket: Path, server: Server, model: str, most_requests: int, record: IO[str]
    ) -> None:
        self.requests = self.tokens = 0
        self.has_refused = False
        self.last_text = ""
        self._server = server
        self._model = model
        self._most = most_requests
        self._record = record
        # Ollama's compatible API takes 1 for these where a request has none, and its own API,
        # which Corral uses, takes the model's. So that all agents sample alike, we fill them in.
        shown = server.ask("/api/show", {"model": model}) if server.may_be_local else {}
        found = re.findall(r"(?m)^(temperature|top_p)\s+([\d.]+)", shown.get("parameters", ""))
        self._sampling = {name: float(value) for name, value in found}
        self._is_open = True
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with contextlib.suppress(OSError, httpx2.HTTPError):  # the agent's time ran out
                    self.wfile.write(relay._pass_on(body))

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._listener = socketserver.ThreadingUnixStreamServer(str(socket), Handler)
        self._listener.daemon_threads = True

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._is_open = False
        self._server.watchdog.abort()  # or the model would work on, at the next task's cost
        self._listener.shutdown()
        self._listener.server_close()

    def _pass_on(self, body: Json) -> bytes:
        if self.requests >= self._most:
            self.has_refused = True
            # As a refused key, since agents try most other failures again.
            return b'HTTP/1.0 401 No\r\n\r\n{"error": {"message": "no requests are left"}}'
        self.requests += 1
        body = self._sampling | body | {"model": self._model}
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        # The whole reply is read first, so that it is counted before the agent can end.
        response = self._server.client.post(f"{self._server.url}/chat/completions", json=body)
        chunks = re.findall(r"(?m)^data: *(\{.*)", response.text) or [response.text]
        if response.is_success and self._is_open:
            self._take_note(body, list(map(json.loads, chunks)))
        kind = response.headers.get("Content-Type")
        head = f"HTTP/1.0 {response.status_code} Relayed\r\nContent-Type: {kind}\r\n\r\n"
        return head.encode() + response.content

    def _take_note(self, body: Json, chunks: list[Json]) -> None:
        usage: Json = next((each["usage"] for each in reversed(chunks) if each.get("usage")), {})
        self.tokens += usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)
        choices = [choice for chunk in chunks for choice in chunk.get("choices") or []]
        pieces = [choice.get("delta") or choice.get("message") or {} for choice in choices]
        self.last_text = "".join(piece.get("content") or "" for piece in pieces)
        calls = [call for piece in pieces for call in piece.get("tool_calls") or []]
        turn = {"request": body, "text": self.last_text, "calls": calls}
        print(json.dumps(turn), file=self._record, flush=True)
