"""Translates our history and schemas into the OpenAI-compatible chat format."""

import json
from typing import Any

from backends.protocol import Request
from runs.history import calls_in, responses_in, result_text, text_of
from runs.schemas import json_schema


def chat_tools(request: Request) -> list[dict[str, Any]]:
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


def chat_messages(request: Request) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": request.system_prompt}]
    ids: list[str] = []
    for turn, content in enumerate(request.messages):
        if content.role == "model":
            calls = calls_in(content)
            # Gemini may have given no id.
            ids = [call.id or f"call_{turn}_{n}" for n, call in enumerate(calls)]
            messages.append({"role": "assistant", "content": text_of(content)})
            if calls:
                functions = [{"name": c.name, "arguments": json.dumps(c.args or {})} for c in calls]
                messages[-1]["tool_calls"] = [
                    {"id": id, "type": "function", "function": function}
                    for id, function in zip(ids, functions, strict=True)
                ]
            continue
        for id, response in zip(ids, responses_in(content), strict=False):
            text = result_text(response) or "(empty)"
            if "error" in (response.response or {}):
                text += ". The functions are: " + ", ".join(t.name or "" for t in request.tools)
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
        if text := text_of(content):
            messages.append({"role": "user", "content": text})
    return messages
