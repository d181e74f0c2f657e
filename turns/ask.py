"""Asks a back end until it gives a reply that the agent can act on."""

from google.genai import types

import config
from backends.protocol import Backend, TooLong
from runs.cost import load_prices_ahead
from runs.events import Replied, Turn
from runs.history import text_of
from runs.run import Run
from turns.attempts import Attempts, new_request
from turns.compaction import (
    as_sent,
    does_not_fit,
    make_room,
    saving_changes,
    tell_of_dropped_images,
)
from turns.nudges import asks_for_change, nudge_for


def ask(
    backend: Backend, system_prompt: str, tools: list[types.FunctionDeclaration], run: Run
) -> types.Content:
    """Start a turn, and return the model's reply. No tool runs in here, so none runs twice."""
    budget = run.budget
    budget.turns += 1
    run.events.emit(Turn(budget.turns))
    before = budget.prompt_tokens, budget.response_tokens
    if warning := budget.warning():
        run.transcript.post(warning)
    run.transcript.deliver()
    run.seen.sent()
    tell_of_dropped_images(run)
    attempts = Attempts(run, run.stream)
    if budget.shows_cost:
        load_prices_ahead()
    overflows, nudged = 0, list[str]()

    while True:
        request = new_request(as_sent(run), system_prompt + run.briefing, tools, run)
        request.is_for_change = asks_for_change(run)
        request.effort, request.is_long_task = budget.effort, run.traits.has_long_tasks
        try:
            reply = attempts.send(backend, request)
        except TooLong as too_long:
            overflows += 1
            if overflows > config.REQUEST_ATTEMPTS:
                raise does_not_fit(too_long) from None
            with saving_changes(run):
                make_room(backend, attempts.corrected(request), too_long, run)
            continue
        text, nudge = text_of(reply.content), nudge_for(reply, request, run)
        if not nudge:
            break
        if len(nudged) >= config.MAX_NUDGES or text in nudged:
            run.events.notice(f"Taken as the answer, although {nudge.problem}.")
            break
        run.events.notice(f"Retrying: {nudge.problem}.")
        attempts.correct(text, nudge.correction, reply.is_from_small_model)
        budget.nudges += 1
        nudged.append(text)

    budget.model = reply.model
    run.window.limit = reply.context_tokens or run.window.limit
    spent = budget.prompt_tokens - before[0], budget.response_tokens - before[1]
    run.events.emit(Replied(text, reply.model, *spent))
    return reply.content
