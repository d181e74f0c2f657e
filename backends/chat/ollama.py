"""Ollama's own API. Unlike its compatible one, it can set the context size and refuse to cut."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import httpx2

import config
import prompts
from backends.server import Json, Server


class Model(NamedTuple):
    """What Ollama tells of a model."""

    has_own_api: bool = False  # False behind a proxy that passes on the compatible API alone
    is_remote: bool = False  # it runs in Ollama's cloud, always with its largest context
    parameters: int = 0
    can_think: bool = False
    can_see: bool = True
    largest_context: int | None = None
    own_context: int | None = None  # set in its Modelfile


def look_up(server: Server, model: str, may_use_own_api: bool) -> Model:
    shown = server.ask("/api/show", {"model": model})
    facts = shown.get("model_info") or {}
    sizes = [
        int(value) for key, value in facts.items() if re.fullmatch(r"[^.]*\.context_length", key)
    ]
    own = re.search(r"(?m)^num_ctx\s+(\d+)", str(shown.get("parameters")))
    return Model(
        has_own_api=may_use_own_api and "version" in server.ask("/api/version"),
        is_remote=bool(shown.get("remote_host") or re.search(r"[:-]cloud$", model)),
        parameters=int(facts.get("general.parameter_count") or 0),
        can_think="thinking" in (shown.get("capabilities") or []),
        can_see="vision" in (shown.get("capabilities") or ["vision"]),  # an old one does not say
        largest_context=max(sizes, default=None),
        own_context=int(own[1]) if own else None,
    )


def context_size(
    server: Server, name: str, model: Model, given: int | None, may_load: bool
) -> int | None:
    """The context that requests will really get. None: Ollama does not say."""
    if model.is_remote:
        size = given or model.largest_context
    elif model.has_own_api:
        # A larger size that the server is set to is kept.
        size = given or model.own_context
        size = size or max(
            _loaded(server, name, may_load) or 0, config.OLLAMA_WANTED_CONTEXT_TOKENS
        )
    else:
        sizes = (given, _loaded(server, name, may_load))
        size = min(filter(None, sizes), default=None)
    return size and min(size, model.largest_context or size)


def how_to_raise(model: Model, tokens: int, is_given: bool) -> str:
    larger = max(config.OLLAMA_WANTED_CONTEXT_TOKENS, 2 * tokens)
    if tokens == model.largest_context:
        return "That is all it has: ask for less at a time."
    if model.has_own_api:
        return f"To raise it, pass --context-tokens {min(larger, model.largest_context or larger)}."
    also = ", and raise --context-tokens" if is_given else ""
    return f"To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH={larger}{also}."


def _loaded(server: Server, name: str, may_load: bool) -> int | None:
    """Ollama tells the context that it gives a model only while that model is loaded."""
    for loaded in server.ask("/api/ps").get("models") or []:
        names = (str(loaded.get(key)).lower() for key in ("name", "model"))
        if {name.lower(), f"{name.lower()}:latest"} & set(names):
            return int(loaded.get("context_length") or 0) or None
    if not may_load:
        return None
    server.ask("/api/generate", {"model": name, "stream": False}, server.watchdog.silence_seconds)
    return _loaded(server, name, may_load=False)


def own_request(body: Json, context_tokens: int | None) -> Json:
    """Translates a request in the compatible format."""
    messages, names = [], {}
    for message in map(dict, body["messages"]):
        if calls := message.get("tool_calls"):
            names = {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [_own_call(call) for call in calls]
        elif message["role"] == "tool":
            message["tool_name"] = names[message["tool_call_id"]]
        elif isinstance(parts := message["content"], list):
            urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
            message["images"] = [url.partition(",")[2] for url in urls]
            message["content"] = "\n".join(part["text"] for part in parts if "text" in part)
        messages.append(message)
    options = {"num_ctx": context_tokens, "num_predict": body.get("max_tokens")}
    own = {
        "model": body["model"],
        "messages": messages,
        "tools": body.get("tools", []),
        "stream": True,
        "truncate": False,  # else old messages are dropped without a word
        "options": {name: value for name, value in options.items() if value},
    }
    if wants_call := "tool_choice" in body:
        own["format"] = _call_or_answer(body["tools"])
        messages.append({"role": "user", "content": prompts.CALL_OR_ANSWER})
    if wants_call or body.get("reasoning_effort") == "none":
        own["think"] = False
    elif effort := body.get("reasoning_effort"):
        own["think"] = effort
    return own


def _call_or_answer(tools: list[Json]) -> Json:
    """A schema, to which Ollama holds the reply's text as it is generated."""
    choices = [
        {"name": {"const": function["name"]}, "arguments": function["parameters"]}
        for function in (tool["function"] for tool in tools)
        if "$ref" not in json.dumps(function)  # it would point nowhere from inside this schema
    ]
    choices.append({"answer": {"type": "string"}})
    return {"anyOf": [{"type": "object", "properties": c, "required": list(c)} for c in choices]}


def _own_call(call: Json) -> Json:
    function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
    return {"id": call["id"], "function": function}


def compatible_chunks(response: httpx2.Response) -> Iterator[Json]:
    """Translates a reply to the compatible format."""
    numbers = itertools.count()
    for chunk in map(json.loads, filter(bytes.strip, _lines(response))):
        delta = chunk.get("message") or {}
        for call in delta.get("tool_calls") or []:
            call["index"] = next(numbers)
        choice = {"delta": delta}
        if chunk.get("done"):
            choice["finish_reason"] = chunk.get("done_reason") or "stop"
            chunk["usage"] = {
                "prompt_tokens": chunk.get("prompt_eval_count"),
                "completion_tokens": chunk.get("eval_count"),
            }
        yield chunk | {"choices": [choice]}


def _lines(response: httpx2.Response) -> Iterator[bytes]:
    """Not iter_lines(), which also splits at line breaks that JSON allows inside a string."""
    rest = b""
    for data in response.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from lines
    yield rest
