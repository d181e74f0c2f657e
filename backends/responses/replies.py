"""Translates a reply of the Responses API into chunks of the chat API."""

from collections.abc import Iterator

from backends.refusals import Refusal
from backends.server import Json
from backends.translation import CALL, chunk

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


def chat_chunks(events: Iterator[Json]) -> Iterator[Json]:
    items: list[Json] = []
    has_streamed_text = False
    for event in events:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            has_streamed_text = True
            yield chunk(content=event["delta"])
        elif kind in _THOUGHTS:
            yield {"thought": event["delta"]}
        elif kind == "response.reasoning_summary_part.done":
            yield {"thought": "\n\n"}
        elif kind == "response.output_item.done":
            items.append(event["item"])
        elif kind == "response.output_item.added" and event["item"]["type"] == "message":
            yield chunk(content="\n\n" if has_streamed_text else "")
        elif kind in _ENDS or "output" in event:  # the latter is a whole reply
            response = event.get("response", event)
            yield _facts(response)
            if response.get("error"):
                raise Refusal(200, response)
            # Some servers leave the items out of the one event, and some out of the others.
            items = max(items, response.get("output") or [], key=len)
            if not has_streamed_text:
                yield chunk(content=_answer(items))
            yield _ending(response, items)


def _facts(response: Json) -> Json:
    counts = response.get("usage") or {}
    usage = {
        "prompt_tokens": counts.get("input_tokens"),
        "completion_tokens": counts.get("output_tokens"),
        "total_tokens": counts.get("total_tokens"),
        "prompt_tokens_details": counts.get("input_tokens_details"),
        "cost": counts.get("cost"),
    }
    effort = (response.get("reasoning") or {}).get("effort")
    return {"model": response.get("model"), "usage": usage, "effort": effort}


def _answer(items: list[Json], field: str = "text") -> str:
    messages = [item["content"] for item in items if item["type"] == "message"]
    texts = ("".join(part.get(field) or "" for part in parts) for parts in messages)
    return "\n\n".join(filter(None, texts))


def _ending(response: Json, items: list[Json]) -> Json:
    calls: list[Json] = []
    kept: list[Json] = []
    for item in items:
        item = {name: value for name, value in item.items() if value is not None}
        if item["type"] == "function_call":
            function = {"name": item.pop("name"), "arguments": item.pop("arguments", "")}
            calls.append({"index": len(calls), "id": item.pop("call_id", ""), "function": function})
            item["type"] = CALL
        kept.append(item)
    # Reasoning that is only an id would be looked for in the server's store. And without it, the
    # server refuses the ids of the items that follow it, so none of the turn is kept.
    reasoning = [item for item in kept if item["type"] == "reasoning"]
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        kept = []
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    refusal = _answer(items, "refusal") or None
    answer = _answer([item for item in items if item.get("phase") != "commentary"])
    if reason in (None, "completed") and _answer(items) and not (answer or calls):
        reason = "commentary"  # a remark on the way, and no answer
    ending = chunk(reason or "completed", tool_calls=calls, blocks=kept, refusal=refusal)
    return ending if calls else ending | {"answer": answer}
