"""What the user has decided about commands, and why a place or a host cannot be opened."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from sandbox.hosts import parse_host
from sandbox.places import follow_links, is_within
from sandbox.policy import Policy
from workspace.file_rules import NO_RULES, FileRules
from workspace.paths import root_of
from workspace.user_folders import config_folder

if TYPE_CHECKING:  # every command line loads this file, and most need no sandbox
    from sandbox.interface import Sandbox

# Runs a shell line of Corral's own with these arguments, confined by this policy.
RunLine = Callable[[str, list[str], Policy], object]


class GitViews(Protocol):
    """Gives commands private copies of git's folders. undo/git/views.py is the one there is."""

    def add_views(
        self,
        policy: Policy,
        project: Path | None,
        sandbox: "Sandbox",
        command: str,
        opened: Collection[str],
    ) -> Policy: ...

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
    file_rules: FileRules = NO_RULES  # what the user has hidden or made read-only


def problem_with_place(path: str, root: Path, state_home: Path) -> str:
    full = os.path.abspath(os.path.expanduser(path))
    if "\0" in full or not os.path.exists(full):
        return "there is no such file or folder."
    real = os.path.realpath(full)
    if is_within(root_of(os.path.expanduser("~")), [real]) or is_within(real, ["/proc", "/dev"]):
        return "that is too wide. Name the one folder that is needed."
    for ours in map(os.path.realpath, (state_home, config_folder())):
        if is_within(ours, [real]) or is_within(real, [ours]):
            return f"that would open Corral's own {ours}. Name the one folder that is needed."
    if os.name != "nt" and any(is_within(link, [root]) for link in follow_links(full)[1]):
        return f"a command could point that link elsewhere. Name its target, {real}."
    return ""


def problem_with_host(text: str) -> str:
    try:
        host = parse_host(text)
    except ValueError:
        return "give one host's name alone, such as example.com or localhost:5432."
    if host.is_this_machine and host.port is None:
        return f"name the port too, such as {host}:5432."
    return ""
