"""Anthropic's Messages API: what a request holds, and how it adapts to the model."""

import re
from collections.abc import Generator, Iterator
from functools import cached_property
from urllib.parse import quote

import httpx2

import config
from backends.anthropic.replies import chat_chunks
from backends.anthropic.requests import messages_of, starts_without_thinking, tools_of
from backends.api import Api, ModelFacts, events_in
from backends.local_servers import local_facts
from backends.protocol import Request
from backends.server import Json, Server
from backends.translation import marked, with_cache_marks

ANTHROPIC_REPLY_TOKENS = 64_000  # where the server does not tell the model's own limit
_SMALLEST_BUDGET = 1024
# Without it, the stream is silent while a long argument is written, and the request times out.
_EAGER = "eager_input_streaming"
_BAD_THINKING = r"(?i)signature|thinking.{0,40}\bblocks?\b"
_REPLY_LIMIT = r"max_tokens.*?(?:> |at most |less than or equal to |\[1, )(\d+)"


def with_version(address: str) -> str:
    """Anthropic's SDK adds /v1 to an address, so gateways' docs leave it out."""
    base, mark, query = address.strip().strip("\"'").partition("?")
    base = base.rstrip("/")
    has_version = re.search(r"[^/]/(v\d\w*|messages)$", base)
    return address if has_version else f"{base}/v1{mark}{query}"


class _KeyHeader(httpx2.Auth):
    """Anthropic takes a bearer token. Some gateways read only x-api-key, and some refuse both."""

    def __init__(self, client: httpx2.Client) -> None:
        self._client = client

    def auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        response = yield request
        if response.status_code == 401 and "Authorization" in request.headers:
            for headers in (request.headers, self._client.headers):
                headers["x-api-key"] = headers.pop("Authorization").removeprefix("Bearer ")
            yield request


class MessagesApi(Api):
    def __init__(self, server: Server, model: str) -> None:
        self.url = server.at("/messages")
        self._server = server
        self._model = model
        server.client.headers["anthropic-version"] = "2023-06-01"
        if server.api_key:
            server.client.auth = _KeyHeader(server.client)
        server.list_options = {"limit": "1000"}
        self._refused: set[str] = set()  # kinds of thinking, and optional fields
        self._most_tokens: int | None = None
        self._fresh_starts = 0  # each makes all earlier thinking count as another server's

    def look_up(self, given_tokens: int | None, may_load: bool) -> ModelFacts:
        if tokens := int(self._facts.get("max_input_tokens") or 0):
            return ModelFacts(tokens, is_confirmed=True)  # an alias is not in the server's list
        return local_facts(self._server, self._model, given_tokens, may_load)

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        most = self._most_tokens or self._facts.get("max_tokens") or ANTHROPIC_REPLY_TOKENS
        most = min(most, reply_tokens or most)
        system = [{"type": "text", "text": request.system_prompt}]
        tools = tools_of(request)
        if _EAGER not in self._refused:
            tools = [tool | {_EAGER: True} for tool in tools]
        start = [self._server.origin(self._model), self._fresh_starts, system, tools]
        messages, origin = messages_of(request, start)
        body: Json = {"model": self._model, "max_tokens": most, "stream": request.may_stream}
        body |= self._thinking(request, most, messages)
        if tools:  # a request with none is for a summary, and is sent once
            body["tools"] = tools
            if "cache_control" not in self._refused:
                system = marked(system)
                messages = with_cache_marks(messages)
        return body | {"system": system, "messages": messages}, origin

    def chunks(self, response: httpx2.Response) -> Iterator[Json]:
        return chat_chunks(events_in(response))

    def learn(self, complaint: str, body: Json) -> str:
        blocks = [block for message in body["messages"] for block in message["content"]]
        if re.search(_BAD_THINKING, complaint) and any("thinking" in b["type"] for b in blocks):
            self._fresh_starts += 1
            return "without the earlier thinking"
        limit = re.search(_REPLY_LIMIT, complaint)
        if limit and 0 < int(limit[1]) < body["max_tokens"]:
            self._most_tokens = int(limit[1])
            return f"with replies of at most {limit[1]} tokens"
        for field in {"cache_control", "display", "output_config", _EAGER} - self._refused:
            if field in complaint:
                self._refused.add(field)
                return f"without {field}"
        if "thinking" in body and re.search("(?i)thinking|adaptive", complaint):
            self._refused |= {body["thinking"]["type"], "output_config"}  # a budget takes over
            return f"without {body['thinking']['type']} thinking"
        return ""

    @cached_property
    def _facts(self) -> Json:
        """What the server tells of the model. A gateway may tell nothing."""
        return self._server.ask(f"/v1/models/{quote(self._model, safe='')}")

    def _takes(self, name: str, *place: str) -> bool:
        """Whether a feature is worth asking for. `place` leads to it among the capabilities."""
        told = self._facts
        for key in ("capabilities", *place):
            told = told.get(key) or {}
        return name not in self._refused and told.get("supported", True)

    def _thinking(self, request: Request, most: int, messages: list[Json]) -> Json:
        """Newer models take an effort and choose for themselves. Older ones take a budget."""
        fields: Json = {}
        if not (request.effort or request.is_long_task):
            return fields
        if request.effort and self._takes("output_config", "effort"):
            fields["output_config"] = {"effort": request.effort}
        budget = min(config.THINKING_TOKENS[request.effort or "medium"], most // 2)
        if self._takes("adaptive", "thinking", "types", "adaptive"):
            shown = {} if "display" in self._refused else {"display": "summarized"}
            fields["thinking"] = {"type": "adaptive", **shown}
        elif (
            self._takes("enabled", "thinking", "types", "enabled")
            and budget >= _SMALLEST_BUDGET
            and not starts_without_thinking(messages)
        ):
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        return fields
