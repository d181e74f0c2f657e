"""Which part of the history a request carries. The history itself is never changed."""

from dataclasses import dataclass, field


@dataclass
class Window:
    limit: int | None = None  # the model's context size in tokens, where it is known
    used: int = 0  # tokens in the latest request
    # What is sent in place of a tool result that does not fit, by (message, part) in the history.
    shortened: dict[tuple[int, int], str] = field(default_factory=dict)
    summary: str = ""  # stands for the first `summarised` messages
    summarised: int = 0
    prompts: list[str] = field(default_factory=list)  # the person's own words
    pinned: list[str] = field(default_factory=list)  # instructions that a summary must not replace
    check: str | None = None  # the command that decides the task
