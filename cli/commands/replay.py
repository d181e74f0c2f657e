"""--replay: a saved run's model turns, played through the real tools."""

import os
from pathlib import Path

from google.genai import types

from backends.scripted import MODEL_NAME, ReplayBackend, SavedPrompt, turns_in
from cli.console import Console
from cli.flags import Arguments
from cli.offered_commands import with_hints, workspace_command
from cli.settling import settle
from runs.history import calls_in
from runs.repeats import without_timings
from runs.saved.loading import SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Stop
from runs.tool_set_traits import TRAITS
from session.session import Loop, Session
from workspace.quoting import command_of


def replay(arguments: Arguments, settings: Settings, console: Console, loop: Loop) -> int:
    named = arguments.target or ""
    path = Path(named)
    if not os.path.isfile(path):
        path = StateFolder(Path.cwd(), settings.state_home).find(named, anywhere=True)
    saved = load(path)
    tools = saved.records[0].get("tools")
    if tools not in TRAITS:
        raise saved.damage("at line 1")
    arguments = arguments._replace(given={"tools": tools, **arguments.given})
    settings = settle(arguments)

    def compare(tool: str, then: str, now: str) -> None:
        if then != now:
            how = " in its timings" if without_timings(then) == without_timings(now) else ""
            console.events.notice(f"Replay: the result of {tool} differs from the saved one{how}.")

    script = _script_of(saved)
    if settings.tools == "full":
        for turn in (turn for prompt in script for turn in prompt.turns):
            for call in calls_in(turn.content):
                _run_script_as_command(call)
    console.events.notice(f"Replaying {saved.name}: the model is scripted, and the tools are real.")
    return play(script, ReplayBackend(compare), settings, console, loop, arguments)


def play(
    script: list[SavedPrompt],
    backend: ReplayBackend,
    settings: Settings,
    console: Console,
    loop: Loop,
    hints_from: Arguments | None = None,
) -> int:
    code = 0
    scripted = settings._replace(model=MODEL_NAME)
    session = Session(
        scripted, loop, listeners=[console.listener], asker=console.asker, backend=backend
    )
    console.use_screen(workspace_command(hints_from.given if hints_from else {}, "--diff"))
    with console.watching(session):
        for prompt in script:
            backend.cue(prompt.turns)
            session.configure(
                check=settings.check if prompt is script[-1] else None,
                max_iterations=settings.max_iterations
                or max(settings.turn_limit, len(prompt.turns)),
            )
            end = session.prompt(prompt.text)
            if hints_from:
                with_hints(end, hints_from.given, session.state.root)
            code = console.finish(end)
            # The saved turns of a prompt that was cut short simply run out, and the next follows.
            if end.status not in ("answered", "replay_ended"):
                break
    return code


def _script_of(saved: SavedRun) -> list[SavedPrompt]:
    messages: dict[int, list[types.Content]] = {}  # by prompt
    try:
        for each in saved.conversation.messages:
            messages.setdefault(each.prompt, []).append(types.Content.model_validate(each.content))
    except ValueError:
        raise saved.damage("in its conversation") from None
    prompts = [prompt for prompt in saved.prompts if prompt.number in messages]
    script = [SavedPrompt(each.text, turns_in(messages[each.number])) for each in prompts]
    if not any(prompt.turns for prompt in script):
        raise Stop(f"{saved.path} holds no model turns to play. Name another run.")
    return script


def _run_script_as_command(call: types.FunctionCall) -> None:
    """Older runs could call run_python_file in the full set too."""
    if call.name != "run_python_file":
        return
    args = call.args or {}
    program = ["-m", args["module"]] if args.get("module") else [args.get("file_path", "")]
    words = ["python", *program, *(args.get("args") or ())]
    call.name = "run_command"
    call.args = {"command": command_of(list(map(str, words)))}
