"""No confinement: for --sandbox off, and for machines on which no sandbox works."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sandbox.interface import Prepared
from sandbox.policy import Gap, Policy
from sandbox.processes import Launch


class Unconfined:
    name = "none"
    gaps = frozenset(Gap)

    def works(self, root: Path, cache: Path) -> bool:
        return True

    def prepare_launch(self, launch: Launch, policy: Policy) -> AbstractContextManager[Prepared]:
        return nullcontext(Prepared(launch))

    def warning(self, root: Path, has_all_network: bool) -> str:
        return ""

    def reset(self) -> None:
        pass
