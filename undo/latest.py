"""Finds the run that --continue, --diff, --undo and --redo mean when none is named."""

from collections.abc import Callable
from pathlib import Path

from runs.events import Events
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from undo.recovery import opened

_CLOCK_SLACK_SECONDS = 0.05  # a file's time can lag the times that are written in it


def last_run_with(kind: str, state: StateFolder) -> Path | None:
    """A merge is saved as a run too, but has no conversation to go on with."""

    def time_of(saved: SavedRun) -> float:
        is_merge = kind == "prompt" and "merge" in saved.records[0]
        return 0 if is_merge else saved.last_time_of(kind)

    return _latest(state, time_of)


def last_undone_run(state: StateFolder) -> Path | None:
    """The run with the latest undo or rewind that is not redone, or else with the latest redo."""

    def undone_at(saved: SavedRun) -> float:
        rewind = saved.to_redo()
        return rewind["time"] if rewind else saved.undos[-1].time if saved.undos else 0

    return _latest(state, undone_at) or last_run_with("redo", state)


def last_standing_run(state: StateFolder) -> Path | None:
    """The run with the latest changes that have not been undone."""
    return _latest(state, lambda saved: p.changed_at if (p := saved.latest_standing()) else 0)


def last_run_where(state: StateFolder, is_wanted: Callable[[Prompt], bool]) -> Path | None:
    def changed_at(saved: SavedRun) -> float:
        return max((p.changed_at or p.time for p in saved.prompts if is_wanted(p)), default=0)

    return _latest(state, changed_at)


def last_changed_run(state: StateFolder, events: Events) -> Path | None:
    def changed_at(saved: SavedRun) -> float:
        if saved.prompts and saved.prompts[-1].open_script:
            with opened(state, saved.path, events) as (_, recovered):
                saved = recovered
        prompt = saved.latest_changing()
        return prompt.changed_at if prompt else 0

    return _latest(state, changed_at)


def _latest(state: StateFolder, time_of: Callable[[SavedRun], float]) -> Path | None:
    best = None
    best_time = 0.0
    for path in state.journals():
        written = path.stat().st_mtime
        if written + _CLOCK_SLACK_SECONDS < best_time:
            break
        try:
            when = time_of(load(path, history=False))
        except Stop:
            if written >= best_time:  # to pass over this run could mean acting on the wrong one
                raise
            continue
        if when > best_time:
            best = path
            best_time = when
    return best
