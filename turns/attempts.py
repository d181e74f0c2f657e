"""Sends one request until a usable reply comes. Retries are bounded, and each is announced."""

import random
from collections import Counter
from dataclasses import replace
from typing import Any

from google.genai import types

import config
from backends.protocol import Backend, Reply, Request, Retry, TooLong, too_deep
from runs.cost import Usage
from runs.events import Text, Thought
from runs.history import calls_in, user_text
from runs.run import Run
from runs.stop import Stop
from turns.shortening import cut
from workspace.secrets.masking import MARGIN

MAX_RETRY_WAIT_FACTOR = 30  # the wait stops doubling at this many times the first


def new_request(
    messages: list[types.Content],
    system_prompt: str,
    tools: list[types.FunctionDeclaration],
    run: Run,
) -> Request:
    budget = run.budget

    def count(usage: Usage) -> None:
        budget.spent.usages.append(usage)
        if tools:  # a request for a summary has none, and is no measure of the conversation
            run.window.used = usage.prompt or run.window.used

    check = budget.cancellation.check
    notice = run.events.notice
    return Request(
        messages, system_prompt, tools, budget.allow, check, count, budget.begin_request, notice
    )


class Attempts:
    """The attempts at one reply."""

    def __init__(self, run: Run, stream: bool, most: int | None = None) -> None:
        self._run = run
        self._stream = stream
        self._most = most
        self._failures: Counter[str] = Counter()
        self._correction: list[types.Content] = []  # it is sent, but never joins the history
        self._may_think = True
        self._may_stream = True

    def send(self, backend: Backend, request: Request) -> Reply:
        """Raises TooLong, or Stop."""
        budget = self._run.budget
        while True:
            request.go_on()
            text = _MaskedStream(self._run, Text)
            thought = _MaskedStream(self._run, Thought)
            text.follows = thought
            attempt = replace(
                self.corrected(request),
                on_text=text if self._stream else None,
                on_thought=thought if self._stream else None,
                may_think=self._may_think,
                may_stream=self._may_stream,
            )
            try:
                reply = backend.reply(attempt)
                _refuse_deep_nesting(reply.content)
            except TooLong as too_long:
                if not too_long.truncated:  # the model never read it
                    budget.spent.requests -= 1
                raise
            except Retry as retry:
                budget.check_time()
                self._wait(retry)
                self._may_think &= retry.may_think
                self._may_stream &= retry.may_stream
                if retry.correction:
                    self.correct(retry.corrected, retry.correction)
                continue
            thought.finish()
            text.finish()
            return reply

    def correct(self, reply: str, correction: str) -> None:
        """A correction works far better when the model sees the reply that it is about."""
        shown = types.Part(text=cut(reply, 3 * config.STALE_CHARS, 3 * config.STALE_CHARS))
        said = [types.Content(role="model", parts=[shown])] if reply.strip() else []
        self._correction = [*said, user_text(correction)]

    def corrected(self, request: Request) -> Request:
        return replace(request, messages=request.messages + self._correction)

    def _wait(self, retry: Retry) -> None:
        run = self._run
        problem = retry.problem.rstrip(". ")
        if retry.mended:
            run.events.notice(f"{problem}.")
            return
        self._failures[kind := retry.kind or retry.remedy] += 1
        failures = self._failures[kind]
        allowed = retry.attempts or config.REQUEST_ATTEMPTS
        if failures >= min(allowed, self._most or allowed):
            raise Stop(f"{problem} ({failures} attempts). {retry.remedy}", retry.status)
        seconds = retry.wait
        if seconds is None:
            factor = min(2 ** (failures - 1), MAX_RETRY_WAIT_FACTOR)
            # The random part keeps the clients of a busy server from all coming back at once.
            seconds = config.RETRY_WAIT_SECONDS * factor * random.uniform(1, 1.25)
        when = f" in {seconds:.3g} s" if seconds else ""
        run.events.notice(f"Retrying{when}: {problem}.")
        run.budget.cancellation.sleep(run.budget.allow(seconds))


def _refuse_deep_nesting(content: types.Content) -> None:
    """Masking, saving and sending all recurse."""
    level: list[Any] = [call.args for call in calls_in(content)]
    level += [part.part_metadata for part in content.parts or []]
    for _ in range(config.MAX_ARGUMENT_DEPTH):
        lists = (each.values() if isinstance(each, dict) else each or () for each in level)
        level = [item for each in lists for item in each if isinstance(item, dict | list)]
        if not level:
            return
    raise too_deep()


class _MaskedStream:
    """Passes text on as it arrives, but never the first half of a secret."""

    def __init__(self, run: Run, event: type[Text | Thought]) -> None:
        self._run = run
        self._event = event
        self._text = ""
        self._sent = 0
        self.follows: _MaskedStream | None = None  # the stream that ends when this one begins

    def __call__(self, piece: str) -> None:
        if self.follows:
            self.follows.finish()
        self._text += piece
        self._send(self._run.masker.settled_length(self._text))

    def finish(self) -> None:
        self._send(len(self._text))

    def _send(self, end: int) -> None:
        if end > self._sent:
            masked, end = self._run.masker.for_own_words().mask_window(self._text, self._sent, end)
            self._run.events.emit(self._event(masked))
            self._sent = min(end, MARGIN)
            self._text = self._text[end - self._sent :]
