"""Makes shorter copies of messages. This costs no request, so it is tried before a summary."""

from collections.abc import Callable, Iterator
from typing import Any

from google.genai import types

import config
import prompts
from backends.context import size_of
from backends.request_images import without_images
from runs.history import calls_in, responses_in, result_text, text_of
from runs.origin import Facts, Origin
from runs.transcript import Transcript
from workspace.files.numbering import last_number


def drop_images(transcript: Transcript, end: int) -> int:
    """Put a note in place of each image before `end`. Return how many messages got shorter."""
    return sum(
        _use(transcript, place, without_images(transcript.as_sent(place), prompts.IMAGE_DROPPED))
        for place in range(transcript.window.summarised, end)
    )


def drop_stale(transcript: Transcript, end: int) -> int:
    """Cut all that is bulky before `end` to a stub. Return how many messages got shorter."""
    places = range(transcript.window.summarised, end)
    return sum(_use(transcript, place, _shorter(transcript, place, 0)) for place in places)


def trim(transcript: Transcript, excess: int) -> int:
    """Cut just `excess` tokens, oldest first. Return how many messages got shorter."""
    history = transcript.messages
    count = 0
    for place in range(transcript.window.summarised, len(history)):
        if excess <= 0:
            break
        size = size_of([transcript.as_sent(place)])
        shorter = history[place]
        kept = max(1, *map(len, _texts(history[place])))
        while kept and (now := size_of([shorter])) > size - excess:
            kept = max(0, int(kept * min(0.9, (size - excess) / now)))
            shorter = _shorter(transcript, place, kept)
        count += _use(transcript, place, shorter)
        excess -= size - size_of([transcript.as_sent(place)])
    return count


def cut(text: str, head: int, tail: int = 0) -> str:
    if len(text) <= max(head + tail, config.STALE_CHARS):
        return text
    mark = prompts.LEFT_OUT.format(count=len(text) - head - tail)
    return f"{text[:head]}\n{mark}\n{text[len(text) - tail :]}"


def _use(transcript: Transcript, place: int, shorter: types.Content) -> bool:
    if size_of([shorter]) >= size_of([transcript.as_sent(place)]):
        return False
    transcript.window.shortened[place] = shorter
    whole = transcript.messages[place]
    # The model knows a file that it wrote only as long as it sees the call that wrote it.
    is_turn = transcript.origin(place) is Origin.MODEL
    parts = [calls_in(each) if is_turn else each.parts or [] for each in (whole, shorter)]
    for part, (before, after) in enumerate(zip(*parts, strict=True)):
        if before != after:
            transcript.seen.forget(transcript.facts(place + is_turn, part).files)
    return True


def _shorter(transcript: Transcript, place: int, kept: int) -> types.Content:
    """A copy in which each result or note keeps `kept` characters, and long arguments none."""
    content = without_images(transcript.messages[place], prompts.IMAGE_DROPPED)
    origin = transcript.origin(place)
    if origin is Origin.PERSON:
        return content
    calls = iter(calls_in(transcript.messages[place - 1]) if place else [])
    parts = []
    for number, part in enumerate(content.parts or []):
        change: dict[str, Any] = {}
        facts = transcript.facts(place, number)
        pinned = [transcript.pinned[name] for name in facts.pinned if name in transcript.pinned]
        if call := part.function_call:
            args = _each_string(call.args, lambda text: cut(text, 0).strip("\n"))
            if args != call.args:
                change = {"function_call": call.model_copy(update={"args": args})}
        elif response := part.function_response:
            text = result_text(response)
            short = _cut_result(text, kept, next(calls, types.FunctionCall()), facts)
            if short != text:
                body = {next(iter(response.response or [])): _with(pinned, short)}
                change = {"function_response": response.model_copy(update={"response": body})}
        elif part.text and origin is Origin.CORRAL:
            head = max(kept, config.STALE_CHARS) // 2
            change = {"text": _with(pinned, cut(part.text, head, head))}
        parts.append(part.model_copy(update=change))
    return types.Content(role=content.role, parts=parts)


def _cut_result(text: str, kept: int, call: types.FunctionCall, facts: Facts) -> str:
    if facts.kind == "execute":  # a program's verdict is at its end
        half = max(kept, config.STALE_CHARS // 2) // 2
        return cut(text, half, half)
    is_page = facts.kind == "read" and facts.files
    line_start = text.rfind("\n", 0, kept)
    if is_page and line_start > 0 and (line := last_number(text, kept)):
        short = cut(text, line_start)
        return short + prompts.READ_ON.format(line=line, offset=0) if short != text else text
    short = cut(text, kept)
    args = call.args or {}
    offset = str(args.get("offset") or 0)
    if short != text and kept and is_page and offset.isdecimal():
        if line := last_number(text, 0):  # the cut is in its first line
            before = int(offset) if args.get("start_line") else 0
            skipped = before + max(0, kept - len(f"{line}|"))
            return short + prompts.READ_ON.format(line=line, offset=skipped)
        short += prompts.READ_ON.format(line=args.get("start_line") or 1, offset=int(offset) + kept)
    return short


def _with(instructions: list[str], short: str) -> str:
    """Instructions survive a cut of the text that brought them."""
    return "\n".join([short, *(each for each in instructions if each not in short)])


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_string(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_string(item, change) for item in value]
    return change(value) if isinstance(value, str) and len(value) > config.STALE_CHARS else value


def _texts(content: types.Content) -> Iterator[str]:
    yield text_of(content)
    yield from map(result_text, responses_in(content))
    yield from (str(call.args) for call in calls_in(content))
