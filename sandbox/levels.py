"""The levels of confinement, and the choice of the strongest that works on this machine."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import config
from sandbox.bubblewrap import Bubblewrap
from sandbox.grants import Grants
from sandbox.landlock import Landlock
from sandbox.processes import Launch


class Unconfined:
    """Every level has these attributes."""

    name = "none"
    can_mount = False  # show one file in place of another, or make it read-only
    can_overlay = can_filter_hosts = can_keep_read_only = False

    def confine(self, launch: Launch, grants: Grants) -> AbstractContextManager[Launch]:
        """The same launch, which can reach only what is granted."""
        return nullcontext(launch)

    def gaps(self, root: Path, network: bool) -> str:
        """One line on what this level leaves open in this workspace, or ""."""
        return ""


Level = Bubblewrap | Landlock | Unconfined


def strongest_level(root: Path, cache: Path) -> Level:
    """Overlays will be kept in `cache`, so they are tried there."""
    for name in config.SANDBOX_LEVELS if sys.platform == "linux" else ():
        if name == "bubblewrap" and (bubblewrap := Bubblewrap()).works(root, cache):
            return bubblewrap
        if name == "landlock" and (landlock := Landlock()).works():
            return landlock
    return Unconfined()
