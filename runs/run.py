"""What a turn and its tools are handed. With the defaults, they are the plain agent."""

from dataclasses import dataclass, field
from functools import partial

from google.genai import types

import config
from runs.events import Call, Events, Result
from runs.limits import Budget, Repeats
from runs.printing import print_trace
from runs.seen import Seen
from workspace.gate import Gate
from workspace.sandbox.commands import Commands
from workspace.secrets.masking import Masker
from workspace.undo.entries import Change


@dataclass
class Run:
    masker: Masker
    events: Events
    working_directory: str = field(default_factory=lambda: config.WORKING_DIR)
    tools: str = "classic"
    read_only: bool = False
    briefing: str = ""  # follows the tool set's system prompt
    stream: bool = False
    gate: Gate = field(default_factory=Gate)
    scripts: Commands = field(default_factory=Commands)
    budget: Budget = field(default_factory=Budget)
    repeats: Repeats = field(default_factory=Repeats)
    changes: list[Change] = field(default_factory=list)  # of the current prompt
    seen: Seen = field(default_factory=lambda: Seen(enforced=False))
    # What is sent in place of a tool result that does not fit, by (message, part) in the history.
    shortened: dict[tuple[int, int], str] = field(default_factory=dict)
    _changes_before_call: int = 0

    def begin_call(self, call: types.FunctionCall) -> None:
        self._changes_before_call = len(self.changes)
        self.events.emit(Call(call.name or "", call.args or {}, call.id))

    def end_call(self, call: types.FunctionCall, key: str, text: str) -> dict[str, str]:
        """Return the response for the model, with a warning if it is repeating itself."""
        name, changes = call.name or "", self.changes[self._changes_before_call :]
        text += self.repeats.note(name, call.args or {}, text, changes)
        response = {key: self.masker.mask(text).encode(errors="backslashreplace").decode()}
        self.events.emit(Result(name, response, call.id))
        return response

    def check_limits(self) -> None:
        """Raise Stop if the model is going round in circles, or the time is up."""
        self.repeats.check()
        self.budget.check_time()


def plain_run(verbose: bool = False) -> Run:
    """For a function of the module API that is called by itself."""
    masker = Masker()
    return Run(masker, Events(masker, partial(print_trace, verbose=verbose)))
