"""Decides which of the changes in a workspace a script has made."""

import os
import stat
from pathlib import Path

import config
from workspace.files.stamps import TICK_NS, changed_at
from workspace.undo.entries import Change, uncovered
from workspace.undo.restore import in_stages
from workspace.undo.snapshot import UNWATCHED, Snapshot


def as_recorded(changes: list[Change], snapshot: Snapshot, started: int) -> list[Change]:
    moved, mark = _perhaps_moved(changes, snapshot, started), uncovered("it may be the only copy")
    changes = [each._replace(after=mark) if each.path in moved else each for each in changes]
    return [stage for change in changes for stage in in_stages(change)]


def _perhaps_moved(changes: list[Change], snapshot: Snapshot, started: int) -> set[str]:
    """New files that undo must not delete: they may come from a place that it cannot restore."""
    older_than_script = {
        path: after.data
        for path, before, after in changes
        if not before and after and after.kind == "file"
        if snapshot.stamps[path].modified < started - TICK_NS
    }
    if not older_than_script:
        return set()
    unwatched = any(
        entry in UNWATCHED
        and stat.S_ISDIR(snapshot.stamps[path].mode)
        and os.path.basename(path) not in config.SKIPPED_FOLDERS
        for path, entry in snapshot.entries.items()
    )
    if not unwatched and not any(change.before and change.is_uncovered for change in changes):
        return set()
    earlier = {**snapshot.entries, **{change.path: change.before for change in changes}}
    restorable = {entry.data for entry in earlier.values() if entry}
    return {path for path, digest in older_than_script.items() if digest not in restorable}


def made_between(
    changes: list[Change], snapshot: Snapshot, root: Path, started: int, ended: int
) -> list[Change]:
    """After a kill: the changes whose files' times show that the script was running."""
    times = {path: changed_at(stamp) for path, stamp in snapshot.stamps.items()}
    times[""] = max(os.stat(root).st_ctime_ns, os.stat(root).st_mtime_ns)
    started -= TICK_NS
    in_time = {c.path for c in changes if c.after and started <= times[c.path] <= ended}
    late = {c.path for c in changes if c.after and times[c.path] > ended}
    holding_its_work = {folder for path in in_time for folder in _folders_above(path)}
    holding_later_work = {path.rpartition("/")[0] for path in late}
    deleted = [change.path for change in changes if not change.after]
    nearest = {path: next(f for f in _folders_above(path) if f in times) for path in deleted}
    deletions: dict[str, int] = {}
    for path, folder in nearest.items():
        deletions[folder] = deletions.get(folder, 0) + (path.rpartition("/")[0] == folder)

    ours: dict[str, Change] = {}
    for change in changes:  # sorted, so a folder comes before what it holds
        path = change.path
        if not change.after:
            # A deleted file has no time of its own, so its folder's time is used.
            # In doubt the file comes back, which loses nothing.
            folder = nearest[path]
            is_ours = (
                times[folder] <= ended or folder in holding_later_work or deletions[folder] > 1
            )
        elif times[path] < started:  # it kept its time, so it moved with its folder
            is_ours = path.rpartition("/")[0] in ours
        else:
            is_ours = path in in_time or (not change.before and path in holding_its_work)
        if is_ours:
            ours[path] = change
    return list(ours.values())


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts) - 1, -1, -1)]
