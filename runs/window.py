"""Which part of the history a request carries. The history itself is never changed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the terminal imports this before the SDK is needed
    from google.genai import types


@dataclass
class Window:
    limit: int | None = None  # the model's context size in tokens, where it is known
    used: int = 0  # tokens in the latest request
    # What is sent in place of a message that does not fit, by its place in the history.
    shortened: dict[int, types.Content] = field(default_factory=dict)
    summary: str = ""  # stands for the first `summarised` messages
    summarised: int = 0
    recap: types.Content | None = None  # the message that carries the summary
    changed: set[str] = field(default_factory=set)  # the files that earlier prompts changed
