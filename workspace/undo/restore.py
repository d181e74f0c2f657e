"""Takes changes back, and leaves alone whatever someone else has changed since."""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from workspace.files.atomic import link_atomically, remove_leftovers, write_atomically
from workspace.undo.entries import Change, Entry, read_entry
from workspace.undo.store import Store, StoreError
from workspace.undo.unlocking import TO_READ, TO_WRITE, way_to


@dataclass
class Plan:
    steps: list[Change] = field(default_factory=list)  # from what is there to what should be
    left: dict[str, str] = field(default_factory=dict)  # path: why it stays as it is


def in_stages(change: Change) -> list[Change]:
    """A folder replaces a file in two steps. Both are recorded, as a kill can fall between them."""
    path, before, after = change
    if before and after and _is_folder(before) != _is_folder(after) and not change.is_uncovered:
        return [Change(path, before, None), Change(path, None, after)]
    return [change]


def plan_reversal(root: Path, changes: list[Change], store: Store) -> Plan:
    by_path = defaultdict(list)
    for change in changes:
        by_path[change.path].append(change)
    plan = Plan()
    for path, history in sorted(by_path.items()):
        current = None
        with way_to(root, path, TO_READ):
            if _is_reachable(root, path):
                current = read_entry(str(root / path), store, unlock=True, durable=True)
        original, target = history[0].before, current
        gap = next((s for c in history for s in c[1:] if s and s.kind == "uncovered"), None)
        if gap:
            if current or original:
                plan.left[path] = f"undo does not cover it ({gap.data})"
            continue
        if current == original:
            continue
        for change in reversed(history):
            if _same(target, change.after, removing=change.before is None):
                target = change.before
        if _same(target, original, removing=False):
            target = original
        if target != current:
            plan.steps.append(Change(path, current, target))
        if target != original:
            partly = "it was edited during the run, and goes back only to that edit"
            plan.left[path] = "it was changed since" if target == current else partly
    return plan


def apply(root: Path, plan: Plan, store: Store) -> list[Change]:
    """Carry the steps out, and return those that worked. The others are added to `plan.left`."""
    failed = {}
    phases = ((_remove, plan.steps[::-1]), (_create, plan.steps), (_set_mode, plan.steps[::-1]))
    for action, steps in phases:
        for step in steps:
            try:
                if step.path not in failed:
                    with way_to(root, step.path, TO_WRITE):
                        action(root, step, store)
            except StoreError as error:
                failed[step.path] = str(error)
            except OSError as error:
                occupied = action is _remove and _is_folder(step.before)
                failed[step.path] = "it holds other files" if occupied else str(error.strerror)
    plan.left.update(failed)
    return [step for step in plan.steps if step.path not in failed]


def sweep(root: Path, changes: list[Change]) -> None:
    for folder in {change.path.rpartition("/")[0] for change in changes}:
        if _is_reachable(root, f"{folder or '.'}/file"):
            with contextlib.suppress(OSError):
                remove_leftovers(root / folder)


def _remove(root: Path, step: Change, store: Store) -> None:
    if step.before and (not step.after or _is_folder(step.before) != _is_folder(step.after)):
        path = root / step.path
        if _is_folder(step.before):
            with way_to(root, f"{step.path}/", TO_WRITE):
                _remove_bytecode(path / "__pycache__")
            path.rmdir()
        else:
            path.unlink()


def _create(root: Path, step: Change, store: Store) -> None:
    path, entry = root / step.path, step.after
    if entry is None:
        return
    if not _is_reachable(root, step.path):
        raise StoreError("its folder is gone")
    if entry.kind == "link":
        link_atomically(path, entry.data)
    elif entry.kind == "folder":
        if not _is_folder(step.before):
            path.mkdir(entry.mode | TO_WRITE)
            path.chmod(entry.mode | TO_WRITE)
    elif step.before and step.before._replace(mode=entry.mode) == entry:
        path.chmod(entry.mode)
    else:
        write_atomically(path, store.blocks(entry.data), entry.mode, durable=bool(step.before))


def _set_mode(root: Path, step: Change, store: Store) -> None:
    if step.after and _is_folder(step.after):
        os.chmod(root / step.path, step.after.mode)


def _remove_bytecode(cache: Path) -> None:
    """Otherwise a new folder could not be removed once its code had been run."""
    if cache.is_dir() and not cache.is_symlink() and os.listdir(cache.parent) == [cache.name]:
        for compiled in cache.glob("*.pyc"):
            compiled.unlink()
        cache.rmdir()


def _same(one: Entry | None, other: Entry | None, removing: bool) -> bool:
    if one and other and _is_folder(one) and _is_folder(other):
        # An interrupted undo can leave a folder unlocked. A folder to be removed may have any mode.
        return removing or one.mode in (other.mode, other.mode | TO_WRITE)
    return one == other


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def _is_reachable(root: Path, path: str) -> bool:
    """Whether the path lies in a real folder of the workspace, with no link on the way."""
    folder = (root / path).parent
    real = Path(os.path.realpath(folder))
    return real == folder and real.is_relative_to(root) and os.path.isdir(folder)
