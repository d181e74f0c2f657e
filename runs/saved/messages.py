"""The conversation that a journal's records add up to, as plain JSON. loading.py feeds it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import prompts
from runs.origin import Origin
from runs.saved.migrate import Record as Record
from runs.tool_result import STOPPED


@dataclass
class SavedMessage:
    origin: Origin
    prompt: int  # the number of the prompt that it belongs to
    content: Record  # the SDK's types.Content
    records: list[Record] = field(default_factory=list)  # one for each result, or a note's own
    shortened: Record | None = None  # what requests carry in place of `content`
    is_of_earlier_model: bool = False  # the run has changed its model since

    @property
    def text(self) -> str:
        parts = self.content.get("parts", ())
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))

    @property
    def calls(self) -> list[Record]:
        return [p["function_call"] for p in self.content.get("parts", ()) if "function_call" in p]


class Compaction(NamedTuple):
    summary: str = ""  # stands for the first `summarised` messages
    summarised: int = 0
    made_after: int = 0  # this many messages


class Rewind(NamedTuple):
    """What a rewind took out of the conversation, so that a redo can put it back."""

    record: Record
    place: int
    messages: list[SavedMessage]
    compactions: list[Compaction]  # all that there were


@dataclass
class SavedConversation:
    messages: list[SavedMessage] = field(default_factory=list)
    compactions: list[Compaction] = field(default_factory=lambda: [Compaction()])
    rewinds: list[Rewind] = field(default_factory=list)  # not yet redone; the latest is last
    recaps: dict[str, str] = field(default_factory=dict)  # by summary, the message that carries it
    model: str = ""  # of the latest prompt
    _prompt: int = 0
    _open_calls: list[Record] = field(default_factory=list)
    _has_acted: bool = False  # the first open call has got as far as a write or a command
    _ended_at: int = 0  # how many messages there were when the last prompt ended

    def add(self, record: Record) -> None:
        match record["type"]:
            case "prompt":
                self.answer_open_calls()
                if record["model"] != self.model:
                    self.model = record["model"]
                    for message in self.messages:
                        message.is_of_earlier_model = True
                if not record.get("resumed"):
                    self._begin_prompt(record)
            case "message":
                self.answer_open_calls()
                self._add_message(record)
            case "result" if self._open_calls:  # else it repeats one that was saved just in time
                self._add_result(record)
            case "write" | "script":
                self._has_acted = True
            case "compact":
                made_after = len(self.messages)
                self.compactions.append(
                    Compaction(record["summary"], record["messages"], made_after)
                )
            case "shorten":
                for place, content in record["messages"].items():
                    self.messages[int(place)].shortened = content
                if record["recap"]:
                    self.recaps[self.compactions[-1].summary] = record["recap"]
            case "rewind":
                self._rewind(record)
            case "rewind_reversed":
                self.answer_open_calls()
                rewind = self.rewinds.pop()
                self.compactions = rewind.compactions
                self.messages[rewind.place : rewind.place] = rewind.messages  # before later prompts
                self._ended_at = len(self.messages)
            case "end":
                self._ended_at = len(self.messages)

    def answer_open_calls(self) -> None:
        """A run can be killed after a call is saved and before its result is."""
        while self._open_calls:
            text = prompts.INTERRUPTED if self._has_acted else prompts.NOT_RUN
            self._add_result({"response": {"result": text}, "failed": True, "summary": STOPPED})

    def _rewind(self, record: Record) -> None:
        self.answer_open_calls()
        place = sum(message.prompt < record["prompt"] for message in self.messages)
        if not record.get("is_final"):
            self.rewinds.append(Rewind(record, place, self.messages[place:], self.compactions))
        del self.messages[place:]
        self.compactions = [each for each in self.compactions if each.made_after <= place]
        self._ended_at = place

    def _begin_prompt(self, record: Record) -> None:
        self._prompt = record["number"]
        # The notes that introduce a prompt are saved just before it.
        for message in reversed(self.messages[self._ended_at :]):
            if message.origin is not Origin.CORRAL:
                break
            message.prompt = self._prompt
        content = {"role": "user", "parts": [{"text": record["text"]}]}
        self.messages.append(SavedMessage(Origin.PERSON, self._prompt, content))

    def _add_message(self, record: Record) -> None:
        message = SavedMessage(Origin(record["origin"]), self._prompt, record["content"], [record])
        self.messages.append(message)
        self._open_calls = message.calls
        self._has_acted = False

    def _add_result(self, record: Record) -> None:
        if self.messages[-1].origin is not Origin.TOOLS:
            content = {"role": "user", "parts": []}
            self.messages.append(SavedMessage(Origin.TOOLS, self._prompt, content))
        call = self._open_calls.pop(0)
        self._has_acted = False
        response = {"id": call.get("id"), "name": call.get("name"), "response": record["response"]}
        self.messages[-1].content["parts"].append({"function_response": response})
        self.messages[-1].records.append(record)
