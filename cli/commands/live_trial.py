"""--doctor --live: one small round trip with the real model, by the path that a run takes."""

import time

from google.genai import types

import prompts
from backends.protocol import Backend
from cli.terminal.closing import describe_cost, describe_usage
from runs.events import Event, Events, Notice
from runs.history import calls_in, response_to, user_text
from runs.limits import Budget
from runs.run import Run
from runs.settings import Settings
from runs.stop import Stop
from runs.task import Task
from turns.attempts import Attempts, new_request

_TOOL = types.FunctionDeclaration(name="get_word", description="Gives the word of the day.")


def try_model(backend: Backend, settings: Settings, shown: Events) -> str:
    """The model calls a tool, and is sent the result. Nothing of the workspace is sent."""

    def pass_on(event: Event) -> None:
        if isinstance(event, Notice):
            shown.emit(event)

    budget = Budget(settings.max_seconds)
    run = Run(shown.masker, Events(shown.masker, pass_on))
    run.task = Task(budget)
    request = new_request([user_text(prompts.TRIAL_TASK)], prompts.TRIAL, [_TOOL], run)
    request.effort = settings.effort
    request.is_long_task = settings.traits.has_long_tasks
    reply = Attempts(run, stream=True, most=2).send(backend, request)
    if not (calls := calls_in(reply.content)):
        raise Stop(f"{reply.model} answers, but it called no tool. Try another --model.")
    results = [response_to(call, {"result": "corral"}).parts or [] for call in calls]
    request.messages += [reply.content, types.Content(role="user", parts=[p for (p,) in results])]
    Attempts(run, stream=True, most=2).send(backend, request)
    seconds = time.monotonic() - budget.started
    spent = f"{describe_usage(budget.spent.counts())}, {describe_cost(budget.spent.cost)}"
    return f"{reply.model} called a tool and took its result, in {seconds:.1f} s ({spent})"
