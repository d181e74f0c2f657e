"""The commands on saved runs: --history, --forget, --prune, --diff, --undo and --redo."""

import contextlib
import sys
import time

from cli.console import Console
from cli.flags import Arguments, command_line
from cli.terminal.styles import size_of
from runs.asking import Question
from runs.events import End, Report
from runs.printing import show
from runs.saved.effects import Effects
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.saved.workspace_identity import WorkspaceIdentity
from runs.settings import Settings
from runs.stop import Stop
from session.setup.folders import state_for
from session.setup.keys import Keys
from undo.changes import Changes, start_of
from undo.forgetting import forget, only_copies_in, prune
from undo.git.applying import apply_git
from undo.git.records import unapplied
from undo.latest import last_changed_run, last_run_with, last_standing_run, last_undone_run
from undo.recovery import opened
from undo.rewind import rewind
from workspace.env_files import mask_workspace_secrets
from workspace.wording import counted, list_names, printable

MAX_RUNS_TO_CHOOSE_FROM = 20  # after --resume alone
_HISTORY_COLUMNS = 120  # on a narrower terminal, each prompt gets a line of its own


def act_on_saved_runs(arguments: Arguments, settings: Settings, console: Console) -> End:
    if arguments.action == "prune":  # it concerns all workspaces, so it works from any folder
        return _prune(int(arguments.target or 0), settings, console)
    state = state_for(settings)
    if arguments.action == "diff":  # it shows the contents of files, so it must know what to mask
        Keys(console.events.masker, console.events)
        mask_workspace_secrets(state.root, console.events.masker)
    actions = {"history": _history, "forget": _forget, "redo": _redo_run, "apply_git": _apply_git}
    actions["rewind"] = _rewind
    return actions.get(arguments.action, _diff_or_undo)(arguments, state, console)


def _diff_or_undo(arguments: Arguments, state: StateFolder, console: Console) -> End:
    named = arguments.target
    action = arguments.action
    changes = Changes(state, console.events)
    name, has_number, number = (named or "").partition(":")
    path = state.find(name) if named else last_changed_run(state, console.events)
    if path is None:
        text = f"Nothing to {action}: no saved run has changed {state.root}.{_moved_hint(state)}"
        return changes.nothing(text)
    with opened(state, path, console.events) as (journal, saved):
        latest = saved.latest_changing()
        chosen = saved.prompts if named else [latest] if latest else []
        chosen = [_prompt_numbered(number, saved)] if has_number else chosen
        if not any(prompt.has_changes for prompt in chosen):
            what = f"prompt {number} of run" if has_number else "run"
            end = changes.nothing(f"Nothing to {action}: {what} {saved.name} changed no file.")
        elif action == "diff":
            end = changes.diff(chosen, as_patch=not arguments.json and not sys.stdout.isatty())
        else:
            end = changes.undo(journal, chosen)
    if (
        latest
        and action == "undo"
        and not named
        and not end.changed_files
        and (further := last_standing_run(state))
    ):
        workspace = {k: v for k, v in arguments.given.items() if k == "workspace"}
        end.undo = command_line(workspace, "--undo", further.stem)
        console.events.notice(f"To go further back, and undo that whole run: {end.undo}")
    end.run = saved.name
    return end


def _prompt_numbered(number: str, saved: SavedRun) -> Prompt:
    if prompt := next((each for each in saved.prompts if str(each.number) == number), None):
        return prompt
    last = saved.prompts[-1].number if saved.prompts else 0
    raise Stop(f'run {saved.name} has no prompt "{number}". Give a number from 1 to {last}.')


def _redo_run(arguments: Arguments, state: StateFolder, console: Console) -> End:
    changes = Changes(state, console.events)
    name, has_number, _ = (arguments.target or "").partition(":")
    if has_number:
        raise Stop(f"--redo reverses a run's last undo, so give the run alone: {name}.", "usage")
    path = state.find(name) if name else last_undone_run(state)
    if path is None:
        return changes.nothing(f"Nothing to redo: no run has been undone in {state.root}.")
    with opened(state, path, console.events) as (journal, saved):
        end = changes.redo(journal, saved)
    end.run = saved.name
    return end


def _rewind(arguments: Arguments, state: StateFolder, console: Console) -> End:
    if (path := last_run_with("prompt", state)) is None:
        raise Stop(f"there is no saved run to rewind in {state.root}.")
    with opened(state, path, console.events) as (journal, saved):
        end, prompt = rewind(Changes(state, console.events), journal, int(arguments.target or 0))
    console.events.emit(Report(f"Prompt {prompt.number} was: {prompt.text}"))
    end.run = saved.name
    return end


def _apply_git(arguments: Arguments, state: StateFolder, console: Console) -> End:
    with opened(state, state.find(arguments.target or ""), console.events) as (journal, saved):
        if not unapplied(saved):
            text = f"Nothing to apply: run {saved.name} holds no change to git that is not applied."
            return Changes(state, console.events).nothing(text)
        outcome = apply_git(state, journal, saved)
    end = End("ok", run=saved.name, git_applied=outcome.done, warnings=outcome.warnings)
    if outcome.left:
        end.status = "incomplete"
        end.error = f"could not apply {outcome.reasons()}."
    return end


def _moved_hint(state: StateFolder) -> str:
    for other in (each for each in StateFolder.all_in(state.home) if each.folder != state.folder):
        if WorkspaceIdentity.read(other.folder).is_same_folder(state.root) and other.journals():
            return (
                f" This folder has runs from when it was {other.root}, the latest being "
                f"{other.journals()[0].stem}. Name one to bring them along."
            )
    return ""


def _history(arguments: Arguments, state: StateFolder, console: Console) -> End:
    journals = state.journals()
    if not journals:
        console.events.notice(f"There are no saved runs for {state.root}.{_moved_hint(state)}")
    is_narrow = console.has_screen and size_of(sys.stdout).columns < _HISTORY_COLUMNS
    for path in reversed(journals):
        try:
            console.events.emit(_summary(load(path, history=False), is_narrow))
        except Stop as damage:
            if damage.status == "output_closed":
                raise
            row = {"run": path.stem, "status": "unreadable"}
            console.events.emit(Report(f"{path.stem}  unreadable: {damage}", row))
    return End("ok")


def _summary(saved: SavedRun, is_narrow: bool) -> Report:
    prompts = saved.prompts
    files = Effects.joined(prompt.effects for prompt in prompts).names()
    latest = saved.latest_changing()
    status = prompts[-1].status if prompts else "unfinished"
    undone = bool(latest and latest.undone)
    text = start_of(prompts[0]) if prompts else ""
    changed = f"{len(files)} changed" + (", undone" if undone else "")
    more = f" (+{len(prompts) - 1})" if len(prompts) > 1 else ""
    row = {
        "run": saved.name,
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(saved.records[0]["time"])),
        "status": status,
        "prompts": [prompt.text for prompt in prompts],
        "changed_files": files,
        "undone": undone,
        "path": str(saved.path),
    }
    facts = f"{saved.name}  {status:<14}  {changed:<10}"
    lead = f"{facts.rstrip()}\n" if is_narrow else facts
    return Report(f"{lead}  {text}{more}", row)


def _forget(arguments: Arguments, state: StateFolder, console: Console) -> End:
    name = arguments.target or ""
    path = state.find(name, anywhere=True)
    if path.parent != state.runs and WorkspaceIdentity.read(path.parent.parent).is_gone:
        state = StateFolder.at(path.parent.parent)
    else:
        path = state.find(name)
    if names := only_copies_in(path, state.root):
        problem = f"run {path.stem} has work that is not in your repository: {names}."
        question = Question(f"The {problem} Lose it?", offers_always=False, takes_reason=False)
        if not (console.asker and console.asker(question).allowed):
            raise Stop(f"{problem} Use --apply-git or --undo first, or say yes on a terminal.")
    forget(state, [path])
    console.events.emit(Report(f"Forgot run {path.stem}."))
    return End("ok", run=path.stem)


def _prune(days: int, settings: Settings, console: Console) -> End:
    forgotten: list[str] = []
    workspaces: list[str] = []
    for state in StateFolder.all_in(settings.state_home):
        try:
            if runs := prune(state, days, console.events.notice):
                forgotten += runs
                workspaces.append(str(state.root))
        except Stop as reason:
            console.events.notice(f"Passed over {printable(str(state.root))}: {reason}")
    text = f"Forgot {counted(len(forgotten), 'run')}, unused for over {counted(days, 'day')}."
    if workspaces:
        text += f" They were of: {list_names(workspaces)}"
    console.events.emit(Report(text, {"forgotten": forgotten}))
    return End("ok")


def choose_run(state: StateFolder, console: Console) -> str:
    """For --resume with no name."""
    from cli.terminal.questions import answer_to

    runs = []
    for path in state.journals()[:MAX_RUNS_TO_CHOOSE_FROM]:
        with contextlib.suppress(Stop):  # --history reports a damaged run
            runs += [saved] if (saved := load(path, history=False)).prompts else []
    if not runs:
        raise Stop(f"there is no saved run to resume in {state.root}. Give a prompt alone.")
    if console.asker is None or not console.can_converse:
        raise Stop("--resume needs a terminal to choose on. Name a run from --history.", "usage")
    for number, saved in enumerate(runs, 1):
        show(f"{number:>2}. {_summary(saved, is_narrow=False).text}", sys.stderr)
    while line := answer_to("Which run?", " (Enter for 1): ", console.keyboard):
        if (choice := line.strip() or "1").isdecimal() and 0 < int(choice[:9]) <= len(runs):
            return runs[int(choice) - 1].name
    raise KeyboardInterrupt  # Ctrl-D
