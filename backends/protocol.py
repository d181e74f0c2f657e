"""What a back end is given, and what it gives back: a Reply, a Retry or a TooLong."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from google.genai import types

import config
import prompts
from runs.cost import Usage
from runs.stop import Stop


@dataclass
class Request:
    messages: list[types.Content]
    system_prompt: str
    tools: list[types.FunctionDeclaration]
    allow: Callable[[float], float]  # cuts a wait down to the time that the run has left
    check: Callable[[], None]  # called during a wait; it raises if the run was cancelled
    count: Callable[[Usage], None]  # told the tokens, even of a bad reply
    go_on: Callable[[], None]  # called before each request; it raises at a limit
    notice: Callable[[str], None]  # tells the person something
    on_text: Callable[[str], None] | None = None  # None: do not stream
    on_thought: Callable[[str], None] | None = None
    effort: str | None = None  # how much to think. None: the model's default
    is_long_task: bool = False  # the work is worth thinking about, even if no effort was named
    may_think: bool = True  # False once thinking has used up a reply
    may_stream: bool = True  # False once a stream could not be read


@dataclass
class Reply:
    content: types.Content  # holds calls, or text that is not blank
    model: str
    context_tokens: int | None = None  # the model's context size, where it is known
    is_scripted: bool = False


@runtime_checkable
class Backend(Protocol):
    def reply(self, request: Request) -> Reply:
        """Make one attempt. Raises Retry, TooLong, or Stop where no attempt can help."""


@runtime_checkable
class ListsModels(Protocol):
    def models(self) -> list[str]:
        """The names that the server offers. Raises Stop if it will not tell."""


@runtime_checkable
class KnowsItsContext(Protocol):
    def expected_context(self) -> int | None:
        """The model's context size, if it can be told quickly before the first request."""


@dataclass(eq=False)
class Retry(Exception):
    """Another attempt may work. If none does, the run stops with the problem and the remedy."""

    problem: str
    remedy: str = "Try again later."
    attempts: int | None = None  # None: config.REQUEST_ATTEMPTS
    wait: float | None = None  # None: back off
    kind: str = ""  # each kind has its own count of attempts. By default, the remedy tells it
    correction: str = ""  # said to the model on the next attempt
    corrected: str = ""  # the reply that the correction is about
    may_think: bool = True
    may_stream: bool = True
    status: str = "model_error"
    mended: bool = False  # the back end has removed the cause, so this is no failed attempt


def mistake(problem: str, correction: str, reply: str = "") -> Retry:
    """The model, not the server, is at fault."""
    remedy = "Try again, or try a larger --model."
    return Retry(problem, remedy, config.BAD_REPLY_ATTEMPTS, 0, problem, correction, reply)


def too_deep() -> Retry:
    depth = config.MAX_ARGUMENT_DEPTH
    problem = f"the model's call had arguments nested more than {depth} deep"
    return mistake(problem, prompts.TOO_DEEP.format(depth=depth))


@dataclass(eq=False)
class TooLong(Exception):
    """The request must shrink to `room` tokens, as backends.context estimates them."""

    room: int
    limit: str  # what it does not fit, in words
    remedy: str
    context_tokens: int | None = None
    # Set where the request fitted but its reply did not: how to end if no room can be made.
    truncated: Stop | None = None
