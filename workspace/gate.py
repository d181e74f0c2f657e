"""What every write and every command passes through.

This gate lets everything pass. A run uses session.approval.Gatekeeper, which asks and records.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple

from workspace.secrets.masking import Masker


class Write(NamedTuple):
    """A change to one file, worked out in full before anyone is asked."""

    path: Path
    old: bytes | None  # None: there is no file yet
    new: bytes
    mode: int
    new_folders: list[Path]  # outermost first


class Access(NamedTuple):
    """One thing that only the person can open."""

    kind: str  # read, write, host, env, network or publish
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


class Ruling(NamedTuple):
    """What a rule or a hook has decided about one call, in place of the approval mode."""

    must_ask: bool  # False: it needs no question
    reason: str = ""


class Gate:
    has_acted = True  # whether the current call has got as far as a write or a command

    def begin_call(self) -> None:
        pass

    def under(self, ruling: Ruling | None) -> AbstractContextManager[None]:
        """Surrounds a call. The ruling holds for the approvals inside."""
        return nullcontext()

    def approve_reading(self, description: str) -> None:
        """Raise ToolError to refuse. Only a ruling makes anyone ask about such a call."""

    def approve_write(self, write: Write) -> None:
        """Raise ToolError to refuse."""

    def approve_command(self, command: str, unconfined: bool = False) -> None:
        """Raise ToolError to refuse. `unconfined` means that nothing here can confine it."""

    def approve_second_run(self, command: str) -> bool:
        """Asked when the sandbox seems to have broken a command. The second run is unconfined."""
        return False

    def approve_host(self, host: str) -> Literal["once", "always", "no"]:
        """Asked while a command waits for a host that no flag has opened."""
        return "no"

    def approve_access(self, access: Access) -> bool:
        """Asked when a call has run into something that is closed. After a yes, it is open."""
        return bool(self.approve_accesses([access]))

    def approve_accesses(self, accesses: Sequence[Access], is_setup: bool = False) -> list[Access]:
        """One question for them all. Returns those that it has opened.

        With `is_setup` the project needs them throughout, so a yes lasts for the run.
        """
        return []

    def approve_publish(self, ports: list[int]) -> bool:
        """Asked when jobs have started to listen on these ports."""
        return False

    def warn(self, text: str) -> None:
        """Tell the person what confinement has stopped, or leaves open."""

    def watch(self, last_output: Callable[[Masker], str]) -> None:
        """Called several times a second while a command runs. Raising ends the command."""

    def links_for_undo(self, file: os.stat_result) -> int:
        """How many of this file's hard links are only there to keep it for undo."""
        return 0

    def calling(self, description: str) -> AbstractContextManager[None]:
        """Surrounds a tool that may change anything. It is approved once, with all that it does."""
        return nullcontext()

    def writing(self, write: Write) -> AbstractContextManager[None]:
        return nullcontext()

    def running(self, seconds: float | None) -> AbstractContextManager[None]:
        """Surrounds code that may change anything in the workspace, for at most `seconds`."""
        return nullcontext()
