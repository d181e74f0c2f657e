"""What happens in a run. The terminal, --json and the journal all listen to the same events."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, dataclass_transform

from runs.stop import Stop
from workspace.secrets.masking import Masker
from workspace.undo.store import StoreError


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Event:
    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)  # generating those two would slow start-up


class Start(Event):
    type = "start"
    prompt: str | None  # None: a resumed run goes on from where it stopped
    run: str
    workspace: str
    model: str
    tools: str


class Turn(Event):
    type = "turn"
    number: int


class Text(Event):
    """A piece of a reply that is still arriving, and may yet break off."""

    type = "text"
    text: str


class Replied(Event):
    type = "reply"
    text: str
    model: str
    prompt_tokens: int
    response_tokens: int


class Message(Event):
    """A user's or a model's turn joined the history. It is for the journal alone."""

    type = "message"
    content: dict[str, Any]


class Call(Event):
    type = "call"
    name: str
    args: dict[str, Any]
    id: str | None


class Result(Event):
    type = "result"
    name: str
    response: dict[str, str]
    id: str | None

    @property
    def text(self) -> str:
        return "\n".join(self.response.values())


class Changed(Event):
    type = "change"
    path: str
    diff: str


class Output(Event):
    """The last of what a running command has printed. It is for a person's display alone."""

    type = "output"
    text: str


class Compacted(Event):
    """From now on, requests carry this summary in place of the first `messages` messages."""

    type = "compact"
    summary: str
    messages: int


class Checking(Event):
    """The check has started. It is for a person's display alone."""

    type = "checking"
    command: str


class Checked(Event):
    type = "check"
    command: str
    passed: bool
    output: str


class Notice(Event):
    type = "notice"
    text: str


class Report(Event):
    """The output of a command that needs no model."""

    type = "report"
    text: str
    data: dict[str, Any] = field(default_factory=dict)


class End(Event):
    type = "end"
    status: str
    answer: str | None = None
    error: str | None = None
    partial_answer: str | None = None
    run: str | None = None
    model: str | None = None
    usage: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(
            ("requests", "prompt_tokens", "response_tokens", "total_tokens"), 0
        )
    )
    changed_files: list[str] = field(default_factory=list)
    changed_tests: list[str] = field(default_factory=list)
    line_counts: dict[str, list[int]] = field(default_factory=dict)  # path: [added, removed]
    renamed: dict[str, str] = field(default_factory=dict)  # new path: old path
    warnings: list[str] = field(default_factory=list)  # such as what undo cannot take back
    check_passed: bool | None = None  # None: no check was run
    seconds: float | None = None
    undo: str | None = None
    resume: str | None = None


def ending_for(failure: Exception | KeyboardInterrupt) -> End:
    """Every failure ends as one line, never as a traceback."""
    if isinstance(failure, KeyboardInterrupt):
        return End("interrupted", error="Interrupted.")
    if isinstance(failure, Stop):
        return End(
            failure.status, error=str(failure), partial_answer=failure.partial_answer or None
        )
    if isinstance(failure, StoreError):
        return End("error", error=f"{failure}. Check the state folder, or set CORRAL_HOME.")
    if isinstance(failure, OSError):
        place = f": {failure.filename}" if failure.filename else ""
        return End("error", error=f"{failure.strerror or failure}{place}. Mend that and try again.")
    if os.environ.get("CORRAL_TRACEBACK"):
        raise failure
    bug = f"{type(failure).__name__}: {' '.join(str(failure).split())}"
    return End("error", error=f"a bug in Corral ({bug}). Set CORRAL_TRACEBACK=1 to see where.")


# --json leaves these out.
UNPUBLISHED = (Text, Message, Output, Checking)

Listener = Callable[[Event], None]


class Events:
    """Masks each event and hands it to the listeners, so that none of them sees a secret."""

    def __init__(self, masker: Masker, *listeners: Listener) -> None:
        self._masker = masker
        self._listeners = listeners

    def emit(self, event: Event) -> None:
        masked = type(event)(**self._masker.mask_all(vars(event)))
        for listener in self._listeners:
            listener(masked)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))
