"""The /commands of a conversation. To add one, put a Command in `Conversation.commands`."""

import difflib
import re
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cli.prompt_input import checked_prompt
from cli.terminal.closing import describe_usage
from runs.stop import Stop

if TYPE_CHECKING:
    from cli.conversation import Conversation

_APPROVALS = ("auto", "ask", "read-only")


class Command(NamedTuple):
    run: Callable[["Conversation", str], None]  # is given the text after the name
    summary: str
    argument: str = ""  # its name in /help; with none, the command takes no text
    choices: tuple[str, ...] = ()  # for completion


def built_in_commands() -> dict[str, Command]:
    return {
        "/diff": Command(_diff, "show what the latest prompt changed"),
        "/undo": Command(_undo, "take that back; again for the one before"),
        "/redo": Command(_redo, "reverse the last undo"),
        "/continue": Command(_continue, "go on with a prompt that was stopped"),
        "/compact": Command(_compact, "summarise the turns, to make room"),
        "/clear": Command(_clear, "start afresh; the files stay as they are"),
        "/model": Command(_model, "show or change the model", "NAME"),
        "/approve": Command(_approve, "auto, ask or read-only", "MODE", _APPROVALS),
        "/check": Command(_check, "what must pass after each prompt, or off", "COMMAND", ("off",)),
        "/usage": Command(_usage, "tokens spent, and how full the context is"),
        "/help": Command(_help, "show this"),
        "/exit": Command(_exit, "leave (or Ctrl-D)"),
    }


def skill_commands(root: Path) -> dict[str, Command]:
    """Each sends its line as a prompt. The session adds the skill's instructions."""
    from runs.instructions.skills_on_disk import find_skills

    def use(name: str, conversation: "Conversation", text: str) -> None:
        conversation.work(checked_prompt(f"/{name} {text}".strip()))

    return {
        f"/{name}": Command(
            partial(use, name), textwrap.shorten(skill.description, 60, placeholder="..."), "[TEXT]"
        )
        for name, skill in find_skills(root).skills.items()
        if skill.is_for_person
    }


def is_command(text: str) -> bool:
    """A path such as /usr/bin/env can start a prompt."""
    return bool(re.match(r"\s*/[^\s/]*(\s|$)", text))


def run_slash_command(conversation: "Conversation", line: str) -> None:
    typed, *rest = line.split(maxsplit=1)
    name = {"/quit": "/exit", "/?": "/help", "/": "/help"}.get(typed.lower(), typed.lower())
    command = conversation.commands.get(typed) or conversation.commands.get(name)
    if command is None:
        near = difflib.get_close_matches(name, conversation.commands, n=1)
        hint = f"Did you mean {near[0]}?" if near else "/help lists the commands."
        conversation.say(f"There is no {typed}. {hint}")
    elif rest and not command.argument:
        conversation.say(f"{name} takes nothing after it, so nothing was done.")
    else:
        command.run(conversation, "".join(rest).strip())


def _diff(conversation: "Conversation", text: str) -> None:
    from cli.commands.saved_runs import diff_latest_prompt

    conversation.act_on_run(diff_latest_prompt)


def _undo(conversation: "Conversation", text: str) -> None:
    from cli.commands.saved_runs import undo_latest_prompt

    conversation.act_on_run(undo_latest_prompt)


def _redo(conversation: "Conversation", text: str) -> None:
    from cli.commands.saved_runs import redo_prompt

    conversation.act_on_run(redo_prompt)


def _continue(conversation: "Conversation", text: str) -> None:
    last = conversation.session.last_prompt
    if last is None or last.status == "answered":
        conversation.say("No prompt is unfinished. Type a new one.")
    else:
        conversation.work(None)


def _compact(conversation: "Conversation", text: str) -> None:
    session = conversation.session
    from turns.compaction import compact

    try:
        with conversation.console.waiting("Summarising"):
            is_done = compact(conversation.client, session.history, session.run)
    finally:
        session.usage.update(session.run.budget.usage())
    if not is_done:
        conversation.say("Nothing was summarised.")


def _clear(conversation: "Conversation", text: str) -> None:
    run = conversation.close_session()
    kept = f" --undo {run} still takes back the last one." if run else ""
    conversation.say(f"This is a new conversation.{kept}")


def _model(conversation: "Conversation", name: str) -> None:
    if len(name.split()) > 1:
        raise Stop("a model's name has no spaces. Give /model the name alone.", "usage")
    if name:
        conversation.use_model(name)
    conversation.say(f"The model is {conversation.model}, on {conversation.settings.backend}.")


def _approve(conversation: "Conversation", mode: str) -> None:
    if mode and mode not in _APPROVALS:
        raise Stop(f'"{mode}" is no way to approve. Give auto, ask or read-only.', "usage")
    if mode:
        conversation.session.use_approval(mode)
        conversation.settings = conversation.settings._replace(approve=mode)
    conversation.say(f"Approval is {conversation.session.approval.mode}.")


def _check(conversation: "Conversation", command: str) -> None:
    session = conversation.session
    from session.setup.preflight import refuse_bad_options

    if command:
        if conversation.settings.tools == "ops":
            raise Stop("--tools ops runs no scripts, so it takes no check.", "usage")
        # People quote it, as they must after --check.
        if quoted := re.fullmatch(r""""([^"]+)"|'([^']+)'""", command):
            command = quoted[1] or quoted[2]
        settings = conversation.settings._replace(check=None if command == "off" else command)
        refuse_bad_options(settings)
        conversation.settings, session.check_command = settings, settings.check or ""
        session.run.window.check = settings.check  # a summary repeats it
    check = session.check_command
    conversation.say(f"The check is: {check}" if check else "There is no check.")


def _usage(conversation: "Conversation", text: str) -> None:
    session = conversation.session
    used, limit = session.run.window.used, session.run.window.limit
    context = f"{used:,} tokens; the model's limit is not known"
    if limit:
        context = f"{used / limit:.0%} full ({used:,} of {limit:,} tokens)"
    conversation.say(f"{describe_usage(session.usage, ',')}\nContext: {context}")


def _help(conversation: "Conversation", text: str) -> None:
    commands = conversation.commands.items()
    rows = (f"{f'{name} {each.argument}':<15} {each.summary}" for name, each in commands)
    conversation.say("\n".join([*rows, conversation.tips]).rstrip())


def _exit(conversation: "Conversation", text: str) -> None:
    conversation.exit_code = 0
