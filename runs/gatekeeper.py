"""A run's gate: approval first, then a record for undo."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runs.approval import Approval
from runs.events import Changed, Events
from runs.recorder import Recorder
from workspace.describe import diff_of_contents
from workspace.gate import Gate, Write
from workspace.masking import Masker
from workspace.paths import printable


@dataclass
class Gatekeeper(Gate):
    root: Path
    approval: Approval
    recorder: Recorder
    events: Events
    masker: Masker

    def approve_write(self, write: Write) -> None:
        if self.approval.mode == "ask":
            change = self._describe(write)
            self.approval.require(self.masker.mask(f"Write {printable(change.path)}?"), change.diff)

    def approve_command(self, command: str) -> None:
        self.approval.require(self.masker.mask(f"Run {printable(command)}?"))

    def approve_unconfined(self) -> None:
        self.approval.require_unconfined()

    def warn(self, text: str) -> None:
        self.events.notice(text)

    @contextlib.contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        with self.recorder.writing(write):
            yield
        self.events.emit(self._describe(write))

    def running(self, seconds: float | None) -> contextlib.AbstractContextManager[None]:
        return self.recorder.running(seconds)

    def _describe(self, write: Write) -> Changed:
        path = write.path.relative_to(self.root).as_posix()
        return Changed(path, diff_of_contents(path, write.old, write.new, self.masker))
