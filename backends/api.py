"""What ServerBackend needs of an API. It does the rest: sending, waiting, retrying and counting."""

import json
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import httpx2

import config
from backends.context import Context
from backends.protocol import Request
from backends.refusals import Refusal
from backends.server import Json

DONE: Json = {"is_last": True}  # stands for the mark that ends a stream


class ModelFacts(NamedTuple):
    """What a server tells of a model."""

    context_tokens: int | None = None  # what requests will really get
    how_to_raise_context: str = ""
    is_confirmed: bool = False  # the server has the model, even if its list leaves it out
    how_to_get: str = ""  # the model, if the server lacks it
    can_see: bool = True
    has_list_price: bool = True


class Api(Protocol):
    url: str  # to which requests are posted
    how_to_start: str = "Check that it runs, and check --base-url, the network and any proxy."

    def look_up(self, given_tokens: int | None, may_load: bool) -> ModelFacts:
        """Ask about the model. Without `may_load`, do not wait for the server to load it."""

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        """The request as it is sent, and the origin to mark its reply with."""

    def chunks(self, response: httpx2.Response) -> Iterator[Json]:
        """The reply, streamed or whole, as chunks of the chat API."""

    def learn(self, complaint: str, body: Json) -> str:
        """Adapt to an error about `body`. Return the change in words, or "" if none is left."""
        return ""

    def explain(self, refusal: Refusal, context: Context) -> Exception | None:
        """A Retry or a Stop, for an error that only this API's server gives."""
        return None


def events_in(response: httpx2.Response) -> Iterator[Json]:
    """The server-sent events of a reply, or its whole body as one. Raises Refusal for an error."""
    if "event-stream" not in response.headers.get("Content-Type", ""):
        whole = json.loads(response.read())
        yield unless_error({"error": whole} if isinstance(whole, list) else whole)
        return
    for event in httpx2.EventSource(response, max_event_size=config.MAX_REPLY_BYTES):
        if event.event == "error":
            raise Refusal(200, event.data)
        if data := event.data.strip():
            yield DONE if data == "[DONE]" else unless_error(json.loads(data))


def unless_error(event: Json) -> Json:
    for holder in (event, *(event.get("choices") or [])):
        if holder.get("error") or holder.get("type") == "error":
            raise Refusal(200, holder)
    return event
