"""Runs a check, on the workspace or on a changed copy of it, and learns which tests ran."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import config
from check.check import Check
from check.mixed_files import is_recipe
from check.outcomes import Report
from check.reports import STAND_IN, read_reports
from check.workspace_copy import Files, workspace_copy
from runs.events import Checking, Events
from runs.limits import Budget
from runs.stop import Stop
from sandbox.commands import Commands
from sandbox.jobs import Job
from sandbox.policy import Gap, Scope
from sandbox.temporary import TemporaryFolder
from workspace.errors import ToolError
from workspace.files.atomic import write_atomically
from workspace.gate import Gate

Wait = Callable[[], Report]

_RUNNERS = ("go", "cargo", "ctest", "node")
_WRAPPED_ON_COPIES = ("python", "python3", "pytest", "git")
_CANNOT_RENAME = r"(?i)cross-device|EXDEV"  # a throwaway view may not let a folder be renamed


class Bench(NamedTuple):
    """Where and how checks run."""

    root: Path
    commands: Commands
    gate: Gate
    events: Events
    budget: Callable[[], Budget]
    seconds: float  # for each run

    def admit(self, check: Check) -> None:
        try:
            self.commands.admit_check(self.root, check.command, self.gate)
        except ToolError as refusal:
            raise Stop(f"the check cannot run. {refusal}", "check_failed") from None

    @property
    def can_run_two(self) -> bool:
        """Whether two runs at once would share no port, server or folder."""
        options = self.commands.options
        if options.allow_network or options.allow_host or options.allow_write:
            return False
        return not self.commands.sandbox(self.root).gaps & {Gap.THROWAWAY_VIEW, Gap.OWN_NETWORK}


class Variant(NamedTuple):
    """A run on a copy of the workspace."""

    label: str  # for the person, such as "on the code as it was"
    files: Files  # in place of the present ones
    lists_tests: bool = True  # runners get flags for that, which may change the exit code
    focus: tuple[str, ...] = ()  # pytest collects only these files

    def is_like(self, other: "Variant") -> bool:
        return self._replace(label="") == other._replace(label="")


class Runner:
    """Runs each variant once. Closing it stops those that were started ahead and never needed."""

    def __init__(self, check: Check, bench: Bench) -> None:
        self.check = check
        self._bench = bench
        self._ahead: list[tuple[Variant, Wait]] = []
        self._done: list[tuple[Variant, Report]] = []
        self._stack = contextlib.ExitStack()

    def close(self) -> None:
        self._ahead = []
        self._stack.close()

    def on_workspace(self) -> Report:
        with self._bench.gate.running(self._bench.seconds), self.started(Scope()) as (_, wait):
            return wait()

    def start_ahead(self, variant: Variant) -> None:
        if not any(variant.is_like(other) for other, _ in self._ahead):
            wait = self._stack.enter_context(self._started_on_copy(variant))
            self._ahead.append((variant, wait))

    def on_copy(self, variant: Variant) -> Report:
        for other, report in self._done:
            if variant.is_like(other):
                return report
        bench = self._bench
        if variant.label:
            bench.events.emit(Checking(f"{self.check.command} ({variant.label})", is_further=True))
        wait = next((wait for other, wait in self._ahead if variant.is_like(other)), None)
        report = wait() if wait else self._run(variant, may_use_view=True)
        if not report.passed and re.search(_CANNOT_RENAME, report.output):
            report = self._run(variant, may_use_view=False)
        bench.budget().check_time()  # a run that was cut short must not count as evidence
        self._done.append((variant, report))
        return report

    def _run(self, variant: Variant, may_use_view: bool) -> Report:
        # With no confinement, nothing keeps the command from changing the real workspace too.
        with (
            self._bench.gate.running(self._bench.seconds),
            self._started_on_copy(variant, may_use_view) as wait,
        ):
            return wait()

    @contextlib.contextmanager
    def _started_on_copy(self, variant: Variant, may_use_view: bool = True) -> Iterator[Wait]:
        bench = self._bench
        with (
            workspace_copy(bench.root, variant.files, bench.commands, may_use_view) as scope,
            self.started(scope, variant) as (_, wait),
        ):
            yield wait

    @contextlib.contextmanager
    def started(self, scope: Scope, variant: Variant | None = None) -> Iterator[tuple[Job, Wait]]:
        """`scope` shows the files of that variant."""
        bench = self._bench
        place = scope.folder or bench.root
        reporters = _install_reporters(bench.commands.cache / "reporters", _RUNNERS)
        programs = [reporters]
        modules = [reporters]
        line = self.check.line
        if scope.folder:  # an editable install would lead back to the real source
            folders = (place / "src", place)
            modules += [each for each in folders if not (each / "__init__.py").exists()]
        with TemporaryFolder() as folder:
            variables = {"CORRAL_REPORTS": str(folder)}
            if variant and (variant.files or variant.lists_tests):
                variables |= _variables_for_copy(variant, place, folder)
                variables["CORRAL_HOOK"] = str(reporters)
                programs.append(_install_reporters(reporters / "copies", _WRAPPED_ON_COPIES))
                if line and variant.lists_tests and os.name != "nt":
                    line = re.sub(r"(?<!\S)PYTHONPATH=", r'\g<0>"$CORRAL_HOOK":', line)
            if variant and "CARGO_TARGET_DIR" in os.environ:  # old code must not be built there
                variables["CARGO_TARGET_DIR"] = str(folder / "target")
            command = self._command(line, {"PATH": programs, "PYTHONPATH": modules}, variables)
            scope = scope._replace(
                readable=[str(reporters)],
                writable=[*scope.writable, str(folder)],
                variables=variables,
            )
            with bench.commands.start(bench.root, command, scope) as job:
                yield job, lambda: self._report(job, folder, place)

    def _report(self, job: Job, folder: Path, place: Path) -> Report:
        bench = self._bench
        masker = bench.events.masker
        outcome = job.finish(bench.budget().allow(bench.seconds), bench.gate)
        output = bench.commands.report(bench.root, outcome, masker)
        output = re.sub(rf"(?im)^.*written.*{re.escape(folder.name)}.*\n?", "", output)
        streams = (outcome.stdout, outcome.stderr)
        printed = "\n".join(each.text(config.MAX_SAVED_OUTPUT_CHARS, masker) for each in streams)
        may_retry = "||" in self.check.command
        place = Path(bench.commands.as_seen(bench.root, str(place)))
        return read_reports(folder, place, outcome.code, output, printed, may_retry)

    def _command(
        self, line: str | None, leads: dict[str, list[Path]], variables: dict[str, str]
    ) -> list[str] | str:
        """The check, with each of `leads` put in front of that variable's usual value."""
        words = self._bench.commands.python_command(self._bench.root, self.check.arguments or [])
        joined = {name: os.pathsep.join(map(str, folders)) for name, folders in leads.items()}
        if os.name == "nt":
            parts = (joined["PYTHONPATH"], os.environ.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, parts))
            return line or words
        settings = " ".join(
            f'{name}={shlex.quote(lead)}"${{{name}:+:${name}}}"' for name, lead in joined.items()
        )
        return f"export {settings}; {line or shlex.join(words)}"


def _variables_for_copy(variant: Variant, place: Path, folder: Path) -> dict[str, str]:
    (folder / "put-back").write_bytes(b"".join(os.fsencode(p) + b"\n" for p in variant.files))
    variables = {"CORRAL_ROOT": str(place), "CORRAL_STAND_IN": str(folder / STAND_IN)}
    if variant.lists_tests:
        variables["CORRAL_LISTING"] = "1"
    if variant.focus:
        variables["CORRAL_FOCUS"] = "\n".join(str(place / path) for path in variant.focus)
    if any(map(is_recipe, variant.files)):  # make would not notice that its recipes have changed
        variables["MAKEFLAGS"] = f"{os.environ.get('MAKEFLAGS', '')} -B".strip()
    return variables


def _install_reporters(folder: Path, programs: tuple[str, ...]) -> Path:
    """They stay, as a build may remember where it found a program."""
    folder.mkdir(exist_ok=True)
    (folder / "corral-reporters").touch()  # so that a wrapper knows its own kind on PATH
    files = {name: "wrapper.sh" for name in programs if shutil.which(name)}
    for name, original in (files | {"sitecustomize.py": "python_hook.py"}).items():
        data = (Path(__file__).with_name("reporters") / original).read_bytes()
        if not (folder / name).exists() or (folder / name).read_bytes() != data:
            write_atomically(folder / name, [data], 0o700, durable=False)
    for name in set(programs) - files.keys():
        (folder / name).unlink(missing_ok=True)
    return folder
