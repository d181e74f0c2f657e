"""Decides what a command has done, from the changes that a snapshot found after it."""

import contextlib
import functools
import math
import os
from pathlib import Path

from runs.saved.effects import Effects
from runs.saved.entries import (
    GENERATED,
    NOT_KEPT,
    ONLY_COPY,
    Change,
    Entry,
    folders_above,
    in_stages,
    kind_of,
)
from runs.saved.inside import save_inside
from runs.saved.store import StoreError, Version
from undo.coverage import TOO_MANY_FILES, UNWATCHED
from undo.snapshot import Snapshot
from workspace.file_times import TICK_NS
from workspace.files.stamps import born_at, changed_at, stamp_of
from workspace.generated import BYTECODE, Listings, holds_dependencies, is_cache, touched
from workspace.installed_code import can_run_later


def effects_of(
    changes: list[Change],
    inside: dict[str, list[Change]],  # by generated folder
    snapshot: Snapshot,
    since: int,
    until: float = math.inf,
) -> Effects:
    """`since` and `until` are the times, as files show them, between which the command ran."""
    root = snapshot.root
    changes = [each for each in changes if not (each.is_generated and is_cache(each.path))]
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
        elif entry == TOO_MANY_FILES:
            paths = touched(root, folder, since, until, snapshot.listings)
            for path in [] if folder in by_path else (each.rstrip("/") for each in paths):
                by_path.setdefault(path, Change(path, entry, entry))
    for folder, inner in inside.items():
        _add_generated(effects, snapshot, folder, inner)
        if not (is_cache(folder) or _are_only_notes(root, inner)):
            by_path.setdefault(folder, Change(folder, GENERATED, GENERATED))
    _protect_only_copies(by_path, effects, snapshot, since, listed)
    _follow_held_files(by_path, inside, snapshot, since)
    for path, change in sorted(by_path.items()):
        effects.changes += [*earlier.get(path, ()), *in_stages(change)]
        is_folder = "folder" in (kind_of(change.before), kind_of(change.after))
        if holder := snapshot.coverage.outermost_ignored(path, is_folder):
            effects.ignored.update([] if change.is_generated else [holder])
        if path.endswith(".pyc") and change.after:
            effects.runs_later.setdefault(BYTECODE, []).append(path)
    effects.unsure = {change.path for change in effects.changes}
    return effects


def _are_only_notes(root: Path, inner: list[Change]) -> bool:
    """As when a test runner keeps its cache among the dependencies."""
    paths = (f"{change.path}/" if change.is_folder else change.path for change in inner)
    return not any(can_run_later(root, path) for path in paths)


def _add_generated(effects: Effects, snapshot: Snapshot, folder: str, inner: list[Change]) -> None:
    root = snapshot.root
    is_saved = False
    with contextlib.suppress(StoreError):  # the disk is full
        effects.inside[folder] = [save_inside(snapshot.store, inner)]
        is_saved = True
    if not is_cache(folder) and not (is_saved and all(c.before != NOT_KEPT for c in inner)):
        effects.partly_kept.append(folder)
    if holds_dependencies(f"{root}/{folder}"):
        files = (change.path for change in inner if change.after and not change.is_folder)
        if code := sorted(path for path in files if can_run_later(root, path)):
            effects.runs_later[folder] = code


def _follow_held_files(
    by_path: dict[str, Change], inside: dict[str, list[Change]], snapshot: Snapshot, since: int
) -> None:
    every = [*by_path.values(), *(change for inner in inside.values() for change in inner)]
    olds = {change.before[::2] for change in every if change.before}
    for path, _, after in by_path.values():
        if after and after.kind in ("file", "secret") and path in snapshot.stamps:
            version = Version.of(snapshot.stamps[path])
            if after.data == version.name:
                if version.modified >= since:
                    snapshot.holder.passing.add(version)
            elif (after.kind, version.name) in olds and snapshot.store.has(after.data):
                # It moved here, where nothing guards the link by which the store keeps it.
                with contextlib.suppress(StoreError):
                    snapshot.store.note_same(version.name, after.data)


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
    by_path: dict[str, Change], effects: Effects, snapshot: Snapshot, since: int, listed: Listings
) -> None:
    """Mark what undo must not remove, because it came from a place that undo cannot restore."""
    has_loss = bool(effects.partly_kept) or any(
        kind_of(before) == "uncovered"
        or (kind_of(before) == "generated" and path not in effects.inside)
        for path, before, _ in by_path.values()
    )
    if not has_loss:
        return

    @functools.cache
    def old_inodes() -> set[int]:
        return snapshot.lost_inodes.union(*(each.inodes for each in listed.values()))

    def is_older(path: str) -> bool:
        born = born_at(f"{snapshot.root}/{path}")
        stamp = snapshot.stamps[path]
        # A move across mounts makes a new file, and keeps only the time of its last write.
        if stamp.modified < since - TICK_NS:
            return True
        # A move keeps the inode. Linux soon reuses inodes, but it alone has a sure time of birth.
        if (born is None or os.name == "nt") and stamp.inode in old_inodes():
            return True
        return born is None or born < since

    restorable = None
    for path, before, after in list(by_path.values()):
        if not before and after and after.kind in ("file", "secret") and is_older(path):
            restorable = restorable or _restorable(by_path, snapshot)
            if after.data not in restorable:
                by_path[path] = Change(path, None, ONLY_COPY)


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
