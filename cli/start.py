"""Leads from the arguments to a session. Bad input is refused before the SDK loads."""

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cli.console import Console
from cli.flags import Arguments
from cli.settling import settle
from cli.signals import leaving_on_interrupt
from runs.events import End
from runs.printing import write_raw
from runs.settings import FLAG, Settings
from runs.stop import Stop
from workspace.files.kinds import main_language
from workspace.user_folders import PROGRAM_FOLDER

if TYPE_CHECKING:
    from session.session import Loop, Session

_UNREAD_INPUT = 'Standard input was not read. To attach it, put - after the prompt: "PROMPT" -'


def start(arguments: Arguments, console: Console, loop: "Loop") -> int:
    """Do what the arguments ask for, and return the exit code."""
    gc.set_threshold(20_000)  # imports and scans make many objects, and little garbage
    if arguments.action == "acp":
        from runs.extras import require_extra

        require_extra("acp")
        from cli.acp.serving import serve

        return serve(arguments, loop)
    if arguments.action == "completion":
        from cli.commands.shell_completion import completion_script

        write_raw(completion_script(arguments.target or ""), sys.stdout)
        return 0
    settings = settle(arguments)
    console.use_output(settings.output)
    if settings.team.has_question and console.asker and arguments.action != "doctor":
        settings = settle(arguments, console.asker)
        console.live.hide()
        console.use_output(settings.output)
    for notice in settings.notices:
        console.events.notice(notice)
    if arguments.action in ("prompt", "continue", "resume"):
        return _work(arguments, settings, console, loop)
    if arguments.action == "doctor":
        from cli.commands.doctor import doctor

        return console.finish(doctor(settings, console, "live" in arguments.given))
    if arguments.action in ("merge", "discard"):
        from cli.commands.worktrees import discard_copy, merge

        act = merge if arguments.action == "merge" else discard_copy
        return console.finish(act(arguments, settings, console))
    if arguments.action == "prune":  # first, as the runs tell what of a copy has been merged
        from cli.commands.worktrees import prune

        prune(int(arguments.target or 0), console)
    if arguments.action == "verify":
        if not settings.check:
            raise Stop('--verify needs a check to judge by, such as --check "pytest -q".', "usage")
        from cli.commands.verify import verify

        return console.finish(verify(arguments.target or "", settings, console))
    if arguments.action in ("demo", "replay"):
        from session.setup.models import load_sdk

        with leaving_on_interrupt(console.fail):
            load_sdk()
        from cli.commands.demo import demo
        from cli.commands.replay import replay

        return (demo if arguments.action == "demo" else replay)(arguments, settings, console, loop)
    if arguments.action == "history":
        from cli.commands.run_list import history
        from session.setup.folders import state_for

        return _printing(lambda: history(state_for(settings), console), console)
    if arguments.action == "show":
        from cli.commands.show_run import show_run
        from session.setup.folders import state_for

        return _printing(lambda: show_run(arguments.target, state_for(settings), console), console)
    from cli.commands.saved_runs import act_on_saved_runs

    if arguments.action == "diff":
        console.use_screen("--diff")
    return _printing(lambda: act_on_saved_runs(arguments, settings, console), console)


def _printing(command: Callable[[], End], console: Console) -> int:
    try:
        return console.finish(command())
    except Stop as stop:
        if isinstance(stop.__cause__, BrokenPipeError):  # `| head` has seen enough
            return 1
        raise


def _work(arguments: Arguments, settings: Settings, console: Console, loop: "Loop") -> int:
    from cli.offered_commands import with_hints, workspace_command
    from cli.other_model import offer_other_model
    from cli.prompt_input import has_unread_input, prompt_text
    from session.session import Session

    if arguments.action == "prompt" and arguments.prompt is None and not console.can_converse:
        example = '"fix the bug in the calculator"'
        if settings.worktree:
            example = f"--worktree NAME {example}. The first word names the copy"
        raise Stop(f"a prompt is required, such as {example}. See --help for usage.", "usage")
    prompt = prompt_text(arguments, console.events)
    if "tries" in arguments.given and not (settings.check and prompt):
        raise Stop(
            "--tries needs a prompt, and a --check that tells when a try has failed.", "usage"
        )
    resume = arguments.target or arguments.action == "continue"
    if arguments.action == "resume" and not resume:
        from cli.commands.run_list import choose_run
        from session.setup.folders import state_for

        resume = choose_run(state_for(settings), console)
    open_session = partial(
        Session, loop=loop, resume=resume, listeners=[console.listener], asker=console.asker
    )
    try:
        session = open_session(settings)
    except Stop as stop:
        if not (model := offer_other_model(stop, settings, console)):
            raise
        arguments = arguments._replace(given={**arguments.given, "model": model})
        settings = settings._replace(model=model, sources={**settings.sources, "model": FLAG})
        session = open_session(settings)
    if not settings.is_own_project and _may_mean_this_folder(settings, console):
        console.events.notice(
            f"Working in {settings.workspace} alone, with the {settings.tools} tools. "
            "To work on this whole folder, add -C ."
        )
    if prompt is None and console.can_converse and not _was_cut_short(session):
        from cli.terminal.terminal_dialogue import TerminalDialogue

        return TerminalDialogue(session, console, arguments).run()

    if settings.is_own_project and not {"workspace", "worktree"} & arguments.given.keys():
        console.events.notice(f"Working in {session.state.root}, the current folder.")
    with leaving_on_interrupt(console.fail):
        session.load_libraries()
    if was_told_of_input := has_unread_input():
        console.events.notice(_UNREAD_INPUT)
    console.use_screen(workspace_command(arguments.given, "--diff"))
    with console.watching(session):
        last = session.last_prompt
        if prompt is None and last and last.status == "answered" and not last.undone:
            console.events.notice(
                "That run had finished, with this answer. A prompt goes on from it."
            )
        if prompt and settings.check and settings.tries > 1 and not resume:
            end = _last_try(session, prompt, arguments, console)
        else:
            end = session.prompt(prompt)
        if not was_told_of_input and has_unread_input():  # a slow program was still at work
            end.warnings.append(_UNREAD_INPUT)
        code = console.finish(with_hints(end, arguments.given, session.state.root))
        while following := console.after_plan(end, session):
            given = {**arguments.given, "plan": session.settings.plan}
            end = session.prompt(following)
            code = console.finish(with_hints(end, given, session.state.root))
        return code


def _may_mean_this_folder(settings: Settings, console: Console) -> bool:
    """A project of the person's own may have a folder that is named as the sample is."""
    if settings.workspace != "./calculator" or os.path.samefile(".", PROGRAM_FOLDER):
        return False
    return console.has_screen or os.path.exists(".git") or bool(main_language(os.listdir()))


def _last_try(session: "Session", prompt: str, arguments: Arguments, console: Console) -> End:
    """Shows how each earlier try ended."""
    from cli.offered_commands import workspace_command
    from cli.tries import tries

    most = session.settings.tries
    for number, (end, was_taken_back) in enumerate(tries(session, prompt, most), 1):
        if was_taken_back:
            diff = workspace_command(arguments.given, "--diff", str(end.run))
            end.warnings.append(
                f"Try {number} of {most} failed, and was taken back. To see it: {diff}"
            )
            console.events.emit(end)
    return end


def _was_cut_short(session: "Session") -> bool:
    """Whether to go straight on. In a conversation, a prompt is stopped to be rid of it."""
    from runs.saved.loading import load

    saved = load(session.resumed, history=False) if session.resumed else None
    last = saved.prompts[-1] if saved and saved.prompts else None
    if not saved or not last or last.status == "answered" or last not in saved.not_rewound():
        return False
    return not last.in_conversation
