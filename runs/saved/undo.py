"""Undo and redo, each put on record before it is carried out."""

from dataclasses import dataclass

from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun
from runs.saved.state_folder import StateFolder, unwritable
from workspace.undo.entries import Change
from workspace.undo.restore import apply, in_stages, plan_reversal, sweep
from workspace.undo.store import StoreError


@dataclass
class Reversal:
    done: list[Change]
    left: dict[str, str]  # path: why it stays as it is


def undo(state: StateFolder, journal: Journal, prompts: list[Prompt]) -> Reversal:
    changes = [change for prompt in prompts for change in prompt.changes]
    return _reverse(state, journal, "undo", [prompt.number for prompt in prompts], changes)


def redo(state: StateFolder, journal: Journal, saved: SavedRun) -> Reversal:
    """Reverse the last undo, with all the attempts that it took."""
    reversals = [record for record in saved.records if record["type"] in ("undo", "redo")]
    while reversals[-1]["type"] == "redo":
        reversals.pop()
    numbers = reversals[-1]["prompts"]
    changes: list[Change] = []
    while reversals and (reversals[-1]["type"], reversals[-1]["prompts"]) == ("undo", numbers):
        changes[:0] = reversals.pop()["changes"]
    return _reverse(state, journal, "redo", numbers, changes)


def _reverse(
    state: StateFolder, journal: Journal, kind: str, numbers: list[int], changes: list[Change]
) -> Reversal:
    sweep(state.root, changes)
    try:
        plan = plan_reversal(state.root, changes, state.store)
    except StoreError as error:
        raise unwritable(error) from None
    if plan.steps:
        stages = [stage for step in plan.steps for stage in in_stages(step)]
        journal.append_changes(kind, stages, prompts=numbers)
    done = apply(state.root, plan, state.store)
    return Reversal(done, plan.left)
