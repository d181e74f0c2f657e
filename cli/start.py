"""Starts a run: checks all that can be checked without the SDK, then opens a session."""

import contextlib
import signal
from typing import TYPE_CHECKING

from cli import settings
from cli.console import Console
from cli.flags import Options, can_converse
from cli.keys import Keys, mask_workspace_secrets
from cli.models import choose_model, connect
from cli.sdk import load_sdk
from runs.check import Check
from runs.latest import last_run_with
from runs.stop import Stop

if TYPE_CHECKING:
    from cli.session import Loop


def start(options: Options, console: Console, loop: "Loop") -> int:
    for name in ("SIGTERM", "SIGHUP"):  # they end a run as tidily as Ctrl-C does
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _terminate)
    keys = Keys(console.masker, console.events)
    if options.demo or options.replay:
        load_sdk()
        from cli.demo import demo
        from cli.replay import replay

        return (demo if options.demo else replay)(options, console, loop)

    prompt = settings.prompt_text(options)
    folder = settings.working_directory(options)
    state = settings.state_for(folder)
    if options.check:
        Check.parse(options.check, folder)
    choice = choose_model(options, keys)
    resumed = None
    if options.resume:
        resumed = (
            last_run_with("prompt", state) if options.resume is True else state.find(options.resume)
        )
        if resumed is None:
            raise Stop(f"there is no saved run to continue in {state.root}. Give a prompt alone.")
    mask_workspace_secrets(state.root, console.masker)

    load_sdk(for_gemini=choice.backend == "gemini")
    from cli.session import Session

    session = Session(
        options, console, folder, state, connect(choice, options), choice.model, resumed
    )
    with contextlib.closing(session):
        last = session.last_prompt
        if prompt is None and (last is None or last.status == "answered"):
            if can_converse(options):
                from cli.conversation import converse

                return converse(session, loop)
            if last and not last.undone:
                console.events.notice(
                    "That run had finished, with this answer. A prompt goes on from it."
                )
        return session.work(prompt, loop)


def _terminate(number: int, frame: object) -> None:
    raise Stop("the run was terminated by a signal.", "terminated")
