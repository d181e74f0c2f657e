"""What confinement kept from a command, in the words that the person and the model get."""

import shlex
from pathlib import Path
from typing import NamedTuple

from workspace.copies import copy_holding
from workspace.gate import Access
from workspace.wording import printable


class Denial(NamedTuple):
    name: str  # of what the command went without. "": it is a remark, and nothing was withheld
    problem: str
    flag: str = ""  # that lifts it
    offer: Access | None = None  # what a question may open

    def __str__(self) -> str:
        return f"{self.problem}; {self.flag} opens it" if self.flag else self.problem


def flag_for(access: Access) -> str:
    flag = "--pass-env" if access.kind == "env" else f"--allow-{access.kind}"
    name = for_project(access).name
    return f"{flag} {shlex.quote(printable(name))}" if name else flag


def for_project(access: Access) -> Access:
    """A place in a --worktree copy is opened by its path in the project, and so for all copies."""
    copy = copy_holding(Path(access.name)) if access.kind in ("read", "write") else None
    return access._replace(name=copy.to_project(access.name)) if copy else access


def denial_of(access: Access, problem: str, name: str = "", is_offered: bool = True) -> Denial:
    """`problem` has {} in place of the name."""
    shown = printable(name or access.name)
    return Denial(shown, problem.format(shown), flag_for(access), access if is_offered else None)


def withheld_variable(name: str) -> Denial:
    return denial_of(Access("env", name), "the variable {} is not passed on", is_offered=False)


CLOSED_NETWORK = Denial(
    "the network",
    "the network is closed to a program that ignores http_proxy",
    "--allow-network",
)
GIT_IS_READ_ONLY = Denial("", "that part of .git is read-only; the user can change it")
RUN_IS_READ_ONLY = Denial("", "this run is read-only")
USE_TMPDIR = Denial("", "/tmp cannot be written here, but $TMPDIR can")
