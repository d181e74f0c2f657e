"""The OpenAI-compatible chat API."""

from collections.abc import Iterator

from backends.chat.dialect import Dialect
from backends.chat.requests import chat_messages, chat_tools
from backends.protocol import Request
from backends.server import Json, Server


class ChatApi:
    path = "/chat/completions"

    def __init__(self, server: Server, model: str) -> None:
        self._server, self._model, self._dialect = server, model, Dialect()

    def context_tokens(self) -> int | None:
        return None

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        """No temperature is sent: some models refuse any, and others loop at a low one."""
        server, origin = self._server, self._server.origin(self._model)
        is_streamed = request.may_stream and (
            bool(request.on_text) or server.watchdog.has_timed_out
        )
        body: Json = {
            "model": self._model,
            "messages": chat_messages(request, origin),
            "stream": is_streamed,
        }
        optional = {
            "tools": chat_tools(request),
            "tool_choice": request.wants_call and server.is_ollama() and "required",
            "stream_options": is_streamed and {"include_usage": True},
            "reasoning_effort": request.effort,
            "max_tokens": reply_tokens,
        }
        body |= {name: value for name, value in optional.items() if value}
        # Claude caches only what is marked. A request for a summary, with no tools, is sent once.
        is_claude = "claude" in self._model.lower() and not server.is_ollama()
        return self._dialect.adapted(body, marks_cache=is_claude and bool(request.tools)), origin

    def chunks(self, events: Iterator[Json]) -> Iterator[Json]:
        return events

    def learn(self, complaint: str, body: Json) -> str:
        return self._dialect.learn(complaint, body)
