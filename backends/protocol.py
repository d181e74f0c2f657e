"""What a back end is given, and what it gives back: a Reply, a Retry or a TooLong."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from google.genai import types

import config


@dataclass
class Request:
    messages: list[types.Content]
    system_prompt: str
    tools: list[types.FunctionDeclaration]
    allow: Callable[[float], float]  # cuts a wait down to the time that the run has left
    check: Callable[[], None]  # called during a wait; it raises if the run was cancelled
    count: Callable[[int, int], None]  # told the prompt and response tokens, even of a bad reply
    on_text: Callable[[str], None] | None  # None: do not stream
    is_correction: bool = False  # the last message corrects a mistake of the model's


@dataclass
class Reply:
    content: types.Content  # holds calls, or text that is not blank
    model: str


@runtime_checkable
class Backend(Protocol):
    def reply(self, request: Request) -> Reply:
        """Make one attempt. Raises Retry, TooLong, or Stop where no attempt can help."""


class Retry(Exception):
    """Another attempt may work. If none does, the run stops with the problem and the remedy."""

    def __init__(
        self,
        problem: str,
        remedy: str = "Try again later.",
        attempts: int | None = None,
        wait: float | None = None,  # None: back off
        correction: str = "",  # said to the model on the next attempt
        status: str = "model_error",
        mended: bool = False,  # the back end has removed the cause, so this is no failed attempt
    ) -> None:
        super().__init__(problem)
        self.remedy, self.wait, self.correction, self.status = remedy, wait, correction, status
        self.attempts, self.mended = attempts or config.REQUEST_ATTEMPTS, mended


class TooLong(Exception):
    """The request must shrink to `room` tokens, as backends.context estimates them."""

    def __init__(self, room: int, limit: str, remedy: str) -> None:
        super().__init__(limit)
        self.room, self.remedy = room, remedy
