"""Undo and redo, each put on record before it is carried out."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from runs.saved.effects import Effects
from runs.saved.entries import Change, in_stages, is_among, net_changes
from runs.saved.git_steps import GitStep
from runs.saved.inside import every_change, generated_folder_of, split_off_inside
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, SavedRun, Undo, load
from runs.saved.state_folder import StateFolder
from runs.saved.store import StoreError
from runs.stop import Stop
from undo.git.applying import GitOutcome
from undo.git.reversing import GitReversal, work_only_in_git
from undo.plan import CHANGED_SINCE, NO_ROOM, Plan, look, plan_reversal
from undo.restore import OCCUPIED, apply, sweep
from undo.selection import narrow
from workspace.files.atomic import write_atomically
from workspace.generated import BYTECODE, files_below, holds_dependencies, is_cache
from workspace.installed_code import can_run_later
from workspace.wording import printable

_SHARED = "another run may have changed it"


@dataclass
class Reversal:
    done: list[Change]
    left: dict[str, str]  # path: why it stays as it is
    by_products: list[str]  # these stay too, which is no failure
    effects: Effects  # of the prompts
    git: GitOutcome


class _Order(NamedTuple):
    kind: str  # undo or redo
    prompts: list[Prompt]
    to_reverse: Effects
    in_git: list[GitStep]  # the steps to reverse in real repositories
    only: Sequence[str]  # the files and folders that it is limited to
    is_whole: bool  # git goes along


def undo(
    state: StateFolder,
    journal: Journal,
    prompts: list[Prompt],
    announce: Callable[[list[Change]], None] = lambda steps: None,  # before any step is taken
    only: Sequence[str] = (),
) -> Reversal:
    """Take back these prompts' changes to the files and to git, or `only` those to some files."""
    effects = Effects.joined(prompt.effects for prompt in prompts)
    steps = (step for prompt in prompts for step in prompt.git if not only)
    in_git = [step for step in steps if step.stage != "in_view" and not step.is_taken_back]
    order = _Order("undo", prompts, effects, in_git, only, is_whole=not only)
    reversal = _reverse(state, journal, order, announce)
    shared = [] if only else net_changes(effects.shared)
    for change in (each for each in shared if not each.is_folder):
        if look(state.root, change.path, [], state.store, {}) != change.before:
            reversal.left[change.path] = _SHARED + _set_aside(state, journal.run, change)
    return reversal


def redo(
    state: StateFolder, journal: Journal, saved: SavedRun, undone: Undo, only: Sequence[str] = ()
) -> Reversal:
    prompts = [prompt for prompt in saved.prompts if prompt.number in undone.prompts]
    is_whole = not (only or undone.only)
    order = _Order("redo", prompts, undone.effects, undone.git if is_whole else [], only, is_whole)
    return _reverse(state, journal, order, lambda steps: None)


def _reverse(
    state: StateFolder, journal: Journal, order: _Order, announce: Callable[[list[Change]], None]
) -> Reversal:
    kind, prompts, to_reverse, in_git, only, is_whole = order
    effects = Effects.joined(prompt.effects for prompt in prompts)
    fields: dict[str, Any] = {"prompts": [prompt.number for prompt in prompts]}
    changes = every_change(to_reverse, state.store, only)
    if only:
        fields["only"] = list(only)
        changes = narrow(changes, only)
    # Work that was never applied needs no step: an undone prompt's is left out of the view.
    in_views = [p for p in prompts if is_whole and p.git and p.undone == (kind == "redo")]
    sweep(state.root, changes)
    plan = plan_reversal(state.root, changes, state.store)
    if not only:
        _spare_reinstalled(state, plan, effects, changes)
    announce(plan.steps)
    saved = load(journal.path, history=False) if in_git else SavedRun(journal.path)
    git = GitReversal(state, saved, is_undo=kind == "undo")
    with git.planned(in_git) as planned:
        if plan.steps or in_views or planned:
            try:
                steps = _fields_for_steps(state, plan, effects)
                steps["git"] = [step.fields() for step in planned]
                journal.append(kind, durable=True, pending=True, **fields, **steps)
            except (Stop, StoreError):
                # With no record there is no way back, so only what is missing is restored.
                plan.left |= {step.path: NO_ROOM for step in plan.steps if step.before}
                plan.steps = [step for step in plan.steps if not step.before]
        done = apply(state.root, plan, state.store)
        if only:  # a folder above them stays if it holds anything else
            plan.left = {path: why for path, why in plan.left.items() if is_among(path, only)}
        minor = _minor_among_left(state, plan, effects)
        left = {path: reason for path, reason in plan.left.items() if path not in minor}
        # A stash or a commit may hold what such a file had, and can then not be given up.
        lost = sorted({c.path for c in changes if c.path in left and c.before and not c.is_folder})
        if kind == "undo" and is_whole:
            lost += work_only_in_git(state.root, prompts)
        git.carry_out(keeps_work=bool(lost))
    outcome = git.outcome
    if in_views and not (outcome.done or outcome.left):
        outcome.done.append("what was not yet applied to your repository")
    if not outcome.has_failed:  # so that the next attempt knows that there is more to do
        with contextlib.suppress(Stop):
            journal.append(
                "reversed", kind=kind, **fields, left=lost, left_in_git=bool(outcome.left)
            )
    return Reversal(done, left, sorted(plan.left.keys() & minor), effects, outcome)


def _fields_for_steps(state: StateFolder, plan: Plan, effects: Effects) -> dict[str, Any]:
    stages = [stage for step in plan.steps for stage in in_stages(step)]
    outside, inside = split_off_inside(state.store, stages, effects)
    return {"changes": outside, "inside": inside} if inside else {"changes": outside}


def _spare_reinstalled(
    state: StateFolder, plan: Plan, effects: Effects, changes: list[Change]
) -> None:
    """Leave a folder of dependencies whole if someone has installed there since.

    A mixture of two installations would not work.
    """
    root = state.root

    def is_installed(path: str) -> bool:
        is_ours = path in effects.written or BYTECODE in path
        return not is_ours and can_run_later(root, path) and os.path.lexists(root / path)

    known = {change.path for change in changes}
    removed = {step.path for step in plan.steps if step.after is None}
    for folder in (each for each in effects.inside if holds_dependencies(f"{root}/{each}")):
        prefix = f"{folder}/"
        others = [
            p for p, why in plan.left.items() if why == CHANGED_SINCE and p.startswith(prefix)
        ]
        if folder in removed:
            others += [path for path in files_below(root, folder) if path not in known]
        if any(map(is_installed, others)):
            steps = []
            for step in plan.steps:
                if is_among(step.path, [folder]) and step.path not in effects.written:
                    plan.left[step.path] = CHANGED_SINCE
                else:
                    steps.append(step)
            plan.steps = steps


def _minor_among_left(state: StateFolder, plan: Plan, effects: Effects) -> set[str]:
    minor = effects.by_products() if plan.left else set()
    minor.update(path for path in plan.left if generated_folder_of(path, effects))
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
