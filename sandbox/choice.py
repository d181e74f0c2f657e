"""Chooses the strongest sandbox that works on this machine."""

from collections.abc import Callable
from pathlib import Path

import config
from sandbox.bubblewrap import Bubblewrap
from sandbox.interface import Sandbox
from sandbox.landlock import Landlock
from sandbox.unconfined import Unconfined

KINDS: dict[str, Callable[[], Sandbox]] = {"bubblewrap": Bubblewrap, "landlock": Landlock}
NONE_WORKS = "neither bubblewrap nor Landlock works here"


def strongest_sandbox(root: Path, cache: Path) -> Sandbox:
    for name in config.SANDBOX_LEVELS:
        if name in KINDS and (sandbox := KINDS[name]()).works(root, cache):
            return sandbox
    return Unconfined()
