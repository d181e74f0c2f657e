"""Translates our history and schemas into the format of the Responses API."""

import json

from google.genai import types

from backends.protocol import Request
from backends.request_images import data_url
from backends.server import Json
from backends.translation import call_ids, name_of, own_blocks, results_in, with_calls
from runs.history import calls_in, text_of
from runs.schemas import json_schema


def tools_of(request: Request) -> list[Json]:
    return [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description or "",
            "parameters": json_schema(tool),
            "strict": False,  # else every optional argument would become a required one
        }
        for tool in request.tools
    ]


def items_of(request: Request, origin: str) -> list[Json]:
    """The server stores nothing, so each of its turns goes back whole, with its reasoning."""
    items: list[Json] = []
    ids: list[str] = []
    for place, content in enumerate(request.messages):
        if content.role == "model":
            saved = own_blocks(content, origin)
            ids = call_ids(content, place, is_own=bool(saved))
            items += _turn(content, saved, ids)
            continue
        for id, text in results_in(content, ids, request):
            items.append({"type": "function_call_output", "call_id": id, "output": text})
        if parts := [_part(part) for part in content.parts or [] if part.text or part.inline_data]:
            items.append({"type": "message", "role": "user", "content": parts})
    return items


def _turn(content: types.Content, saved: list[Json], ids: list[str]) -> list[Json]:
    calls: list[Json] = [
        {
            "type": "function_call",
            "call_id": id,
            "name": name_of(call),
            "arguments": json.dumps(call.args or {}, ensure_ascii=False),
        }
        for id, call in zip(ids, calls_in(content), strict=True)
    ]
    if saved:
        return with_calls(saved, calls)
    text = text_of(content)
    return [{"type": "message", "role": "assistant", "content": text}, *calls] if text else calls


def _part(part: types.Part) -> Json:
    if part.inline_data:
        return {"type": "input_image", "image_url": data_url(part.inline_data), "detail": "auto"}
    return {"type": "input_text", "text": part.text}
