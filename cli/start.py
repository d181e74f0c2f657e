"""Leads from the arguments to a session. Bad input is refused before the SDK loads."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cli.console import Console
from cli.flags import Arguments
from cli.settings import settle, state_for, without_model_of_file
from runs.saved.state_folder import StateFolder
from runs.stop import Cancellation, Stop
from session.setup.keys import MODEL, Keys, mask_workspace_secrets
from session.setup.settings import Settings

if TYPE_CHECKING:
    from backends.protocol import Backend
    from session.mcp.servers import ServerSpec
    from session.session import Session

Agent = Callable[["Backend", "Session", str | None], str]  # main.run_agent
_UNREAD_INPUT = 'Standard input was not read. To attach it, put - after the prompt: "PROMPT" -'


def start(arguments: Arguments, console: Console, agent: Agent) -> int:
    """Do what the arguments ask for, and return the exit code."""
    if arguments.action == "acp":
        from session.setup.extras import require_extra

        require_extra("acp")
        from cli.acp.serving import serve

        return serve(arguments, agent)
    settings = settle(arguments)
    console.use_output(settings.output)
    for notice in settings.notices:
        console.events.notice(notice)
    if arguments.action == "doctor":
        from cli.commands.doctor import doctor

        return console.finish(doctor(settings, console))
    if arguments.action in ("history", "forget", "diff", "undo", "redo", "prune"):
        from cli.commands.saved_runs import act_on_saved_runs

        if arguments.action == "diff":
            console.use_screen("--diff")
        return console.finish(act_on_saved_runs(arguments, settings, console))

    keys = Keys(console.masker, console.events)
    if arguments.action in ("demo", "replay"):
        _load_sdk(console)
        from cli.commands.demo import demo
        from cli.commands.replay import replay

        return (demo if arguments.action == "demo" else replay)(arguments, settings, console, agent)
    if keys.get(MODEL):
        settings = without_model_of_file(settings)
    return _work(arguments, settings, console, keys, agent)


def _work(
    arguments: Arguments, settings: Settings, console: Console, keys: Keys, agent: Agent
) -> int:
    from cli.hints import with_hints
    from cli.prompt_input import has_unread_input, prompt_text
    from session.setup.models import choose_model, connect, context_tokens
    from session.setup.preflight import refuse_bad_options

    if arguments.action == "prompt" and arguments.prompt is None and not console.can_converse:
        example = '"fix the bug in the calculator"'
        raise Stop(f"a prompt is required, such as {example}. See --help for usage.", "usage")
    state, prompt = state_for(settings), prompt_text(arguments, console.events)
    refuse_bad_options(settings)
    choice = choose_model(settings, keys)
    resumed = _run_to_resume(arguments, state)
    mask_workspace_secrets(state.root, console.masker)
    if prompt is None and console.can_converse and not _was_cut_short(resumed):
        from cli.terminal.conversation import TerminalConversation

        return TerminalConversation(arguments, settings, state, console, keys, agent, resumed).run()

    if settings.is_own_project and "workspace" not in arguments.given:
        console.events.notice(f"Working in {state.root}, the current folder.")
    _load_sdk(console, for_gemini=choice.backend == "gemini")
    client = connect(choice, settings)
    if was_told_of_input := has_unread_input():
        console.events.notice(_UNREAD_INPUT)
    with open_session(settings, choice.model, console, resumed, arguments) as session:
        session.run.window.limit = context_tokens(client, settings)
        last = session.last_prompt
        if prompt is None and last and last.status == "answered" and not last.undone:
            console.events.notice(
                "That run had finished, with this answer. A prompt goes on from it."
            )
        end = session.work(prompt, partial(agent, client))
        if not was_told_of_input and has_unread_input():  # a slow program was still at work
            end.warnings.append(_UNREAD_INPUT)
        return console.finish(with_hints(end, arguments.given, state.root))


@contextlib.contextmanager
def open_session(
    settings: Settings,
    model: str,
    console: Console,
    resumed: Path | None = None,
    arguments: Arguments | None = None,
    cancellation: Cancellation | None = None,
    servers: Sequence["ServerSpec"] = (),
) -> Iterator["Session"]:
    """A session that shows itself on the console, and that signals can end."""
    from cli.hints import workspace_command
    from cli.signals import signals_to
    from session.session import Session

    cancellation = cancellation or Cancellation()
    console.use_screen(workspace_command(arguments.given if arguments else {}, "--diff"))
    with signals_to(cancellation):
        listeners, asker = [console.listener], console.asker
        session = Session(
            settings, model, console.masker, listeners, asker, cancellation, resumed, servers
        )
        with contextlib.closing(session), console.watching(session.run.window):
            yield session


def _load_sdk(console: Console, for_gemini: bool = False) -> None:
    from cli.signals import leaving_on_interrupt
    from session.setup.models import load_sdk

    with leaving_on_interrupt(lambda: console.fail(KeyboardInterrupt())):
        load_sdk(for_gemini)


def _run_to_resume(arguments: Arguments, state: StateFolder) -> Path | None:
    if arguments.action != "resume":
        return None
    from runs.saved.latest import last_run_with

    path = state.find(arguments.target) if arguments.target else last_run_with("prompt", state)
    if path is None:
        raise Stop(f"there is no saved run to continue in {state.root}. Give a prompt alone.")
    return path


def _was_cut_short(run: Path | None) -> bool:
    """Whether to go straight on. In a conversation, a prompt is stopped to be rid of it."""
    if run is None:
        return False
    from runs.saved.loading import load

    saved = load(run, history=False)
    if not saved.prompts or saved.prompts[-1].status == "answered":
        return False
    record = next(each for each in reversed(saved.records) if each["type"] == "prompt")
    # An older run does not say where it was typed, so a cancelled prompt is left alone.
    return not record.get("conversation", saved.prompts[-1].status == "interrupted")
