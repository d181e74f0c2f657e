"""The commands on saved runs: --history, --forget, --prune, --diff, --undo and --redo."""

import os
import sys
import time

import config
from cli.console import Console
from cli.flags import Arguments, command_line
from cli.settings import state_for
from cli.terminal.closing import by_folder
from cli.terminal.styles import size_of
from runs.events import End, Report
from runs.saved.forgetting import forget, prune
from runs.saved.journal import Journal
from runs.saved.latest import last_changed_run, last_standing_run, last_undone_run
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.recovery import open_run, opened
from runs.saved.state_folder import StateFolder
from runs.saved.undo import Reversal, redo, undo
from runs.saved.workspace_identity import WorkspaceIdentity
from runs.stop import Stop
from session.setup.keys import Keys, mask_workspace_secrets
from session.setup.settings import Settings
from workspace.paths import list_names, printable
from workspace.repository import repository_root
from workspace.undo.describe import Describer
from workspace.undo.effects import Effects
from workspace.undo.entries import folders_above
from workspace.undo.packages import by_package

_HISTORY_COLUMNS = 120  # on a narrower terminal, each prompt gets a line of its own


def act_on_saved_runs(arguments: Arguments, settings: Settings, console: Console) -> End:
    if arguments.action == "prune":  # it concerns all workspaces, so it works from any folder
        return _prune(int(arguments.target or 0), settings, console)
    state = state_for(settings)
    if arguments.action == "diff":  # it shows the contents of files, so it must know what to mask
        Keys(console.masker, console.events)
        mask_workspace_secrets(state.root, console.masker)
    actions = {"history": _history, "forget": _forget, "redo": _redo_run}
    return actions.get(arguments.action, _diff_or_undo)(arguments, state, console)


def undo_latest_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    """For a conversation. Each call steps one prompt further back."""
    prompt = open_run(state, journal, console.events).latest_standing()
    if prompt is None:
        return _nothing("Nothing to undo in this conversation.", console)
    _name_prompt(prompt, console)
    return take_back(state, journal, [prompt], console)


def redo_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    """For a conversation. Each call reverses one more undo."""
    return _redo(state, journal, open_run(state, journal, console.events), console)


def diff_latest_prompt(state: StateFolder, journal: Journal, console: Console) -> End:
    """For a conversation: what /undo would take back, or else what it last took back."""
    saved = open_run(state, journal, console.events)
    prompt = saved.latest_standing() or saved.latest_changing()
    if prompt is None:
        return _nothing("No prompt of this conversation has changed a file.", console)
    _name_prompt(prompt, console)
    return show_diff(state, [prompt], console)


def _name_prompt(prompt: Prompt, console: Console) -> None:
    """After an undo or a mere question, it is not the prompt that was typed last."""
    console.events.emit(Report(f"Prompt {prompt.number}: {_start_of(prompt)}"))


def _start_of(prompt: Prompt) -> str:
    most = config.HISTORY_PROMPT_CHARS
    text = " ".join(prompt.text[: 10 * most].split())
    return text if len(text) <= most else text[: most - 3] + "..."


def show_diff(
    state: StateFolder, prompts: list[Prompt], console: Console, as_patch: bool = False
) -> End:
    effects = Effects.joined(prompt.effects for prompt in prompts)
    if all(prompt.undone for prompt in prompts):
        console.events.notice("These changes have been undone.")
    describer = Describer(state.store, console.masker, exact=as_patch)
    if as_patch and (top := repository_root(state.root)) and top != state.root:
        describer.prefix = state.root.relative_to(top).as_posix() + "/"
    shown, folders = effects.sorted_out()
    for path, diff in describer.diffs(shown):
        if diff:  # a renamed file is shown under its new name
            console.events.emit(Report(diff, {"diff": path}))
    for folder, line in folders.items():
        console.events.emit(Report(line + "\n", {"diff": folder}))
    for warning in effects.warnings():
        console.events.emit(Report(warning))
    if as_patch and describer.inexact:
        names = list_names(describer.inexact)
        console.events.notice(f"As a patch, this cannot reproduce the changes to: {names}")
    return End("ok", changed_files=effects.names())


def take_back(state: StateFolder, journal: Journal, prompts: list[Prompt], console: Console) -> End:
    reversal = undo(state, journal, prompts)
    end = _report(reversal, "undo", "Undid the changes to", console)
    for paths in reversal.effects.paths_that_run_later().values():
        by_commands = (path for path in paths if path not in reversal.effects.written)
        if staying := [path for path in by_commands if os.path.lexists(state.root / path)]:
            names = by_package(staying)
            console.events.notice(f"Still changed, and can run outside confinement: {names}")
    return end


def _diff_or_undo(arguments: Arguments, state: StateFolder, console: Console) -> End:
    named, action = arguments.target, arguments.action
    path = state.find(named) if named else last_changed_run(state, console.events)
    if path is None:
        text = f"Nothing to {action}: no saved run has changed {state.root}.{_moved_hint(state)}"
        return _nothing(text, console)
    with opened(state, path, console.events) as (journal, saved):
        latest = saved.latest_changing()
        if latest is None:
            end = _nothing(f"Nothing to {action}: run {saved.name} changed no file.", console)
        elif action == "diff":
            is_piped = not arguments.json and not sys.stdout.isatty()
            end = show_diff(state, saved.prompts if named else [latest], console, is_piped)
        else:
            end = take_back(state, journal, saved.prompts if named else [latest], console)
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


def _redo_run(arguments: Arguments, state: StateFolder, console: Console) -> End:
    path = state.find(arguments.target) if arguments.target else last_undone_run(state)
    if path is None:
        return _nothing(f"Nothing to redo: no run has been undone in {state.root}.", console)
    with opened(state, path, console.events) as (journal, saved):
        end = _redo(state, journal, saved, console)
    end.run = saved.name
    return end


def _redo(state: StateFolder, journal: Journal, saved: SavedRun, console: Console) -> End:
    """With no undo left, the last redo is tried again: it may have had to leave files alone."""
    undone = saved.undos[-1] if saved.undos else saved.last_redone
    if undone is None:
        return _nothing(f"Nothing to redo: run {saved.name} has not been undone.", console)
    return _report(redo(state, journal, saved, undone), "redo", "Redid the changes to", console)


def _nothing(text: str, console: Console) -> End:
    console.events.notice(text)
    return End("ok")


def _report(reversal: Reversal, verb: str, lead: str, console: Console) -> End:
    effects = reversal.effects
    done = Effects(reversal.done, effects.written, effects.ignored)
    shown, folders = done.sorted_out()
    paths = [*(each.path + "/" * each.is_folder for each in shown), *folders]
    if paths:
        names = list_names(by_folder(paths) if console.has_screen else paths)
        console.events.emit(Report(f"{lead}: {names}", {"restored": paths}))
    elif not reversal.left and not reversal.by_products:
        console.events.emit(Report(f"Nothing is left to {verb}: that is done already."))
    for path, reason in sorted(reversal.left.items()):
        console.events.notice(f"Left alone: {printable(path)}, as {reason}.")
    if minor := set(reversal.by_products):
        outermost = {_outermost(path, minor | effects.ignored) for path in minor}
        console.events.notice(
            f"Not taken back, being build output, dependencies or ignored: "
            f"{list_names(sorted(outermost))}"
        )
    end = End("ok", changed_files=done.names())
    if reversal.left:
        end.status = "incomplete"
        end.error = (
            f"could not {verb} {list_names(sorted(reversal.left))}. --diff shows the run's changes."
        )
    return end


def _outermost(path: str, among: set[str]) -> str:
    return [path, *(folder for folder in folders_above(path) if folder in among)][-1]


def _moved_hint(state: StateFolder) -> str:
    for other in StateFolder.all_in(state.home):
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
    text = _start_of(prompts[0]) if prompts else ""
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
    forget(state, [path])
    console.events.emit(Report(f"Forgot run {path.stem}."))
    return End("ok", run=path.stem)


def _prune(days: int, settings: Settings, console: Console) -> End:
    forgotten: list[str] = []
    for state in StateFolder.all_in(settings.state_home):
        try:
            forgotten += prune(state, days)
        except Stop as reason:
            console.events.notice(f"Passed over {printable(str(state.root))}: {reason}")
    runs = f"{len(forgotten)} run{'s' * (len(forgotten) != 1)}"
    text = f"Forgot {runs}, unused for over {days} day{'s' * (days != 1)}."
    console.events.emit(Report(text, {"forgotten": forgotten}))
    return End("ok")
