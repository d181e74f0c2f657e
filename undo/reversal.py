"""Undo and redo, each put on record before it is carried out."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from runs.saved.effects import Effects
from runs.saved.entries import Change, in_stages, net_changes
from runs.saved.git_steps import GitStep
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun, Undo, load
from runs.saved.state_folder import StateFolder
from runs.saved.store import StoreError
from runs.stop import Stop
from undo.git.applying import GitOutcome
from undo.git.reversing import GitReversal, work_only_in_git
from undo.plan import NO_ROOM, Plan, look, plan_reversal
from undo.restore import OCCUPIED, apply, sweep
from workspace.files.atomic import write_atomically
from workspace.generated import BYTECODE, is_cache
from workspace.wording import printable

_SHARED = "another run may have changed it"


@dataclass
class Reversal:
    done: list[Change]
    left: dict[str, str]  # path: why it stays as it is
    by_products: list[str]  # these stay too, which is no failure
    effects: Effects  # of the prompts
    git: GitOutcome


def undo(
    state: StateFolder,
    journal: Journal,
    prompts: list[Prompt],
    announce: Callable[[list[Change]], None] = lambda steps: None,  # before any step is taken
) -> Reversal:
    """Take back these prompts' changes to the files and to git."""
    changes = [change for prompt in prompts for change in prompt.effects.changes]
    steps = (step for prompt in prompts for step in prompt.git)
    in_git = [step for step in steps if step.stage != "in_view" and not step.is_taken_back]
    reversal = _reverse(state, journal, "undo", prompts, changes, in_git, announce)
    for change in (each for each in net_changes(reversal.effects.shared) if not each.is_folder):
        if look(state.root, change.path, [], state.store, {}) != change.before:
            reversal.left[change.path] = _SHARED + _set_aside(state, journal.run, change)
    return reversal


def redo(state: StateFolder, journal: Journal, saved: SavedRun, undone: Undo) -> Reversal:
    prompts = [prompt for prompt in saved.prompts if prompt.number in undone.prompts]
    return _reverse(state, journal, "redo", prompts, undone.changes, undone.git, lambda steps: None)


def _reverse(
    state: StateFolder,
    journal: Journal,
    kind: str,
    prompts: list[Prompt],
    changes: list[Change],
    in_git: list[GitStep],  # the steps to reverse in real repositories
    announce: Callable[[list[Change]], None],
) -> Reversal:
    effects = Effects.joined(prompt.effects for prompt in prompts)
    numbers = [prompt.number for prompt in prompts]
    # Work that was never applied needs no step: an undone prompt's is left out of the view.
    in_views = [p for p in prompts if p.git and p.undone == (kind == "redo")]
    sweep(state.root, changes)
    plan = plan_reversal(state.root, changes, state.store)
    announce(plan.steps)
    saved = load(journal.path, history=False) if in_git else SavedRun(journal.path)
    git = GitReversal(state, saved, is_undo=kind == "undo")
    with git.planned(in_git) as planned:
        if plan.steps or in_views or planned:
            stages = [stage for step in plan.steps for stage in in_stages(step)]
            fields = {"changes": stages, "git": [step.fields() for step in planned]}
            try:
                journal.append(kind, durable=True, prompts=numbers, pending=True, **fields)
            except Stop:  # with no record there is no way back, so only what is missing is restored
                plan.left |= {step.path: NO_ROOM for step in plan.steps if step.before}
                plan.steps = [step for step in plan.steps if not step.before]
        done = apply(state.root, plan, state.store)
        minor = _minor_among_left(state, plan, effects)
        left = {path: reason for path, reason in plan.left.items() if path not in minor}
        # A stash or a commit may hold what such a file had, and can then not be given up.
        lost = sorted({c.path for c in changes if c.path in left and c.before and not c.is_folder})
        if kind == "undo":
            lost += work_only_in_git(state.root, prompts)
        git.carry_out(keeps_work=bool(lost))
    outcome = git.outcome
    if in_views and not (outcome.done or outcome.left):
        outcome.done.append("the run's private view")
    if not outcome.has_failed:  # so that the next attempt knows that there is more to do
        with contextlib.suppress(Stop):
            journal.append(
                "reversed", kind=kind, prompts=numbers, left=lost, left_in_git=bool(outcome.left)
            )
    return Reversal(done, left, sorted(plan.left.keys() & minor), effects, outcome)


def _minor_among_left(state: StateFolder, plan: Plan, effects: Effects) -> set[str]:
    minor = effects.by_products() if plan.left else set()
    for path in sorted(plan.left, reverse=True):  # what is inside comes first
        if plan.left[path] == OCCUPIED and _holds_only(state, path, minor):
            minor.add(path)
    return minor


def _set_aside(state: StateFolder, run: str, change: Change) -> str:
    """Put a file's old content where the person can fetch it, and say where."""
    if change.before and change.before.kind == "file":
        place = state.set_aside(run) / change.path
        with contextlib.suppress(OSError, StoreError):
            place.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(place, state.store.blocks(change.before.data), 0o600)
            return f" (its old content is in {printable(str(place))})"
    return ""


def _holds_only(state: StateFolder, folder: str, minor: set[str]) -> bool:
    try:
        names = os.listdir(state.root / folder)
    except OSError:
        return False
    return all(f"{folder}/{n}" in minor or n == BYTECODE or is_cache(n) for n in names)
