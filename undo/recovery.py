"""Puts what a command changed on record, also when we were killed before we could look."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runs.events import Events
from runs.saved.effects import Effects
from runs.saved.journal import Journal
from runs.saved.loading import Record, SavedRun, add_record, load
from runs.saved.state_folder import StateFolder, unwritable
from runs.saved.store import Store, StoreError
from runs.stop import Stop
from undo.attribution import effects_of, made_between, without
from undo.generated_changes import GeneratedChanges
from undo.manifest import apply_rows, load_manifest
from undo.other_runs import OtherRuns
from undo.restore import sweep
from undo.snapshot import Snapshot
from workspace.file_times import TICK_NS
from workspace.files.removal import remove_tree
from workspace.files.stamps import changed_at
from workspace.wording import list_names

RESERVE = "reserve"  # a file in a run's staging folder, which is given up when the disk is full
GENERATED_LISTING = "generated"  # also there: the files in generated folders
_SLACK_NS = 10**9  # a command can outlive our last heartbeat by this much on a busy machine


def record_effects(
    state: StateFolder, journal: Journal, store: Store, effects: Effects, **more: Any
) -> None:
    def record() -> None:
        try:
            store.commit(change.before.data for change in effects.by_anyone() if change.before)
        except StoreError as error:
            raise unwritable(error) from None
        journal.append("script_end", bool(effects.changes), **effects.fields(), **more)

    try:
        record()
    except Stop:
        (state.staging(journal.run) / RESERVE).unlink(missing_ok=True)
        record()


@contextlib.contextmanager
def opened(state: StateFolder, path: Path, events: Events) -> Iterator[tuple[Journal, SavedRun]]:
    """For --undo and its kin, which must work even when the journal has no room to grow."""
    with contextlib.closing(Journal(state, path)) as journal:
        yield journal, open_run(state, journal, events, must_record=False)


def open_run(
    state: StateFolder,
    journal: Journal,
    events: Events,
    history: bool = False,
    must_record: bool = True,
) -> SavedRun:
    """Load the run that `journal` holds open, with all of its changes."""
    saved = load(journal.path, history)
    last = saved.prompts[-1] if saved.prompts else None
    if last and last.status == "unfinished":
        sweep(state.root, last.changes[-1:])
    script = last.open_script if last else None
    if script is None:
        return saved
    started = script["started"]
    ended = journal.path.stat().st_mtime_ns + _SLACK_NS
    store = Store(state.store.folder, state.staging(saved.name))
    try:
        if script.get("seconds") is not None:
            ended = min(ended, started + int(script["seconds"] * 1e9))
        snapshot = _snapshot_before(script, saved, state.root, store)
        snapshot.generated.load(state.staging(saved.name) / GENERATED_LISTING)
        snapshot.holder.passing_since = saved.prompts[-1].time * 1e9 - TICK_NS
        unlisted = snapshot.placeholders().keys() - snapshot.generated.tops
        found = snapshot.refresh(after_command=True)
    except StoreError as error:
        raise Stop(f"cannot tell what the command of run {saved.name} changed: {error}.") from None
    except (ValueError, TypeError):
        raise saved.damage("in its last script line") from None
    in_time = made_between(found, snapshot, started, ended)
    after_it = saved.records[saved.records.index(script) :]
    written = [c for each in after_it if each["type"] == "write" for c in each["changes"]]
    ours, shared = OtherRuns(state, saved.path).sort_out(
        without(in_time, written), snapshot, started
    )
    died = (ended - _SLACK_NS) / 1e9
    for folder in unlisted:  # an older release did not list the files in generated folders
        snapshot.in_generated.pop(folder, None)
    generated = GeneratedChanges(snapshot, started - TICK_NS, was_look_quick=True)
    generated.collect(lambda each: not each.new or changed_at(each.new.stamp) <= ended)
    effects = effects_of(ours, generated.by_folder, snapshot, started - TICK_NS, ended)
    effects.shared = shared
    if later := sorted({c.path for c in found if not c.is_folder} - {c.path for c in in_time}):
        names = list_names(later)
        events.notice(f"Changed after the killed command had ended, so not put down to it: {names}")
    try:
        record_effects(state, journal, store, effects, died=died)
        remove_tree(state.staging(saved.name))
    except Stop:
        if must_record:
            raise
    add_record(saved, {"type": "script_end", "time": time.time(), "died": died, **effects.fields()})
    return saved


def _snapshot_before(script: Record, saved: SavedRun, root: Path, store: Store) -> Snapshot:
    """Each script line holds only what differs from the line that it continues."""
    snapshot = load_manifest(script["snapshot"], root, store)
    scripts = [record for record in saved.records if record["type"] == "script"]
    first = max((n for n, each in enumerate(scripts) if not each["continues"]), default=0)
    for record in scripts[first:]:
        apply_rows(snapshot, record["since"])
    snapshot.written = {p for prompt in saved.prompts for p in prompt.effects.written}
    snapshot.written &= snapshot.entries.keys()
    return snapshot
