"""Writes a run's journal: JSON Lines, only ever appended to. docs/format.md has the format."""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

from runs.events import Checked, Compacted, End, Event
from runs.saved.migrate import FORMAT, mark_as_continued
from runs.saved.state_folder import StateFolder, lock, unwritable
from runs.stop import Stop
from workspace.files.atomic import open_private, write_atomically


class Journal:
    """Holds the run's lock while it is open, so a run has one writer."""

    def __init__(self, state: StateFolder, path: Path) -> None:
        self.path = path
        self.run = path.stem
        with state.locked():
            self._file = open(path, "a+b", buffering=0, opener=open_private)  # noqa: SIM115
            if not lock(self._file):
                self._file.close()
                raise Stop(f"run {self.run} is still going in another process. Let it end first.")
        self._is_whole = False  # our latest line was written to its end

    @classmethod
    def create(cls, state: StateFolder, **details: Any) -> "Journal":
        run = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        path = state.runs / f"{run}.jsonl"
        header = {"type": "header", "format": FORMAT, "run": run, "workspace": str(state.root)}
        with state.locked():
            state.note_workspace()
            write_atomically(path, [_line(header | details)], 0o600, durable=False)
        return cls(state, path)

    def append(self, kind: str, /, durable: bool = False, **fields: Any) -> None:
        line = memoryview(_line({"type": kind, **fields}))
        try:
            if not self._is_whole:
                self._drop_torn_line()
                mark_as_continued(self.path)
            self._is_whole = False
            while line:
                line = line[self._file.write(line) :]
            self._is_whole = True
            if durable:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise unwritable(f"{self.path}: {error.strerror}") from None

    def beat(self) -> None:
        """Renew the file's time. After a kill, that time tells when we were last alive."""
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def close(self) -> None:
        self._file.close()

    def _drop_torn_line(self) -> None:
        self._file.seek(-1, os.SEEK_END)
        if self._file.read(1) != b"\n":
            self._file.truncate(self.path.read_bytes().rfind(b"\n") + 1)


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record | {"time": time.time()}, separators=(",", ":")).encode() + b"\n"


def save_event(journal: Journal, event: Event) -> None:
    """The listener that saves a run's events. The transcript saves its messages itself."""
    if isinstance(event, Checked | Compacted):
        journal.append(event.type, **vars(event))
    elif isinstance(event, End):
        kept = ("status", "error", "model", "usage", "changed_files")
        journal.append(event.type, **{name: getattr(event, name) for name in kept})
