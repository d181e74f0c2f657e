"""--history, --forget, --diff, --undo and --redo: the commands on saved runs."""

import time

import config
from cli.console import Console
from cli.flags import Arguments
from cli.keys import Keys, mask_workspace_secrets
from cli.settings import state_for
from runs.events import End, Report
from runs.saved.journal import Journal
from runs.saved.latest import last_changed_run, last_run_with
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.recovery import open_run, opened
from runs.saved.state_folder import StateFolder
from runs.saved.undo import Reversal, redo, undo
from runs.settings import Settings
from runs.stop import Stop
from workspace.paths import list_names, printable
from workspace.undo.describe import diff_of_change
from workspace.undo.entries import changed_files, net_changes


def act_on_saved_runs(arguments: Arguments, settings: Settings, console: Console) -> End:
    state = state_for(settings)
    if arguments.action == "diff":  # it shows the contents of files, so it must know what to mask
        Keys(console.masker, console.events)
        mask_workspace_secrets(state.root, console.masker)
    actions = {"history": _history, "forget": _forget, "redo": _redo_last}
    return actions.get(arguments.action, _diff_or_undo)(arguments, state, console)


def _diff_or_undo(arguments: Arguments, state: StateFolder, console: Console) -> End:
    named = arguments.target
    path = state.find(named) if named else last_changed_run(state, console.events)
    if path is None:
        console.events.notice(
            f"Nothing to {arguments.action}: no saved run has changed {state.root}."
        )
        return End("ok")
    with opened(state, path, console.events) as (journal, saved):
        latest = saved.latest_changing()
        if latest is None:
            console.events.notice(
                f"Nothing to {arguments.action}: run {saved.name} changed no file."
            )
            return End("ok", run=saved.name)
        prompts = saved.prompts if named else [latest]
        end = (
            show_diff(state, prompts, console)
            if arguments.action == "diff"
            else take_back(state, journal, prompts, console)
        )
        end.run = saved.name
        return end


def _redo_last(arguments: Arguments, state: StateFolder, console: Console) -> End:
    path = last_run_with("undo", state)
    if path is None:
        console.events.notice(f"Nothing to redo: no run has been undone in {state.root}.")
        return End("ok")
    with opened(state, path, console.events) as (journal, saved):
        end = _report(redo(state, journal, saved), "redo", "Redid the changes to", console)
        end.run = saved.name
        return end


def undo_latest_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    """/undo: each call steps one prompt further back."""
    prompts = open_run(state, journal, console.events).prompts
    standing = [each for each in prompts if net_changes(each.changes) and not each.undone]
    if not standing:
        console.events.notice("Nothing to undo in this conversation.")
        return End("ok")
    return take_back(state, journal, standing[-1:], console)


def redo_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    saved = open_run(state, journal, console.events)
    if not saved.last_time_of("undo"):
        console.events.notice("Nothing to redo in this conversation.")
        return End("ok")
    return _report(redo(state, journal, saved), "redo", "Redid the changes to", console)


def diff_latest_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    prompt = open_run(state, journal, console.events).latest_changing()
    if prompt is None:
        console.events.notice("No prompt of this conversation has changed a file.")
        return End("ok")
    return show_diff(state, [prompt], console)


def show_diff(state: StateFolder, prompts: list[Prompt], console: Console) -> End:
    changes = net_changes(change for prompt in prompts for change in prompt.changes)
    if all(prompt.undone for prompt in prompts):
        console.events.notice("These changes have been undone.")
    for change in changes:
        diff = diff_of_change(change, state.store, console.masker)
        console.events.emit(Report(diff, {"diff": change.path}))
    return End("ok", changed_files=changed_files(changes))


def take_back(state: StateFolder, journal: Journal, prompts: list[Prompt], console: Console) -> End:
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


def _history(arguments: Arguments, state: StateFolder, console: Console) -> End:
    journals = state.journals()
    if not journals:
        console.events.notice(f"There are no saved runs for {state.root}.")
    for path in reversed(journals):
        try:
            console.events.emit(_summary(load(path, history=False)))
        except Stop as damage:
            if damage.status == "output_closed":
                raise
            row = {"run": path.stem, "status": "unreadable"}
            console.events.emit(Report(f"{path.stem}  unreadable: {damage}", row))
    return End("ok")


def _summary(saved: SavedRun) -> Report:
    prompts = saved.prompts
    files = changed_files(change for prompt in prompts for change in prompt.changes)
    latest = saved.latest_changing()
    status = prompts[-1].status if prompts else "unfinished"
    undone = bool(latest and latest.undone)
    text = " ".join(prompts[0].text[: 10 * config.HISTORY_PROMPT_CHARS].split()) if prompts else ""
    text = (
        text
        if len(text) <= config.HISTORY_PROMPT_CHARS
        else text[: config.HISTORY_PROMPT_CHARS - 3] + "..."
    )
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
    return Report(f"{saved.name}  {status:<14}  {changed:<10}  {text}{more}", row)


def _forget(arguments: Arguments, state: StateFolder, console: Console) -> End:
    path = state.find(arguments.target or "")
    state.forget(path)
    console.events.emit(Report(f"Forgot run {path.stem}."))
    return End("ok", run=path.stem)
