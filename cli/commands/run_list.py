"""--history, and the list from which --resume and /resume choose a run."""

import contextlib
import sys
import time
from collections.abc import Iterator

from cli.console import Console
from cli.terminal.closing import dollars
from cli.terminal.styles import size_of
from runs.events import End, Report
from runs.printing import show
from runs.saved.effects import Effects
from runs.saved.loading import SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.saved.workspace_identity import WorkspaceIdentity
from runs.saved_usage import spending_of
from runs.stop import Stop
from undo.changes import start_of
from workspace.copies import copies_of

MAX_RUNS_TO_CHOOSE_FROM = 20
_WIDE_COLUMNS = 120  # on a narrower terminal, each prompt gets a line of its own


def history(state: StateFolder, console: Console) -> End:
    journals = state.journals()
    copies = _copy_reports(state)
    if not (journals or copies):
        console.events.notice(f"There are no saved runs for {state.root}.{where_else(state)}")
    is_narrow = console.has_screen and size_of(sys.stdout).columns < _WIDE_COLUMNS
    for path in reversed(journals):
        try:
            console.events.emit(_summary(load(path, history=False), is_narrow))
        except Stop as damage:
            if damage.status == "output_closed":
                raise
            row = {"run": path.stem, "status": "unreadable"}
            console.events.emit(Report(f"{path.stem}  unreadable: {damage}", row))
    for report in copies:
        console.events.emit(report)
    return End("ok")


def _copy_reports(state: StateFolder) -> list[Report]:
    if not (copies := copies_of(state.root)):
        return []
    from cli.commands.worktrees import report_on

    return list(map(report_on, copies))


def where_else(state: StateFolder) -> str:
    """For a folder with no runs: a sentence on those that the person may have meant."""
    for steps, folder in enumerate(state.root.parents, 1):
        if StateFolder(folder, state.home).journals():
            return f" The folder {folder} has runs. To act on those, add -C {'../' * steps}"
    for other in (each for each in StateFolder.all_in(state.home) if each.folder != state.folder):
        if WorkspaceIdentity.read(other.folder).is_same_folder(state.root) and other.journals():
            return (
                f" This folder has runs from when it was {other.root}, the latest being "
                f"{other.journals()[0].stem}. Name one to bring them along."
            )
    return ""


def runs_to_choose_from(state: StateFolder, but: str = "") -> list[SavedRun]:
    """The latest comes first."""
    runs = []
    for path in state.journals()[:MAX_RUNS_TO_CHOOSE_FROM]:
        with contextlib.suppress(Stop):  # --history reports a damaged run
            if path.stem != but and (saved := load(path, history=False)).prompts:
                runs += [] if "merge" in saved.records[0] else [saved]  # that has no messages
    return runs


def numbered(runs: list[SavedRun]) -> Iterator[str]:
    for number, saved in enumerate(runs, 1):
        yield f"{number:>2}. {_summary(saved, is_narrow=False).text}"


def choose_run(state: StateFolder, console: Console) -> str:
    """For --resume with no name."""
    from cli.terminal.questions import answer_to

    if not (runs := runs_to_choose_from(state)):
        raise Stop(f"there is no saved run to resume in {state.root}. Give a prompt alone.")
    if console.asker is None or not console.can_converse:
        raise Stop("--resume needs a terminal to choose on. Name a run from --history.", "usage")
    show("\n".join(numbered(runs)), sys.stderr)
    while line := answer_to("Which run?", " (Enter for 1): ", console.keyboard):
        if (choice := line.strip() or "1").isdecimal() and 0 < int(choice[:9]) <= len(runs):
            return runs[int(choice) - 1].name
    raise KeyboardInterrupt  # Ctrl-D or Esc


def _summary(saved: SavedRun, is_narrow: bool) -> Report:
    prompts = saved.prompts
    files = Effects.joined(prompt.effects for prompt in prompts).names()
    latest = saved.latest_changing()
    status = prompts[-1].status if prompts else "unfinished"
    undone = bool(latest and latest.undone)
    cost = spending_of(saved).cost
    text = start_of(prompts[0]) if prompts else ""
    changed = f"{len(files)} changed"
    if latest and (latest.redone_paths if undone else latest.undone_paths):
        changed += ", partly undone" if latest.is_standing else ", undone"
    elif undone:
        changed += ", undone"
    more = f" (+{len(prompts) - 1})" if len(prompts) > 1 else ""
    row = {
        "run": saved.name,
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(saved.records[0]["time"])),
        "status": status,
        "prompts": [prompt.text for prompt in prompts],
        "changed_files": files,
        "undone": undone,
        "cost_usd": cost,
        "path": str(saved.path),
    }
    price = "-" if cost is None else dollars(cost)
    if is_narrow:
        lead = f"{saved.name}  {status}  {changed}  {price}\n"
    else:
        lead = f"{saved.name}  {status:<14}  {changed:<18}  {price:>7}"
    return Report(f"{lead}  {text}{more}", row)
