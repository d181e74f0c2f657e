"""Translates our history into Ollama's format, which is close to the chat API's."""

import json

from backends.chat.requests import chat_messages
from backends.protocol import Request
from backends.server import Json


def messages_of(request: Request, origin: str) -> list[Json]:
    messages = chat_messages(request, origin)
    names_by_id: dict[str, str] = {}
    for message in messages:
        if calls := message.get("tool_calls"):
            names_by_id = {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [_with_parsed_arguments(call) for call in calls]
        elif message["role"] == "tool":
            message["tool_name"] = names_by_id[message["tool_call_id"]]
        elif isinstance(parts := message["content"], list):
            urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
            message["images"] = [url.partition(",")[2] for url in urls]
            message["content"] = "\n".join(part["text"] for part in parts if "text" in part)
    return messages


def _with_parsed_arguments(call: Json) -> Json:
    function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
    return {"id": call["id"], "function": function}
