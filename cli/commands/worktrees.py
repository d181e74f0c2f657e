"""The commands on private copies: --merge, --discard, and their part in --history and --prune."""

from cli.console import Console
from cli.flags import Arguments, command_line
from cli.offered_commands import workspace_command
from cli.signals import signals_to
from runs.asking import Question
from runs.events import End, Report, ending_for
from runs.limits import Budget
from runs.settings import Settings
from runs.stop import Stop
from session.allowed import Allowed
from session.setup.folders import project_state
from session.setup.keys import Keys
from session.setup.preflight import refuse_bad_options
from undo.changes import start_of
from workspace.copies import Copy, copies_of, find_copy
from workspace.env_files import mask_workspace_secrets
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.wording import list_names, printable
from worktrees.upkeep import (
    Holdings,
    describe_removed,
    discard,
    holdings_of,
    prompts_in,
    prune_copies,
)

_PROMPTS = {
    "conflict": "Resolve the conflicts with the project",
    "check_failed": "The check fails once this work is merged with the project. Make it pass",
}


class _CheckGate(Gate):
    def __init__(self, console: Console) -> None:
        self._console = console

    def approve_command(self, command: str, unconfined: bool = False) -> None:
        if not _says_yes(f"Nothing here can confine the check. Run it? {command}", self._console):
            raise ToolError("Nothing here can confine it. --sandbox off runs it all the same.")

    def warn(self, text: str) -> None:
        self._console.events.notice_once(text)


def merge(arguments: Arguments, settings: Settings, console: Console) -> End:
    from worktrees.commits import NotReady
    from worktrees.merge import Merge

    settings = settings._replace(worktree=None)
    given = {name: value for name, value in arguments.given.items() if name != "worktree"}
    state = project_state(settings)
    copy = _named(arguments, settings)
    refuse_bad_options(settings._replace(check=None, mcp=()))  # the check may be new in the copy
    events = console.events
    Keys(events.masker, events)
    mask_workspace_secrets(state.root, events.masker)
    settings = Allowed(settings, state.folder).applied_to(settings)
    if settings.check is None and (checks := _latest_checks(copy)):
        events.notice(f"Using the check of the copy's last prompt: {list_names(checks)}")
        settings = settings._replace(check=checks)
        given["check"] = list(checks)

    def allows_git(commits: str, changes: list[str]) -> bool:
        question = f"Apply to your repository: {list_names(changes)}? The files come either way."

        return settings.allow_git or _says_yes(f"{commits} {question}".strip(), console)

    budget = Budget(settings.max_seconds)
    merging = Merge(copy, state, settings, _CheckGate(console), events, budget, allows_git)
    try:
        with signals_to(budget.cancellation):
            end = merging.carry_out()
        prompt = _PROMPTS.get(end.status)
    except NotReady as problem:
        end = ending_for(problem)
        prompt = problem.prompt
    if prompt:
        flags = {name: value for name, value in given.items() if name not in ("allow_git", "json")}
        end.resume = command_line({"worktree": copy.name, **flags}, prompt)
    if end.run:
        end.undo = workspace_command(given, "--undo", end.run)
        events.notice(f"To take that back: {end.undo}")
        events.notice(f"To delete the copy: {workspace_command(given, '--discard', copy.name)}")
        if end.git_unapplied:
            end.apply_git = workspace_command(given, "--apply-git", end.run)
    return end


def discard_copy(arguments: Arguments, settings: Settings, console: Console) -> End:
    copy = _named(arguments, settings)

    def may_lose(holdings: Holdings) -> None:
        problem = f'copy "{copy.name}" has work that the project lacks: {holdings}.'
        if not _says_yes(f"The {problem} Lose it?", console):
            remedy = f"A merge leaves that, so take what you need from {copy.top}"
            if holdings.can_be_merged:
                remedy = "Use --merge first"
            raise Stop(f"the {problem} {remedy}, or say yes on a terminal.")

    discard(copy, may_lose)
    console.events.emit(Report(f'Discarded the copy "{copy.name}".', {"discarded": copy.name}))
    return End("ok")


def prune(days: int, console: Console) -> None:
    if removed := prune_copies(days, console.events.notice):
        paths = [str(copy.top) for copy in removed]
        console.events.emit(Report(describe_removed(removed), {"removed_copies": paths}))


def report_on(copy: Copy) -> Report:
    """For --history."""
    holdings = holdings_of(copy)
    prompts = prompts_in(copy)
    state = "new" if holdings.state == "unchanged" and not prompts else holdings.state
    row = {
        "worktree": copy.name,
        "state": state,
        "path": str(copy.top),
        "prompts": [prompt.text for prompt in prompts],
        "changed_files": holdings.files,
    }
    changed = ", ".join([f"{len(holdings.files)} changed", *holdings.others])
    facts = f"copy {copy.name:<17}  {state:<14}  {changed:<10}"
    task = start_of(prompts[0]) if prompts else ""
    return Report(f"{f'{facts}  {task}'.rstrip()}\n  {printable(str(copy.top))}", row)


def _named(arguments: Arguments, settings: Settings) -> Copy:
    root = project_state(settings).root
    name = arguments.target or ""
    if copy := find_copy(root, name):
        return copy
    names = [copy.name for copy in copies_of(root)]
    others = f"It has: {list_names(names)}" if names else "--worktree NAME makes one."
    raise Stop(f'{root} has no copy "{printable(name)}". {others}', "usage")


def _latest_checks(copy: Copy) -> tuple[str, ...]:
    records = [prompt.check for prompt in prompts_in(copy) if prompt.check]
    return tuple(records[-1]["commands"]) if records else ()


def _says_yes(text: str, console: Console) -> bool:
    question = Question(text, offers_always=False, takes_reason=False)
    return bool(console.asker and console.asker(question).allowed)
