"""A scripted model: it plays saved turns, and compares real results with the saved ones."""

from collections.abc import Callable
from dataclasses import dataclass

from google.genai import types

from backends.protocol import Reply, Request
from runs.history import calls_in, responses_in, result_text
from runs.stop import Stop

MODEL_NAME = "scripted model"


@dataclass
class SavedTurn:
    content: types.Content
    results: list[str]


@dataclass
class SavedPrompt:
    text: str
    turns: list[SavedTurn]


def turns_in(messages: list[types.Content]) -> list[SavedTurn]:
    """An answer that failed the check is left out, or the replay would end there."""
    turns: list[SavedTurn] = []
    for content in messages:
        if content.role == "model":
            if turns and not calls_in(turns[-1].content):
                turns.pop()
            turns.append(SavedTurn(content, []))
        elif turns:
            turns[-1].results += map(result_text, responses_in(content))
    return turns


class ReplayBackend:
    def __init__(self, compare: Callable[[str, str, str], None]) -> None:
        """`compare` is given a tool's name, its saved result and its real one."""
        self._compare = compare
        self._turns: list[SavedTurn] = []
        self._expected: list[str] = []

    def cue(self, turns: list[SavedTurn]) -> None:
        self._turns = list(turns)
        self._expected = []

    def reply(self, request: Request) -> Reply:
        latest = next(filter(None, map(responses_in, reversed(request.messages))), [])
        for saved, real in zip(self._expected, latest, strict=False):
            self._compare(real.name or "", saved, result_text(real))
        if not self._turns:
            raise Stop("the saved run has no more turns, and no answer that holds.", "replay_ended")
        turn = self._turns.pop(0)
        self._expected = turn.results
        return Reply(turn.content, MODEL_NAME, is_scripted=True)
