"""How a call went: the text for the model, and the facts that the rest of Corral goes by."""

import re
from typing import Literal, NamedTuple

from workspace.files.images import Image

Kind = Literal["read", "search", "edit", "execute", "other"]  # of a tool
STOPPED = "stopped"
DENIED = "denied"
TIMED_OUT = "timed out"


class ToolResult(NamedTuple):
    text: str
    failed: bool = False
    summary: str = ""  # for a person, such as "40 lines"
    exit_code: int | None = None  # of a command that ran to its end
    output_lines: int | None = None  # of a command. Notes for the model follow them
    has_waited: bool = False  # for a job that still runs, so to call again is no loop
    images: tuple[Image, ...] = ()

    @classmethod
    def of_command(cls, text: str, code: int | None) -> "ToolResult":
        """`code` is None if it ran out of time."""
        summary = TIMED_OUT if code is None else f"failed, exit {code}" if code else "exit 0"
        return cls(text, code != 0, summary, code)

    @classmethod
    def from_text(cls, text: str) -> "ToolResult":
        """For a tool that returns a plain string."""
        if code := re.match(r"Process exited with code (-?\d+)", text):
            return cls.of_command(text, int(code[1]))
        return cls(text, text.startswith("Error:"))
