"""Runs the check once, on the workspace or on a changed copy of it, and learns which tests ran."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path

import config
from check.check import Check
from check.mixed_files import is_recipe
from check.reports import STAND_IN, Report, read_reports
from check.workspace_copy import Files, workspace_copy
from runs.events import Checking
from runs.run import Run
from sandbox.output import Outcome
from sandbox.policy import Gap, Scope
from sandbox.temporary import TemporaryFolder
from workspace.files.atomic import write_atomically
from workspace.paths import root_of

MAX_TESTS_SELECTED = 200  # for a further run of the check. With more, it runs all

Wait = Callable[[], Report]

_WRAPPED = ("go", "cargo", "ctest", "node")
_CANNOT_RENAME = r"(?i)cross-device|EXDEV"  # a throwaway view may not let a folder be renamed


class Runner:
    def __init__(self, check: Check, run: Run, seconds: float) -> None:
        self._check = check
        self._run = run
        self._seconds = seconds
        self._root = root_of(run.working_directory)
        self._pytest_can_report = True

    def on_workspace(self) -> Report:
        with self._started(Scope(), {}) as wait:
            report = wait()
        if self._pytest_can_report and "unrecognized arguments: --junitxml" in report.output:
            self._pytest_can_report = False  # the project has switched that plugin off
            return self.on_workspace()
        return report

    def on_copy(self, label: str, files: Files, only: Collection[str] = ()) -> Report:
        """With these files in place of the present ones. A runner may ignore `only`."""
        # With no confinement, nothing keeps the command from changing the real workspace too.
        with (
            self._run.gate.running(self._seconds),
            self.started_on_copy(label, files, only) as wait,
        ):
            return wait()

    @property
    def can_run_two(self) -> bool:
        """Whether two runs at once would share no port, server or folder."""
        commands = self._run.scripts
        options = commands.options
        if options.allow_network or options.allow_host or options.allow_write:
            return False
        return not commands.sandbox(self._root).gaps & {Gap.THROWAWAY_VIEW, Gap.OWN_NETWORK}

    @contextlib.contextmanager
    def started_on_copy(
        self, label: str, files: Files, only: Collection[str] = (), may_use_view: bool = True
    ) -> Iterator[Wait]:
        variables = {"CORRAL_KEEP_GOING": "1"}
        if any(map(is_recipe, files)):
            variables["MAKEFLAGS"] = "B"  # make would not notice that its recipes have changed
        if 0 < len(only) <= MAX_TESTS_SELECTED:
            variables["CORRAL_ONLY"] = "|".join(re.sub(r"\W", ".", title) for title in sorted(only))

        def wait_and_retry() -> Report:
            self._run.events.emit(Checking(f"{self._check.command} ({label})", is_further=True))
            report = wait()
            self._run.budget.check_time()  # a run that was cut short must not count as evidence
            if report.passed or not scope.throwaway or not re.search(_CANNOT_RENAME, report.output):
                return report
            with self.started_on_copy(label, files, only, may_use_view=False) as again:
                return again()

        with (
            workspace_copy(self._root, files, self._run.scripts, may_use_view) as scope,
            self._started(scope, variables) as wait,
        ):
            yield wait_and_retry

    @contextlib.contextmanager
    def _started(self, scope: Scope, variables: dict[str, str]) -> Iterator[Wait]:
        run = self._run
        reporters = self._reporters
        with TemporaryFolder() as folder:
            report = f"--junitxml={folder.as_posix()}/${{CORRAL_PROCESS}}.xml"
            # In the newer format, record_property warns, and a warning may be an error.
            options = [report, "-o", "junit_family=xunit1"] if self._pytest_can_report else []
            options += ["--continue-on-collection-errors"] if variables else []
            if only := variables.get("CORRAL_ONLY"):
                options += ["-k", only.replace("|", " or ")]
            imported = [str(reporters)]
            if scope.folder:  # an editable install would lead back to the real source
                places = (scope.folder / "src", scope.folder)
                imported += [str(each) for each in places if not (each / "__init__.py").exists()]
            if variables and "CARGO_TARGET_DIR" in os.environ:  # old code must not be built there
                variables["CARGO_TARGET_DIR"] = str(folder / "target")
            leads = {
                "PATH": str(reporters) + os.pathsep,
                "PYTHONPATH": os.pathsep.join(imported) + os.pathsep,
                "PYTEST_ADDOPTS": shlex.join(options) + " ",
            }
            variables = variables | {
                "CORRAL_REPORTS": str(folder),
                "CORRAL_STAND_IN": str(folder / STAND_IN),
            }
            command = self._command(leads, variables)
            scope = scope._replace(
                readable=[str(reporters)],
                writable=[*scope.writable, str(folder)],
                variables=variables,
            )
            with run.scripts.start(self._root, command, scope) as job:

                def wait() -> Report:
                    outcome = job.finish(run.budget.allow(self._seconds), run.gate)
                    return self._report(outcome, folder, scope)

                yield wait

    def _report(self, outcome: Outcome, folder: Path, scope: Scope) -> Report:
        masker = self._run.masker
        output = self._run.scripts.report(self._root, outcome, masker)
        output = re.sub(rf"(?im)^.*(generated|written).*{re.escape(folder.name)}.*\n?", "", output)
        streams = (outcome.stdout, outcome.stderr)
        printed = "\n".join(each.text(config.MAX_SAVED_OUTPUT_CHARS, masker) for each in streams)
        return read_reports(folder, scope.folder or self._root, outcome.code, output, printed)

    def _command(self, leads: dict[str, str], variables: dict[str, str]) -> list[str] | str:
        """The check, with each of `leads` put in front of that variable's usual value."""
        line = self._check.line
        words = self._run.scripts.python_command(self._root, self._check.arguments or [])
        if os.name == "nt":
            for name in leads.keys() - {"PATH"}:
                variables[name] = (leads[name] + os.environ.get(name, "")).rstrip(os.pathsep)
            return line or words
        settings = " ".join(
            f'{name}={shlex.quote(lead[:-1])}"${{{name}:+{lead[-1]}${name}}}"'
            for name, lead in leads.items()
        )
        return f"export {settings}; unset PYTEST_CURRENT_TEST; {line or shlex.join(words)}"

    @cached_property
    def _reporters(self) -> Path:
        """Installs them. They stay, as a build may remember where it found a program."""
        folder = self._run.scripts.cache / "reporters"
        folder.mkdir(exist_ok=True)
        (folder / "corral-reporters").touch()  # so that a wrapper knows its own kind on PATH
        files = {name: "wrapper.sh" for name in _WRAPPED if shutil.which(name)}
        for name, original in (files | {"sitecustomize.py": "python_hook.py"}).items():
            data = (Path(__file__).with_name("reporters") / original).read_bytes()
            write_atomically(folder / name, [data], 0o700, durable=False)
        return folder
