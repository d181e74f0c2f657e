"""What a session is set up with. cli/settings.py settles it once, and nothing changes it later."""

from pathlib import Path
from typing import NamedTuple

from workspace.sandbox.options import CommandOptions


class Settings(NamedTuple):
    """Most fields are named after their flags. None means that no value was given."""

    workspace: str
    is_own_project: bool  # the person chose the workspace, so it is not the sample calculator
    state_home: Path
    tools: str
    check: str | None
    tests: str | None
    protect: tuple[str, ...]
    max_iterations: int | None
    max_seconds: float | None
    max_tokens: int | None
    backend: str
    model: str | None
    base_url: str | None
    context_tokens: int | None
    request_seconds: float | None
    approve: str
    sandbox: str
    python: str | None
    script_seconds: float | None
    allow_network: bool
    allow_read: tuple[str, ...]
    allow_write: tuple[str, ...]
    allow_host: tuple[str, ...]
    pass_env: tuple[str, ...]
    stream: bool  # emit a reply's text as it arrives

    def for_commands(self) -> CommandOptions:
        return CommandOptions(*(getattr(self, name) for name in CommandOptions._fields))
