"""A strict stand-in for Anthropic's Messages API, with its signatures and its cache."""

import hashlib
import json
import re

from fake_server import FakeServer, Raw, require

FIELDS = {
    "model",
    "max_tokens",
    "messages",
    "system",
    "tools",
    "stream",
    "thinking",
    "output_config",
}
LOOK_BACK = 20  # blocks before a mark, in which the server finds an earlier request's end


def error(status, kind, message, headers=None):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return Raw(body, status, headers=headers or {})


def invalid(message):
    return error(400, "invalid_request_error", message)


def named_events(*events):
    text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Raw(text, 200, "text/event-stream")


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return list(map(unmarked, value)) if isinstance(value, list) else value


def digest(value):
    return hashlib.sha256(json.dumps(unmarked(value), sort_keys=True).encode()).hexdigest()


def message(*blocks, reason="end_turn", usage=None, model="claude-sonnet-5-6", **more):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    usage = usage or {"input_tokens": 100, "output_tokens": 10}
    return head | {"content": list(blocks), "stop_reason": reason, "usage": usage, **more}


def stream_of(whole):
    empty = whole | {
        "content": [],
        "stop_reason": None,
        "usage": whole["usage"] | {"output_tokens": 1},
    }
    events = [{"type": "message_start", "message": empty}, {"type": "ping"}]
    for index, block in enumerate(whole["content"]):
        start, deltas = dict(block), []
        for field in [name for name in ("text", "thinking", "signature", "input") if name in block]:
            text, kind, name = block[field], field, field
            start[field] = {} if field == "input" else ""
            if field == "input":
                text, kind, name = json.dumps(text) if text else "", "input_json", "partial_json"
            pieces = [text] if field == "signature" else [text[:7], text[7:]]
            deltas += [{"type": f"{kind}_delta", name: piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": it} for it in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {name: whole.get(name) for name in ("stop_reason", "stop_sequence", "stop_details")}
    usage = {"output_tokens": whole["usage"]["output_tokens"]}
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return named_events(*events)


class FakeAnthropic(FakeServer):
    """A token is four characters of JSON here."""

    def __init__(self):
        super().__init__()
        self.model, self.thinking, self.most_tokens = "claude-sonnet-5-6", "adaptive", 128_000
        self.tells_of_models = True  # a gateway may not
        self.turns = {}  # by signature, each turn that began with thinking
        self._cached = set()

    @property
    def flags(self):
        return ["--backend", "anthropic", "--base-url", f"{self.url}/v1", "--model", self.model]

    def results(self):
        blocks = [block for each in self.requests[-1]["messages"] for block in each["content"]]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def other_route(self, path):
        if path == "/v1/messages":
            return None
        if path.startswith("/v1/models?"):
            return Raw({"data": [{"id": self.model}, {"id": "claude-opus-5-6"}]})
        if not (self.tells_of_models and path.startswith("/v1/models/claude")):
            return error(404, "not_found_error", "Not found")
        kinds = {kind: {"supported": kind == self.thinking} for kind in ("adaptive", "enabled")}
        able = {"thinking": {"types": kinds}, "effort": kinds["adaptive"]}
        return Raw(
            {"max_input_tokens": 10**6, "max_tokens": self.most_tokens, "capabilities": able}
        )

    def complaint(self, body):
        kind = body.get("thinking", {}).get("type", self.thinking)
        if body["max_tokens"] > self.most_tokens:
            return invalid(
                f"max_tokens: {body['max_tokens']} > {self.most_tokens}, which is the maximum "
                f"allowed number of output tokens for {self.model}"
            )
        if kind != self.thinking:
            return invalid(f"{kind} thinking is not supported on this model")
        if "output_config" in body and self.thinking != "adaptive":
            return invalid("This model does not support the effort parameter.")
        return None

    def check(self, path, headers, body):
        messages = body["messages"]
        require(headers.get("anthropic-version") == "2023-06-01", "anthropic-version is required")
        require(not (headers["Authorization"] and headers["x-api-key"]), "both kinds of key")
        require(body.keys() <= FIELDS, "Extra inputs are not permitted")
        require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 cache marks")
        require(messages[0]["role"] == messages[-1]["role"] == "user", "prefill is not supported")
        budget = body.get("thinking", {}).get("budget_tokens")
        require(budget is None or 1024 <= budget < body["max_tokens"], "budget_tokens")
        for tool in body.get("tools", []):
            require(re.fullmatch(r"[\w-]{1,128}", tool["name"]), "a tool's name")
            require(tool["input_schema"]["type"] == "object", "input_schema.type")
        waiting, used = [], []
        for place, turn in enumerate(messages):
            blocks = turn["content"]
            require(blocks and all(b.get("text", "x").strip() for b in blocks), "blank content")
            answered = [b.get("tool_use_id") for b in blocks[: len(waiting)]]
            require(
                answered == waiting, "tool_use ids without tool_result blocks immediately after"
            )
            require(all(b["type"] != "tool_result" for b in blocks[len(waiting) :]), "stray result")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            used += waiting
            if any("thinking" in block["type"] for block in blocks):
                signature = blocks[0].get("signature")
                require(signature == self._signature(body, place), "bound to another conversation")
                require(blocks == self.turns[signature], "thinking blocks cannot be modified")
        require(len(used) == len(set(used)), "tool_use ids must be unique")
        require(all(re.fullmatch(r"[\w-]+", id) for id in used), "tool_use.id")

    def render(self, path, body, step):
        number = len(self.requests)
        blocks = [{"type": "text", "text": step}] if isinstance(step, str) else [
            {"type": "tool_use", "id": f"toolu_{number}_{n}", "name": it.name, "input": it.args}
            for n, it in enumerate(step)
        ]  # fmt: skip
        if "thinking" in body:
            signature = self._signature(body, len(body["messages"]))
            blocks.insert(
                0, {"type": "thinking", "thinking": "Let me see.", "signature": signature}
            )
            if len(blocks) > 2:  # thinking can also stand between calls
                hidden = {"type": "redacted_thinking", "data": "sealed"}
                blocks[2:2] = [hidden, {"type": "text", "text": "And also:"}]
            self.turns[signature] = blocks
        reason = "end_turn" if isinstance(step, str) else "tool_use"
        usage = self.prompt_usage(body) | {"output_tokens": len(json.dumps(blocks)) // 4}
        whole = message(*blocks, reason=reason, usage=usage, model=body["model"])
        return stream_of(whole) if body.get("stream") else Raw(whole)

    def _signature(self, body, place):
        """It looks like a key, as real ones can by chance, so that masking would spoil it."""
        return "ghp_" + digest([body["system"], body.get("tools"), body["messages"][:place]])[:36]

    def prompt_usage(self, body):
        blocks = [block for each in body["messages"] for block in each["content"]]
        ends, marks, size, start = [], [], 0, ""
        for place, block in enumerate([*body.get("tools", []), *body["system"], *blocks]):
            size += len(json.dumps(unmarked(block))) // 4
            start = digest([start, block])
            ends.append((size, start))
            marks += [place] * ("cache_control" in block)
        near = [end for mark in marks for end in ends[max(0, mark - LOOK_BACK) : mark + 1]]
        read = max((tokens for tokens, start in near if start in self._cached), default=0)
        kept = [ends[mark] for mark in marks if ends[mark][0] >= 1024]  # a shorter one is not
        self._cached.update(start for _, start in kept)
        written = max([read, *(tokens for tokens, _ in kept)]) - read
        return {
            "input_tokens": size - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
