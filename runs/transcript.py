"""A run's messages, with who wrote each and what it brought. Each is saved as it is added."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from google.genai import types

import prompts
from runs.events import Events, Result, Steered
from runs.history import calls_in, response_to, responses_in, user_text
from runs.origin import Facts, Origin
from runs.saved.messages import Record, SavedConversation, SavedMessage
from runs.saved.store import Store, StoreError
from runs.seen import ReadRange, Seen
from runs.tool_result import STOPPED, Kind, ToolResult
from runs.window import Window
from workspace.files.images import Image

_OF_A_RESULT = ("kind", "failed", "exit_code", "summary")


class Saver(NamedTuple):
    record: Callable[[str, Record], None]  # is given a record's type and its fields
    store: Store  # for images, which a record names by their digests


class _Posted(NamedTuple):
    text: str
    origin: Origin
    images: Sequence[Image] = ()


class Transcript:
    def __init__(self, events: Events, saver: Saver | None = None) -> None:
        """With no `saver`, this is the plain agent's, which keeps no journal."""
        self.messages: list[types.Content] = []
        self._events = events
        self._saver = saver
        self._posted: deque[_Posted] = deque()
        self._reset(Window())

    def _reset(self, window: Window) -> None:
        self.seen = Seen(enforced=self._saver is not None)
        self.window = window
        self.pinned: dict[str, str] = {}  # by name, the instructions that outlast any summary
        self._origins: dict[int, Origin] = {}
        self._facts: dict[tuple[int, int], Facts] = {}  # by message and part
        self._pinning: dict[str, str] = {}  # these come with the next result or note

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

    def add(
        self, content: types.Content, origin: Origin = Origin.MODEL, images: Sequence[Image] = ()
    ) -> None:
        dumped = content.model_dump(mode="json", exclude_none=True)
        fields: Record = {"content": dumped, "origin": origin}
        if images and self._saver:
            store = self._saver.store
            fields["images"] = [[it.mime_type, store.add(it.data, durable=True)] for it in images]
        self._record("message", fields, len(self.messages), 0)
        self._origins[len(self.messages)] = origin
        self.messages.append(_with_images(content, images))

    def add_text(
        self, text: str, origin: Origin = Origin.CORRAL, images: Sequence[Image] = ()
    ) -> None:
        self._events.masker.refresh()
        self.add(user_text(self._events.masker.mask(text)), origin, images)

    def post(self, text: str, origin: Origin = Origin.CORRAL, images: Sequence[Image] = ()) -> None:
        """Any thread may call this. The text joins the messages before the next request."""
        self._posted.append(_Posted(text, origin, images))

    def steering(self) -> list[str]:
        """The person's lines that wait to be delivered."""
        return [each.text for each in self._posted.copy() if each.origin is Origin.PERSON]

    def deliver(self, introduce: Callable[[str], None]) -> bool:
        """Add what was posted, and return whether there was anything.

        `introduce` may add a note before each of the person's lines.
        """
        count = len(self.messages)
        while self._posted:
            text, origin, images = self._posted.popleft()
            if origin is Origin.PERSON:
                self._events.emit(Steered(text))
                introduce(text)
            self.add_text(text, origin, images)
        return len(self.messages) > count

    def withdraw(self) -> list[str]:
        """Take back the person's lines that came too late for their prompt."""
        late = self.steering()
        for text in late:
            self._posted.remove(_Posted(text, Origin.PERSON))
        return late

    def announce(
        self, call: types.FunctionCall, result: ToolResult, kind: Kind, key: str = "result"
    ) -> types.Content:
        """Save a call's result and tell the listeners. Returns the response for add_response."""
        event = Result.of(call.name or "", result, call.id, key)
        answered = len(responses_in(self.messages[-1])) if self.messages else 0
        place = len(self.messages) - bool(answered)
        self._record("result", vars(event) | {"kind": kind, "seen": []}, place, answered)
        self._events.emit(event)
        if result.images:  # not every server takes an image inside a result
            self.post(prompts.RESULT_IMAGES.format(call=call.name), images=result.images)
        return response_to(call, event.response)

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
            not_run = prompts.SKIPPED if self.steering() else prompts.NOT_RUN
            text = prompts.INTERRUPTED if first_has_acted and not position else not_run
            self.add_response(self.announce(call, ToolResult(text, True, STOPPED), "other"))

    def restore(self, saved: SavedConversation) -> None:
        """Raises ValueError or TypeError if a message is damaged."""
        self._reset(Window(self.window.limit))
        self._posted.clear()
        self.messages[:] = map(self._restored, saved.messages)
        for place, message in enumerate(saved.messages):
            self._origins[place] = message.origin
            for part, record in enumerate(message.records):
                self._take_in(record, place, part)
        self.seen.sent()
        self.window.summary, self.window.summarised = saved.compactions[-1][:2]
        self._restore_window(saved)
        # A model with less room may take over. What is dropped here is sent anew when needed.
        while self.window.limit and len("".join(self.pinned.values())) > 2 * self.window.limit:
            del self.pinned[next(iter(self.pinned))]

    def _restored(self, saved: SavedMessage) -> types.Content:
        images = []
        for mime_type, digest in saved.records[0].get("images", ()) if saved.records else ():
            try:
                assert self._saver
                images.append(Image(mime_type, self._saver.store.read(digest)))
            except StoreError as error:
                self._events.notice(f"The model goes on without an earlier image: {error}.")
        return _with_images(types.Content.model_validate(saved.content), images)

    def _restore_window(self, saved: SavedConversation) -> None:
        recap = saved.recaps.get(self.window.summary)
        self.window.recap = user_text(recap) if recap else None
        self.window.shortened = {}
        self.forget_files(range(self.window.summarised))
        for place, message in enumerate(saved.messages):
            if message.shortened and place >= self.window.summarised:
                self.window.shortened[place] = types.Content.model_validate(message.shortened)
                with_files = place + bool(message.calls)  # a call's files are its result's
                self.forget_files(range(with_files, with_files + 1))

    def save(self, kind: str, fields: Record) -> None:
        if self._saver:
            self._saver.record(kind, self._events.masker.mask_all(fields))

    def _record(self, kind: str, fields: dict[str, Any], place: int, part: int) -> None:
        brought = {"seen": self.seen.take_shown(), "pinned": self._pinning}
        fields = fields | {name: it for name, it in brought.items() if it}
        self._pinning = {}
        self.save(kind, fields)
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


def _with_images(content: types.Content, images: Sequence[Image]) -> types.Content:
    for image in images:
        part = types.Part.from_bytes(data=image.data, mime_type=image.mime_type)
        content.parts = [*(content.parts or []), part]
    return content
