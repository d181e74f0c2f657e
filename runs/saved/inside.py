"""The changes inside generated folders. They are many, so the store has them, not the journal."""

import json
from collections.abc import Collection, Iterable

from runs.saved.effects import Effects, Inside
from runs.saved.entries import Change, change_from, folders_above
from runs.saved.store import Store, StoreError
from runs.stop import Stop


def save_inside(store: Store, changes: Iterable[Change]) -> str:
    return store.add(json.dumps(list(changes), separators=(",", ":")).encode(), durable=True)


def split_off_inside(
    store: Store, changes: list[Change], effects: Effects
) -> tuple[list[Change], Inside]:
    """The changes for the journal, and the names under which the others were saved."""
    outside: list[Change] = []
    by_folder: dict[str, list[Change]] = {}
    for change in changes:
        folder = generated_folder_of(change.path, effects)
        (by_folder.setdefault(folder, []) if folder else outside).append(change)
    return outside, {folder: [save_inside(store, each)] for folder, each in by_folder.items()}


def generated_folder_of(path: str, effects: Effects) -> str | None:
    """None also for a file that a tool wrote there, which counts as a source."""
    if not effects.inside or path in effects.written:
        return None
    return next((each for each in (path, *folders_above(path)) if each in effects.inside), None)


def every_change(effects: Effects, store: Store, named: Collection[str] = ()) -> list[Change]:
    """In order, file by file. Of the changes that may be someone else's, only those `named`."""
    history = []
    for part in effects.parts or [effects]:
        names = (name for names in part.inside.values() for name in names)
        inside = [change for name in names for change in _load(store, name)]
        doubtful = [*part.unclaimed, *part.shared]
        # Where a file takes a folder's place, or a folder a file's, the removal comes first.
        history += [change for change in inside if change.after is None]
        history += [c for c in part.changes if not (c.is_generated and c.path in part.inside)]
        history += [c for c in doubtful if c.path in named and not c.is_generated]
        history += [change for change in inside if change.after]
    return history


def _load(store: Store, name: str) -> list[Change]:
    try:
        return [change_from(*row) for row in json.loads(store.read(name))]
    except (StoreError, ValueError, TypeError) as damage:
        raise Stop(f"cannot tell what changed in generated folders: {damage}.") from None
