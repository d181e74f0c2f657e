"""What the user has decided about commands."""

from pathlib import Path
from typing import NamedTuple

from workspace.git.views import Views


class CommandOptions(NamedTuple):
    """Most fields are named after their flags. None stands for the default in config.py."""

    python: str | None = None
    script_seconds: float | None = None
    sandbox: str | None = None
    allow_network: bool = False
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    publish: tuple[int, ...] = ()
    pass_env: tuple[str, ...] = ()
    is_own_project: bool = False  # only then is the repository around the workspace opened
    cache: Path | None = None  # where builds keep their caches. None: none lasts
    shared_cache: Path | None = None  # for an MCP server: that of the workspace's commands
    git: Views | None = None  # None: git's folders are read-only
