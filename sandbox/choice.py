"""Chooses the strongest sandbox that works on this machine."""

from collections.abc import Callable
from pathlib import Path

import config
from sandbox.bubblewrap import Bubblewrap
from sandbox.interface import Sandbox
from sandbox.landlock import Landlock
from sandbox.policy import Gap
from sandbox.seatbelt import Seatbelt
from sandbox.unconfined import Unconfined
from workspace.file_rules import FileRules
from workspace.secrets.protected import ProtectedFinder

KINDS: dict[str, Callable[[], Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "landlock": Landlock,
    "seatbelt": Seatbelt,
}
NONE_WORKS = "no sandbox works here"


def strongest_sandbox(root: Path, cache: Path) -> Sandbox:
    reason = ""
    for name in filter(KINDS.__contains__, config.SANDBOX_LEVELS):
        sandbox = KINDS[name]()
        if sandbox.works(root, cache):
            return sandbox
        reason = sandbox.warning(root, has_all_network=False) or reason
    return Unconfined(reason)


def is_enough(sandbox: Sandbox, root: Path, rules: FileRules) -> bool:
    """Whether it guards all that this workspace has to lose. If not, the person is asked."""
    if Gap.CONFINEMENT in sandbox.gaps:
        return False
    if not sandbox.gaps & {Gap.HIDDEN_FILES, Gap.READ_ONLY_PARTS}:
        return True
    protected = ProtectedFinder().find(root)
    return not (protected.git or protected.secrets or rules.rules)


def no_sandbox() -> Sandbox:
    """For a program of Corral's own that runs beside unconfined commands."""
    return Unconfined()
