"""The /commands of a conversation. To add one, give it a line in built_in_commands."""

import re
import textwrap
from functools import partial
from pathlib import Path

from cli.allow_command import WORDS, allow
from cli.conversation import Command, Conversation
from cli.prompt_input import checked_prompt
from cli.terminal.closing import describe_cost, describe_usage
from runs.stop import Stop
from session.session import Session

_APPROVALS = ("auto", "ask", "read-only")
_EFFORTS = ("low", "medium", "high", "default")


def commands_of(session: Session) -> dict[str, Command]:
    built_in = built_in_commands()
    skills = skill_commands(session.state.root) if session.settings.traits.knows_project else {}
    return built_in | {name: each for name, each in skills.items() if name not in built_in}


def built_in_commands() -> dict[str, Command]:
    return {
        "/diff": Command(_diff, "show what the latest prompt changed"),
        "/undo": Command(_undo, "take that back; again for the one before"),
        "/redo": Command(_redo, "reverse the last undo or rewind"),
        "/rewind": Command(_rewind, "go back to before a prompt", "[N [PART]]"),
        "/plan": Command(_plan, "look and plan first; alone, switch that on or off", "[TEXT]"),
        "/continue": Command(_continue, "go on with a prompt that was stopped"),
        "/compact": Command(_compact, "summarise the turns, to make room"),
        "/clear": Command(_clear, "start afresh; the files stay as they are"),
        "/model": Command(_model, "list the models, or change to [BACKEND] NAME", "NAME"),
        "/effort": Command(_effort, "how much it thinks: low, medium or high", "LEVEL", _EFFORTS),
        "/approve": Command(_approve, "auto, ask or read-only", "MODE", _APPROVALS),
        "/allow": Command(allow, "show, add or remove what is open", "[KIND NAME]", WORDS),
        "/check": Command(_check, "what must pass after each prompt, or off", "COMMAND", ("off",)),
        "/jobs": Command(_jobs, "list the jobs, or stop one or all", "[stop [N]]", ("stop",)),
        "/usage": Command(_usage, "tokens and cost, and how full the context is"),
        "/help": Command(_help, "show this"),
        "/exit": Command(_exit, "leave (or Ctrl-D)"),
    }


def skill_commands(root: Path) -> dict[str, Command]:
    """Each sends its line as a prompt. The session adds the skill's instructions."""
    from runs.instructions.skills_on_disk import find_skills

    def use(name: str, conversation: Conversation, text: str) -> None:
        conversation.work(checked_prompt(f"/{name} {text}".strip()))

    return {
        f"/{name}": Command(
            partial(use, name), textwrap.shorten(skill.description, 60, placeholder="..."), "[TEXT]"
        )
        for name, skill in find_skills(root).skills.items()
        if skill.is_for_person
    }


def _diff(conversation: Conversation, text: str) -> None:
    conversation.finish(conversation.session.diff())


def _undo(conversation: Conversation, text: str) -> None:
    conversation.finish(conversation.session.undo())


def _redo(conversation: Conversation, text: str) -> None:
    conversation.finish(conversation.session.redo())


def _rewind(conversation: Conversation, text: str) -> None:
    opened = conversation.session.opened
    from session.rewinding import PARTS, list_prompts

    number, _, word = text.partition(" ")
    parts = tuple(part for part in PARTS if part.startswith(word.strip().lower()))
    if not text:
        listed = list_prompts(opened.saved())
        how = 'Type a number to go back to before it. Add "conversation" or "files" for that alone.'
        conversation.say(f"{listed}\n{how}" if listed else "There is no prompt to go back to.")
        conversation.awaits_number = "/rewind" * bool(listed)
    elif not (re.fullmatch(r"\d{1,9}", number) and parts):
        raise Stop("give a prompt's number, and perhaps conversation or files.", "usage")
    else:
        end, prompt = conversation.session.rewind(int(number), parts)
        conversation.finish(end)
        if "conversation" in parts:
            conversation.offer(prompt)


def _plan(conversation: Conversation, text: str) -> None:
    session = conversation.session
    was_planning = session.settings.plan
    session.configure(plan=bool(text) or not was_planning)
    if not text:
        now = "on: the model can look, and not change" if session.settings.plan else "off"
        conversation.say(f"Planning is {now}.")
        return
    try:
        conversation.work(checked_prompt(text))
    finally:
        session.configure(plan=was_planning and session.settings.plan)


def _continue(conversation: Conversation, text: str) -> None:
    last = conversation.session.opened.last_prompt
    if last is None or last.status == "answered":
        conversation.say("No prompt is unfinished. Type a new one.")
    else:
        conversation.work(None)


def _compact(conversation: Conversation, text: str) -> None:
    with conversation.console.waiting("Summarising"):
        is_done = conversation.session.compact()
    if not is_done:
        conversation.say("Nothing was summarised.")


def _clear(conversation: Conversation, text: str) -> None:
    run = conversation.session.close()
    kept = f" The last one is saved as {run}." if run else ""
    conversation.say(f"This is a new conversation.{kept}")


def _model(conversation: Conversation, name: str) -> None:
    session = conversation.session
    if name:
        session.configure(model=name)
    conversation.say(f"The model is {session.model}, on {session.backend_name}.")
    if not name:
        try:
            with conversation.console.waiting("Asking for its models"):
                names = session.offered_models()
            conversation.say(f"The server offers: {', '.join(names) or 'none'}")
        except Stop as problem:
            conversation.say(str(problem))


def _effort(conversation: Conversation, level: str) -> None:
    if level and level not in _EFFORTS:
        raise Stop(f'"{level}" is no effort. Give low, medium, high or default.', "usage")
    if level:
        conversation.session.configure(effort=None if level == "default" else level)
    conversation.say(f"The effort is {conversation.session.settings.effort or 'the default'}.")


def _approve(conversation: Conversation, mode: str) -> None:
    if mode and mode not in _APPROVALS:
        raise Stop(f'"{mode}" is no way to approve. Give auto, ask or read-only.', "usage")
    if mode:
        conversation.session.configure(approve=mode)
    conversation.say(f"Approval is {conversation.session.settings.approve}.")


def _check(conversation: Conversation, command: str) -> None:
    # People quote it, as they must after --check.
    if quoted := re.fullmatch(r""""([^"]+)"|'([^']+)'""", command):
        command = quoted[1] or quoted[2]
    if command:
        conversation.session.configure(check="" if command == "off" else command)
    check = conversation.session.settings.check
    conversation.say(f"The check is: {check}" if check else "The check is off.")


def _jobs(conversation: Conversation, text: str) -> None:
    jobs = conversation.session.opened.jobs
    if not (asked := re.fullmatch(r"(?:(stop)(?:\s+(?:all|(\d{1,9})))?)?", text)):
        raise Stop("/jobs lists the jobs, /jobs stop N stops one, and /jobs stop all.", "usage")
    chosen = [job for job in jobs.running() if asked[2] in (None, str(job.number))]
    if not chosen:
        conversation.say(f"Job {asked[2]} is not running." if asked[2] else "No job is running.")
    elif asked[1]:
        jobs.stop(chosen, "at the user's request")
    else:
        published = conversation.session.opened.run.scripts.published
        conversation.say("\n".join([*(f"Running: {job}" for job in chosen), *published]))


def _usage(conversation: Conversation, text: str) -> None:
    session = conversation.session
    used, limit = session.opened.run.window.used, session.window.limit
    context = f"{used:,} tokens; the model's limit is not known"
    if limit:
        context = f"{used and max(used / limit, 0.01):.0%} full ({used:,} of {limit:,} tokens)"
    usage = session.spending.usage()
    lines = [describe_usage(usage, ",")]
    if usage["requests"]:
        cost = describe_cost(session.spending.cost)
        lines.append(f"{usage['cached_tokens']:,} of the prompt tokens were cached; {cost}")
    conversation.say("\n".join([*lines, f"Context: {context}"]))


def _help(conversation: Conversation, text: str) -> None:
    heads = {f"{name} {each.argument}": each for name, each in conversation.commands.items()}
    width = max(map(len, heads))
    rows = (f"{head:<{width}} {each.summary}" for head, each in heads.items())
    conversation.say("\n".join([*rows, conversation.tips]).rstrip())


def _exit(conversation: Conversation, text: str) -> None:
    conversation.exit_code = 0
