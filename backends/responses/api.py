"""OpenAI's Responses API: what a request holds, and how it adapts to the model."""

import hashlib
import json
import re
from collections.abc import Iterator

import httpx2

from backends.api import Api, ModelFacts, events_in
from backends.local_servers import local_facts
from backends.protocol import Request
from backends.responses.replies import chat_chunks
from backends.responses.requests import items_of, tools_of
from backends.server import Json, Server

_BAD_REASONING = r"(?i)encrypted.content.*(?:verif|decrypt)|invalid_encrypted|\brs_\w+"
# Each field that a request can do without, and the words of a complaint about it.
_OPTIONAL = {
    "reasoning.summary": r"summar",
    "reasoning": r"\breasoning\b",
    "include": r"\binclude\b|(?i:encrypted.content)",
    "prompt_cache_key": r"prompt_cache_key",
    "max_output_tokens": r"max_output_tokens",
    "stream": r"\bstream\b",
}


class ResponsesApi(Api):
    def __init__(self, server: Server, model: str) -> None:
        self.url = server.at("/responses")
        self._server = server
        self._model = model
        self._refused: set[str] = set()
        self._fresh_starts = 0  # each makes all earlier reasoning count as another server's
        self._thinks_little = False  # unless it is asked to think

    def look_up(self, given_tokens: int | None, may_load: bool) -> ModelFacts:
        return local_facts(self._server, self._model, given_tokens, may_load)

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        origin = self._server.origin(f"{self._model} {self._fresh_starts}")
        items = items_of(request, origin)
        usual = "medium" if self._thinks_little and request.is_long_task else None
        # Summaries also end the silence of a model that thinks for minutes.
        wants_summary = request.on_thought or self._server.watchdog.has_timed_out
        reasoning = {
            "effort": request.effort or usual,
            "summary": wants_summary and "reasoning.summary" not in self._refused and "auto",
        }
        start = json.dumps([request.system_prompt, items[:1]]).encode()
        optional = {
            "tools": tools_of(request),
            "stream": request.may_stream,
            "reasoning": {name: value for name, value in reasoning.items() if value},
            "include": ["reasoning.encrypted_content"],
            # Requests that start alike are then led to the same cache.
            "prompt_cache_key": hashlib.sha256(start).hexdigest()[:32],
            "max_output_tokens": reply_tokens,
        }
        body = {"model": self._model, "instructions": request.system_prompt, "store": False}
        body |= {name: it for name, it in optional.items() if it and name not in self._refused}
        return body | {"input": items}, origin

    def chunks(self, response: httpx2.Response) -> Iterator[Json]:
        for chunk in chat_chunks(events_in(response)):
            self._thinks_little |= chunk.get("effort") in ("none", "minimal")
            yield chunk

    def learn(self, complaint: str, body: Json) -> str:
        has_reasoning = any(item.get("type") == "reasoning" for item in body["input"])
        if has_reasoning and re.search(_BAD_REASONING, complaint):
            self._fresh_starts += 1
            return "without the earlier reasoning"
        sent = {*body, *(f"reasoning.{name}" for name in body.get("reasoning", ()))}
        for field, words in _OPTIONAL.items():
            if field in sent and re.search(words, complaint):
                self._refused.add(field)
                return f"without {field}"
        return ""
