"""Strict stand-ins for Ollama, with its OpenAI-compatible API and its own."""

import json

from fake_server import FakeServer, Raw, Refused, require, sse

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


class FakeOllama(FakeServer):
    """Its `flags` choose the compatible API. With `is_ollama` off, it is any other chat server."""

    def __init__(self):
        super().__init__()
        self.context, self.is_loaded, self.is_ollama = 32768, False, True

    @property
    def flags(self):
        model = ["--model", "qwen3:8b"] if self.is_ollama else []
        return ["--backend", "openai", "--base-url", f"{self.url}/v1", *model]

    def results(self):
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "tool"]

    def other_route(self, path):
        if path == "/v1/models":
            return Raw({"data": [{"id": "qwen3:8b"}]})
        if not path.startswith("/api/"):
            return None
        if self.is_ollama and path in ("/api/chat", "/api/version"):
            return None if path == "/api/chat" else Raw({"version": "0.24.0"})
        self.is_loaded |= path == "/api/generate"
        models = [{"name": "qwen3:8b", "context_length": self.context}] * self.is_loaded
        return Raw({"models": models}) if self.is_ollama else Raw("not found", 404, "text/plain")

    def check(self, path, headers, body):
        if path == "/api/chat":
            check_own_request(body)
            return
        require(path == "/v1/chat/completions", f"unknown path {path}")
        require(body.get("tools") != [], "tools must not be empty")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(waiting and waiting.pop(0) == message["tool_call_id"], "stray result")
                continue
            require(not waiting, "a call has no result")
            for call in message.get("tool_calls", []):
                waiting.append(call["id"])
                try:
                    json.loads(call["function"]["arguments"])
                except ValueError:
                    raise Refused("invalid tool call arguments") from None
        require(not waiting, "a call has no result")

    def render(self, path, body, step):
        if path == "/api/chat":
            return own_reply(step)
        text, calls = (step, []) if isinstance(step, str) else ("", step)
        functions = [
            {"name": c.name, "arguments": c.args if isinstance(c.args, str) else json.dumps(c.args)}
            for c in calls
        ]
        calls = [{"id": f"c{n}", "index": n, "function": f} for n, f in enumerate(functions)]
        reason = "tool_calls" if calls else "stop"
        if not body.get("stream"):
            choice = {"message": {"content": text, "tool_calls": calls}, "finish_reason": reason}
            return Raw({"model": body["model"], "choices": [choice], "usage": USAGE})
        deltas = [{"content": text[at : at + 5]} for at in range(0, len(text), 5)]
        for call in calls:  # split, as OpenAI does
            arguments, call["function"]["arguments"] = call["function"]["arguments"], ""
            deltas.append({"tool_calls": [call]})
            for piece in (arguments[:4], arguments[4:]):
                deltas.append(
                    {"tool_calls": [{"index": call["index"], "function": {"arguments": piece}}]}
                )
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": reason}]})
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": USAGE})
        return sse(*chunks, "[DONE]")


class FakeWholeOllama(FakeOllama):
    """As installed: it gives a model 4,096 tokens unless a request to its own API asks for more."""

    def __init__(self):
        super().__init__()
        self.context = 4096
        self.shown = {"model_info": {"qwen3.context_length": 40960}}

    @property
    def flags(self):
        return ["--backend", "ollama", "--base-url", f"{self.url}/v1"]

    def other_route(self, path):
        return Raw(self.shown) if path == "/api/show" else super().other_route(path)


def check_own_request(body):
    calls = [call for message in body["messages"] for call in message.get("tool_calls", [])]
    require(all(isinstance(c["function"]["arguments"], dict) for c in calls), "not an object")
    names = [message["tool_name"] for message in body["messages"] if message["role"] == "tool"]
    require(names == [call["function"]["name"] for call in calls], "a call has no result")


def own_reply(step):
    if isinstance(step, str):
        return lines(*({"content": step[at : at + 5]} for at in range(0, len(step), 5)))
    calls = [{"function": {"name": each.name, "arguments": each.args}} for each in step]
    thoughts = [{"thinking": "Hm, "}, {"thinking": "a call."}]
    return lines(*thoughts, *({"tool_calls": [call]} for call in calls))


def lines(*messages, reason="stop"):
    """A reply of Ollama's own API."""
    chunks = [{"message": {"role": "assistant", "content": ""} | each} for each in messages]
    chunks.append({"done": True, "done_reason": reason, "prompt_eval_count": 100, "eval_count": 10})
    text = "".join(json.dumps(chunk, ensure_ascii=False) + "\n" for chunk in chunks)
    return Raw(text, 200, "application/x-ndjson")
