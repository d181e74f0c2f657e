"""What every kind of sandbox offers."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import config
from sandbox.policy import Gap, Policy, Substitute
from sandbox.processes import Launch, run_process
from sandbox.proxy import Proxy
from workspace.trusted_programs import trusted_path


class Prepared(NamedTuple):
    """A launch that is ready to start, and what the sandbox has arranged for it."""

    launch: Launch
    policy: Policy | None = None  # with the places that the sandbox added. None: not confined
    proxy: Proxy | None = None
    # Whose localhost and process list it has: the machine's, those of the jobs, or its own.
    neighbours: Literal["machine", "jobs", "none"] = "machine"
    hides_files: bool = False  # what the policy hides in the workspace reads as empty
    private_folders: Sequence[Substitute] = ()  # those that it sees at /tmp and the user's home
    guarded_inodes: frozenset[int] = frozenset()  # a file that replaces one of these is unguarded
    # For a sandbox that does not tell what it refused: a failed command that prints one of these
    # may have been broken by it. The person is then offered a second run, unconfined.
    signs_of_refusal: Sequence[str] = ()


class Sandbox(Protocol):
    name: str
    gaps: frozenset[Gap]

    def works(self, root: Path, cache: Path) -> bool:
        """Try it on this machine, and settle `gaps`. It may keep files in `cache`."""

    def prepare_launch(self, launch: Launch, policy: Policy) -> AbstractContextManager[Prepared]:
        """The same launch, held to the policy. The command starts and ends inside the block."""

    def warning(self, root: Path, has_all_network: bool) -> str:
        """One line for the person on what stays open here, or on why `works` said no. Or ""."""

    def reset(self) -> None:
        """Release what its commands have shared. A later command starts afresh."""


def run_helper(sandbox: Sandbox, command: list[str], policy: Policy) -> None:
    """Run a program of Corral's own on files that a command may have tampered with."""
    with tempfile.TemporaryDirectory(prefix="corral-helper-") as scratch:
        variables = {"PATH": trusted_path(policy.workspace)}
        launch = Launch(command, str(policy.folder), variables, scratch)
        with sandbox.prepare_launch(launch, policy) as prepared:
            run_process(prepared.launch, config.COMMAND_SECONDS)
