"""What a turn and its tools are handed. With the defaults, they are the plain agent."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from google.genai import types

import config
from runs.events import Call, Events
from runs.instructions.agents_md import Instructions
from runs.instructions.skills import Skills
from runs.limits import Budget
from runs.printing import print_trace
from runs.saved.entries import Change
from runs.seen import Seen
from runs.tool_result import Kind, ToolResult
from runs.tool_set_traits import TRAITS, Traits
from runs.transcript import Saver, Transcript
from runs.window import Window
from sandbox.commands import Commands
from workspace.errors import Closed, ToolError
from workspace.gate import Access, Gate
from workspace.paths import list_names, resolve, resolve_to_read, root_of
from workspace.secrets.masking import Masker


class ServerTool(NamedTuple):
    """A tool of an MCP server."""

    schema: types.FunctionDeclaration
    call: Callable[[Mapping[str, Any]], ToolResult]  # is given the model's arguments unchecked


@dataclass
class Run:
    masker: Masker
    events: Events
    working_directory: str = field(default_factory=lambda: config.WORKING_DIR)
    tools: str = "classic"
    read_only: bool = False
    has_check: bool = False
    briefing: str = ""  # follows the tool set's system prompt
    stream: bool = False
    gate: Gate = field(default_factory=Gate)
    scripts: Commands = field(default_factory=Commands)
    budget: Budget = field(default_factory=Budget)  # of the current prompt
    changes: list[Change] = field(default_factory=list)  # likewise
    skills: Skills = field(default_factory=Skills)
    server_tools: dict[str, ServerTool] = field(default_factory=dict)
    saver: Saver | None = None
    _call: Call | None = None  # the one under way
    _changes_before_call: int = 0
    _told: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.transcript = Transcript(self.events, self.saver)

    @property
    def seen(self) -> Seen:
        return self.transcript.seen

    @property
    def window(self) -> Window:
        return self.transcript.window

    @property
    def traits(self) -> Traits:
        return TRAITS[self.tools]

    @cached_property
    def instructions(self) -> Instructions:
        return Instructions(root_of(self.working_directory), self.masker, self.tell_once)

    def locate(self, directory: str, path: str, action: str, may_ask: bool = True) -> Path:
        """As `resolve`, for a tool that only reads. It also sees what the person has opened."""
        places, options = self.scripts.saved_outputs, self.scripts.options
        if self.traits.knows_project:
            places += [*options.allow_read, *options.allow_write]
        try:
            return resolve_to_read(directory, path, action, places)
        except Closed as closed:
            wanted = Access("read", str(closed.place))
            if may_ask and self.traits.knows_project and self.gate.approve_access(wanted):
                return closed.place
            raise

    def begin_call(self, call: types.FunctionCall, kind: Kind) -> None:
        self._call = Call(call.name or "", call.args or {}, call.id, kind)
        self._changes_before_call = len(self.changes)
        self.gate.begin_call()
        if self.read_only:  # an editor can switch to that in mid-prompt
            self.scripts.jobs.stop_writers()
        self.masker.refresh()  # before a tool cuts any text into pages
        self.events.emit(self._call)

    def end_call(self, call: types.FunctionCall, key: str, result: ToolResult) -> types.Content:
        """Return the response for the model, with a warning if it is repeating itself."""
        assert self._call
        changes, text = self.changes[self._changes_before_call :], result.text
        if not result.has_waited:
            text += self.budget.repeats.note(self._call, text, changes)
        named = [self._call.args.get(name) for name in ("file_path", "directory", "path")]
        for path in [*named, *(f"./{change.path}" for change in changes)]:
            with contextlib.suppress(ToolError, OSError, UnicodeError):
                if self.traits.knows_project and isinstance(path, str):
                    text += self.instructions_for(resolve(self.working_directory, path, "read"))
        text = self.mask_for_model(text).encode(errors="backslashreplace").decode()
        if result.images:
            self.warn_of_images()
        response = self.transcript.announce(call, result._replace(text=text), self._call.kind, key)
        self._call = None
        return response

    def instructions_for(self, path: Path) -> str:
        """Those of the folders down to `path` that the model has not been given yet."""
        if not (self.traits.knows_project and path.is_relative_to(self.instructions.root)):
            return ""
        return "".join(self.instructions.on_the_way_to(path, self.transcript))

    def mask_for_model(self, text: str) -> str:
        """Mask the text, and tell the person of each secret the first time that it is held back."""
        self.masker.refresh()
        masked = self.masker.mask(text)
        if names := [name for name in self.masker.names_in(masked) if name not in self._told]:
            self._told.update(names)
            self.events.notice(f"Masked, so the model does not see it: {list_names(names)}.")
        return masked

    def warn_of_images(self) -> None:
        self.tell_once("Masking cannot see into an image, so a secret in one reaches the model.")

    def tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.events.notice(text)

    def abandon_call(self) -> bool:
        """After an interruption: whether a call was under way, and may have changed something."""
        call, self._call = self._call, None
        return call is not None and self.gate.has_acted

    def check_limits(self) -> None:
        """Raise Stop if the model gave up or is going round in circles, or the time is up."""
        if self.budget.ending:
            raise self.budget.ending
        self.budget.repeats.check()
        self.budget.check_time()


def plain_run(verbose: bool = False) -> Run:
    """For a function of the module API that is called by itself."""
    masker = Masker()
    return Run(masker, Events(masker, partial(print_trace, verbose=verbose)))
