"""Asks a back end until it gives a usable reply: a bounded number of times, and aloud."""

import contextlib
from collections import Counter
from time import sleep

from google.genai import types

import config
from backends.context import shorten
from backends.protocol import Backend, Request, Retry, TooLong
from runs.events import Replied, Text
from runs.history import text_of, user_text
from runs.run import Run
from runs.stop import Stop
from workspace.errors import ToolError
from workspace.masking import MARGIN
from workspace.paths import resolve


def ask(
    backend: Backend,
    messages: list[types.Content],
    tools: list[types.FunctionDeclaration],
    run: Run,
) -> types.Content:
    """No tool runs in here, so a retry never runs one again."""
    budget = run.budget
    before = budget.prompt_tokens, budget.response_tokens
    failures: Counter[str] = Counter()
    correction: list[types.Content] = []
    if run.seen:
        run.seen.sent()

    def count(prompt_tokens: int, response_tokens: int) -> None:
        budget.prompt_tokens += prompt_tokens
        budget.response_tokens += response_tokens

    while True:
        budget.check()
        stream = _MaskedStream(run) if run.stream else None
        request = Request(
            messages + correction,
            run.system_prompt,
            tools,
            budget.allow,
            count,
            stream,
            bool(correction),
        )
        budget.requests += 1
        try:
            reply = backend.reply(request)
            break
        except TooLong as too_long:
            budget.requests -= 1  # refused, here or there, before the model read it
            failures["too long"] += 1
            _fit(request, too_long, run, give_up=failures["too long"] > config.REQUEST_ATTEMPTS)
        except Retry as retry:
            budget.check_time()
            failures[retry.remedy] += not retry.mended  # each kind of failure has its own count
            _wait(retry, failures[retry.remedy], run)
            correction = [user_text(retry.correction)] if retry.correction else correction

    if stream:
        stream.finish()
    budget.model = reply.model
    spent = budget.prompt_tokens - before[0], budget.response_tokens - before[1]
    run.events.emit(Replied(text_of(reply.content), reply.model, *spent))
    return reply.content


def _wait(retry: Retry, failures: int, run: Run) -> None:
    problem = str(retry).rstrip(". ")
    if retry.mended:
        run.events.notice(f"{problem}.")
        return
    if failures >= retry.attempts:
        raise Stop(f"{problem} ({failures} attempts). {retry.remedy}", retry.status)
    seconds = config.RETRY_WAIT_SECONDS * 2 ** (failures - 1) if retry.wait is None else retry.wait
    when = f" in {seconds:.3g} s" if seconds else ""
    run.events.notice(f"Retrying{when}: {problem}.")
    sleep(run.budget.allow(seconds))


def _fit(request: Request, too_long: TooLong, run: Run, give_up: bool) -> None:
    shortened = None if give_up else shorten(request, too_long.room)
    if not shortened:
        raise Stop(f"the task does not fit {too_long}. {too_long.remedy}", "context")
    run.events.notice(
        f"Shortened {len(shortened)} of the tool results to fit {too_long}. {too_long.remedy}"
    )
    for call in shortened:
        name = (call.args or {}).get("file_path")
        if run.seen and isinstance(name, str):
            with contextlib.suppress(ToolError, OSError, ValueError):
                run.seen.forget(resolve(run.working_directory, name, "read"))


class _MaskedStream:
    """Passes text on as it arrives, but never the first half of a secret."""

    def __init__(self, run: Run) -> None:
        self._run, self._text, self._sent = run, "", 0

    def __call__(self, piece: str) -> None:
        self._text += piece
        self._send(self._run.masker.settled_length(self._text))

    def finish(self) -> None:
        self._send(len(self._text))

    def _send(self, end: int) -> None:
        if end > self._sent:
            masked, end = self._run.masker.mask_window(self._text, self._sent, end)
            self._run.events.emit(Text(masked))
            self._sent = min(end, MARGIN)
            self._text = self._text[end - self._sent :]
