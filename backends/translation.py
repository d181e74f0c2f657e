"""What the APIs' translations of the history have in common."""

import hashlib
import re
from typing import Any

from google.genai import types

from backends.protocol import Request
from backends.server import Json
from runs.history import calls_in, responses_in, result_text, server_fields

# A call's place among the saved blocks of a turn. Its arguments are in the turn's own parts.
CALL = "call"
_ID_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id")


def call_ids(turn: types.Content, place: int, is_own: bool) -> list[str]:
    """Nine letters or digits suit every server. Another server's ids may not."""
    calls = enumerate(calls_in(turn))
    return [call.id if is_own and call.id else f"c{place:05}{n:03}" for n, call in calls]


def with_short_ids(value: Any, longest: int) -> Any:
    """A copy of a request's body. Some gateways refuse an id that they gave out themselves."""
    if isinstance(value, list):
        return [with_short_ids(each, longest) for each in value]
    if not isinstance(value, dict):
        return value
    copy: Json = {}
    for name, item in value.items():
        if name in _ID_FIELDS and isinstance(item, str) and len(item) > longest:
            kind = item[:4]  # such as "msg_", which servers check
            copy[name] = (kind + hashlib.sha256(item.encode()).hexdigest())[:longest]
        elif name in ("input", "arguments") and isinstance(item, dict):  # the model's own words
            copy[name] = item
        else:
            copy[name] = with_short_ids(item, longest)
    return copy


def name_of(call: types.FunctionCall) -> str:
    """A model can invent a name, such as functions.ls, for which a server refuses the history."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name or "_")[:64]


def results_in(content: types.Content, ids: list[str], request: Request) -> list[tuple[str, str]]:
    """Each result's text, after the id of its call."""
    results = []
    for id, response in zip(ids, responses_in(content), strict=False):
        text = result_text(response) if result_text(response).strip() else "(empty)"
        if "error" in (response.response or {}):
            text += ". The functions are: " + ", ".join(t.name or "" for t in request.tools)
        results.append((id, text))
    return results


def own_blocks(turn: types.Content, origin: str) -> list[Json]:
    """The turn as its server sent it, if that is the one at `origin`."""
    fields = server_fields(turn)
    blocks = fields.get("message", {}).get("blocks", []) if fields.get("origin") == origin else []
    # A call that was found in the turn's text has no place among them.
    return blocks if sum(block["type"] == CALL for block in blocks) == len(calls_in(turn)) else []


def with_calls(blocks: list[Json], calls: list[Json]) -> list[Json]:
    remaining = iter(calls)
    return [block | next(remaining) if block["type"] == CALL else block for block in blocks]


def chunk(reason: str | None = None, **delta: object) -> Json:
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


def marked(blocks: list[Json]) -> list[Json]:
    """Claude caches a request only up to a marked block, also through a gateway."""
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]


def with_cache_marks(messages: list[Json]) -> list[Json]:
    """Marks the end of this request, and where the one before it ended.

    The server looks back only 20 blocks from a mark, and one turn's calls and results can be more.
    """
    turns = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
    ends = {len(messages) - 1, *(place - 1 for place in turns[-1:])}
    return [
        message | {"content": marked(message["content"])}
        if (place in ends or message["role"] == "system") and message["role"] != "assistant"
        else message
        for place, message in enumerate(messages)
    ]
