"""Stand-ins for hosted chat servers. Each refuses what its docs or its users' reports say it does."""

import re

from fake_ollama import FakeOllama
from fake_server import Raw, sse


def refusal(message, status=400, headers=None, **more):
    return Raw({"error": {"message": message, **more}}, status, headers=headers or {})


def whole(message, reason="stop"):
    return Raw({"choices": [{"message": message, "finish_reason": reason}]})


def streamed(*deltas, reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return sse(*chunks, {"choices": [{"delta": {}, "finish_reason": reason}]}, "[DONE]")


def turns(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


class FakeHosted(FakeOllama):
    def __init__(self):
        super().__init__()
        self.is_ollama = False


class OpenAI(FakeHosted):
    def complaint(self, body):
        if "max_tokens" in body:
            return refusal(
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
                param="max_tokens",
            )
        if body["model"] == "newest" and "reasoning_effort" in body:
            return refusal("Unsupported value: 'reasoning_effort' does not support 'none'")
        if body.get("reasoning_effort") != "none":
            return refusal(
                "Function tools with reasoning_effort are not supported in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
        return None


class DeepSeek(FakeHosted):
    def complaint(self, body):
        if all("reasoning_content" in turn for turn in turns(body)):
            return None
        return refusal(
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        )


class Kimi(FakeHosted):
    def complaint(self, body):
        if all(turn.get("reasoning_content") for turn in turns(body) if "tool_calls" in turn):
            return None
        return refusal(
            "thinking is enabled but reasoning_content is missing in assistant tool call message"
        )


class ProxiedClaude(FakeHosted):
    def complaint(self, body):
        if any(turn["content"] == "" for turn in turns(body)):
            return refusal("messages: text content blocks must be non-empty")
        return None


class CompatibleGemini(FakeHosted):
    def complaint(self, body):
        if all("extra_content" in t["tool_calls"][0] for t in turns(body) if "tool_calls" in t):
            return None
        message = "Function call is missing a thought_signature in functionCall parts."
        return Raw([{"error": {"code": 400, "message": message}}], 400)


class Mistral(FakeHosted):
    def complaint(self, body):
        roles = " ".join(message["role"] for message in body["messages"])
        ids = [call["id"] for turn in turns(body) for call in turn.get("tool_calls", [])]
        if "stream_options" in body:
            detail = {"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}
            return Raw({"object": "error", "message": {"detail": [detail]}}, 422)
        if not all(re.fullmatch(r"[a-zA-Z0-9]{9}", id) for id in ids):
            return Raw({"message": "Tool call id was x but must be a-z, with a length of 9."}, 400)
        if "tool user" in roles:
            return Raw({"message": "Unexpected role 'user' after role 'tool'"}, 400)
        return None


class Groq(FakeHosted):
    def complaint(self, body):
        if any("channel" in turn for turn in turns(body)):
            return refusal("'messages.2' : property 'channel' is unsupported")
        return None
