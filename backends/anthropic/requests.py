"""Translates our history and schemas into the format of the Messages API."""

import hashlib
import json

from google.genai import types

from backends.protocol import Request
from backends.request_images import as_base64
from backends.server import Json
from backends.translation import call_ids, name_of, own_blocks, results_in, with_calls
from runs.history import calls_in, text_of
from runs.schemas import json_schema


def tools_of(request: Request) -> list[Json]:
    return [
        {"name": t.name, "description": t.description or "", "input_schema": json_schema(t)}
        for t in request.tools
    ]


def messages_of(request: Request, start: object) -> tuple[list[Json], str]:
    """The messages, and the origin of the next turn. `start` is all that comes before them.

    Claude refuses a thinking block once anything before it has changed. So a turn's origin is a
    digest of all that, and a turn whose origin no longer matches goes without its thinking.
    """
    messages: list[Json] = []
    ids: list[str] = []
    digest = hashlib.sha256(json.dumps(start).encode())
    for place, content in enumerate(request.messages):
        if content.role == "model":
            saved = own_blocks(content, digest.hexdigest()[:12])
            ids = call_ids(content, place, is_own=bool(saved))
            role = "assistant"
            blocks = _turn(content, saved, ids)
        else:
            role = "user"
            blocks = [
                {"type": "tool_result", "tool_use_id": id, "content": text}
                for id, text in results_in(content, ids, request)
            ]
            blocks += map(_block, content.parts or [])
        # The API refuses a blank text.
        if blocks := [each for each in blocks if each["type"] != "text" or each["text"].strip()]:
            messages.append({"role": role, "content": blocks})
            digest.update(json.dumps(messages[-1]).encode())
    return messages, digest.hexdigest()[:12]


def starts_without_thinking(messages: list[Json]) -> bool:
    """With a budget, thinking cannot be switched on between a call and the answer."""
    first_block = None
    for message in reversed(messages):
        blocks = message["content"]
        if message["role"] == "assistant":
            if blocks[-1]["type"] != "tool_use":
                break
            first_block = blocks[0]
    return first_block is not None and "thinking" not in first_block["type"]


def _turn(content: types.Content, saved: list[Json], ids: list[str]) -> list[Json]:
    calls: list[Json] = [
        {"type": "tool_use", "id": id, "name": name_of(call), "input": call.args or {}}
        for id, call in zip(ids, calls_in(content), strict=True)
    ]
    if saved:
        return with_calls(saved, calls)
    return [{"type": "text", "text": text_of(content)}, *calls]


def _block(part: types.Part) -> Json:
    if image := part.inline_data:
        source = {"type": "base64", "media_type": image.mime_type, "data": as_base64(image)}
        return {"type": "image", "source": source}
    return {"type": "text", "text": part.text or ""}
