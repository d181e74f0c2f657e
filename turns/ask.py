"""Asks a back end until it gives a reply that the agent can act on."""

import re

from google.genai import types

import config
import prompts
from backends.protocol import Backend, TooLong
from runs.events import Replied, Turn
from runs.history import calls_in, text_of
from runs.run import Run
from turns.attempts import Attempts, new_request
from turns.compaction import (
    as_sent,
    does_not_fit,
    make_room,
    saving_changes,
    tell_of_dropped_images,
)

MAX_CORRECTIONS = 2  # in one turn, of a reply that has a call in its text
_CALL_IN_TEXT = "the model wrote a call in its text, where it does not run"
_QUOTED = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def ask(
    backend: Backend, system_prompt: str, tools: list[types.FunctionDeclaration], run: Run
) -> types.Content:
    """Start a turn, and return the model's reply. No tool runs in here, so none runs twice."""
    task = run.task
    spent = task.budget.spent
    if warning := task.begin_turn():
        run.transcript.post(warning)
    run.events.emit(Turn(task.turns))
    run.deliver()
    run.seen.sent()
    tell_of_dropped_images(run)
    prompt_tokens_before = spent.prompt_tokens
    response_tokens_before = spent.response_tokens
    attempts = Attempts(run, run.stream)
    overflows = 0
    corrected: list[str] = []

    while True:
        request = new_request(as_sent(run), system_prompt + run.conversation.briefing, tools, run)
        request.effort = task.effort
        request.is_long_task = run.traits.has_long_tasks
        try:
            with run.chores.meanwhile():
                reply = attempts.send(backend, request)
        except TooLong as too_long:
            overflows += 1
            if overflows > config.REQUEST_ATTEMPTS:
                raise does_not_fit(too_long) from None
            with saving_changes(run):
                make_room(backend, attempts.corrected(request), too_long, run)
            continue
        text = text_of(reply.content)
        if reply.is_scripted or calls_in(reply.content) or not _holds_call(text, tools):
            break
        if len(corrected) >= MAX_CORRECTIONS or text in corrected:
            run.events.notice(f"Taken as the answer, although {_CALL_IN_TEXT}.")
            break
        run.events.notice(f"Retrying: {_CALL_IN_TEXT}.")
        attempts.correct(text, prompts.CALL_IN_TEXT)
        corrected.append(text)

    spent.replies += 1
    task.answered_by = reply.model
    run.window.limit = reply.context_tokens or run.window.limit
    prompt_tokens = spent.prompt_tokens - prompt_tokens_before
    response_tokens = spent.response_tokens - response_tokens_before
    run.events.emit(Replied(text, reply.model, prompt_tokens, response_tokens))
    return reply.content


def _holds_call(text: str, tools: list[types.FunctionDeclaration]) -> bool:
    """Whether the text is a call that its server failed to parse. Such a call is never run."""
    if not tools:
        return False
    names = "|".join(re.escape(tool.name or "") for tool in tools)
    as_json = rf'\{{\s*"name"\s*:\s*"(?:{names})"\s*,\s*"(?:arguments|parameters|args)"'
    is_only_a_call = re.match(rf"\s*(?:```\w*\s*)?(?:\[?\s*{as_json}|(?:{names})\()", text)
    has_markup = re.search(
        rf"<tool_call>\s*{as_json}|<function=(?:{names})>", _QUOTED.sub("", text)
    )
    return bool(is_only_a_call or has_markup)
