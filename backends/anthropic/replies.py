"""Translates a reply of the Messages API into chunks of the chat API."""

from collections.abc import Iterator

from backends.server import Json
from backends.translation import CALL, chunk


def chat_chunks(events: Iterator[Json]) -> Iterator[Json]:
    blocks: dict[int, Json] = {}
    counts: Json = {}
    for event in events:
        kind = event.get("type")
        message = event.get("message") or event
        if usage := message.get("usage"):  # running totals, which may leave some counts out
            counts |= {name: count for name, count in usage.items() if count}
            yield {"model": message.get("model"), "usage": _usage(counts)}
        if kind == "message":  # a whole reply
            blocks = dict(enumerate(event["content"]))
            for block in blocks.values():
                yield from _shown(block)
            yield _ending(event, blocks)
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
            yield from _shown(event["content_block"])
        elif kind == "content_block_delta":
            block = blocks[event["index"]]
            delta = event["delta"]
            for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                block[name] = (block.get(name) or "") + delta[name]
            yield from _shown(delta)
        elif kind == "message_delta" and event["delta"].get("stop_reason"):
            yield _ending(event["delta"], blocks)


def _shown(piece: Json) -> Iterator[Json]:
    if piece.get("text"):
        yield chunk(content=piece["text"])
    if piece.get("thinking"):
        yield {"thought": piece["thinking"]}


def _ending(end: Json, blocks: dict[int, Json]) -> Json:
    calls: list[Json] = []
    kept = []
    for block in blocks.values():
        if block["type"] == "tool_use":
            arguments = block.get("partial_json") or block.get("input")
            function = {"name": block["name"], "arguments": arguments}
            calls.append({"index": len(calls), "id": block["id"], "function": function})
            kept.append({"type": CALL})
        elif block["type"] == "thinking":
            kept.append({"thinking": "", "signature": ""} | block)
        else:
            kept.append({name: value for name, value in block.items() if value is not None})
    details = end.get("stop_details") or {}
    why = details.get("explanation") or details.get("category")
    return chunk(end["stop_reason"], tool_calls=calls, blocks=kept, refusal=why)


def _usage(counts: Json) -> Json:
    """Here, input_tokens leaves out what was read from the cache or written to it."""
    read, written = (counts.get(f"cache_{way}_input_tokens", 0) for way in ("read", "creation"))
    return {
        "prompt_tokens": counts.get("input_tokens", 0) + read + written,
        "cost": counts.get("cost"),
        "completion_tokens": counts.get("output_tokens"),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
