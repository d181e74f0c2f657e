"""Leads from the arguments to a session. Bad input is refused before the SDK loads."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cli.console import Console
from cli.flags import Arguments, command_line
from cli.keys import MODEL, Keys, mask_workspace_secrets
from cli.prompt_input import prompt_text
from cli.settings import FLAG, settle, state_for
from runs.events import End
from runs.settings import Settings
from runs.stop import Cancellation, Stop

if TYPE_CHECKING:
    from backends.protocol import Backend
    from runs.session import Session

Agent = Callable[["Backend", "Session", str | None], str]  # main.run_agent


def start(arguments: Arguments, console: Console, agent: Agent) -> int:
    """Do what the arguments ask for, and return the exit code."""
    settings = settle(arguments)
    console.use_output(settings.output)
    for notice in settings.notices:
        console.events.notice(notice)
    if arguments.action == "doctor":
        from cli.doctor import doctor

        return console.finish(doctor(settings, console))
    if arguments.action in ("history", "forget", "diff", "undo", "redo", "prune"):
        from cli.saved_runs import act_on_saved_runs

        return console.finish(act_on_saved_runs(arguments, settings, console))

    from cli.models import load_sdk

    keys = Keys(console.masker, console.events)
    if arguments.action in ("demo", "replay"):
        load_sdk()
        from cli.demo import demo
        from cli.replay import replay

        return (demo if arguments.action == "demo" else replay)(arguments, settings, console, agent)
    return _work(arguments, settings, console, keys, agent)


def _work(
    arguments: Arguments, settings: Settings, console: Console, keys: Keys, agent: Agent
) -> int:
    from cli.models import choose_model, connect, context_tokens
    from runs.preflight import refuse_bad_options
    from runs.saved.latest import last_run_with

    if arguments.action == "prompt" and arguments.prompt is None and not console.can_converse:
        example = '"fix the bug in the calculator"'
        raise Stop(f"a prompt is required, such as {example}. See --help for usage.", "usage")
    prompt, state = prompt_text(arguments, console.events), state_for(settings)
    if keys.get(MODEL) and settings.sources.get("model") != FLAG:
        settings = settings._replace(model=None)  # a .env wins over the settings file
    refuse_bad_options(settings)
    choice = choose_model(settings, keys)
    resumed = None
    if arguments.action == "resume":
        named = arguments.target
        resumed = state.find(named) if named else last_run_with("prompt", state)
        if resumed is None:
            raise Stop(f"there is no saved run to continue in {state.root}. Give a prompt alone.")
    mask_workspace_secrets(state.root, console.masker)

    if settings.is_own_project and "workspace" not in arguments.given:
        console.events.notice(f"Working in {state.root}, the current folder.")
    client = connect(choice, settings)
    loop = partial(agent, client)
    with open_session(settings, choice.model, console, resumed) as session:
        session.run.window.limit = context_tokens(client, settings)
        last = session.last_prompt
        if prompt is None and (last is None or last.status == "answered"):
            if console.can_converse:
                from cli.terminal.conversation import converse

                return converse(session, loop, console)
            if last and not last.undone:
                console.events.notice(
                    "That run had finished, with this answer. A prompt goes on from it."
                )
        return console.finish(with_hints(session.work(prompt, loop), arguments))


@contextlib.contextmanager
def open_session(
    settings: Settings, model: str, console: Console, resumed: Path | None = None
) -> Iterator["Session"]:
    """A session that shows itself on the console, and that signals can end."""
    from runs.session import Session

    cancellation = Cancellation()
    with _signals_to(cancellation):
        session = Session(
            settings,
            model,
            console.masker,
            [console.listener],
            console.asker,
            cancellation,
            resumed,
        )
        with contextlib.closing(session):
            yield session


def with_hints(end: End, arguments: Arguments) -> End:
    """Add the commands that undo the prompt, and that go on with it."""
    if end.run and end.changed_files:
        end.undo = command_line(
            {k: v for k, v in arguments.given.items() if k == "workspace"}, "--undo"
        )
    if end.run and end.error and end.status != "replay_ended":
        end.resume = command_line(
            {k: v for k, v in arguments.given.items() if k != "check"}, "--resume", end.run
        )
    return end


@contextlib.contextmanager
def _signals_to(cancellation: Cancellation) -> Iterator[None]:
    def interrupt(number: int, frame: object) -> None:
        cancellation.request()
        cancellation.check()

    def terminate(number: int, frame: object) -> None:
        raise Stop("the run was terminated by a signal.", "terminated")

    handlers = {"SIGINT": interrupt, "SIGTERM": terminate, "SIGHUP": terminate}
    with contextlib.ExitStack() as restore:
        # Only the main thread may set handlers. One that our caller has set is left alone.
        for name in handlers if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                restore.callback(signal.signal, number, signal.signal(number, handlers[name]))
        yield
