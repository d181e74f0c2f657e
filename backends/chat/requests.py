"""Translates our history and schemas into the OpenAI-compatible chat format."""

import json

from google.genai import types

from backends.protocol import Request
from backends.request_images import data_url, images_in
from backends.server import Json
from backends.translation import call_ids, name_of, results_in
from runs.history import calls_in, server_fields, text_of
from runs.schemas import json_schema


def chat_tools(request: Request) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": json_schema(tool),
            },
        }
        for tool in request.tools
    ]


def chat_messages(request: Request, origin: str) -> list[Json]:
    """What a server sent with a turn goes back to it, and to no other."""
    messages: list[Json] = [{"role": "system", "content": request.system_prompt}]
    ids: list[str] = []
    for turn, content in enumerate(request.messages):
        if content.role == "model":
            fields = server_fields(content)
            is_own = fields.get("origin") == origin
            message: Json = {"role": "assistant", "content": text_of(content)}
            message |= fields.get("message", {}) if is_own else {}
            extras = dict(enumerate(fields.get("calls", []) if is_own else []))
            ids = call_ids(content, turn, is_own)
            for n, call in enumerate(calls_in(content)):
                arguments = json.dumps(call.args or {}, ensure_ascii=False)
                function = {"name": name_of(call), "arguments": arguments}
                sent = {"id": ids[n], "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(sent | extras.get(n, {}))
            messages.append(message)
            continue
        for id, text in results_in(content, ids, request):
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
        if images_in(content):
            messages.append({"role": "user", "content": list(map(_part, content.parts or []))})
        elif text := text_of(content):
            messages.append({"role": "user", "content": text})
    return messages


def as_parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _part(part: types.Part) -> Json:
    if part.inline_data:
        return {"type": "image_url", "image_url": {"url": data_url(part.inline_data)}}
    return {"type": "text", "text": part.text}
