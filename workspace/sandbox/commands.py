"""The one way in which code from the workspace is run."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path

import config
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.sandbox.grants import Grants
from workspace.sandbox.levels import Level, Unconfined, strongest_level
from workspace.sandbox.options import CommandOptions
from workspace.sandbox.output import Outcome
from workspace.sandbox.processes import Launch, clean_environment, run_process
from workspace.sandbox.python import (
    choose_python,
    installation_folders,
    link_chain,
    pytest_options,
    user_base,
)
from workspace.secrets.masking import Masker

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


class Commands:
    def __init__(self, options: CommandOptions | None = None) -> None:
        self.options = options or CommandOptions()
        self.level: Level | None = None  # chosen before the first command

    def run(
        self, root: Path, arguments: list[str], gate: Gate, allow: Callable[[float], float]
    ) -> Outcome:
        """Run `python ARGUMENTS` through the gate. `allow` may shorten its time limit."""
        if any("\0" in argument for argument in arguments):
            raise ToolError("An argument cannot hold a NUL character")
        seconds = self.options.script_seconds or config.SCRIPT_SECONDS
        self.prepare(root, gate)
        gate.approve_command(shlex.join(["python", *arguments]))
        with gate.running(seconds):
            return self.execute(root, self.python_command(root, arguments), allow(seconds), gate)

    def prepare(self, root: Path, gate: Gate) -> Level:
        """Settle the confinement, and refuse if it is less than the user demands."""
        mode = self.options.sandbox or config.SANDBOX
        if self.level is None:
            self.level = Unconfined() if mode == "off" else strongest_level(root)
            if gaps := self.level.gaps(root, self.options.allow_network):
                gate.warn(gaps)
        if self.level.name == "none" and mode == "require":
            refusal = (
                "No script can run: --sandbox require is set, and neither bubblewrap nor "
                "Landlock works here. Install bubblewrap, or use --sandbox off."
            )
            gate.warn(refusal)
            raise ToolError(refusal)
        if self.level.name == "none" and mode != "off":
            gate.approve_unconfined()
        return self.level

    def execute(self, root: Path, command: list[str], seconds: float, gate: Gate) -> Outcome:
        """Run any command, confined. The caller has had it approved, and records its changes."""
        assert self.level, "prepare() comes first"
        python = self.interpreter(root)
        with tempfile.TemporaryDirectory(prefix="corral-", ignore_cleanup_errors=True) as scratch:
            environment = clean_environment(()) | _PYTHON_SETTINGS
            environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch)
            environment["PYTEST_ADDOPTS"] = pytest_options(root, scratch, self.level.name)
            folders = [os.path.dirname(python), environment.get("PATH", os.defpath)]
            environment["PATH"] = os.pathsep.join(folders)
            environment |= {n: os.environ[n] for n in self.options.pass_env if n in os.environ}
            launch = Launch(command, str(root), environment, scratch)
            if self.level.name != "none":
                environment |= {"HOME": scratch, "PYTHONUSERBASE": user_base()}
                launch = launch._replace(memory_bytes=config.SCRIPT_MEMORY_BYTES)
            programs, links = installation_folders(python, root), link_chain(python)
            grants = Grants(root, scratch, programs, links, self.options.allow_network)
            with self.level.confine(launch, grants) as confined:
                return run_process(confined, seconds, gate.watch)

    def interpreter(self, root: Path) -> str:
        return self.options.python or choose_python(root)

    def python_command(self, root: Path, arguments: list[str]) -> list[str]:
        return [self.interpreter(root), *arguments]

    def report(self, root: Path, outcome: Outcome, masker: Masker) -> str:
        """The result for the model, with hints at causes that it cannot see."""
        text = outcome.report(config.MAX_CHARS, masker)
        if outcome.code and re.search("No module named|ImportError", text):
            text = f"{text.rstrip()}\n[The interpreter was {self.interpreter(root)}]"
        if outcome.code and self.level and self.level.name != "none" and _DENIAL.search(text):
            text = (
                f"{text.rstrip()}\n[Confinement may be why: scripts get the workspace and a "
                f"temporary folder only{'' if self.options.allow_network else ', and no network'}]"
            )
        return text
