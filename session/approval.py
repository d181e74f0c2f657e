"""A run's gate: it asks the person where it must, and has each change recorded for undo."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from runs.asking import Asker, Question
from runs.events import Changed, Events, Output
from runs.stop import Cancellation
from session.allowed import Allowed
from session.command_kinds import kind_of
from undo.describe import diff_of_contents
from undo.recorder import Recorder
from workspace.errors import Denied, ToolError
from workspace.file_rules import NO_RULES, Effect, FileRules
from workspace.gate import Access, Gate, Ruling, Write
from workspace.secrets.masking import Masker
from workspace.wording import printable

_EDITS = "all edits"


@dataclass
class Approval:
    mode: str  # auto, ask or read-only
    ask: Asker | None
    notice: Callable[[str], None]
    own_project: bool  # the workspace is not the sample calculator
    always: set[str] = field(default_factory=set)  # the kinds of request that need no question
    ruling: Ruling | None = None  # on the current call
    _any_unconfined_command: bool = False

    def require(self, question: str, kind: str, diff: str = "") -> None:
        """The answer "always" covers all later requests of this `kind`."""
        if self.ruling and self.ruling.must_ask:
            self.insist(question, self.ruling.reason, diff)
        if self.ruling or self.mode != "ask" or kind in self.always:
            return
        if self.ask is None:
            self.notice(f"Denied, as --approve ask has no terminal to ask on: {question}")
            raise Denied("Denied: this needs approval, and there is no terminal to ask on")
        shown = kind if kind.endswith(" ...") or kind == _EDITS else "this very line"
        decision = self.ask(Question(question, diff, always_for=shown))
        if not decision.allowed:
            raise Denied(f"The user denied this. {decision.reason}".strip())
        if decision.always:
            self.always.add(kind)

    def insist(self, question: str, reason: str, diff: str = "") -> None:
        """Ask in any mode, and each time."""
        if self.ask is None:
            self.notice(f"Denied, as there is no terminal to ask on: {question} {reason}")
            raise Denied(f"Denied: there is no terminal to ask the user on. {reason}")
        decision = self.ask(Question(f"{reason} {question}", diff, offers_always=False))
        if not decision.allowed:
            raise Denied(f"The user denied this. {decision.reason}".strip())

    def require_for_unconfined(self, command: str, kind: str) -> None:
        """A command that cannot be confined is asked for in every mode."""
        if self._any_unconfined_command:
            self.require(f"Run {command}?", kind)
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
            self._any_unconfined_command = True


@dataclass
class Gatekeeper(Gate):
    root: Path
    approval: Approval
    recorder: Recorder
    events: Events
    masker: Masker
    cancellation: Cancellation
    allowed: Allowed
    # Hands what is open now to the commands. Given True, it first ends those that are running.
    use_allowed: Callable[[bool], None]
    asks_for_access: bool  # only a person on a terminal is asked
    file_rules: FileRules = NO_RULES
    _in_approved_call: bool = False
    _shown_output: str = ""

    def begin_call(self) -> None:
        self.has_acted = False

    @contextlib.contextmanager
    def under(self, ruling: Ruling | None) -> Iterator[None]:
        outer = self.approval.ruling
        self.approval.ruling = ruling
        try:
            yield
        finally:
            self.approval.ruling = outer

    def approve_reading(self, description: str) -> None:
        if (ruling := self.approval.ruling) and ruling.must_ask:
            self.approval.insist(f"Run {printable(description)}?", ruling.reason)

    def approve_write(self, write: Write) -> None:
        rule = self.file_rules.matcher(self.root, "ask before editing").rule_over(write.path)
        may_ask = self.approval.mode == "ask" or self.approval.ruling
        if not (rule or (may_ask and not self._in_approved_call)):
            return
        change = self._describe(write)
        question = f"Write {printable(change.path)}?"
        if rule:
            reason = f"The rule {printable(rule.label)} asks first."
            self.approval.insist(question, reason, change.diff)
        else:
            self.approval.require(question, _EDITS, change.diff)

    def approve_host(self, host: str) -> Literal["once", "always", "no"]:
        access = Access("host", host)
        if self.approval.ask is None or access in self.allowed.refused:
            return "no"
        text = self.masker.mask(f"Let this command reach {host}?")
        decision = self.approval.ask(Question(text, takes_reason=False, offers_keeping=True))
        self.allowed.note([access], decision)
        if not decision.allowed:
            return "no"
        return "always" if decision.always or decision.is_kept else "once"

    def approve_accesses(self, accesses: Sequence[Access], is_setup: bool = False) -> list[Access]:
        ask = self.approval.ask if self.asks_for_access else None
        accesses = [access for access in accesses if not self._is_denied(access)]
        opened = self.allowed.ask_for(accesses, ask, is_setup) if ask else []
        if opened:
            self.use_allowed(False)
        return opened

    def approve_publish(self, ports: list[int]) -> bool:
        accesses = [Access("publish", str(port)) for port in ports]
        if self.approval.ask is None or all(each in self.allowed.refused for each in accesses):
            return False
        if all(each in self.allowed.lasting for each in accesses):
            return True
        names = " and ".join(map(str, ports))
        text = f"A job listens on port {names}. Let your browser reach it?"
        question = Question(text, offers_always=False, takes_reason=False, offers_keeping=True)
        decision = self.approval.ask(question)
        self.allowed.note(accesses, decision)
        return decision.allowed

    def approve_second_run(self, command: str) -> bool:
        if self.approval.ask is None:
            return False
        text = (
            f"The sandbox may have broken {printable(command)}. Run it again unconfined, "
            "with all your rights and your secret files?"
        )
        return self.approval.ask(Question(text, offers_always=False, takes_reason=False)).allowed

    def approve_command(self, command: str, unconfined: bool = False) -> None:
        if unconfined:
            self.approval.require_for_unconfined(printable(command), kind_of(command))
        elif not self._in_approved_call:
            self.approval.require(f"Run {printable(command)}?", kind_of(command))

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
        if not self._in_approved_call:
            kind = f"{description.partition('(')[0]} ..."
            self.approval.require(f"Run {printable(description)}?", kind)
        with self.running(seconds=None):
            was_in_call = self._in_approved_call
            self._in_approved_call = True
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
            self.has_acted = True
            self._shown_output = ""
            yield

    def _is_denied(self, access: Access) -> bool:
        """A deny rule is the person's answer already."""
        if access.kind not in ("read", "write"):
            return False
        effects: list[Effect] = ["deny reading"]
        if access.kind == "write":
            effects.append("deny editing")
        matcher = self.file_rules.matcher(self.root, *effects)
        return matcher.rule_over(Path(access.name)) is not None

    def _describe(self, write: Write) -> Changed:
        path = write.path.relative_to(self.root).as_posix()
        return Changed(path, diff_of_contents(path, write.old, write.new, self.masker))
