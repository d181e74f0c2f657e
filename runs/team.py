"""The hooks and the rules for calls that are in force. cli/team/ works them out from the files."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from workspace.wording import printable

_NAME_CHARS = 60


class Hook(NamedTuple):
    event: str
    matcher: str
    command: str  # a shell line
    seconds: float
    source: str  # its settings file, as the person knows it
    condition: str = ""  # a rule such as Bash(git commit *), which the call must fit
    is_async: bool = False  # what it answers decides nothing
    is_users: bool = False
    # The workspace's scripts that it runs, each with its digest when it was trusted.
    scripts: Mapping[str, str] = MappingProxyType({})
    is_unconfined: bool = False  # a notifier of the user's, with their leave

    def __str__(self) -> str:
        line = " ".join(self.command.split())
        line = line if len(line) <= _NAME_CHARS else f"{line[: _NAME_CHARS - 3]}..."
        return f"{self.event} hook `{printable(line)}`"


class CallRule(NamedTuple):
    effect: Literal["deny", "ask"]
    tool: str  # by Claude Code's name
    pattern: str  # "" stands for every call
    label: str  # as the person wrote it, and where


class Team(NamedTuple):
    hooks: tuple[Hook, ...] = ()
    rules: tuple[CallRule, ...] = ()
    has_question: bool = False  # something waits for the person's trust
    findings: tuple[tuple[str, str], ...] = ()  # for --doctor: a topic, and a line on it
    # If a run changes one of these files, it saves a note with `in_force` at `edit_note`.
    watched: tuple[str, ...] = ()
    watched_hooks: tuple[str, ...] = ()  # the scripts of these commands count too
    in_force: tuple[tuple[str, str, str], ...] = ()
    edit_note: Path | None = None
