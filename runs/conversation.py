"""What fills one context window: the messages, the tools on offer, and the instructions."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from google.genai import types

from runs.events import Events
from runs.history import replace_signatures
from runs.instructions.agents_md import Instructions
from runs.instructions.skills import Skills
from runs.saved.entries import changed_files
from runs.saved.loading import SavedRun
from runs.tool_result import ToolResult
from runs.transcript import Transcript
from workspace.file_rules import NO_RULES, FileRules
from workspace.paths import root_of


class ServerTool(NamedTuple):
    """A tool of an MCP server."""

    schema: types.FunctionDeclaration
    call: Callable[[Mapping[str, Any]], ToolResult]  # is given the model's arguments unchecked


class Conversation:
    def __init__(
        self,
        events: Events,
        working_directory: str,
        tools: str = "classic",
        transcript: Transcript | None = None,
        skills: Skills | None = None,
        file_rules: FileRules = NO_RULES,
    ) -> None:
        self._events = events
        self._working_directory = working_directory
        self._file_rules = file_rules
        self.tools = tools  # the tool set's name
        self.server_tools: dict[str, ServerTool] = {}
        self.transcript = transcript or Transcript(events)
        self.skills = skills or Skills()
        self.briefing = ""  # follows the tool set's system prompt
        self.model = ""

    @cached_property
    def instructions(self) -> Instructions:
        root = root_of(self._working_directory)
        return Instructions(root, self._events.masker, self._events.notice_once, self._file_rules)

    def use_model(self, model: str, context_tokens: int | None) -> None:
        if model != self.model:
            self._drop_signatures(range(len(self.transcript.messages)))
        self.model = model
        self.transcript.window.limit = context_tokens

    def restore(self, saved: SavedRun) -> None:
        """Take up the conversation as the journal has it."""
        try:
            self.transcript.restore(saved.conversation)
        except (ValueError, TypeError):
            raise saved.damage("in its conversation") from None
        changes = [change for prompt in saved.not_rewound() for change in prompt.changes]
        self.transcript.window.changed = set(changed_files(changes))
        self.instructions.forget_visits()
        is_new_model = saved.conversation.model != self.model
        self._drop_signatures(
            place
            for place, message in enumerate(saved.conversation.messages)
            if is_new_model or message.is_of_earlier_model
        )

    def _drop_signatures(self, places: Iterable[int]) -> None:
        """A model refuses the signatures of another."""
        for place in places:
            replace_signatures([self.transcript.messages[place], self.transcript.as_sent(place)])
