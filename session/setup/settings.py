"""What a session is set up with. cli/settings.py settles it once, and nothing changes it later."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple


class Settings(NamedTuple):
    """Most fields are named after their flags. None means that no value was given."""

    workspace: str
    is_own_project: bool  # the person chose the workspace, so it is not the sample calculator
    state_home: Path
    tools: str
    backend: str
    approve: str
    sandbox: str
    check: str | None = None
    tests: str | None = None
    protect: tuple[str, ...] = ()
    max_iterations: int | None = None
    max_seconds: float | None = None
    max_tokens: int | None = None
    model: str | None = None
    base_url: str | None = None
    context_tokens: int | None = None
    request_seconds: float | None = None
    python: str | None = None
    script_seconds: float | None = None
    allow_network: bool = False
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    mcp_servers: Mapping[str, Any] = MappingProxyType({})  # the settings file's tables, unchecked
    output: str = "plain"  # or json, quiet or verbose
    stream: bool = False  # emit a reply's text as it arrives
    in_conversation: bool = False  # a person types one prompt after another
    sources: Mapping[str, str] = MappingProxyType({})  # where each value that was given came from
    notices: tuple[str, ...] = ()  # for the person, such as a setting that was ignored
