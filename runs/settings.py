"""What a session is set up with. cli/settling.py settles it from the flags and the files."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import config
from runs.stop import Stop
from runs.team import Team
from runs.tool_set_traits import TRAITS, Traits
from sandbox.options import CommandOptions
from workspace.copies import find_copy
from workspace.file_rules import NO_RULES, FileRules
from workspace.paths import root_of

FLAG, ENVIRONMENT = "the command line", "the environment"  # where a setting can come from


class Settings(NamedTuple):
    """Most fields are named after their flags. None means that no value was given."""

    workspace: str
    is_own_project: bool  # the person chose the workspace, so it is not the sample calculator
    state_home: Path
    tools: str
    backend: str
    approve: str
    sandbox: str
    worktree: str | None = None  # the name of the private copy to work in
    check: tuple[str, ...] | None = None  # (): not even the checks of a prompt that is resumed
    output_schema: str | None = None
    plan: bool = False
    tests: str | None = None
    protect: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    tries: int = 1
    max_iterations: int | None = None
    max_seconds: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    model: str | None = None
    effort: str | None = None
    base_url: str | None = None
    context_tokens: int | None = None
    request_seconds: float | None = None
    python: str | None = None
    script_seconds: float | None = None
    allow_network: bool = False
    allow_git: bool = False
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    publish: tuple[int, ...] = ()
    pass_env: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    trust: bool = False
    file_rules: FileRules = NO_RULES  # from --hide, and from the project's and the user's files
    team: Team = Team()  # the hooks, and the rules for calls
    mcp: tuple[str, ...] = ()
    mcp_servers: Mapping[str, Any] = MappingProxyType({})  # the settings file's tables, unchecked
    output: str = "plain"  # or json, quiet or verbose
    stream: bool = False  # emit a reply's text as it arrives
    shows_cost: bool = False  # no other run loads the prices
    in_conversation: bool = False  # a person types one prompt after another
    is_typed: bool = False  # on a terminal, where they may name what is outside the workspace
    sources: Mapping[str, str] = MappingProxyType({})  # where each value that was given came from
    notices: tuple[str, ...] = ()  # for the person, such as a setting that was ignored

    @property
    def folder(self) -> str:
        """Where the work happens: the workspace, or with --worktree its counterpart in the copy."""
        if self.worktree is None:
            return self.workspace
        root = root_of(self.workspace)
        if copy := find_copy(root, self.worktree):
            return copy.from_project(root)
        raise Stop(f'{root} has no copy "{self.worktree}". --history lists its copies.', "usage")

    @property
    def traits(self) -> Traits:
        return TRAITS[self.tools]

    @property
    def turn_limit(self) -> int:
        factor = config.LONG_TASK_FACTOR if self.traits.has_long_tasks else 1
        return self.max_iterations or factor * config.MAX_ITERS

    def command_options(self) -> CommandOptions:
        shared = set(CommandOptions._fields) & set(self._fields)
        options = CommandOptions(**{name: getattr(self, name) for name in shared})
        return options._replace(
            allow_read=tuple(map(os.path.expanduser, options.allow_read)),
            allow_write=tuple(map(os.path.expanduser, options.allow_write)),
        )

    def without_model_of_file(self) -> "Settings":
        """For when a .env names the model. That counts as the environment, so it wins."""
        if self.sources.get("model") == FLAG:
            return self
        sources = {name: source for name, source in self.sources.items() if name != "model"}
        return self._replace(model=None, sources=MappingProxyType(sources))
