"""--replay: a saved run's model turns, played through the real tools."""

import os
from functools import partial
from pathlib import Path

import config
from backends.replay import MODEL_NAME, ReplayBackend, SavedPrompt, turns_in
from cli.console import Console
from cli.flags import Arguments
from cli.hints import with_hints
from cli.settings import settle, state_for
from cli.start import Agent, open_session
from runs.history import from_records
from runs.limits import without_timings
from runs.saved.loading import Record, SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from session.setup.keys import mask_workspace_secrets
from session.setup.preflight import refuse_bad_options
from session.setup.settings import Settings


def replay(arguments: Arguments, settings: Settings, console: Console, agent: Agent) -> int:
    named = arguments.target or ""
    path = Path(named)
    if not os.path.isfile(path):
        path = StateFolder(Path.cwd(), settings.state_home).find(named, anywhere=True)
    saved = load(path)
    tools = saved.records[0].get("tools")
    if tools not in ("classic", "full", "ops"):
        raise saved.damage("at line 1")
    arguments = arguments._replace(given={"tools": tools, **arguments.given})
    settings = settle(arguments)
    mask_workspace_secrets(state_for(settings).root, console.masker)
    refuse_bad_options(settings)

    def compare(tool: str, then: str, now: str) -> None:
        if then != now:
            how = " in its timings" if without_timings(then) == without_timings(now) else ""
            console.events.notice(f"Replay: the result of {tool} differs from the saved one{how}.")

    script = _script_of(saved)
    console.events.notice(f"Replaying {saved.name}: the model is scripted, and the tools are real.")
    return play(script, ReplayBackend(compare), settings, console, agent, arguments)


def play(
    script: list[SavedPrompt],
    backend: ReplayBackend,
    settings: Settings,
    console: Console,
    agent: Agent,
    hints_from: Arguments | None = None,
) -> int:
    code = 0
    with open_session(settings, MODEL_NAME, console, arguments=hints_from) as session:
        for prompt in script:
            backend.cue(prompt.turns)
            session.check_command = settings.check if prompt is script[-1] else None
            session.max_iterations = settings.max_iterations or max(
                config.MAX_ITERS, len(prompt.turns)
            )
            end = session.work(prompt.text, partial(agent, backend))
            if hints_from:
                with_hints(end, hints_from.given, session.state.root)
            code = console.finish(end)
            # The saved turns of a prompt that was cut short simply run out, and the next follows.
            if end.status not in ("answered", "replay_ended"):
                break
    return code


def _script_of(saved: SavedRun) -> list[SavedPrompt]:
    groups: list[list[Record]] = []
    for record in saved.records:
        if record["type"] == "prompt" and not record.get("resumed"):
            groups.append([])
        if groups:
            groups[-1].append(record)
    script = [
        SavedPrompt(group[0]["text"], turns_in(from_records(saved, group))) for group in groups
    ]
    if not any(prompt.turns for prompt in script):
        raise Stop(f"{saved.path} holds no model turns to play. Name another run.")
    return script
