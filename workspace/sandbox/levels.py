"""The levels of confinement, and the choice of the strongest that works on this machine."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import config
from workspace.sandbox.bubblewrap import Bubblewrap
from workspace.sandbox.grants import Grants
from workspace.sandbox.landlock import Landlock
from workspace.sandbox.processes import Launch


class Level(Protocol):
    name: str
    can_mount: bool  # it can show one file in place of another, and shut part of the workspace
    can_overlay: bool
    can_filter_hosts: bool
    can_keep_read_only: bool

    def works(self, root: Path, cache: Path) -> bool:
        """Whether this machine allows it. Overlays will be kept in `cache`."""

    def confine(self, launch: Launch, grants: Grants) -> AbstractContextManager[Launch]:
        """The same launch, which can reach only what is granted."""

    def gaps(self, root: Path, network: bool) -> str:
        """One line on what this level leaves open in this workspace, or ""."""


class Unconfined:
    name = "none"
    can_mount = can_overlay = can_filter_hosts = can_keep_read_only = False

    def works(self, root: Path, cache: Path) -> bool:
        return True

    def confine(self, launch: Launch, grants: Grants) -> AbstractContextManager[Launch]:
        return nullcontext(launch)

    def gaps(self, root: Path, network: bool) -> str:
        return ""


def strongest_level(root: Path, cache: Path) -> Level:
    known: dict[str, Callable[[], Level]] = {"bubblewrap": Bubblewrap, "landlock": Landlock}
    names = config.SANDBOX_LEVELS if sys.platform == "linux" else ()
    levels = (known[name]() for name in names if name in known)
    return next((level for level in levels if level.works(root, cache)), Unconfined())
