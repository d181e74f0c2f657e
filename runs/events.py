"""What happens in a run. The terminal, --json and the journal all listen to the same events."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from workspace.masking import Masker


class Event:
    type: ClassVar[str]


@dataclass
class Start(Event):
    type = "start"
    prompt: str | None  # None: a resumed run goes on from where it stopped
    run: str
    workspace: str
    model: str
    tools: str


@dataclass
class Turn(Event):
    type = "turn"
    number: int


@dataclass
class Text(Event):
    """A piece of a reply that is still arriving, and may yet break off."""

    type = "text"
    text: str


@dataclass
class Replied(Event):
    type = "reply"
    text: str
    model: str
    prompt_tokens: int
    response_tokens: int


@dataclass
class Message(Event):
    """A user's or a model's turn joined the history. It is for the journal alone."""

    type = "message"
    content: dict[str, Any]


@dataclass
class Call(Event):
    type = "call"
    name: str
    args: dict[str, Any]
    id: str | None


@dataclass
class Result(Event):
    type = "result"
    name: str
    response: dict[str, str]
    id: str | None


@dataclass
class Changed(Event):
    type = "change"
    path: str
    diff: str


@dataclass
class Checked(Event):
    type = "check"
    command: str
    passed: bool
    output: str


@dataclass
class Notice(Event):
    type = "notice"
    text: str


@dataclass
class Report(Event):
    """The output of a command that needs no model."""

    type = "report"
    text: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass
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
    undo: str | None = None
    resume: str | None = None


Listener = Callable[[Event], None]


class Events:
    """The one sink. No listener ever sees a secret."""

    def __init__(self, masker: Masker, *listeners: Listener) -> None:
        self._masker = masker
        self._listeners = listeners

    def emit(self, event: Event) -> None:
        masked = replace(event, **self._masker.mask_all(vars(event)))  # type: ignore[type-var]
        for listener in self._listeners:
            listener(masked)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))
