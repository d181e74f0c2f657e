"""--replay: a saved run's model turns, played through the real tools."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import config
from backends.replay import MODEL_NAME, ReplayBackend, SavedPrompt, turns_in
from cli import settings
from cli.console import Console
from cli.flags import Options
from cli.keys import mask_workspace_secrets
from cli.session import Loop, Session
from runs.history import from_records
from runs.repeats import without_timings
from runs.saved import Record, SavedRun, load
from runs.state import State, state_home
from runs.stop import Stop


def replay(options: Options, console: Console, loop: Loop) -> int:
    path = Path(options.replay)
    if not os.path.isfile(path):
        path = State(Path.cwd(), state_home()).find(options.replay, anywhere=True)
    saved = load(path)
    if saved.records[0].get("tools") not in ("classic", "full", "ops"):
        raise saved.damage("at line 1")
    options.tools = options.tools or saved.records[0]["tools"]
    folder = settings.working_directory(options)
    state = settings.state_for(folder)
    mask_workspace_secrets(state.root, console.masker)

    def compare(tool: str, then: str, now: str) -> None:
        if then != now:
            how = " in its timings" if without_timings(then) == without_timings(now) else ""
            console.events.notice(f"Replay: the result of {tool} differs from the saved one{how}.")

    script = _script_of(saved)
    console.events.notice(f"Replaying {saved.name}: the model is scripted, and the tools are real.")
    return play(script, compare, options, console, folder, state, loop)


def play(
    script: list[SavedPrompt],
    compare: Callable[[str, str, str], None],
    options: Options,
    console: Console,
    folder: str,
    state: State,
    loop: Loop,
) -> int:
    backend, check, code = ReplayBackend(compare), options.check, 0
    with contextlib.closing(
        Session(options, console, folder, state, backend, MODEL_NAME)
    ) as session:
        session.gives_hints = not options.demo
        for prompt in script:
            backend.cue(prompt.turns)
            options.check = check if prompt is script[-1] else None
            session.max_iterations = options.max_iterations or max(
                config.MAX_ITERS, len(prompt.turns)
            )
            code = session.work(prompt.text, loop)
            # A prompt that was cut short and followed by another is played as it was.
            if session.last_prompt is None or session.last_prompt.status not in (
                "answered",
                "replay_ended",
            ):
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
