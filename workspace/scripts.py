"""The one way in which Python code from the workspace is run."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import config
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.grants import Grants
from workspace.interpreter import choose_python
from workspace.masking import Masker
from workspace.output import Outcome
from workspace.processes import Launch, clean_environment, run_process
from workspace.pytest_options import pytest_options
from workspace.sandbox import Sandbox, detect

_PYTHON_SETTINGS = {
    "PYTHONUNBUFFERED": "1",  # so that output survives a timeout
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "NO_COLOR": "1",
}
_DENIAL = re.compile(
    "Permission denied|not permitted|Read-only file system|Network is unreachable|MemoryError"
    "|Connection refused|name resolution|Name or service not known|resource busy"
    "|No such file or directory: ['\"](/|\\.\\.)"
)


@dataclass
class Scripts:
    python: str | None = None
    seconds: float = field(default_factory=lambda: config.SCRIPT_SECONDS)
    confinement: str = field(default_factory=lambda: config.SANDBOX)  # auto, require or off
    allow_network: bool = False
    pass_env: Sequence[str] = ()
    sandbox: Sandbox | None = None  # found before the first script

    def run(
        self, root: Path, arguments: list[str], gate: Gate, allow: Callable[[float], float]
    ) -> Outcome:
        """Ask, then run `python ARGUMENTS` under the gate's cover. `allow` may cut its time."""
        self.prepare(root, gate)
        gate.approve_command(shlex.join(["python", *arguments]))
        with gate.running(self.seconds):
            return self.execute(root, arguments, allow(self.seconds))

    def prepare(self, root: Path, gate: Gate) -> None:
        """Settle the confinement, and refuse if it is less than the user demands."""
        if self.confinement == "off":
            self.sandbox = Sandbox()
            return
        if self.sandbox is None:
            self.sandbox = detect(root)
            if gaps := self.sandbox.gaps(root, self.allow_network):
                gate.warn(gaps)
        if self.sandbox.level == "none":
            if self.confinement == "require":
                refusal = (
                    "No script can run: --sandbox require is set, and neither bubblewrap nor "
                    "Landlock works here. Install bubblewrap, or use --sandbox off."
                )
                gate.warn(refusal)
                raise ToolError(refusal)
            gate.approve_unconfined()

    def execute(self, root: Path, arguments: list[str], seconds: float) -> Outcome:
        assert self.sandbox, "prepare() comes first"
        python = self.interpreter(root)
        with tempfile.TemporaryDirectory(prefix="corral-", ignore_cleanup_errors=True) as scratch:
            environment = clean_environment(()) | _PYTHON_SETTINGS
            environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch)
            environment["PYTEST_ADDOPTS"] = pytest_options(root, scratch, self.sandbox.level)
            folders = [os.path.dirname(python), environment.get("PATH", os.defpath)]
            environment["PATH"] = os.pathsep.join(folders)
            environment |= {name: os.environ[name] for name in self.pass_env if name in os.environ}
            launch = Launch([python, *arguments], str(root), environment, scratch)
            grants = Grants(root, scratch, python, self.allow_network)
            with self.sandbox.confine(launch, grants) as confined:
                return run_process(confined, seconds)

    def interpreter(self, root: Path) -> str:
        return self.python or choose_python(root)

    def report(self, root: Path, outcome: Outcome, masker: Masker) -> str:
        """The result for the model, with hints at causes that it cannot see."""
        text = outcome.report(config.MAX_CHARS, masker)
        if outcome.code and re.search("No module named|ImportError", text):
            text = f"{text.rstrip()}\n[The interpreter was {self.interpreter(root)}]"
        if outcome.code and self.sandbox and self.sandbox.level != "none" and _DENIAL.search(text):
            text = (
                f"{text.rstrip()}\n[Confinement may be why: scripts get the workspace and a "
                f"temporary folder only{'' if self.allow_network else ', and no network'}]"
            )
        return text
