"""Who wrote a message, and what it brought the model."""

from enum import StrEnum
from typing import NamedTuple

from runs.tool_result import Kind


class Origin(StrEnum):
    PERSON = "person"
    MODEL = "model"
    TOOLS = "tools"
    CORRAL = "corral"  # a note of ours, such as attached files or a failed check


class Facts(NamedTuple):
    """What is known of one result or note, besides its text."""

    files: tuple[str, ...] = ()  # whose text it holds
    pinned: tuple[str, ...] = ()  # the names of the instructions in it
    kind: Kind = "other"
    failed: bool = False
    exit_code: int | None = None
    summary: str = ""
