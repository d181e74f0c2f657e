"""No confinement: for --sandbox off, and for machines on which no sandbox works."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sandbox.interface import Prepared
from sandbox.policy import Gap, Policy
from sandbox.processes import Launch


class Unconfined:
    name = "none"
    gaps = frozenset(Gap)

    def __init__(self, reason: str = "") -> None:
        """`reason` tells the person why no sandbox works, and what to do about it."""
        self._reason = reason

    def works(self, root: Path, cache: Path) -> bool:
        return True

    def prepare_launch(self, launch: Launch, policy: Policy) -> AbstractContextManager[Prepared]:
        return nullcontext(Prepared(launch))

    def warning(self, root: Path, has_all_network: bool) -> str:
        return self._reason

    def reset(self) -> None:
        pass
