"""Servers differ in what they take. When one says what it wants, we adapt and remember."""

import hashlib
import re

import prompts
from backends.chat.requests import as_parts
from backends.server import Json
from backends.translation import with_cache_marks
from runs.history import NO_SIGNATURE

_NEEDED = {"model", "messages", "tools", "role", "content", "tool_calls", "id", "type", "function"}
_WANTED = re.compile(r"missing|required|must be (passed|provided|included)", re.IGNORECASE)
_ROLE_ORDER = re.compile(r"role\W+user\W+after role\W+tool|roles must alternate", re.IGNORECASE)
_EMPTY_TEXT = re.compile(r"(text|content).{0,40} (non-empty|not be empty|is blank)", re.IGNORECASE)
_CACHE_MARKS = re.compile(r"cache|content\b.{0,40}\bstring", re.IGNORECASE)


class Dialect:
    def __init__(self) -> None:
        self._rules: set[str] = set()
        self._left_out: set[str] = set()

    def learn(self, complaint: str, body: Json) -> str:
        """Adapt to an error about `body`. Return the change in words, or "" if none is left."""
        words = set(re.findall(r"\w+", complaint))
        is_wanted = _WANTED.search(complaint)
        is_marked = isinstance(body["messages"][0]["content"], list)
        rules = {
            "no cache marks": is_marked and _CACHE_MARKS.search(complaint),
            "max_completion_tokens": "max_completion_tokens" in words and "max_tokens" in body,
            "reasoning_effort none": "reasoning_effort" in words and "reasoning_effort" not in body,
            "reasoning_content in every turn": "reasoning_content" in words and is_wanted,
            "a signature for every call": re.search(r"thought.?signature", complaint) and is_wanted,
            "call ids of nine characters": re.search(r"call.id.*length of 9", complaint),
            "strictly alternating roles": _ROLE_ORDER.search(complaint),
            "null in place of empty text": _EMPTY_TEXT.search(complaint),
        }
        for rule, is_asked_for in rules.items():
            if is_asked_for and rule not in self._rules:
                self._rules.add(rule)
                return f"with {rule}"
        turns = [message for message in body["messages"] if message["role"] == "assistant"]
        calls = [call for turn in turns for call in turn.get("tool_calls", [])]
        optional = {name for each in (body, *turns, *calls) for name in each} - _NEEDED
        named = optional & words - ({"stream"} if "stream_options" in words else set())
        if named and not is_wanted and not named <= self._left_out:
            self._left_out |= named
            return f"without {', '.join(sorted(named))}"
        return ""

    def adapted(self, body: Json, marks_cache: bool) -> Json:
        messages = list(map(self._message, body["messages"]))
        if "call ids of nine characters" in self._rules:
            messages = list(map(_with_short_ids, messages))
        if "strictly alternating roles" in self._rules:
            messages = _alternating(messages)
        if "reasoning_content in every turn" in self._rules:
            for turn in (each for each in messages if each["role"] == "assistant"):
                turn["reasoning_content"] = turn.get("reasoning_content") or " "
        if marks_cache and "no cache marks" not in self._rules:
            messages = with_cache_marks(list(map(_in_parts, messages)))
        body = body | {"messages": messages}
        if "max_completion_tokens" in self._rules and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if "reasoning_effort none" in self._rules:
            body["reasoning_effort"] = "none"
        if "stream" in self._left_out:
            body.pop("stream_options", None)
        return self._without_refused(body)

    def _message(self, message: Json) -> Json:
        if message["role"] != "assistant":
            return message
        message = self._without_refused(message)
        if calls := list(map(self._without_refused, message.get("tool_calls", []))):
            if "a signature for every call" in self._rules:
                stand_in = {"google": {"thought_signature": NO_SIGNATURE}}
                calls[0].setdefault("extra_content", stand_in)
            if "null in place of empty text" in self._rules:
                message["content"] = message["content"] or None
            message["tool_calls"] = calls
        return message

    def _without_refused(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name not in self._left_out}


def _in_parts(message: Json) -> Json:
    """Only a part can be marked. All have this form, so that only the marks move."""
    is_turn = message["role"] == "assistant"
    return message if is_turn else message | {"content": as_parts(message["content"])}


def _with_short_ids(message: Json) -> Json:
    def short(id: str) -> str:
        return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:9]

    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
    if message["role"] == "tool":
        return message | {"tool_call_id": short(message["tool_call_id"])}
    return message


def _alternating(messages: list[Json]) -> list[Json]:
    result: list[Json] = []
    for message in messages:
        roles = (result[-1]["role"] if result else "", message["role"])
        if roles == ("user", "user"):
            both = result.pop()["content"], message["content"]
            is_text = all(isinstance(each, str) for each in both)
            joined = "\n\n".join(both) if is_text else [*as_parts(both[0]), *as_parts(both[1])]
            message = message | {"content": joined}
        elif roles == ("tool", "user"):
            result.append({"role": "assistant", "content": prompts.RESULTS_SEEN})
        result.append(message)
    return result
