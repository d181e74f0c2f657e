"""A run's messages, with who wrote each and what it brought. Each is saved as it is added."""

import queue
from collections.abc import Callable
from typing import Any

from google.genai import types

import prompts
from runs.events import Events, Result
from runs.history import calls_in, response_to, responses_in, user_text
from runs.origin import Facts, Origin
from runs.saved.conversation import Record, SavedConversation
from runs.seen import ReadRange, Seen
from runs.tool_result import STOPPED, Kind, ToolResult
from runs.window import Window

Save = Callable[[str, Record], None]  # is given a record's type and its fields
_OF_A_RESULT = ("kind", "failed", "exit_code", "summary")


class Transcript:
    def __init__(self, events: Events, save: Save | None = None) -> None:
        """With no `save`, this is the plain agent's, which keeps no journal."""
        self.messages: list[types.Content] = []
        self.seen, self.window = Seen(enforced=save is not None), Window()
        self.pinned: dict[str, str] = {}  # by name, the instructions that outlast any summary
        self._events, self._save = events, save
        self._origins: dict[int, Origin] = {}
        self._facts: dict[tuple[int, int], Facts] = {}  # by message and part
        self._pinning: dict[str, str] = {}  # these come with the next result or note
        self._posted: queue.SimpleQueue[tuple[str, Origin]] = queue.SimpleQueue()

    def origin(self, place: int) -> Origin:
        """A text that a program has appended to `messages` itself is its user's."""
        content = self.messages[place]
        if content.role == "model":
            return Origin.MODEL
        return Origin.TOOLS if responses_in(content) else self._origins.get(place, Origin.PERSON)

    def written_by(self, origin: Origin, places: range) -> list[types.Content]:
        return [self.messages[place] for place in places if self.origin(place) is origin]

    def as_sent(self, place: int) -> types.Content:
        return self.window.shortened.get(place, self.messages[place])

    def forget_files(self, places: range) -> None:
        """These messages are no longer sent, so the files in them count as unread."""
        for place in places:
            for part in range(len(self.messages[place].parts or ())):
                self.seen.forget(self.facts(place, part).files)

    def facts(self, place: int, part: int = 0) -> Facts:
        return self._facts.get((place, part), Facts())

    def pin(self, name: str, text: str) -> None:
        """Note that the result or note which is being made holds these instructions."""
        self._pinning[name] = text

    def instructions(self) -> dict[str, str]:
        return self.pinned | self._pinning

    def drop_unsent(self) -> None:
        """Forget what was to come with a result or a note that was never finished."""
        self._pinning = {}
        self.seen.take_shown()

    def add(self, content: types.Content, origin: Origin = Origin.MODEL) -> None:
        fields = {"content": content.model_dump(mode="json", exclude_none=True), "origin": origin}
        self._record("message", fields, len(self.messages), 0)
        self._origins[len(self.messages)] = origin
        self.messages.append(content)

    def add_text(self, text: str, origin: Origin = Origin.CORRAL) -> None:
        self._events.masker.refresh()
        self.add(user_text(self._events.masker.mask(text)), origin)

    def post(self, text: str, origin: Origin = Origin.CORRAL) -> None:
        """Any thread may call this. The text joins the messages before the next request."""
        self._posted.put((text, origin))

    def deliver(self) -> bool:
        """Add what was posted. Returns whether there was anything."""
        count = len(self.messages)
        while not self._posted.empty():
            self.add_text(*self._posted.get())
        return len(self.messages) > count

    def announce(
        self, call: types.FunctionCall, result: ToolResult, kind: Kind, key: str = "result"
    ) -> types.Content:
        """Save a call's result and tell the listeners. Returns the response for add_response."""
        response = {key: result.text}
        event = Result(
            call.name or "", response, call.id, result.failed, result.exit_code, result.summary
        )
        answered = len(responses_in(self.messages[-1])) if self.messages else 0
        place = len(self.messages) - bool(answered)
        self._record("result", vars(event) | {"kind": kind, "seen": []}, place, answered)
        self._events.emit(event)
        return response_to(call, response)

    def add_response(self, response: types.Content) -> None:
        """The responses to one turn's calls share one user turn."""
        last = self.messages[-1]
        if last.role == "model":
            self.messages.append(response)
        else:
            last.parts = [*(last.parts or []), *(response.parts or [])]

    def answer_open_calls(self, first_has_acted: bool = False) -> None:
        """Every call needs a response, also one that was interrupted. None is run again."""
        answered = len(responses_in(self.messages[-1])) if self.messages else 0
        calls = calls_in(self.messages[-2 if answered else -1]) if self.messages else []
        for position, call in enumerate(calls[answered:]):
            self.drop_unsent()
            text = prompts.INTERRUPTED if first_has_acted and not position else prompts.NOT_RUN
            self.add_response(self.announce(call, ToolResult(text, True, STOPPED), "other"))

    def restore(self, saved: SavedConversation) -> None:
        """Raises ValueError or TypeError if a message is damaged."""
        self.messages[:] = [types.Content.model_validate(each.content) for each in saved.messages]
        for place, message in enumerate(saved.messages):
            self._origins[place] = message.origin
            for part, record in enumerate(message.records):
                self._take_in(record, place, part)
        self.seen.sent()
        self.window.summary, self.window.summarised = saved.summary, saved.summarised
        # A model with less room may take over. What is dropped here is sent anew when needed.
        while self.window.limit and len("".join(self.pinned.values())) > 2 * self.window.limit:
            del self.pinned[next(iter(self.pinned))]

    def _record(self, kind: str, fields: dict[str, Any], place: int, part: int) -> None:
        brought = {"seen": self.seen.take_shown(), "pinned": self._pinning}
        fields, self._pinning = fields | {name: it for name, it in brought.items() if it}, {}
        if self._save:
            self._save(kind, self._events.masker.mask_all(fields))
        self._take_in(fields, place, part)

    def _take_in(self, record: Record, place: int, part: int) -> None:
        ranges = [ReadRange(*row) for row in record.get("seen", ())]
        self.seen.will_be_sent(ranges)
        self.pinned |= record.get("pinned", {})
        self._facts[place, part] = Facts(
            files=tuple(each.path for each in ranges),
            pinned=tuple(record.get("pinned", ())),
            **{name: record[name] for name in _OF_A_RESULT if name in record},
        )
