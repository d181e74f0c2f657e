"""Decides what a command has done, from the changes that a snapshot found after it."""

import functools
import math
import os

from runs.saved.effects import Effects
from runs.saved.entries import (
    FROM_GENERATED,
    GENERATED,
    ONLY_COPY,
    Change,
    Entry,
    folders_above,
    in_stages,
    kind_of,
)
from undo.coverage import TOO_MANY_FILES, UNWATCHED
from undo.snapshot import Snapshot
from workspace.files.stamps import TICK_NS, born_at, changed_at, stamp_of
from workspace.generated import BYTECODE, Listings, fingerprint, holds_dependencies, touched
from workspace.installed_code import can_run_later


def effects_of(
    changes: list[Change], snapshot: Snapshot, since: int, until: float = math.inf
) -> Effects:
    """`since` and `until` are the times, as files show them, between which the command ran."""
    root = snapshot.root
    by_path = {each.path: each for each in changes}
    effects = Effects()
    # A path has two changes if someone else wrote to it in between.
    earlier = {each.path: in_stages(each) for each in changes if each is not by_path[each.path]}
    listed = dict(snapshot.listings)  # as they were before the command
    for folder, entry in snapshot.placeholders().items():
        if entry == UNWATCHED and folder not in by_path:
            # Git runs its hooks, and the programs that its settings name.
            parts = (f"{folder}/hooks", f"{folder}/config")
            if paths := [path for part in parts for path in touched(root, part, since, until, {})]:
                effects.runs_later[folder] = paths
        elif (entry.kind == "generated" or entry == TOO_MANY_FILES) and (
            paths := touched(root, folder, since, until, snapshot.listings)
        ):
            is_named = entry.kind == "generated" or folder in by_path
            for path in [folder] if is_named else (each.rstrip("/") for each in paths):
                by_path.setdefault(path, Change(path, entry, entry))
            if entry.kind == "generated" and holds_dependencies(f"{root}/{folder}"):
                code = [path for path in paths if can_run_later(root, path)]
                if code:
                    effects.runs_later[folder] = code
    _protect_only_copies(by_path, snapshot, since, listed)
    for path, change in sorted(by_path.items()):
        effects.changes += [*earlier.get(path, ()), *in_stages(change)]
        is_folder = "folder" in (kind_of(change.before), kind_of(change.after))
        if holder := snapshot.coverage.outermost_ignored(path, is_folder):
            effects.ignored.update([] if change.is_generated else [holder])
        if path.endswith(".pyc") and change.after:
            effects.runs_later.setdefault(BYTECODE, []).append(path)
    return effects


def without(found: list[Change], known: list[Change]) -> list[Change]:
    """What is left of the changes that a snapshot found, once the known writes are taken out."""
    by_path: dict[str, list[Change]] = {}
    for change in known:
        by_path.setdefault(change.path, []).append(change)
    rest = []
    for change in found:
        writes = by_path.get(change.path, [])
        results = [write.after for write in writes]
        if change.before in results:  # the earlier snapshot had these already
            writes = writes[len(results) - results[::-1].index(change.before) :]
        if not writes:
            rest.append(change)
            continue
        if change.before != writes[0].before:
            rest.append(change._replace(after=writes[0].before))
        if all(change.after not in write[1:] for write in writes):
            rest.append(change._replace(before=writes[-1].after))
    return rest


def _protect_only_copies(
    by_path: dict[str, Change], snapshot: Snapshot, since: int, listed: Listings
) -> None:
    """Mark what undo must not remove, because it came from a place that undo cannot restore."""
    kinds = {kind_of(change.before) for change in by_path.values()}
    has_loss = "uncovered" in kinds

    @functools.cache
    def old_inodes() -> set[int]:
        return snapshot.lost_inodes.union(*(each.inodes for each in listed.values()))

    def is_older(path: str) -> bool:
        born = born_at(f"{snapshot.root}/{path}")
        stamp = snapshot.stamps[path]
        # A move across mounts makes a new file, and keeps only the time of its last write.
        if (has_loss or born is None) and stamp.modified < since - TICK_NS:
            return True
        # A move keeps the inode. Linux soon reuses inodes, but it alone has a sure time of birth.
        if (born is None or os.name == "nt") and stamp.inode in old_inodes():
            return True
        return has_loss if born is None else born < since

    restorable = None
    for path, before, after in list(by_path.values()):
        if after and after.kind == "generated":
            # With a fingerprint, undo can move the folder away while nobody else has changed it.
            is_ours = before.data if before and before.kind == "generated" else not is_older(path)
            data = fingerprint(snapshot.root, path) if is_ours and not has_loss else ""
            snapshot.entries[path] = GENERATED._replace(data=data)
            by_path[path] = Change(path, before, snapshot.entries[path])
        elif (
            not before
            and after
            and after.kind in ("file", "secret")
            and ((has_loss or "generated" in kinds) and is_older(path))
        ):
            restorable = restorable or _restorable(by_path, snapshot)
            if after.data not in restorable:
                by_path[path] = Change(path, None, ONLY_COPY if has_loss else FROM_GENERATED)


def _restorable(by_path: dict[str, Change], snapshot: Snapshot) -> set[str]:
    earlier: dict[str, Entry | None] = {**snapshot.entries}
    earlier |= {path: change.before for path, change in by_path.items()}
    return {entry.data for entry in earlier.values() if entry}


def made_between(
    changes: list[Change], snapshot: Snapshot, started: int, ended: int
) -> list[Change]:
    """After a kill: the changes whose files' times show that the command was running."""
    times = {path: changed_at(stamp) for path, stamp in snapshot.stamps.items()}
    times[""] = changed_at(stamp_of(os.stat(snapshot.root)))
    started -= TICK_NS
    in_time = {c.path for c in changes if c.after and started <= times[c.path] <= ended}
    late = {c.path for c in changes if c.after and times[c.path] > ended}
    holding_its_work = {folder for path in in_time for folder in folders_above(path)}
    holding_later_work = {path.rpartition("/")[0] for path in late}
    deleted = [change.path for change in changes if not change.after]
    nearest = {path: next(f for f in folders_above(path) if f in times) for path in deleted}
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
