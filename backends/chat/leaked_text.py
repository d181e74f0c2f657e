"""Finds what a server with no parser for them leaves in a reply's text: thinking, and calls."""

import json
import re
from collections.abc import Collection
from typing import Any

from google.genai import types

_TAG = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
OPENS_THINKING = re.compile(
    rf"\s*(?:<{_TAG}>|\[THINK\]|\u25c1think\u25b7|<\|channel\|?>(?:analysis|thought)"
    r"|<\|(?:begin_of_thought|START_THINKING)\|>)",
    re.IGNORECASE,
)
ENDS_THINKING = re.compile(
    rf"</{_TAG}>|\[/THINK\]|\u25c1/think\u25b7|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|<\|(?:end_of_thought|END_THINKING)\|>",
    re.IGNORECASE,
)
# Some templates put the opening tag in the prompt, so that the reply has only the closing one.
_ONLY_CLOSES = re.compile(r"(?m)^</think>|(?<![ `'\"])</think>$")
_WRAPPING = re.compile(r"\s*(?:</?tool_call>|\[TOOL_CALLS\]|```(?:json)?|,)?\s*")


def without_thinking(text: str) -> str:
    if OPENS_THINKING.match(text):
        end = ENDS_THINKING.search(text)
        return text[end.end() :].lstrip() if end else ""
    if end := _ONLY_CLOSES.search(text):
        before = text[: end.start()]
        if "<think>" not in before and not before.count("```") % 2:  # else the answer quotes it
            return text[end.end() :].lstrip()
    return text


def calls_written_as_text(text: str, known: Collection[str | None]) -> list[types.FunctionCall]:
    """Only a message that is nothing but calls counts. Raises ValueError for a broken one."""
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
            named = re.match(r'\{\s*"name"\s*:\s*"([^"]*)"', text[position : position + 200])
            if not values and (tagged or (named and named[1] in known)):
                raise
            return []
        values += value if isinstance(value, list) else [value]
    if tagged and not values:
        raise ValueError("an empty call")
    if not all(isinstance(v, dict) and (tagged or v.get("name") in known) for v in values):
        return []
    return [function_call(v.get("name"), v.get("arguments", v.get("parameters"))) for v in values]


def ends_in_call_tags(text: str) -> bool:
    """The server's parser missed a call, as Ollama's does when the opening tag is left out."""
    return "<function=" in text and text.rstrip().endswith(("</function>", "</tool_call>"))


def function_call(name: object, arguments: object, id: str = "") -> types.FunctionCall:
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}", strict=False, parse_constant=str)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ValueError("not a call")
    json.dumps([name, arguments], ensure_ascii=False).encode()  # refuses half a surrogate pair
    return types.FunctionCall(id=id or None, name=name, args=arguments or {})
