"""Asks a back end until it gives a usable reply. Retries are bounded, and each is announced."""

from collections import Counter

from google.genai import types

import config
from backends.context import as_sent, shorten
from backends.protocol import Backend, Request, Retry, TooLong
from runs.events import Replied, Text, Turn
from runs.history import responses_in, result_text, text_of, user_text
from runs.run import Run
from runs.stop import Stop
from workspace.secrets.masking import MARGIN


def ask(
    backend: Backend,
    messages: list[types.Content],
    system_prompt: str,
    tools: list[types.FunctionDeclaration],
    run: Run,
) -> types.Content:
    """Start a turn, and return the model's reply. No tool runs in here, so none runs twice."""
    budget = run.budget
    budget.turns += 1
    run.events.emit(Turn(budget.turns))
    before = budget.prompt_tokens, budget.response_tokens
    failures: Counter[str] = Counter()
    correction: list[types.Content] = []
    run.seen.sent()

    def count(prompt_tokens: int, response_tokens: int) -> None:
        budget.prompt_tokens += prompt_tokens
        budget.response_tokens += response_tokens

    while True:
        budget.check()
        stream = _MaskedStream(run) if run.stream else None
        request = Request(
            as_sent(messages, run.window.shortened) + correction,
            system_prompt + run.briefing,
            tools,
            budget.allow,
            budget.cancellation.check,
            count,
            stream,
            bool(correction),
        )
        budget.requests += 1
        try:
            reply = backend.reply(request)
            break
        except TooLong as too_long:
            budget.requests -= 1  # the model never read it
            failures["too long"] += 1
            give_up = failures["too long"] > config.REQUEST_ATTEMPTS
            _fit(request, messages, too_long, run, give_up)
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
    run.budget.cancellation.sleep(run.budget.allow(seconds))


def _fit(
    request: Request, history: list[types.Content], too_long: TooLong, run: Run, give_up: bool
) -> None:
    shortened = {} if give_up else shorten(request, history, too_long.room)
    if not shortened:
        raise Stop(f"the task does not fit {too_long}. {too_long.remedy}", "context")
    run.events.notice(
        f"Shortened {len(shortened)} of the tool results to fit {too_long}. {too_long.remedy}"
    )
    run.window.shortened.update(shortened)
    for message, place in shortened:
        run.seen.forget_result(result_text(responses_in(history[message])[place]))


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
