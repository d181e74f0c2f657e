"""Works out how to take changes back, and keeps whatever that would remove or overwrite."""

import contextlib
import os
import stat
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import config
from runs.saved.entries import (
    FROM_GENERATED,
    ONLY_COPY,
    TOO_LARGE,
    Change,
    Entry,
    folders_above,
    kind_of,
    permissions,
    read_entry,
    why_uncovered,
)
from runs.saved.store import FOLDER, PLAIN, Store, StoreError, link_name
from undo.unlocking import TO_READ, TO_WRITE, OpenFolders
from workspace.files.stamps import Stamp, is_racy, stamp_of
from workspace.generated import fingerprint
from workspace.links import mode_of

CHANGED_SINCE = "it was changed since"
_PARTLY = "it was edited during the run, and goes back only to that edit"
NO_ROOM = "the state folder has no room to keep it"
_MOVED_IN = (ONLY_COPY, FROM_GENERATED)


@dataclass
class Plan:
    steps: list[Change] = field(default_factory=list)  # from what is there to what should be
    left: dict[str, str] = field(default_factory=dict)  # path: why it stays as it is
    stamps: dict[str, Stamp] = field(default_factory=dict)  # those that would show a new change


def plan_reversal(root: Path, changes: list[Change], store: Store) -> Plan:
    by_path = defaultdict(list)
    for path, before, after in changes:
        by_path[path].append(Change(path, _resolved(before, store), _resolved(after, store)))
    plan = Plan()
    case_twins = _case_twins(root, by_path)
    with OpenFolders(root, TO_READ) as opened:
        for path, history in sorted(by_path.items()):
            current = None
            is_hidden = case_twins and not case_twins.isdisjoint([path, *folders_above(path)])
            if not is_hidden and opened.reaches(path):
                expected = [side for change in history for side in change[1:] if side]
                current = look(root, path, expected, store, plan.stamps)
            target, reason = _way_back(current, history, store)
            if target != current:
                plan.steps.append(Change(path, current, target))
            if reason:
                plan.left[path] = reason
        _keep_what_would_be_lost(root, plan, store)
    return plan


def look(
    root: Path, path: str, expected: Collection[Entry], store: Store, stamps: dict[str, Stamp]
) -> Entry | None:
    """What stands at a path, named as the `expected` entries are. Nothing is stored."""
    now = time.time_ns()
    try:
        status = os.lstat(f"{root}/{path}")
    except OSError:
        return None
    if (
        stat.S_ISDIR(mode_of(status))
        and any(each.kind == "generated" for each in expected)
        and not any(each.kind == "folder" for each in expected)
    ):
        return Entry("generated", 0, fingerprint(root, path))
    if not is_racy(stamp_of(status), now):
        stamps[path] = stamp_of(status)
    name = link_name(status)
    files = [each for each in expected if each.kind in ("file", "secret")]
    if known := next((each for each in files if each.data == name), None):
        return known._replace(mode=permissions(status.st_mode))
    # A large file is read only if it may equal a copy.
    by_link = status.st_size > config.MAX_UNDO_FILE_BYTES and not any(
        store.has(each.data) and not store.link_to(each.data) for each in files
    )
    may_be_secret = not files or any(each.kind == "secret" for each in files)
    dry = Store(store.folder, dry=True)
    return read_entry(root, path, dry, by_link, unlock=True, may_be_secret=may_be_secret)


def _resolved(entry: Entry | None, store: Store) -> Entry | None:
    if entry and entry.kind in ("file", "secret"):
        return entry._replace(data=store.resolved(entry.data))
    return entry


def _way_back(
    current: Entry | None, history: list[Change], store: Store
) -> tuple[Entry | None, str]:
    """How far back a path can go, and the reason if that is not all the way."""
    original = history[0].before
    gap = next((s for change in history for s in change[1:] if s and s.kind == "uncovered"), None)
    uncovered = f"undo does not cover it ({why_uncovered(history[0].path, gap)})" if gap else ""
    if kind_of(original) == "uncovered" or (uncovered and kind_of(current) == "uncovered"):
        return current, uncovered
    # If the last change led back to the original, it may have wiped out a save of the person's.
    if current == original and gap not in _MOVED_IN and (gap or current != history[-1].after):
        return current, ""
    if original and original.kind == "generated" and not store.find(original.data + FOLDER):
        return current, "generated folders are not copied"
    reached = target = current
    for change in reversed(history):
        # A state that was not kept is passed over: the state before it is what matters.
        is_gap = kind_of(reached) == "uncovered" and change.after not in _MOVED_IN
        if is_gap or _same(reached, change.after, store, removing=change.before is None):
            reached = change.before
            if reached == original or kind_of(reached) not in ("uncovered", "generated"):
                target = reached
    if _same(target, original, store, removing=False):
        return (original if kind_of(original) == "folder" else target), ""
    return target, uncovered or (CHANGED_SINCE if target == current else _PARTLY)


def _same(one: Entry | None, other: Entry | None, store: Store, removing: bool) -> bool:
    if one is None or other is None or one == other:
        return one == other
    if one.kind == other.kind == "folder":
        # An interrupted undo can leave a folder unlocked. A folder to be removed may have any mode.
        return removing or one.mode in (other.mode, other.mode | TO_WRITE)
    # A file that is named by its stamp has another name once it is read, or restored from a copy.
    if one[:2] == other[:2] and one.kind == "file":
        return _content_name(one, store) == _content_name(other, store)
    return False


def _content_name(entry: Entry, store: Store) -> str:
    with contextlib.suppress(OSError):
        if link := store.link_to(entry.data):
            return Store(store.folder, dry=True).add_file(link)
    return entry.data


def _keep_what_would_be_lost(root: Path, plan: Plan, store: Store) -> None:
    """A file that cannot be kept is not touched."""
    at_risk = {
        path: before
        for path, before, after in plan.steps
        if before
        and before.kind in ("file", "secret")
        and not (after and after.data == before.data)
    }
    try:
        with store.batch(len(at_risk), durable=True):
            kept = {path: _keep(root, path, entry, store) for path, entry in at_risk.items()}
    except StoreError:  # a link needs no room
        kept = {path: _link(root, path, entry, store) for path, entry in at_risk.items()}
    steps = []
    for step in plan.steps:
        entry = kept.get(step.path, step.before)
        if isinstance(entry, str):
            plan.left[step.path] = entry
        else:
            steps.append(step._replace(before=entry))
    plan.steps = steps


def _keep(root: Path, path: str, entry: Entry, store: Store) -> Entry | str:
    """The entry as it was kept, or why it was not."""
    try:
        by_link = link_name(os.lstat(f"{root}/{path}")) == entry.data
    except OSError:
        return CHANGED_SINCE
    if not by_link and store.find(entry.data + PLAIN):
        return entry
    read = partial(read_entry, root, path, store, may_be_secret=entry.kind == "secret")
    kept = read(by_link, unlock=True, durable=True)
    if by_link and kept == TOO_LARGE:  # the store is on another file system
        kept = read(unlock=True, durable=True)
        if kept and kept.kind == entry.kind:
            store.note_same(entry.data, kept.data)
            return kept
    return entry if kept == entry else NO_ROOM if kind_of(kept) == "uncovered" else CHANGED_SINCE


def _link(root: Path, path: str, entry: Entry, store: Store) -> Entry | str:
    if store.has(entry.data):
        return entry
    if look(root, path, [entry], store, {}) != entry:
        return CHANGED_SINCE
    kept = read_entry(root, path, store, by_link=True, may_be_secret=entry.kind == "secret")
    return kept if kept and kept.kind == entry.kind else NO_ROOM


def _case_twins(root: Path, paths: Collection[str]) -> set[str]:
    """Those paths that exist only as a twin. Where case is ignored, `A` opens the file `a`."""
    folded = {path: unicodedata.normalize("NFC", path).casefold() for path in paths}
    counts = Counter(folded.values())
    listings: dict[str, set[str]] = {}
    missing = set()
    for path in (path for path in paths if counts[folded[path]] > 1):
        folder, _, name = path.rpartition("/")
        try:
            if folder not in listings:
                listings[folder] = set(os.listdir(root / folder))
        except OSError:
            continue
        if name not in listings[folder]:
            missing.add(path)
    return missing
