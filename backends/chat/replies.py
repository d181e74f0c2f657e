"""Gathers a chat reply, streamed or whole, and makes the best of a small model's mistakes."""

import json
import re
from dataclasses import dataclass
from typing import Any

from google.genai import types

import config
import prompts
from backends.protocol import Request, Retry
from runs.stop import Stop

_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_WRAPPING = re.compile(r"\s*(?:</?tool_call>|```(?:json)?|,)?\s*")


def mistake(problem: str, correction: str) -> Retry:
    remedy = "Try again, or try a larger --model."
    return Retry(problem, remedy, attempts=config.BAD_REPLY_ATTEMPTS, wait=0, correction=correction)


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


class ChatReply:
    def __init__(self, request: Request) -> None:
        self.model: str | None = None
        self.prompt_tokens = self.response_tokens = 0
        self._request = request
        self._text, self._reason, self._streamed = "", "", 0
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        self.model = chunk.get("model") or self.model
        if usage := chunk.get("usage"):
            self.prompt_tokens = int(usage.get("prompt_tokens") or 0)
            self.response_tokens = int(usage.get("completion_tokens") or 0)
        for choice in (chunk.get("choices") or [])[:1]:
            whole = "message" in choice
            message = choice.get("message" if whole else "delta") or {}
            self._reason = choice.get("finish_reason") or ("stop" if whole else self._reason)
            self._text += message.get("content") or ""
            for piece in message.get("tool_calls") or []:
                self._add_call(piece, whole)
        text = _THOUGHTS.sub("", self._text)
        # Text that starts like a call is held back until we know that it is none.
        if self._request.on_text and text.lstrip()[:1] not in ("", "{", "[", "<", "`"):
            self._request.on_text(text[self._streamed :])
            self._streamed = len(text)

    def usable_content(self, length_remedy: str) -> types.Content:
        text = _THOUGHTS.sub("", self._text).encode(errors="replace").decode()
        if not self._reason:
            raise Retry(
                "the reply ended early (no finish reason)",
                attempts=config.UNFINISHED_REPLY_ATTEMPTS,
                wait=0,
            )
        if self._reason == "length":
            raise Stop(
                f"the reply was truncated at the model's limit. {length_remedy}", "truncated", text
            )
        if self._reason == "content_filter":
            raise Stop("the server's content filter stopped the reply. Reword the task.", "blocked")
        try:
            calls = [_function_call(call.name, call.arguments, call.id) for call in self._calls]
            if not calls and (calls := self._calls_written_as_text(text)):
                text = ""
        except (ValueError, RecursionError):
            problem = "the model's call had arguments that are not valid JSON"
            raise mistake(problem, prompts.BAD_CALL) from None
        parts = [types.Part(text=text)] if text.strip() else []
        parts += [types.Part(function_call=call) for call in calls]
        if not parts:
            raise mistake("the model sent an empty reply", prompts.EMPTY_REPLY)
        return types.Content(role="model", parts=parts)

    def _add_call(self, piece: dict[str, Any], whole: bool) -> None:
        """Ollama streams a call in one piece; other servers split its arguments over many."""
        function, index = piece.get("function") or {}, piece.get("index") or 0
        call = self._by_index.get(index)
        if call is None or whole or (function.get("name") and piece.get("id") != call.id):
            call = self._by_index[index] = _Call(piece.get("id") or "")
            self._calls.append(call)
        call.name = function.get("name") or call.name
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def _calls_written_as_text(self, text: str) -> list[types.FunctionCall]:
        """Only a message that is nothing but calls counts: one that quotes a call is an answer."""
        tagged = text.lstrip().startswith("<tool_call>")
        values: list[Any] = []
        position = 0
        while position < len(text):
            wrapping = _WRAPPING.match(text, position)
            if wrapping and wrapping.end() > position:
                position = wrapping.end()
                continue
            try:
                value, position = json.JSONDecoder(strict=False).raw_decode(text, position)
            except ValueError:
                if tagged and not values:
                    raise
                return []
            values += value if isinstance(value, list) else [value]
        known = [tool.name for tool in self._request.tools]
        if tagged and not values:
            raise ValueError("an empty call")
        if not all(isinstance(v, dict) and (tagged or v.get("name") in known) for v in values):
            return []
        return [
            _function_call(v.get("name"), v.get("arguments", v.get("parameters"))) for v in values
        ]


def _function_call(name: object, arguments: object, id: str = "") -> types.FunctionCall:
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}", strict=False, parse_constant=str)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ValueError("not a call")
    json.dumps([name, arguments], ensure_ascii=False).encode()  # refuses half a surrogate pair
    return types.FunctionCall(id=id or None, name=name, args=arguments or {})
