"""The /commands of a conversation. To add one, give it a line in built_in_commands."""

import re
import textwrap
from functools import partial
from pathlib import Path

from cli.allow_command import WORDS, allow
from cli.dialogue import Command, Dialogue
from cli.prompt_input import checked_prompt
from cli.terminal.closing import describe_cost, describe_usage
from runs.stop import Stop
from session.session import Session
from workspace.file_rules import NO_RULES, FileRules

_APPROVALS = ("auto", "ask", "read-only")
_EFFORTS = ("low", "medium", "high", "default")


def commands_of(session: Session) -> dict[str, Command]:
    commands = built_in_commands()
    if session.settings.traits.knows_project:
        commands |= skill_commands(session.state.root, session.settings.file_rules)
    return commands


def built_in_commands() -> dict[str, Command]:
    return {
        "/diff": Command(_diff, "show what the latest prompt, or the run, changed", "[PATH|all]"),
        "/undo": Command(_undo, "take that back; again for the one before", "[PATH]"),
        "/redo": Command(_redo, "reverse the last undo or rewind", "[PATH]"),
        "/rewind": Command(_rewind, "go back to before a prompt", "[N [PART]]"),
        "/plan": Command(_plan, "look and plan first; alone, switch that on or off", "[TEXT]"),
        "/continue": Command(_continue, "go on with a prompt that was stopped"),
        "/compact": Command(_compact, "summarise the turns, to make room"),
        "/clear": Command(_clear, "start afresh; the files stay as they are"),
        "/resume": Command(_resume, "list the earlier runs, or go on with one", "[N|RUN]"),
        "/model": Command(_model, "list the models, or change to [BACKEND] NAME", "NAME"),
        "/effort": Command(_effort, "how much it thinks: low, medium or high", "LEVEL", _EFFORTS),
        "/approve": Command(_approve, "auto, ask or read-only", "MODE", _APPROVALS),
        "/allow": Command(allow, "show, add or remove what is open", "[KIND NAME]", WORDS),
        "/check": Command(_check, "what must pass after each prompt, or off", "COMMAND", ("off",)),
        "/jobs": Command(_jobs, "list the jobs, or stop one or all", "[stop [N]]", ("stop",)),
        "/usage": Command(_usage, "tokens and cost, and how full the context is"),
        "/cost": Command(_usage, "the same"),
        "/help": Command(_help, "show this"),
        "/exit": Command(_exit, "leave (or Ctrl-D)"),
    }


def skill_commands(root: Path, rules: FileRules = NO_RULES) -> dict[str, Command]:
    """Each sends its line as a prompt. The session adds the skill's instructions."""
    from runs.instructions.skills import OWN_PREFIX
    from runs.instructions.skills_on_disk import find_skills

    def use(name: str, dialogue: Dialogue, text: str) -> None:
        dialogue.work(checked_prompt(f"/{name} {text}".strip()))

    built_in = built_in_commands()
    commands = {}
    for name, skill in find_skills(root, rules).skills.items():
        if skill.is_for_person:
            name = OWN_PREFIX + name if f"/{name}" in built_in else name
            summary = textwrap.shorten(skill.description, 60, placeholder="...")
            hint = skill.argument_hint if 0 < len(skill.argument_hint) <= 24 else "[TEXT]"
            commands[f"/{name}"] = Command(partial(use, name), summary, hint)
    return commands


def _diff(dialogue: Dialogue, text: str) -> None:
    session = dialogue.session
    dialogue.finish(session.diff_all() if text == "all" else session.diff(_paths(session, text)))


def _undo(dialogue: Dialogue, text: str) -> None:
    dialogue.finish(dialogue.session.undo(_paths(dialogue.session, text)))


def _redo(dialogue: Dialogue, text: str) -> None:
    dialogue.finish(dialogue.session.redo(_paths(dialogue.session, text)))


def _paths(session: Session, text: str) -> list[str]:
    from undo.selection import paths_in_line

    return paths_in_line(session.state.root, text)


def _rewind(dialogue: Dialogue, text: str) -> None:
    from undo.rewind import PARTS, list_prompts

    number, _, word = text.partition(" ")
    parts = tuple(part for part in PARTS if part.startswith(word.strip().lower()))
    if not text:
        listed = list_prompts(dialogue.session.saved())
        how = 'Type a number to go back to before it. Add "conversation" or "files" for that alone.'
        dialogue.say(f"{listed}\n{how}" if listed else "There is no prompt to go back to.")
        dialogue.awaits_number = "/rewind" * bool(listed)
    elif not (re.fullmatch(r"\d{1,9}", number) and parts):
        raise Stop("give a prompt's number, and perhaps conversation or files.", "usage")
    else:
        end, prompt = dialogue.session.rewind(int(number), parts)
        dialogue.finish(end)
        if "conversation" in parts:
            dialogue.offer(prompt)


def _plan(dialogue: Dialogue, text: str) -> None:
    session = dialogue.session
    was_planning = session.settings.plan
    session.configure(plan=bool(text) or not was_planning)
    if not text:
        now = "on: the model can look, and not change" if session.settings.plan else "off"
        dialogue.say(f"Planning is {now}.")
        return
    try:
        dialogue.work(checked_prompt(text))
    finally:
        session.configure(plan=was_planning and session.settings.plan)


def _continue(dialogue: Dialogue, text: str) -> None:
    last = dialogue.session.last_prompt
    if last is None or last.status == "answered":
        dialogue.say("No prompt is unfinished. Type a new one.")
    else:
        dialogue.work(None)


def _compact(dialogue: Dialogue, text: str) -> None:
    with dialogue.console.waiting("Summarising"):
        is_done = dialogue.session.compact()
    if not is_done:
        dialogue.say("Nothing was summarised.")


def _clear(dialogue: Dialogue, text: str) -> None:
    run = dialogue.session.close()
    kept = f" The last one is saved as {run}." if run else ""
    dialogue.say(f"This is a new conversation.{kept}")


def _resume(dialogue: Dialogue, text: str) -> None:
    from cli.commands.run_list import numbered, runs_to_choose_from

    session = dialogue.session
    runs = runs_to_choose_from(session.state, but=session.journal.run)
    if not text and not runs:
        dialogue.say("There is no other saved run here.")
    elif not text:
        dialogue.say("\n".join([*numbered(runs), "Type a number to go on with that run."]))
        dialogue.awaits_number = "/resume"
    else:
        by_number = {str(number): saved.name for number, saved in enumerate(runs, 1)}
        session.resume(by_number.get(text, text))
        dialogue.remind()


def _model(dialogue: Dialogue, name: str) -> None:
    session = dialogue.session
    if name:
        session.configure(model=name)
    dialogue.say(f"The model is {session.model}, on {session.backend_name}.")
    if not name:
        try:
            with dialogue.console.waiting("Asking for its models"):
                names = session.offered_models()
            dialogue.say(f"The server offers: {', '.join(names) or 'none'}")
        except Stop as problem:
            dialogue.say(str(problem))


def _effort(dialogue: Dialogue, level: str) -> None:
    if level and level not in _EFFORTS:
        raise Stop(f'"{level}" is no effort. Give low, medium, high or default.', "usage")
    if level:
        dialogue.session.configure(effort=None if level == "default" else level)
    dialogue.say(f"The effort is {dialogue.session.settings.effort or 'the default'}.")


def _approve(dialogue: Dialogue, mode: str) -> None:
    if mode and mode not in _APPROVALS:
        raise Stop(f'"{mode}" is no way to approve. Give auto, ask or read-only.', "usage")
    if mode:
        dialogue.session.configure(approve=mode)
    dialogue.say(f"Approval is {dialogue.session.settings.approve}.")


def _check(dialogue: Dialogue, command: str) -> None:
    # People quote it, as they must after --check.
    if quoted := re.fullmatch(r""""([^"]+)"|'([^']+)'""", command):
        command = quoted[1] or quoted[2]
    if command:
        dialogue.session.configure(check=() if command == "off" else (command,))
    checks = dialogue.session.settings.check or ()
    dialogue.say("\n".join(f"The check is: {check}" for check in checks) or "The check is off.")


def _jobs(dialogue: Dialogue, text: str) -> None:
    jobs = dialogue.session.run.scripts.jobs
    if not (asked := re.fullmatch(r"(?:(stop)(?:\s+(?:all|(\d{1,9})))?)?", text)):
        raise Stop("/jobs lists the jobs, /jobs stop N stops one, and /jobs stop all.", "usage")
    chosen = [job for job in jobs.running() if asked[2] in (None, str(job.number))]
    if not chosen:
        dialogue.say(f"Job {asked[2]} is not running." if asked[2] else "No job is running.")
    elif asked[1]:
        jobs.stop(chosen, "at the user's request")
    else:
        published = dialogue.session.run.scripts.published
        dialogue.say("\n".join([*(f"Running: {job}" for job in chosen), *published]))


def _usage(dialogue: Dialogue, text: str) -> None:
    session = dialogue.session
    used = session.run.window.used
    limit = session.window.limit
    context = f"{used:,} tokens; the model's limit is not known"
    if limit:
        context = f"{used and max(used / limit, 0.01):.0%} full ({used:,} of {limit:,} tokens)"
    spending = session.spending_so_far()
    usage = spending.counts()
    lines = [describe_usage(usage, ",")]
    if usage["requests"]:
        cost = describe_cost(spending.cost)
        lines.append(f"{usage['cached_tokens']:,} of the prompt tokens were cached; {cost}")
    dialogue.say("\n".join([*lines, f"Context: {context}"]))


def _help(dialogue: Dialogue, text: str) -> None:
    heads = {f"{name} {each.argument}": each for name, each in dialogue.commands.items()}
    width = max(map(len, heads))
    rows = (f"{head:<{width}} {each.summary}" for head, each in heads.items())
    dialogue.say("\n".join([*rows, dialogue.tips]).rstrip())


def _exit(dialogue: Dialogue, text: str) -> None:
    dialogue.exit_code = 0
