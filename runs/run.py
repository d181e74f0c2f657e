"""What a turn and its tools are handed. With the defaults, they are the plain agent."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from google.genai import types

import config
from runs.events import Call, Events, Result
from runs.instructions.agents_md import Instructions
from runs.instructions.skills import Skills
from runs.limits import Budget, Repeats
from runs.printing import print_trace
from runs.seen import Seen
from runs.window import Window
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.paths import list_names, resolve, root_of
from workspace.sandbox.commands import Commands
from workspace.secrets.masking import Masker
from workspace.undo.entries import Change


class ServerTool(NamedTuple):
    """A tool of an MCP server."""

    schema: types.FunctionDeclaration
    call: Callable[[Mapping[str, Any]], str]  # is given the model's arguments as they are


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
    skills: Skills = field(default_factory=Skills)
    server_tools: dict[str, ServerTool] = field(default_factory=dict)
    _in_call: bool = False
    _changes_before_call: int = 0
    _told: set[str] = field(default_factory=set)

    @cached_property
    def instructions(self) -> Instructions:
        return Instructions(root_of(self.working_directory), self.masker, self.tell_once)

    def begin_call(self, call: types.FunctionCall) -> None:
        self._in_call, self._changes_before_call = True, len(self.changes)
        self.gate.begin_call()
        self.events.emit(Call(call.name or "", call.args or {}, call.id))

    def end_call(self, call: types.FunctionCall, key: str, text: str) -> dict[str, str]:
        """Return the response for the model, with a warning if it is repeating itself."""
        name, changes = call.name or "", self.changes[self._changes_before_call :]
        text += self.repeats.note(name, call.args or {}, text, changes)
        for argument in ("file_path", "directory", "path"):
            with contextlib.suppress(ToolError, OSError, UnicodeError):
                if self.tools == "full" and isinstance(
                    path := (call.args or {}).get(argument), str
                ):
                    text += self.instructions_for(resolve(self.working_directory, path, "read"))
        response = {key: self.mask_for_model(text).encode(errors="backslashreplace").decode()}
        self.events.emit(Result(name, response, call.id))
        self._in_call = False
        return response

    def instructions_for(self, path: Path) -> str:
        """Those of the folders down to `path` that the model has not been given yet."""
        if self.tools != "full":
            return ""
        blocks = list(self.instructions.on_the_way_to(path, self.window.limit))
        self.window.pinned += blocks
        return "".join(blocks)

    def mask_for_model(self, text: str) -> str:
        """Mask the text, and tell the person of each secret the first time that it is held back."""
        masked = self.masker.mask(text)
        if names := [name for name in self.masker.names_in(masked) if name not in self._told]:
            self._told.update(names)
            self.events.notice(f"Masked, so the model does not see it: {list_names(names)}.")
        return masked

    def tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.events.notice(text)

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
