"""Chooses the strongest sandbox that works on this machine."""

import sys
from collections.abc import Callable
from pathlib import Path

import config
from sandbox.bubblewrap import Bubblewrap
from sandbox.interface import Sandbox
from sandbox.landlock import Landlock
from sandbox.landlock.remedy import bubblewrap_remedy
from sandbox.policy import Gap
from sandbox.unconfined import Unconfined
from workspace.secrets.protected import ProtectedFinder

KINDS: dict[str, Callable[[], Sandbox]] = {"bubblewrap": Bubblewrap, "landlock": Landlock}
NONE_WORKS = "no sandbox works here"


def strongest_sandbox(root: Path, cache: Path) -> Sandbox:
    for name in config.SANDBOX_LEVELS:
        if name in KINDS and (sandbox := KINDS[name]()).works(root, cache):
            return sandbox
    remedy = bubblewrap_remedy(root) if sys.platform == "linux" else ""
    return Unconfined(remedy and f"Landlock does not work here. {remedy}")


def is_enough(sandbox: Sandbox, root: Path) -> bool:
    """Whether it guards all that this workspace has to lose. If not, the person is asked."""
    if Gap.CONFINEMENT in sandbox.gaps:
        return False
    if not sandbox.gaps & {Gap.HIDDEN_FILES, Gap.READ_ONLY_PARTS}:
        return True
    protected = ProtectedFinder().find(root)
    return not (protected.git or protected.secrets)
