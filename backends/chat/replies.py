"""Gathers a chat reply, streamed or whole, and judges whether it can be used."""

import contextlib
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from google.genai import types

import config
import prompts
from backends.api import DONE
from backends.chat.leaked_text import (
    ENDS_THINKING,
    OPENS_THINKING,
    calls_written_as_text,
    ends_in_call_tags,
    function_call,
    without_thinking,
)
from backends.http import one_line
from backends.protocol import Request, Retry, mistake, too_deep
from backends.server import Json
from backends.watchdog import endless
from runs.cost import Usage
from runs.history import SERVER_FIELDS, text_of
from runs.stop import Stop

# Any other finish reason means half a reply.
_FINISHED = re.compile(
    r"stop(_sequence)?|tool_(calls?|use)|function_call|eos(_token)?|end(_turn)?|completed?"
)
_COMES_IN_PIECES = re.compile(r"reason|think|thought|text|content|summary")
_CUT_OFF = r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded"
_LONGEST_TAG = 40


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: Json = field(default_factory=dict)


class ChatReply:
    def __init__(self, request: Request) -> None:
        self.model: str | None = None
        self.usage = Usage()
        self._chars = 0
        self._is_done = False
        self._has_pieces = False
        self._request = request
        self._text = self._reason = ""
        self._extras: Json = {}  # all else that came with the turn, such as its reasoning
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._is_streamed: bool | None = None  # None: too early to tell
        self._thought_end = 0  # how far the thinking in the text has been shown

    def add(self, chunk: Json) -> None:
        self.model = chunk.get("model") or self.model
        if usage := chunk.get("usage"):
            self.usage = _usage(usage)
        self._is_done |= chunk is DONE
        self._think(chunk.get("thought"))
        self._text = chunk.get("answer") or self._text  # without the remarks that came before it
        for choice in (chunk.get("choices") or [])[:1]:
            whole = not choice.get("delta") and bool(choice.get("message"))
            message = dict(choice.get("message" if whole else "delta") or {})
            reason = choice.get("finish_reason") or self._reason or ("stop" if whole else "")
            self._reason = str(reason).lower()
            if whole and self._has_pieces:  # a gateway repeats what it has streamed
                continue
            self._has_pieces |= not whole and any(map(message.get, ("content", "tool_calls")))
            self._chars += _characters(message)
            if self._chars > config.MAX_REPLY_CHARS:
                raise endless(f"{config.MAX_REPLY_CHARS} characters")
            self._think(_thought_in(message))
            self._add_content(message.pop("content", None) or "")
            for piece in message.pop("tool_calls", None) or []:
                self._add_call(piece, whole)
            _merge(self._extras, message, skip=("role", "index"))

    def usable_content(self, origin: str, length_remedy: str) -> types.Content:
        text = without_thinking(self._text).encode(errors="replace").decode()
        self._ensure_finished(text, length_remedy)
        try:
            calls = [
                function_call(call.name, _once(call.arguments), call.id) for call in self._calls
            ]
            known = [tool.name for tool in self._request.tools]
            if known and not calls and (calls := calls_written_as_text(text, known)):
                text = ""
        except RecursionError:
            raise too_deep() from None
        except ValueError:
            problem = "the model's call had arguments that are not valid JSON"
            written = (f'{{"name": "{c.name}", "arguments": {c.arguments}}}' for c in self._calls)
            shown = "\n".join(written).encode(errors="replace").decode() or text
            retry = mistake(problem, prompts.BAD_CALL, shown)
            # If it happens twice, a gateway may be garbling the pieces of the stream.
            was_told = text_of(self._request.messages[-1]) == prompts.BAD_CALL
            retry.may_stream = not (self._calls and was_told)
            raise retry from None
        if known and not calls and ends_in_call_tags(text):
            problem = "the model wrote a call in its text, where it does not run"
            raise mistake(problem, prompts.CALL_IN_TEXT, text)
        parts = [types.Part(text=text)] if text.strip() else []
        parts += [types.Part(function_call=call) for call in calls]
        if not parts:
            raise mistake("the model sent an empty reply", prompts.EMPTY_REPLY)
        parts[0].part_metadata = {SERVER_FIELDS: self._server_fields(origin, text)}
        return types.Content(role="model", parts=parts)

    def _ensure_finished(self, text: str, length_remedy: str) -> None:
        reason = self._reason
        if not reason and self._is_done and self.usage.response:
            return  # some gateways give no reason, but a broken stream would not end like this
        refusal = self._extras.get("refusal")
        if reason == "refusal" or (refusal and not text.strip() and not self._calls):
            said = one_line(refusal or "it gave no reason")
            raise Stop(f"the model refused: {said}. Reword the task.", "blocked")
        if re.fullmatch(_CUT_OFF, reason):
            if self._request.may_think and not text.strip() and not self._calls:
                retry = mistake("thinking used up the model's reply", prompts.THOUGHT_TOO_LONG)
                retry.may_think = False
                raise retry
            problem = "the reply was truncated at the model's limit"
            raise Stop(f"{problem}. {length_remedy}", "truncated", text)
        if reason == "commentary":
            raise mistake("the model announced a step and did not take it", prompts.GO_ON_NOW, text)
        if reason == "content_filter":
            raise Stop("the server's content filter stopped the reply. Reword the task.", "blocked")
        if not _FINISHED.fullmatch(reason):
            problem = f"the reply ended early ({one_line(reason) or 'no finish reason'})"
            if reason:
                raise Retry(problem, kind="broken off")
            attempts = config.UNFINISHED_REPLY_ATTEMPTS
            raise Retry(problem, attempts=attempts, wait=0, may_stream=False)

    def _server_fields(self, origin: str, text: str) -> Json:
        message = dict(self._extras)
        if "content" in message and text:
            message["content"] = [*message["content"], {"type": "text", "text": text}]
        calls = [call.extras for call in self._calls]
        fields = {"origin": origin, "message": message, "calls": calls if any(calls) else None}
        kept = json.dumps(
            {key: value for key, value in fields.items() if value}, ensure_ascii=False
        )
        return dict(json.loads(kept.encode(errors="replace")))  # half a character cannot be saved

    def _add_content(self, content: str | list[Json]) -> None:
        if isinstance(content, list):  # parts: of text, or of thinking that must go back
            _merge(self._extras, {"content": [p for p in content if p.get("type") != "text"]})
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._text += content
        if content and self._request.on_text and (piece := self._to_stream(content)):
            self._request.on_text(piece)

    def _show_tagged_thinking(self, end: int) -> None:
        if end > self._thought_end:
            self._think(self._text[self._thought_end : end])
            self._thought_end = end

    def _think(self, piece: str | None) -> None:
        if piece and self._request.on_thought:
            self._request.on_thought(piece)

    def _to_stream(self, piece: str) -> str:
        """Thinking is kept apart, and text that starts like a call is held back."""
        if self._is_streamed is not None:
            return piece if self._is_streamed else ""
        if opening := OPENS_THINKING.match(self._text):
            self._thought_end = max(self._thought_end, opening.end())
            closing = ENDS_THINKING.search(self._text, self._thought_end)
            # The last characters may be the start of the closing tag.
            self._show_tagged_thinking(
                closing.start() if closing else len(self._text) - _LONGEST_TAG
            )
            if not closing:
                return ""
        text = without_thinking(self._text)
        if text.lstrip()[:1] not in ("", "{", "[", "<", "`", "\u25c1"):
            self._is_streamed = True
            return text
        if len(text) > _LONGEST_TAG:
            self._is_streamed = False
        return ""

    def _add_call(self, piece: Json, whole: bool) -> None:
        """Some servers stream a call in one piece, and others split its arguments over many."""
        function = piece.get("function") or {}
        id = piece.get("id") or ""
        index = piece.get("index")
        if index is None:  # then it goes on with the call of that id, or with the latest
            named = [each for each in self._calls if id and each.id == id]
            call = next(iter(named or self._calls[-1:]), None)
        else:
            call = self._by_index.get(index)
        arguments = function.get("arguments") or ""
        if not call or whole or (function.get("name") and _starts_another(call, id, arguments)):
            call = self._by_index[index or 0] = _Call(id)
            self._calls.append(call)
        call.name = function.get("name") or call.name
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        _merge(call.extras, piece, skip=("id", "index", "type", "function"))


def _usage(usage: Json) -> Usage:
    counts = usage | (usage.get("prompt_tokens_details") or {})

    def count(*names: str) -> int:
        return max(int(counts.get(name) or 0) for name in names)

    prompt = count("prompt_tokens")
    # Some servers count the thinking in the total alone.
    response = max(count("completion_tokens"), count("total_tokens") - prompt)
    cached = count("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = count("cache_write_tokens", "cache_creation_input_tokens")
    cost = usage.get("cost")
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    is_amount = isinstance(cost, int | float) and 0 <= cost < math.inf
    return Usage(prompt, response, cached, written, billed=cost if is_amount else None)


def _once(arguments: str) -> str:
    """Some gateways stream the arguments twice, or send empty ones first."""
    with contextlib.suppress(ValueError):
        first, end = json.JSONDecoder(strict=False).raw_decode(arguments.lstrip())
        rest = arguments.lstrip()[end:]
        if first in (json.loads(rest, strict=False), {}):
            return rest
    return arguments


def _thought_in(message: Json) -> str:
    """Servers have many names for it, and some send it under two at once."""
    names = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
    parts = message["content"] if isinstance(message.get("content"), list) else []
    found = [*map(message.get, names), [part.get("thinking") for part in parts]]
    return next(filter(None, map(_words_in, found)), "")


def _words_in(value: Any) -> str:
    if isinstance(value, dict):
        return _words_in(value.get("text") or value.get("summary"))
    if isinstance(value, list):
        return "".join(map(_words_in, value))
    return value if isinstance(value, str) else ""


def _starts_another(call: _Call, id: str, arguments: object) -> bool:
    """Some servers give every call the same index, and no id."""
    is_repeated = bool(call.id) and arguments == call.arguments
    return id != call.id if id else call.arguments.rstrip().endswith("}") and not is_repeated


def _merge(whole: Json, piece: Json, skip: tuple[str, ...] = ()) -> None:
    """Put a streamed field together as it would have come in one piece."""
    for key, value in piece.items():
        old = whole.get(key)
        if key in skip or value is None or value == []:
            continue
        if isinstance(value, str) and isinstance(old, str):
            whole[key] = (
                old + value
                if _COMES_IN_PIECES.search(key) and "signature" not in key
                else value or old
            )
        elif isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            if _continues(old[-1], value[0]):
                _merge(old[-1], value[0])
                value = value[1:]
            old += value
        else:
            whole[key] = value


def _continues(block: Any, piece: Any) -> bool:
    if not (isinstance(block, dict) and isinstance(piece, dict)) or "data" in block:
        return False  # encrypted data comes whole
    return all(block.get(key) == piece.get(key) for key in ("type", "index"))


def _characters(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 0
