"""What a turn and its tools are handed. With the defaults, they are the plain agent."""

from dataclasses import dataclass, field
from functools import partial

from google.genai import types

import config
from runs.events import Call, Events, Result
from runs.limits import Budget, Repeats
from runs.printing import print_trace
from runs.seen import Seen
from runs.window import Window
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
    window: Window = field(default_factory=Window)
    _in_call: bool = False
    _changes_before_call: int = 0

    def begin_call(self, call: types.FunctionCall) -> None:
        self._in_call, self._changes_before_call = True, len(self.changes)
        self.gate.begin_call()
        self.events.emit(Call(call.name or "", call.args or {}, call.id))

    def end_call(self, call: types.FunctionCall, key: str, text: str) -> dict[str, str]:
        """Return the response for the model, with a warning if it is repeating itself."""
        name, changes = call.name or "", self.changes[self._changes_before_call :]
        text += self.repeats.note(name, call.args or {}, text, changes)
        response = {key: self.masker.mask(text).encode(errors="backslashreplace").decode()}
        self.events.emit(Result(name, response, call.id))
        self._in_call = False
        return response

    def abandon_call(self) -> bool:
        """After an interruption: whether a call was under way, and may have changed something."""
        was_in_call, self._in_call = self._in_call, False
        return was_in_call and self.gate.has_acted

    def check_limits(self) -> None:
        """Raise Stop if the model is going round in circles, or the time is up."""
        self.repeats.check()
        self.budget.check_time()


def plain_run(verbose: bool = False) -> Run:
    """For a function of the module API that is called by itself."""
    masker = Masker()
    return Run(masker, Events(masker, partial(print_trace, verbose=verbose)))
