"""A run's gate: it asks the person where it must, and has each change recorded for undo."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runs.events import Changed, Events, Output
from runs.saved.recorder import Recorder
from runs.stop import Cancellation
from session.asking import Asker, Question
from workspace.errors import Denied, ToolError
from workspace.gate import Gate, Write
from workspace.paths import printable
from workspace.secrets.masking import Masker
from workspace.undo.describe import diff_of_contents


@dataclass
class Approval:
    mode: str  # auto, ask or read-only
    ask: Asker | None
    notice: Callable[[str], None]
    own_project: bool  # the workspace is not the sample calculator
    _unconfined: bool | None = None  # whether scripts may run so, once that is settled
    _any_unconfined_command: bool = False

    def require(self, question: str, diff: str = "") -> None:
        if self.mode != "ask":
            return
        if self.ask is None:
            self.notice(f"Denied, as --approve ask has no terminal to ask on: {question}")
            raise Denied("Denied: this needs approval, and there is no terminal to ask on")
        decision = self.ask(Question(question, diff))
        if not decision.allowed:
            raise Denied(f"The user denied this. {decision.reason}".strip())
        if decision.always:
            self.mode = "auto"

    def require_for_unconfined(self, command: str) -> None:
        """A shell line that cannot be confined is asked for in every mode."""
        if self._any_unconfined_command:
            self.require(f"Run {command}?")
            return
        if self.ask is None:
            self.notice(
                f"Not run, as commands cannot be confined here and there is no terminal to ask "
                f"on: {command}. --sandbox off runs them without asking."
            )
            raise ToolError("Commands cannot be confined here; the user can pass --sandbox off")
        decision = self.ask(
            Question(f"Run {command}? It cannot be confined, so it has all your rights.")
        )
        if not decision.allowed:
            raise Denied(f"The user denied this. {decision.reason}".strip())
        if decision.always:
            self._any_unconfined_command = self._unconfined = True

    def require_unconfined(self) -> None:
        if self._unconfined is None:
            warning = "Scripts cannot be confined: neither bubblewrap nor Landlock works here."
            if self.own_project and self.ask is None:
                self.notice(f"{warning} None will run unless you pass --sandbox off.")
                self._unconfined = False
            else:
                self.notice(f"{warning} They would run with all your rights.")
                question = "Run scripts unconfined?"
                self._unconfined = (
                    not (self.own_project and self.ask) or self.ask(Question(question)).allowed
                )
        if not self._unconfined:
            raise ToolError("Scripts cannot be confined here; the user can pass --sandbox off")


@dataclass
class Gatekeeper(Gate):
    root: Path
    approval: Approval
    recorder: Recorder
    events: Events
    masker: Masker
    cancellation: Cancellation
    _in_approved_call: bool = False
    _shown_output: str = ""

    def begin_call(self) -> None:
        self.has_acted = False

    def approve_write(self, write: Write) -> None:
        if self.approval.mode == "ask" and not self._in_approved_call:
            change = self._describe(write)
            self.approval.require(self.masker.mask(f"Write {printable(change.path)}?"), change.diff)

    def approve_host(self, host: str) -> Literal["once", "always", "no"]:
        if self.approval.ask is None:
            return "no"
        text = self.masker.mask(f"Let this command reach {host}?")
        decision = self.approval.ask(Question(text, takes_reason=False))
        return "no" if not decision.allowed else "always" if decision.always else "once"

    def approve_publish(self, ports: list[int]) -> bool:
        names = " and ".join(map(str, ports))
        text = f"A job listens on port {names}. Let your browser reach it?"
        ask = self.approval.ask
        return bool(ask and ask(Question(text, offers_always=False, takes_reason=False)).allowed)

    def approve_command(self, command: str, unconfined: bool = False) -> None:
        if unconfined:
            self.approval.require_for_unconfined(self.masker.mask(printable(command)))
        elif not self._in_approved_call:
            self.approval.require(self.masker.mask(f"Run {printable(command)}?"))

    def approve_unconfined(self) -> None:
        self.approval.require_unconfined()

    def warn(self, text: str) -> None:
        self.events.notice(text)

    def watch(self, last_output: Callable[[Masker], str]) -> None:
        self.cancellation.check()
        self.recorder.tell_of_other_runs(after_seconds=1)
        if (output := last_output(self.masker)) != self._shown_output:
            self._shown_output = output
            self.events.emit(Output(output))

    def links_for_undo(self, file: os.stat_result) -> int:
        return self.recorder.state.links_to(file)

    @contextlib.contextmanager
    def calling(self, description: str) -> Iterator[None]:
        self.approve_command(description)
        with self.running(seconds=None):
            was_in_call, self._in_approved_call = self._in_approved_call, True
            try:
                yield
            finally:
                self._in_approved_call = was_in_call

    @contextlib.contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        with self.recorder.writing(write):
            self.has_acted = True
            yield
        self.events.emit(self._describe(write))

    @contextlib.contextmanager
    def running(self, seconds: float | None) -> Iterator[None]:
        # Inside an approved call, the snapshots around that call cover this too.
        with contextlib.nullcontext() if self._in_approved_call else self.recorder.running(seconds):
            self.has_acted, self._shown_output = True, ""
            yield

    def _describe(self, write: Write) -> Changed:
        path = write.path.relative_to(self.root).as_posix()
        return Changed(path, diff_of_contents(path, write.old, write.new, self.masker))
