"""A snapshot as JSON, for recovery after a kill and to speed up later runs."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runs.saved.entries import Entry
from runs.saved.store import Store
from undo.snapshot import Snapshot
from workspace.files.stamps import Stamp

Rows = dict[str, list[Any] | None]


def rows_of(snapshot: Snapshot, paths: Iterable[str]) -> Rows:
    """None stands for a path that is gone."""
    rows: Rows = {}
    for path in paths:
        entry = snapshot.entries.get(path)
        rows[path] = [*entry, *snapshot.stamps[path], path in snapshot.racy] if entry else None
    return rows


def apply_rows(snapshot: Snapshot, rows: Rows) -> None:
    for path, row in rows.items():
        if row:
            snapshot.entries[path] = Entry(*row[:3])
            snapshot.stamps[path] = Stamp(*row[3:8])
            if row[8:] != [False]:
                snapshot.racy.add(path)
        elif snapshot.entries.pop(path, None):
            del snapshot.stamps[path]


def save_manifest(snapshot: Snapshot, store: Store) -> str:
    rows = rows_of(snapshot, snapshot.entries)
    return store.add(json.dumps(rows, separators=(",", ":")).encode(), durable=True)


def load_manifest(digest: str, root: Path, store: Store) -> Snapshot:
    snapshot = Snapshot(root, store)
    apply_rows(snapshot, json.loads(store.read(digest)))
    return snapshot
