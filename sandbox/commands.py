"""The one way in which code from the workspace is run."""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import config
import prompts
from sandbox.confinement import Confinement, Scope, Setup
from sandbox.environment import (
    TEMPORARY_VARIABLES,
    UNATTENDED,
    named_variables,
    toolchain_variables,
)
from sandbox.hints import Hints
from sandbox.jobs import Job, Jobs
from sandbox.levels import Level, Unconfined, strongest_level
from sandbox.options import CommandOptions
from sandbox.output import Outcome, with_notes
from sandbox.processes import Launch, Process, Supervisor
from sandbox.python import choose_python, pytest_options, search_path
from sandbox.temporary import TemporaryFolder, remove_later
from workspace.errors import ToolError
from workspace.gate import Gate
from workspace.quoting import command_of
from workspace.secrets.masking import Masker
from workspace.trusted_programs import find_program

JOB_FIRST_OUTPUT_SECONDS = 2  # the wait for a new job's first output
JOB_START_SECONDS = 10  # the longest wait for that pause, when a job starts
MAX_SAVED_OUTPUTS = 20

Allow = Callable[[float], float]  # shortens a time limit to the time that the run has left


class Commands:
    def __init__(
        self,
        options: CommandOptions | None = None,
        level: Level | None = None,
        tell_model: Callable[[str], None] = lambda text: None,
        tell_person: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`level` saves trying which one works here."""
        self.options = options or CommandOptions()
        self.jobs = Jobs(tell_model, tell_person)
        self._level = level
        self._variables: dict[str, str] | None = None
        self._confinements: dict[Path, Confinement] = {}
        self._hints = Hints()
        self._has_told_gaps = False
        self._saved: list[Path] = []
        self._spares: list[Supervisor] = []  # at most one, which waits for the next command
        weakref.finalize(self, _discard, self._spares)

    def run(self, root: Path, arguments: list[str], gate: Gate, allow: Allow) -> Outcome:
        """Run `python ARGUMENTS` through the gate."""
        _refuse_unpassable(arguments)
        seconds = self.options.script_seconds or config.SCRIPT_SECONDS
        self.prepare(root, gate)
        gate.approve_command(command_of(["python", *arguments]))
        with gate.running(seconds):
            command = self.python_command(root, arguments)
            return self._run_alone(root, command, allow(seconds), gate, Scope())

    def run_line(
        self,
        root: Path,
        line: str,
        seconds: float,
        gate: Gate,
        allow: Allow,
        read_only: bool,
        background: bool = False,
    ) -> Outcome:
        """Run one of the model's shell lines through the gate. What goes on running is a job."""
        _refuse_unpassable([line])
        if sys.platform == "win32" and "\n" in line.strip():
            raise ToolError("cmd.exe would run the first line alone. Join the lines with &&")
        if background and len(self.jobs.running()) >= config.MAX_JOBS:
            raise ToolError(prompts.TOO_MANY_JOBS.format(most=config.MAX_JOBS))
        level = self.prepare(root, gate, asks_once=False)
        gate.approve_command(line, unconfined=level.name == "none" and self._mode != "off")
        self.jobs.one_has_ended.clear()
        had_jobs = bool(self.jobs.running())
        cannot_change = read_only and level.can_mount  # so there is no need for a snapshot
        with contextlib.nullcontext() if cannot_change else gate.running(seconds):
            job, seconds = self._start(root, line, Scope(read_only, is_shared=True)), allow(seconds)
            process = job.process
            try:
                if background:
                    first, settling = JOB_FIRST_OUTPUT_SECONDS, JOB_START_SECONDS
                    job.await_output(min(first, seconds), min(settling, seconds), gate)
                else:
                    job.wait(seconds, process.exited.is_set, gate)
            except BaseException:
                job.stop()
                raise
            code, note = process.code, ""
            if background or (process.left_some_running and job.is_running):
                note = self.jobs.keep(job, was_asked_for=background)
            else:
                job.stop()
            if had_jobs and "kill" in line:  # late news of its end would cost a turn of its own
                self.jobs.one_has_ended.wait(config.JOB_QUIET_SECONDS)
        return self._outcome(root, job, job.take_outcome(code, seconds)._replace(job=note), gate)

    def watch_job(self, root: Path, number: int, seconds: float, gate: Gate, stop: bool) -> Outcome:
        job = self.jobs.get(number)
        return self._outcome(root, job, job.watch(seconds, gate, stop), gate)

    def use(self, options: CommandOptions, restarts: bool) -> None:
        """Later commands get these options. A job keeps its own, unless this `restarts`."""
        self.options, self._variables = options, None
        _discard(self._spares)  # it holds the namespaces of the old options
        if restarts:
            self.jobs.stop_all("as the user has changed what is open")
            while self._confinements:
                self._confinements.popitem()[1].close()
        for confinement in self._confinements.values():
            confinement.use(options)

    def shortened(self, text: str, masker: Masker) -> str:
        """The start of a long text, and where the rest can be read."""
        shown, end = masker.mask_window(text, 0, config.MAX_CHARS)
        if end >= len(text):
            return shown
        most = config.MAX_SAVED_OUTPUT_CHARS
        path = self._save(masker.mask_window(text, 0, most)[0])
        how_much = "all of it" if len(text) <= most else f"its first {most} characters"
        return f"{shown}\n[...{len(text) - end} more characters left out. {path} holds {how_much}]"

    @property
    def published(self) -> list[str]:
        return [line for each in self._confinements.values() for line in each.network.published]

    @property
    def saved_outputs(self) -> list[str]:
        return list(map(str, self._saved))

    def close(self) -> None:
        self.jobs.stop_all("as the run has ended")
        _discard(self._spares)
        for confinement in self._confinements.values():
            confinement.close()
        if temporary := vars(self).get("_temporary"):
            temporary.remove()

    def level(self, root: Path) -> Level:
        if self._level is None:
            is_off = self._mode == "off"
            self._level = Unconfined() if is_off else strongest_level(root, self.cache)
        return self._level

    def prepare(self, root: Path, gate: Gate, asks_once: bool = True) -> Level:
        """Settle the confinement, and refuse if it is less than the user demands."""
        level, options = self.level(root), self.options
        if level.name == "none" and self._mode == "require":
            refusal = (
                "No script can run: --sandbox require is set, and neither bubblewrap nor "
                "Landlock works here. Install bubblewrap, or use --sandbox off."
            )
            gate.warn(refusal)
            raise ToolError(refusal)
        if level.name == "none" and self._mode != "off" and asks_once:
            gate.approve_unconfined()
        if not self._has_told_gaps and level.name != "none":
            self._has_told_gaps = True
            notes = [level.gaps(root, options.allow_network)]
            if options.allow_host and not (level.can_filter_hosts or options.allow_network):
                notes.append(
                    f"--allow-host opens nothing, as {level.name} cannot filter by host here. "
                    "--allow-network opens all of the network."
                )
            if options.publish and not (level.can_filter_hosts or options.allow_network):
                notes.append(
                    f"--publish opens nothing, as under {level.name} a server can only listen "
                    "here with --allow-network."
                )
            if options.allow_write:
                notes.append(f"Undo does not reach {', '.join(options.allow_write)}.")
            for note in filter(None, notes):
                gate.warn(note)
        return level

    def execute(
        self,
        root: Path,
        command: list[str] | str,
        seconds: float,
        gate: Gate,
        scope: Scope = Scope(),  # noqa: B008 (it cannot be changed)
    ) -> Outcome:
        """Run a program or a shell line, which starts clean and ends whole. No job can sway it.

        Approval and the record for undo are the caller's job.
        """
        self.jobs.stop_all("for the check")
        return self._run_alone(root, command, seconds, gate, scope)

    @contextlib.contextmanager
    def setting_up(self, root: Path, command: list[str] | str, scope: Scope) -> Iterator[Setup]:
        """A launch of the command, confined. processes.py can start it inside this block."""
        level, python = self.level(root), self.interpreter(root)
        scratch = Path(tempfile.mkdtemp(prefix="", dir=self._temporary.path))
        try:
            if self._variables is None:
                self._variables = toolchain_variables(
                    with_proxies=level.name == "none" or self.options.allow_network
                )
            variables = dict(self._variables)
            confinement = self._confinement(root, variables) if level.name != "none" else None
            temporary = (self._temporary.path if scope.is_shared else scratch) / "tmp"
            temporary.mkdir(exist_ok=True)
            variables |= UNATTENDED | dict.fromkeys(TEMPORARY_VARIABLES, str(temporary))
            is_named = bool(self.options.python) or not isinstance(command, str)
            variables["PATH"] = search_path(python, is_named)
            parents_closed = level.name == "landlock" and not (confinement and confinement.project)
            users = variables.get("PYTEST_ADDOPTS", "")
            variables["PYTEST_ADDOPTS"] = f"{pytest_options(root, parents_closed)} {users}".strip()
            words = _in_shell(command, root) if isinstance(command, str) else command
            launch = Launch(words, str(scope.folder or root), variables, str(scratch))
            given = named_variables(self.options.pass_env) | dict(scope.variables)
            if confinement is None:
                yield Setup(launch._replace(environment=variables | given), None, None)
            else:
                with confinement.around(launch, python, scope, given) as setup:
                    yield setup
        finally:
            remove_later(scratch)

    def interpreter(self, root: Path) -> str:
        return self.options.python or choose_python(root)

    def python_command(self, root: Path, arguments: list[str]) -> list[str]:
        return [self.interpreter(root), *arguments]

    def report(self, root: Path, outcome: Outcome, masker: Masker) -> str:
        return with_notes(*self.report_in_parts(root, outcome, masker))

    def report_in_parts(
        self, root: Path, outcome: Outcome, masker: Masker
    ) -> tuple[str, list[str]]:
        """The result, and notes for the model on what it cannot see."""
        text = outcome.report(config.MAX_CHARS, masker, self._save)
        notes = [outcome.job, *outcome.published, self._hints.for_model(outcome)]
        if outcome.code and re.search("No module named|ImportError", text):
            # A shell line runs the Python on PATH, unless we found the project's own.
            we_chose_it = not outcome.stdout.is_shell or self.interpreter(root) != sys.executable
            if we_chose_it:
                notes.insert(0, f"The interpreter was {self.interpreter(root)}")
        if self.options.git:
            notes.append(self.options.git.take_notes())
        if outcome.stdout.was_cleaned or outcome.stderr.was_cleaned:
            notes.insert(0, prompts.OUTPUT_CLEANED)
        return text, list(filter(None, notes))

    @cached_property
    def cache(self) -> Path:
        """Holds what commands download and build. They cannot change this folder itself."""
        folder = self.options.cache or self._temporary.path / "cache"
        for each in (*reversed(folder.parents[:3]), folder):
            each.mkdir(0o700, parents=True, exist_ok=True)
        return folder.resolve()

    @cached_property
    def _temporary(self) -> TemporaryFolder:
        folder = TemporaryFolder()
        (folder.path / "shown").mkdir()
        return folder

    @property
    def _mode(self) -> str:
        return self.options.sandbox or config.SANDBOX

    def _run_alone(
        self, root: Path, command: list[str] | str, seconds: float, gate: Gate, scope: Scope
    ) -> Outcome:
        with self.started(root, command, gate, scope) as wait:
            return wait(seconds)

    @contextlib.contextmanager
    def started(
        self, root: Path, command: list[str] | str, gate: Gate, scope: Scope
    ) -> Iterator[Callable[[float], Outcome]]:
        """Gives a function that waits some seconds for the outcome. The block ends the command."""
        job = self._start(root, command, scope)

        def wait(seconds: float) -> Outcome:
            job.wait(seconds, job.process.ended.is_set, gate)
            code = job.process.code
            job.stop()
            return self._outcome(root, job, job.take_outcome(code, seconds), gate)

        try:
            yield wait
        finally:
            job.stop()

    def _start(self, root: Path, command: list[str] | str, scope: Scope) -> Job:
        scope, is_shell = scope._replace(has_real_home_path=True), isinstance(command, str)
        with contextlib.ExitStack() as stack:
            setup = stack.enter_context(self.setting_up(root, command, scope))
            if scope.is_shared and setup.grants and self.jobs.stop_exposed(setup.grants):
                return self._start(root, command, scope)  # they may have moved files meanwhile
            may_stay = scope.is_shared and not (setup.launch.wrapper and not setup.launch.shared)
            supervisor = self._supervisor(setup.launch) if may_stay and os.name != "nt" else None
            process = Process(setup.launch, is_shell, supervisor)
            if setup.launch.shared:
                with contextlib.suppress(OSError):  # then the next command starts its own
                    self._spares.append(Supervisor(setup.launch, may_stay=True))
            line = command if isinstance(command, str) else ""
            confinement = self._confinements.get(root)
            return Job(line, scope.read_only, setup, confinement, process, stack.pop_all())

    def _supervisor(self, launch: Launch) -> Supervisor:
        if self._spares and self._spares[0].can_run(launch):
            return self._spares.pop()
        _discard(self._spares)
        return Supervisor(launch, may_stay=True)

    def _outcome(self, root: Path, job: Job, outcome: Outcome, gate: Gate) -> Outcome:
        if job.confinement and job.setup.launch.shared:
            addresses = job.confinement.network.publish(gate, bool(self.jobs.running()))
            for address in addresses:
                gate.warn(address)
            outcome = outcome._replace(published=tuple(addresses))
        return self._hints.add_to(outcome, job, self.interpreter(root), gate)

    def _confinement(self, root: Path, variables: Mapping[str, str]) -> Confinement:
        if root not in self._confinements:
            self._confinements[root] = Confinement(
                root,
                self.level(root),
                self.options,
                variables,
                self._temporary.path,
                self.cache,
            )
        return self._confinements[root]

    def _save(self, text: str) -> str:
        """Keep a long output where later commands can read it."""
        data = text.encode(errors="backslashreplace")
        name = f"output-{hashlib.sha256(data).hexdigest()[:8]}.txt"
        path = self._temporary.path / "shown" / name
        path.write_bytes(data)
        self._saved = [*(each for each in self._saved if each != path), path]
        if len(self._saved) > MAX_SAVED_OUTPUTS:
            self._saved.pop(0).unlink(missing_ok=True)
        return str(path)


def _discard(spares: list[Supervisor]) -> None:
    while spares:
        spares.pop().discard()


def _in_shell(line: str, root: Path) -> list[str] | str:
    if sys.platform == "win32":
        return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line.strip()}"'
    return [find_program("bash", root) or "/bin/sh", "-c", "--", line]


def _refuse_unpassable(arguments: Sequence[str]) -> None:
    if any("\0" in argument for argument in arguments):
        raise ToolError("An argument cannot hold a NUL character")
    if any(len(each.encode()) > config.MAX_COMMAND_BYTES for each in arguments):
        limit = f"A command can be at most {config.MAX_COMMAND_BYTES} bytes long"
        raise ToolError(f"{limit}. Put it in a file, and run that")
