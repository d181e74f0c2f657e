"""Writes what a three-way merge came to, as a saved run. So --diff and --undo work on it."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runs.events import End
from runs.saved.entries import (
    Change,
    Entry,
    changed_files,
    in_stages,
    kind_of,
    permissions,
    read_entry,
)
from runs.saved.journal import Journal, save_event
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from runs.saved.store import SALT_BYTES, Store
from runs.stop import Stop
from undo.git.applying import apply_git
from undo.git.hooks import hook_paths
from undo.git.records import unapplied
from undo.plan import Plan
from undo.restore import apply, sweep
from undo.reversal import undo
from workspace.files.atomic import usual_mode
from workspace.wording import list_names
from worktrees.base import FOLDER, Base, Side
from worktrees.commits import Commits
from worktrees.record import Transfer
from worktrees.three_way import Outcome, Wanted


def changes_for(
    steps: dict[str, Wanted], source: Side, target: Side, root: Path, store: Store
) -> list[Change]:
    """Keeps both versions of each file in the store. The paths are from `root`, in the target."""
    changes = []
    with store.batch(2 * len(steps), durable=True), tempfile.TemporaryDirectory() as scratch:
        for path, wanted in steps.items():
            before = _as_it_is(target, path, store)
            after = wanted.entry
            if after == FOLDER:
                after = Entry("folder", permissions(usual_mode(0o777)), "")
            elif after and wanted.data is not None:
                place = Path(scratch, path)  # its path tells whether it is a secret file
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(wanted.data)
                after = _with_mode(read_entry(Path(scratch), path, store, durable=True), after)
            elif after and after.kind == "file":
                # If only its mode is new, it may be the target that has the content.
                holder = source if source.files[path].data == after.data else target
                after = _with_mode(_as_it_is(holder, path, store), after)
            changes.append(Change((target.top / path).relative_to(root).as_posix(), before, after))
    return changes


@contextlib.contextmanager
def saved_run(state: StateFolder, name: str, text: str, unfinished: str = "") -> Iterator[Journal]:
    """`unfinished` is the journal of an attempt that was killed. One undo then takes back both."""
    path = Path(unfinished)
    goes_on = path.parent == state.runs and path.exists()
    if goes_on:
        prompts = load(path, history=False).prompts
        goes_on = bool(prompts) and not prompts[0].undone
    journal = Journal(state, path) if goes_on else Journal.create(state, tools="full", merge=name)
    with contextlib.closing(journal):
        usual: dict[str, Any] = {"model": "", "check": None, "conversation": False, "plan": False}
        journal.append("prompt", number=1, text=text, resumed=goes_on, **usual)
        yield journal


def write_files(state: StateFolder, journal: Journal, changes: list[Change]) -> None:
    """All of them, or none."""
    if not changes:
        return
    sweep(state.root, changes)
    stages = [stage for change in changes for stage in in_stages(change)]
    journal.append("write", durable=True, changes=stages)
    plan = Plan(list(changes))
    apply(state.root, plan, state.store)
    # A folder that holds only what is no source, such as a cache, simply stays.
    removed_folders = {each.path for each in changes if each.is_folder and not each.after}
    if failed := {path: why for path, why in plan.left.items() if path not in removed_folders}:
        undo(state, journal, load(journal.path, history=False).prompts)
        reasons = list_names([f"{path} ({why})" for path, why in failed.items()])
        error = f"nothing was changed, as this could not be written: {reasons}."
        save_event(journal, End("error", error=error))
        raise Stop(error)


def write_commits(state: StateFolder, journal: Journal, commits: Commits, applies: bool) -> End:
    """Ends the run. Unless this `applies` them, the commits wait in it for --apply-git."""
    saved = load(journal.path, history=False)
    if commits.step and not saved.prompts[0].git:
        packs = {"objects": commits.objects, "old_objects": commits.old_objects}
        journal.append("git_step", durable=True, **commits.step.fields(), **packs)
        saved = load(journal.path, history=False)
    end = End("ok", run=journal.run, prompt=1, warnings=list(commits.warnings))
    end.warnings += filter(None, [commits.note])
    effects = saved.prompts[0].effects
    end.changed_files = changed_files(effects.changes)
    effects.note_hooks(hook_paths(state.root))
    end.warnings += effects.warnings()
    if applies:
        outcome = apply_git(state, journal, saved)
        end.git_applied = outcome.done
        end.warnings += outcome.warnings
        if outcome.left:
            end.warnings.append(f"Not applied: {outcome.reasons()}.")
    end.git_unapplied = unapplied(load(journal.path, history=False))
    save_event(journal, end)
    return end


def new_base(base: Base, source: Side, files: Outcome) -> dict[str, list[Any] | None]:
    """For Transfer.files. The text of each file is kept, for the next merge."""
    with base.store.batch(len(files.settled), durable=True):
        for path in files.settled:
            with contextlib.suppress(OSError):  # without its text, a file is merged whole
                if (text := source.read(path)) is not None:
                    base.store.add(text, durable=True)
    return {path: list(entry) if entry else None for path, entry in files.settled.items()}


def add_transfer(base: Base, transfer: Transfer) -> None:
    base.record.transfers.append(transfer)
    if transfer.is_merge:
        base.record.merging = ""
    base.record.catching_up = ""
    base.record.must_catch_up = False
    base.record.save(base.copy)


def _as_it_is(side: Side, path: str, store: Store) -> Entry | None:
    """Raises if it is no longer what the merge was worked out for."""
    if (planned := side.files.get(path)) is None:  # the write looks again, once there is room
        return None
    entry = read_entry(side.top, path, store, durable=True)
    if entry and entry.kind == "secret":
        digest = hashlib.sha256(store.read(entry.data)[SALT_BYTES:]).hexdigest()
        is_same = digest == planned.data
    else:
        is_same = entry == planned or kind_of(entry) == planned.kind != "file"
    if not is_same:
        raise Stop(f"nothing was changed, as {side.top / path} has changed just now. Try again.")
    return entry


def _with_mode(kept: Entry | None, wanted: Entry) -> Entry | None:
    return kept and kept._replace(mode=wanted.mode)
