"""The commands on saved runs: --forget, --prune, --diff, --undo and --redo."""

import sys
from functools import partial
from pathlib import Path

from cli.commands.run_list import where_else
from cli.console import Console
from cli.flags import Arguments
from cli.offered_commands import workspace_command
from runs.asking import Question
from runs.events import End, Report
from runs.saved.loading import Prompt, SavedRun
from runs.saved.state_folder import StateFolder
from runs.saved.workspace_identity import WorkspaceIdentity
from runs.settings import Settings
from runs.stop import Stop
from session.setup.folders import state_for
from session.setup.keys import Keys
from undo.changes import Changes, latest_changing
from undo.forgetting import forget, only_copies_in, prune
from undo.git.applying import apply_git
from undo.git.records import unapplied
from undo.latest import (
    last_changed_run,
    last_run_where,
    last_run_with,
    last_standing_run,
    last_undone_run,
)
from undo.recovery import opened
from undo.rewind import rewind
from undo.selection import concerns, meanings
from workspace.env_files import mask_workspace_secrets
from workspace.wording import counted, list_names, printable


def act_on_saved_runs(arguments: Arguments, settings: Settings, console: Console) -> End:
    if arguments.action == "prune":  # it concerns all workspaces, so it works from any folder
        return _prune(int(arguments.target or 0), settings, console)
    state = state_for(settings)
    if arguments.action == "diff":  # it shows the contents of files, so it must know what to mask
        Keys(console.events.masker, console.events)
        mask_workspace_secrets(state.root, console.events.masker)
    actions = {"forget": _forget, "redo": _redo_run, "apply_git": _apply_git, "rewind": _rewind}
    return actions.get(arguments.action, _diff_or_undo)(arguments, state, console)


def _diff_or_undo(arguments: Arguments, state: StateFolder, console: Console) -> End:
    named = arguments.target
    action = arguments.action
    typed = arguments.given.get("only") or []
    changes = Changes(state, console.events)
    name, has_number, number = (named or "").partition(":")
    path = state.find(name) if named else last_changed_run(state, console.events)
    if typed and not named:
        path = last_run_where(state, partial(_concerns_any, state.root, typed)) or path
    if path is None:
        text = f"Nothing to {action}: no saved run has changed {state.root}.{where_else(state)}"
        return changes.nothing(text)
    with opened(state, path, console.events) as (journal, saved):
        chosen = [_prompt_numbered(number, saved)] if has_number else saved.prompts
        only = changes.selected(typed, chosen, "show" if action == "diff" else action)
        if not named:
            latest = latest_changing(saved, only)
            chosen = [latest] if latest else []
        if not (only or any(prompt.has_changes for prompt in chosen)):
            what = f"prompt {number} of run" if has_number else "run"
            end = changes.nothing(f"Nothing to {action}: {what} {saved.name} changed no file.")
            changes.name_outside(chosen if action == "undo" else [])
        elif action == "diff":
            end = changes.diff(chosen, not arguments.json and not sys.stdout.isatty(), only)
        else:
            end = changes.undo(journal, chosen, only)
    is_repeated = chosen and action == "undo" and not (named or typed or end.changed_files)
    if is_repeated and (further := last_standing_run(state)):
        end.undo = workspace_command(arguments.given, "--undo", further.stem)
        console.events.notice(f"To go further back, and undo that whole run: {end.undo}")
    end.run = saved.name
    return end


def _concerns_any(root: Path, typed: list[str], prompt: Prompt) -> bool:
    paths = [path for text in typed for path in meanings(root, text)]
    return concerns(prompt.effects, paths)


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
        text = f"Nothing to redo: no run has been undone in {state.root}.{where_else(state)}"
        return changes.nothing(text)
    with opened(state, path, console.events) as (journal, saved):
        only = changes.selected(arguments.given.get("only") or [], saved.prompts, "redo")
        end = changes.redo(journal, saved, only)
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
