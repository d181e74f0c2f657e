"""A snapshot as it is kept in the store: for recovery after a kill, and to speed up later runs."""

import json
from pathlib import Path

from workspace.entries import Entry
from workspace.snapshot import Snapshot
from workspace.store import Store


def save_manifest(snapshot: Snapshot, store: Store) -> str:
    rows = {
        path: [*entry, *snapshot.stamps[path], path in snapshot.racy]
        for path, entry in snapshot.entries.items()
    }
    return store.add(json.dumps(rows, separators=(",", ":")).encode(), durable=True)


def load_manifest(digest: str, root: Path, store: Store) -> Snapshot:
    snapshot = Snapshot(root, store)
    for path, row in json.loads(store.read(digest)).items():
        snapshot.entries[path], snapshot.stamps[path] = Entry(*row[:3]), tuple(row[3:8])
        if row[8]:
            snapshot.racy.add(path)
    return snapshot
