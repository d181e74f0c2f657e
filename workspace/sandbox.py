"""Finds the strongest confinement that works here, and starts scripts inside it."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import config
from workspace import bubblewrap, landlock
from workspace.grants import Grants
from workspace.helpers import OWN_PYTHON, find_program
from workspace.interpreter import user_base
from workspace.processes import Launch, run_process
from workspace.protected import Protected, ProtectedFinder

_PROBE_SECONDS = 10


class Sandbox:
    def __init__(self, level: str = "none", bwrap: str = "") -> None:
        self.level = level  # "bubblewrap", "landlock" or "none"
        self._bwrap, self._finder = bwrap, ProtectedFinder()

    @contextlib.contextmanager
    def confine(self, launch: Launch, grants: Grants) -> Iterator[Launch]:
        if self.level == "none":
            yield launch
            return
        own_home = {"HOME": grants.scratch, "PYTHONUSERBASE": user_base()}
        launch = launch._replace(
            environment=launch.environment | own_home,
            memory_bytes=config.SCRIPT_MEMORY_BYTES,
        )
        if self.level == "bubblewrap":
            protected = self._finder.find(grants.root)
            command = bubblewrap.wrap(self._bwrap, launch.command, grants, protected)
            yield launch._replace(command=command)
        else:
            with landlock.ruleset(grants) as ruleset:
                yield launch._replace(landlock_ruleset=ruleset)

    def gaps(self, root: Path, network: bool) -> str:
        """One line on what this level leaves open in this workspace, or ""."""
        if self.level != "landlock":
            return ""
        protected = self._finder.find(root)
        gaps = ["change .git"] if protected.git else []
        gaps += [f"read {os.path.relpath(path, root)}" for path in protected.secrets[:1]]
        version = landlock.abi()
        if not network and version < landlock.TCP_ABI:
            gaps.append("use the network")
        elif not network and version < landlock.UDP_ABI and gaps:
            gaps.append("send UDP")
        if not gaps:
            return ""
        return (
            f"Under Landlock, scripts can still {' and '.join(gaps)}; bubblewrap would stop that."
        )


def detect(root: Path) -> Sandbox:
    for level in config.SANDBOX_LEVELS if sys.platform == "linux" else ():
        if level == "landlock" and landlock.abi():
            return Sandbox(level)
        if level == "bubblewrap" and (bwrap := find_program("bwrap", root)) and _works(bwrap):
            return Sandbox(level, bwrap)
    return Sandbox()


def _works(bwrap: str) -> bool:
    """Being installed proves nothing: AppArmor and most containers refuse bubblewrap."""
    with tempfile.TemporaryDirectory(prefix="corral-") as scratch:
        grants = Grants(Path(os.path.realpath(scratch)), scratch, OWN_PYTHON, network=False)
        command = bubblewrap.wrap(bwrap, [OWN_PYTHON, "-V"], grants, Protected([], []))
        return run_process(Launch(command, scratch, {}), _PROBE_SECONDS).code == 0
