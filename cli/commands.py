"""The commands that need no model."""

import time

from cli import settings
from cli.changes import diff_or_undo, redo_last
from cli.console import Console
from cli.flags import Options
from cli.keys import Keys, mask_workspace_secrets
from runs.events import End, Report
from runs.saved import SavedRun, load
from runs.state import State
from runs.stop import Stop
from workspace.entries import changed_files

_PROMPT_CHARS = 50


def run_command(options: Options, console: Console) -> End:
    if options.doctor:
        from cli.doctor import doctor

        return doctor(options, console)
    state = settings.state_for(settings.working_directory(options))
    if options.diff:  # it shows the contents of files, so it must know what to mask
        Keys(console.masker, console.events)
        mask_workspace_secrets(state.root, console.masker)
    commands = {"history": _history, "forget": _forget, "redo": redo_last}
    return commands.get(options.command, diff_or_undo)(options, state, console)


def _history(options: Options, state: State, console: Console) -> End:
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
    text = " ".join(prompts[0].text[: 10 * _PROMPT_CHARS].split()) if prompts else ""
    text = text if len(text) <= _PROMPT_CHARS else text[: _PROMPT_CHARS - 3] + "..."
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


def _forget(options: Options, state: State, console: Console) -> End:
    path = state.find(options.forget)
    state.forget(path)
    console.events.emit(Report(f"Forgot run {path.stem}."))
    return End("ok", run=path.stem)
