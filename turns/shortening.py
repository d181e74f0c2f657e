"""Makes shorter copies of messages. This costs no request, so it is tried before a summary."""

from collections.abc import Callable, Iterator
from typing import Any

from google.genai import types

import config
import prompts
from backends.context import size_of
from runs.history import calls_in, responses_in, result_text, text_of
from runs.run import Run
from runs.window import Window


def is_prompt(content: types.Content, window: Window) -> bool:
    """Whether the person wrote it. Outside a session, we add no messages of our own."""
    text = text_of(content) if content.role != "model" else ""
    return bool(text) and (not window.prompts or text in window.prompts)


def drop_stale(history: list[types.Content], end: int, run: Run) -> int:
    """Cut all that is bulky before `end` to a stub. Return how many messages got shorter."""
    places = range(run.window.summarised, end)
    return sum(_use(history, at, _shorter(history, at, 0, run.window), run) for at in places)


def trim(history: list[types.Content], excess: int, run: Run) -> int:
    """Cut just `excess` tokens, oldest first. Return how many messages got shorter."""
    window, count = run.window, 0
    for place in range(window.summarised, len(history)):
        if excess <= 0:
            break
        size = size_of([window.message(history, place)])
        shorter, kept = history[place], max(map(len, _texts(history[place])), default=0)
        while kept and (now := size_of([shorter])) > size - excess:
            kept = max(0, int(kept * min(0.9, (size - excess) / now)))
            shorter = _shorter(history, place, kept, window)
        count += _use(history, place, shorter, run)
        excess -= size - size_of([window.message(history, place)])
    return count


def forget(content: types.Content, run: Run) -> None:
    """The model is no longer sent this message whole, so the files in it count as unread."""
    for text in filter(None, [text_of(content), *map(result_text, responses_in(content))]):
        run.seen.forget_result(text)


def cut(text: str, head: int, tail: int = 0) -> str:
    if len(text) <= max(head + tail, config.STALE_CHARS):
        return text
    mark = prompts.LEFT_OUT.format(count=len(text) - head - tail)
    return f"{text[:head]}\n{mark}\n{text[len(text) - tail :]}"


def _use(history: list[types.Content], place: int, shorter: types.Content, run: Run) -> bool:
    if size_of([shorter]) >= size_of([run.window.message(history, place)]):
        return False
    run.window.shortened[place] = shorter
    whole = history[place]
    if whole.role != "model" and text_of(whole):
        forget(whole, run)
    for before, after in zip(responses_in(whole), responses_in(shorter), strict=True):
        if before != after:
            run.seen.forget_result(result_text(before))
    # The model knows a file that it wrote only as long as it sees what it wrote.
    results = [each for content in history[place + 1 : place + 2] for each in responses_in(content)]
    for call, sent, result in zip(calls_in(whole), calls_in(shorter), results, strict=False):
        if call != sent:
            run.seen.forget_result(result_text(result))
    return True


def _shorter(history: list[types.Content], place: int, kept: int, window: Window) -> types.Content:
    """A copy in which each result or note keeps `kept` characters, and long arguments none."""
    content = history[place]
    if is_prompt(content, window):
        return content
    calls = iter(calls_in(history[place - 1]) if place else [])
    parts = []
    for part in content.parts or []:
        change: dict[str, Any] = {}
        if call := part.function_call:
            args = _each_string(call.args, lambda text: cut(text, 0).strip("\n"))
            if args != call.args:
                change = {"function_call": call.model_copy(update={"args": args})}
        elif response := part.function_response:
            text = result_text(response)
            short = _cut_result(text, kept, next(calls, types.FunctionCall()))
            if short != text:
                body = {next(iter(response.response or [])): _with_orders(short, text, window)}
                change = {"function_response": response.model_copy(update={"response": body})}
        elif part.text and content.role != "model":
            head = max(kept, config.STALE_CHARS) // 2
            change = {"text": _with_orders(cut(part.text, head, head), part.text, window)}
        parts.append(part.model_copy(update=change))
    return types.Content(role=content.role, parts=parts)


def _cut_result(text: str, kept: int, call: types.FunctionCall) -> str:
    if (call.name or "").startswith("run_"):  # a program's verdict is at its end
        half = max(kept, config.STALE_CHARS // 2) // 2
        return cut(text, half, half)
    short, args = cut(text, kept), call.args or {}
    offset = str(args.get("offset") or 0)
    if short != text and kept and call.name == "get_file_content" and offset.isdecimal():
        line = args.get("start_line") or 1
        short += prompts.READ_ON.format(line=line, offset=int(offset) + kept)
    return short


def _with_orders(short: str, whole: str, window: Window) -> str:
    """Instructions and the check survive a cut of the text that brought them."""
    check = [prompts.CHECK_COMMAND.format(command=window.check)] if window.check else []
    orders = [*window.pinned, *check, prompts.CHECK_KEEPS_TESTS]
    lost = [each for each in orders if each in whole and each not in short]
    return "\n".join([short, *lost])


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
