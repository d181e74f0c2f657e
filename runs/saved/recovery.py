"""Works out what a script changed when we were killed before we could look."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from runs.events import Events
from runs.saved.journal import Journal
from runs.saved.loading import SavedRun, entry_from, load
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from workspace.files.stamps import Stamp
from workspace.paths import list_names
from workspace.undo.attribution import as_recorded, made_between
from workspace.undo.restore import sweep
from workspace.undo.snapshot import TooLarge, load_manifest
from workspace.undo.store import StoreError

_SLACK_NS = 10**9  # a script can outlive our last heartbeat by this much on a busy machine


@contextlib.contextmanager
def opened(state: StateFolder, path: Path, events: Events) -> Iterator[tuple[Journal, SavedRun]]:
    with contextlib.closing(Journal(state, path)) as journal:
        yield journal, open_run(state, journal, events)


def open_run(
    state: StateFolder, journal: Journal, events: Events, history: bool = False
) -> SavedRun:
    """Load the run that `journal` holds open, with all of its changes on record."""
    saved = load(journal.path, history)
    last = saved.prompts[-1] if saved.prompts else None
    if last and last.status == "unfinished":
        sweep(state.root, last.changes[-1:])
    script = last.open_script if last else None
    if script is None:
        return saved
    ended = journal.path.stat().st_mtime_ns + _SLACK_NS
    try:
        if script.get("seconds") is not None:
            ended = min(ended, script["started"] + int(script["seconds"] * 1e9))
        snapshot = load_manifest(script["snapshot"], state.root, state.store)
        for path, row in script["since"].items():
            if entry := entry_from(row and row[:3]):
                snapshot.entries[path], snapshot.stamps[path] = entry, Stamp(*row[3:])
                snapshot.racy.add(path)
            elif snapshot.entries.pop(path, None):
                del snapshot.stamps[path]
        found = snapshot.refresh(after_script=True)
    except (StoreError, TooLarge) as error:
        raise Stop(f"cannot tell what the script of run {saved.name} changed: {error}.") from None
    except (ValueError, TypeError):
        raise saved.damage("in its last script line") from None
    ours = made_between(found, snapshot, state.root, script["started"], ended)
    changes = as_recorded(ours, snapshot, script["started"])
    journal.append_changes("script_end", changes, died=(ended - _SLACK_NS) / 1e9)
    if later := sorted({c.path for c in found if not c.is_folder} - {c.path for c in ours}):
        names = list_names(later)
        events.notice(f"Changed after the killed script had ended, so not put down to it: {names}")
    return load(journal.path, history)
