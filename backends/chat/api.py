"""The OpenAI-compatible chat API."""

from collections.abc import Iterator

import httpx2

from backends.api import Api, ModelFacts, events_in
from backends.chat.dialect import Dialect
from backends.chat.requests import chat_messages, chat_tools
from backends.local_servers import local_facts
from backends.protocol import Request
from backends.server import Json, Server


class ChatApi(Api):
    def __init__(self, server: Server, model: str) -> None:
        self.url = server.at("/chat/completions")
        self._server = server
        self._model = model
        self._dialect = Dialect()

    def look_up(self, given_tokens: int | None, may_load: bool) -> ModelFacts:
        return local_facts(self._server, self._model, given_tokens, may_load)

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        """No temperature is sent: some models refuse any, and others loop at a low one."""
        server = self._server
        origin = self._server.origin(self._model)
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
            "stream_options": is_streamed and {"include_usage": True},
            "reasoning_effort": request.effort,
            "max_tokens": reply_tokens,
        }
        body |= {name: value for name, value in optional.items() if value}
        # Claude caches only what is marked. A request for a summary, with no tools, is sent once.
        is_claude = "claude" in self._model.lower()
        return self._dialect.adapted(body, marks_cache=is_claude and bool(request.tools)), origin

    def chunks(self, response: httpx2.Response) -> Iterator[Json]:
        return events_in(response)

    def learn(self, complaint: str, body: Json) -> str:
        return self._dialect.learn(complaint, body)
