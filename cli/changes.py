"""--diff, --undo and --redo."""

from cli.console import Console
from cli.flags import Options
from runs.events import End, Report
from runs.journal import Journal
from runs.latest import last_changed_run, last_run_with
from runs.recovery import opened
from runs.saved import Prompt
from runs.state import State
from runs.undo import Reversal, redo, undo
from workspace.describe import diff_of_change
from workspace.entries import changed_files, net_changes
from workspace.paths import list_names, printable


def diff_or_undo(options: Options, state: State, console: Console) -> End:
    named = options.diff or options.undo
    path = last_changed_run(state, console.events) if named is True else state.find(named)
    if path is None:
        console.events.notice(
            f"Nothing to {options.command}: no saved run has changed {state.root}."
        )
        return End("ok")
    with opened(state, path, console.events) as (journal, saved):
        latest = saved.latest_changing()
        if latest is None:
            console.events.notice(
                f"Nothing to {options.command}: run {saved.name} changed no file."
            )
            return End("ok", run=saved.name)
        prompts = [latest] if named is True else saved.prompts
        end = (
            show_diff(state, prompts, console)
            if options.diff
            else take_back(state, journal, prompts, console)
        )
        end.run = saved.name
        return end


def redo_last(options: Options, state: State, console: Console) -> End:
    path = last_run_with("undo", state)
    if path is None:
        console.events.notice(f"Nothing to redo: no run has been undone in {state.root}.")
        return End("ok")
    with opened(state, path, console.events) as (journal, saved):
        end = _report(redo(state, journal, saved), "redo", "Redid the changes to", console)
        end.run = saved.name
        return end


def show_diff(state: State, prompts: list[Prompt], console: Console) -> End:
    changes = net_changes(change for prompt in prompts for change in prompt.changes)
    if all(prompt.undone for prompt in prompts):
        console.events.notice("These changes have been undone.")
    for change in changes:
        diff = diff_of_change(change, state.store, console.masker)
        console.events.emit(Report(diff, {"diff": change.path}))
    return End("ok", changed_files=changed_files(changes))


def take_back(state: State, journal: Journal, prompts: list[Prompt], console: Console) -> End:
    return _report(undo(state, journal, prompts), "undo", "Undid the changes to", console)


def _report(reversal: Reversal, verb: str, lead: str, console: Console) -> End:
    done = net_changes(reversal.done)
    paths = [f"{change.path}/" if change.is_folder else change.path for change in done]
    if paths:
        console.events.emit(Report(f"{lead}: {list_names(paths)}", {"restored": paths}))
    elif not reversal.left:
        console.events.emit(Report(f"Nothing is left to {verb}: that is done already."))
    for path, reason in sorted(reversal.left.items()):
        console.events.notice(f"Left alone: {printable(path)}, as {reason}.")
    end = End("ok", changed_files=changed_files(done))
    if reversal.left:
        end.status = "incomplete"
        end.error = (
            f"could not {verb} {list_names(sorted(reversal.left))}. --diff shows the run's changes."
        )
    return end
