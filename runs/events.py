"""What happens in a run. The terminal, --json and the journal all listen to the same events."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, dataclass_transform

from runs.saved.store import StoreError
from runs.stop import Stop
from runs.tool_result import Kind, ToolResult
from workspace.secrets.masking import Masker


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


class Thought(Event):
    """A piece of the model's thinking. It is for a person's display alone."""

    type = "thought"
    text: str


class Replied(Event):
    type = "reply"
    text: str
    model: str
    prompt_tokens: int
    response_tokens: int


class Steered(Event):
    """A line that the person typed in mid-prompt has joined the messages."""

    type = "steer"
    text: str


class Call(Event):
    type = "call"
    name: str
    args: dict[str, Any]
    id: str | None
    kind: Kind = "other"


class Result(Event):
    type = "result"
    name: str
    response: dict[str, str]
    id: str | None
    failed: bool = False
    exit_code: int | None = None
    summary: str = ""
    output_lines: int | None = None

    @classmethod
    def of(
        cls, name: str, result: ToolResult, id: str | None = None, key: str = "result"
    ) -> "Result":
        facts = result.failed, result.exit_code, result.summary, result.output_lines
        return cls(name, {key: result.text}, id, *facts)

    @property
    def result(self) -> ToolResult:
        text = "\n".join(self.response.values())
        return ToolResult(text, self.failed, self.summary, self.exit_code, self.output_lines)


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
    by_model: bool = True  # False: the model wrote none, so `summary` only lists its calls


class Checking(Event):
    """The check has started. It is for a person's display alone."""

    type = "checking"
    command: str
    is_further: bool = False  # a run on a copy. No Checked need follow; command "" ends them


class Checked(Event):
    type = "check"
    command: str
    passed: bool
    output: str
    summary: str = ""  # such as "timed out"


class Notice(Event):
    type = "notice"
    text: str


class Report(Event):
    """The output of a command that needs no model."""

    type = "report"
    text: str
    data: dict[str, Any] = field(default_factory=dict)


_COUNTS = ("requests", "prompt_tokens", "response_tokens", "total_tokens", "cached_tokens")


class End(Event):
    type = "end"
    status: str
    answer: str | None = None
    error: str | None = None
    partial_answer: str | None = None
    output: Any = None  # the answer's value, with --output-schema
    run: str | None = None
    prompt: int | None = None  # its number in that run
    model: str | None = None
    usage: dict[str, Any] = field(
        default_factory=lambda: dict.fromkeys(_COUNTS, 0) | {"cost_usd": None}
    )
    changed_files: list[str] = field(default_factory=list)
    changed_tests: list[str] = field(default_factory=list)
    weakened_tests: list[str] = field(default_factory=list)
    skipped_tests: list[str] = field(default_factory=list)
    removed_tests: list[str] = field(default_factory=list)
    line_counts: dict[str, list[int]] = field(default_factory=dict)  # path: [added, removed]
    renamed: dict[str, str] = field(default_factory=dict)  # new path: old path
    git_applied: list[str] = field(default_factory=list)  # what reached the repository
    git_unapplied: list[str] = field(default_factory=list)  # what stays with the saved run
    warnings: list[str] = field(default_factory=list)  # such as what undo cannot take back
    # What confinement kept from commands: the "name" of each, and the "flag" that opens it.
    went_without: list[dict[str, str]] = field(default_factory=list)
    proved_by: list[str] = field(default_factory=list)  # tests that failed before the fix
    check_passed: bool | None = None  # None: no check was run
    seconds: float | None = None
    undo: str | None = None
    resume: str | None = None
    apply_git: str | None = None
    merge: str | None = None


def ending_for(failure: Exception | KeyboardInterrupt) -> End:
    """Every failure ends as one line, never as a traceback."""
    if isinstance(failure, KeyboardInterrupt):
        return End("interrupted", error="Interrupted.")
    if isinstance(failure, Stop) and failure.status == "needs_review":  # its answer is whole
        return End(failure.status, answer=failure.partial_answer or None, error=str(failure))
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
UNPUBLISHED = (Text, Thought, Steered, Output, Checking)

Listener = Callable[[Event], None]


class Events:
    """Masks each event and hands it to the listeners, so that none of them sees a secret."""

    def __init__(self, masker: Masker, *listeners: Listener) -> None:
        self.masker = masker
        self.listeners = listeners
        self._told: set[str] = set()

    def emit(self, event: Event) -> None:
        masked = type(event)(**self.masker.mask_all(vars(event)))
        for listener in self.listeners:
            listener(masked)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))

    def notice_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.notice(text)
