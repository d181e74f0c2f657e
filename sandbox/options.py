"""What the user has decided about commands."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from sandbox.grants import Grants


class GitViews(Protocol):
    """Gives commands private copies of git's folders. undo/git/views.py is the one there is."""

    def open(
        self,
        grants: "Grants",
        variables: dict[str, str],
        project: Path | None,
        can_mount: bool,
        run_line: Callable[[str, list[str], "Grants"], object],
    ) -> "Grants": ...

    def take_notes(self) -> str: ...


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
    git: GitViews | None = None  # None: git's folders are read-only
