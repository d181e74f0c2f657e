"""The one way in which code from the workspace is run."""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import config
from workspace.errors import ToolError
from workspace.files.removal import remove_tree
from workspace.gate import Gate
from workspace.quoting import command_of
from workspace.sandbox import obstacles
from workspace.sandbox.confinement import Confinement, Scope, Setup
from workspace.sandbox.environment import UNATTENDED, named_variables, toolchain_variables
from workspace.sandbox.levels import Level, Unconfined, strongest_level
from workspace.sandbox.options import CommandOptions
from workspace.sandbox.output import Outcome
from workspace.sandbox.processes import Launch, run_process
from workspace.sandbox.python import choose_python, pytest_options, search_path
from workspace.sandbox.trusted_programs import find_program
from workspace.secrets.masking import Masker

Allow = Callable[[float], float]  # shortens a time limit to the time that the run has left
_PORT_IS_OPEN = "localhost:{} was closed. The user has now opened it, so try again"


class Commands:
    def __init__(self, options: CommandOptions | None = None, level: Level | None = None) -> None:
        """`level` saves trying which one works here."""
        self.options = options or CommandOptions()
        self._level = level
        self._variables: dict[str, str] | None = None
        self._confinements: dict[Path, Confinement] = {}
        self._told: set[str] = set()
        self._hidden_told = ""
        self._saved: list[Path] = []

    def run(self, root: Path, arguments: list[str], gate: Gate, allow: Allow) -> Outcome:
        """Run `python ARGUMENTS` through the gate."""
        _refuse_unpassable(arguments)
        seconds = self.options.script_seconds or config.SCRIPT_SECONDS
        self.prepare(root, gate)
        gate.approve_command(command_of(["python", *arguments]))
        with gate.running(seconds):
            return self.execute(root, self.python_command(root, arguments), allow(seconds), gate)

    def run_line(
        self, root: Path, line: str, seconds: float, gate: Gate, allow: Allow, read_only: bool
    ) -> Outcome:
        """Run a shell line through the gate."""
        _refuse_unpassable([line])
        if sys.platform == "win32" and "\n" in line.strip():
            raise ToolError("cmd.exe would run the first line alone. Join the lines with &&")
        level = self.prepare(root, gate, asks_once=False)
        gate.approve_command(line, unconfined=level.name == "none" and self._mode != "off")
        # Like a person, a model saves something in one command and looks at it in the next.
        temporary = self._temporary / "tmp"
        scope = Scope(read_only=read_only, writable=[str(temporary)], temporary=temporary)
        cannot_change = read_only and level.can_mount  # so there is no need for a snapshot
        with contextlib.nullcontext() if cannot_change else gate.running(seconds):
            return self.execute(root, line, allow(seconds), gate, scope)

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
        if "gaps" not in self._told and level.name != "none":
            self._told.add("gaps")
            notes = [level.gaps(root, options.allow_network)]
            if options.allow_host and not (level.can_filter_hosts or options.allow_network):
                notes.append(
                    f"--allow-host opens nothing, as {level.name} cannot filter by host here. "
                    "--allow-network opens all of the network."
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
        """Run a program or a shell line. Approval and the record for undo are the caller's job."""
        with self.setting_up(root, command, scope) as (launch, grants, proxy):

            def watch(last_output: Callable[[Masker], str]) -> None:
                gate.watch(last_output)
                if grants and scope.temporary:  # for the next Python that this command starts
                    self._confinements[root].bytecode.refresh(after_seconds=1)
                if proxy:
                    proxy.ask_waiting(gate)

            outcome = run_process(launch, seconds, watch, is_shell=isinstance(command, str))
        line = command if isinstance(command, str) else ""
        output = obstacles.error_output(line, outcome)
        text, found = f"{output}\n{line}", list(proxy.refusals) if proxy else []
        if grants and not grants.network and output and (port := obstacles.wanted_local_port(text)):
            if proxy and self._confinements[root].ask_for_port(port, gate):
                return outcome._replace(obstacles=(_PORT_IS_OPEN.format(port),))
            flag = f"--allow-host localhost:{port}" if proxy else "--allow-network"
            found.append(f"the user's server on port {port} is closed; {flag} opens it")
        if grants and not found:
            found = obstacles.obstacles(output, grants, launch.environment, self.interpreter(root))
        found += obstacles.missing_variables(text, launch.environment) if outcome.code else ()
        if grants and self.level(root).can_mount:
            named = obstacles.hidden_files(
                grants, "\n".join([line, *obstacles.file_errors(output)])
            )
            found += [named] if named else []
            outcome = outcome._replace(hidden=obstacles.hidden_files(grants))
        for obstacle in found:
            if obstacle not in self._told:
                self._told.add(obstacle)
                gate.warn(f"Confinement: {obstacle}.")
        return outcome._replace(obstacles=tuple(found))

    @contextlib.contextmanager
    def setting_up(self, root: Path, command: list[str] | str, scope: Scope) -> Iterator[Setup]:
        """A launch of the command, confined. processes.py can start it inside this block."""
        level, python = self.level(root), self.interpreter(root)
        scratch = Path(tempfile.mkdtemp(prefix="corral-")).resolve()
        try:
            if self._variables is None:
                self._variables = toolchain_variables(
                    with_proxies=level.name == "none" or self.options.allow_network
                )
            variables = dict(self._variables)
            confinement = self._confinement(root, variables) if level.name != "none" else None
            temporary = scope.temporary or scratch / "tmp"
            temporary.mkdir(exist_ok=True)
            variables |= UNATTENDED | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
            is_named = bool(self.options.python) or not isinstance(command, str)
            variables["PATH"] = search_path(python, is_named)
            parents_closed = level.name == "landlock" and not (confinement and confinement.project)
            variables["PYTEST_ADDOPTS"] = " ".join(
                [
                    pytest_options(root, str(scratch), parents_closed),
                    variables.get("PYTEST_ADDOPTS", ""),
                ]
            ).strip()
            words = _in_shell(command, root) if isinstance(command, str) else command
            launch = Launch(words, str(scope.folder or root), variables, str(scratch))
            given = named_variables(self.options.pass_env) | dict(scope.variables)
            if confinement is None:
                yield Setup(launch._replace(environment=variables | given), None, None)
            else:
                with confinement.around(launch, python, scope, given) as setup:
                    yield setup
        finally:
            # Removing it is slow, and the result need not wait for that.
            threading.Thread(target=remove_tree, args=(scratch,)).start()

    def interpreter(self, root: Path) -> str:
        return self.options.python or choose_python(root)

    def python_command(self, root: Path, arguments: list[str]) -> list[str]:
        return [self.interpreter(root), *arguments]

    def report(self, root: Path, outcome: Outcome, masker: Masker) -> str:
        """The result for the model, with hints at causes that it cannot see."""
        text = outcome.report(config.MAX_CHARS, masker, self._save)
        if outcome.code and re.search("No module named|ImportError", text):
            # A shell line runs the Python on PATH, unless we found the project's own.
            we_chose_it = not outcome.stdout.is_shell or self.interpreter(root) != sys.executable
            if we_chose_it:
                text = f"{text.rstrip()}\n[The interpreter was {self.interpreter(root)}]"
        found = list(outcome.obstacles)
        if outcome.hidden != self._hidden_told and (outcome.code or outcome.stdout.is_shell):
            self._hidden_told = outcome.hidden
            found += [outcome.hidden] if outcome.hidden not in ("", *found) else []
        if found:
            hints = ". ".join(found)
            hints += ". Only the user can give a flag" if "--" in hints else ""
            is_cause = outcome.obstacles and outcome.code != 0
            label = "Confinement may be why" if is_cause else "Confinement"
            text = f"{text.rstrip()}\n[{label}: {hints}]"
        if self.options.git and (notes := self.options.git.take_notes()):
            text = f"{text.rstrip()}\n[{notes}]"
        return text

    @cached_property
    def cache(self) -> Path:
        """Holds what commands download and build. They cannot change this folder itself."""
        folder = self.options.cache or self._temporary / "cache"
        for each in (*reversed(folder.parents[:3]), folder):
            each.mkdir(0o700, parents=True, exist_ok=True)
        return folder.resolve()

    @cached_property
    def _temporary(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="corral-")).resolve()
        weakref.finalize(self, remove_tree, folder)
        (folder / "shown").mkdir()
        return folder

    @property
    def _mode(self) -> str:
        return self.options.sandbox or config.SANDBOX

    def _confinement(self, root: Path, variables: Mapping[str, str]) -> Confinement:
        if root not in self._confinements:
            self._confinements[root] = Confinement(
                root,
                self.level(root),
                self.options,
                variables,
                self._temporary / "shown",
                self.cache,
            )
        return self._confinements[root]

    def _save(self, text: str) -> str:
        """Keep a long output where later commands can read it."""
        data = text.encode(errors="backslashreplace")
        path = self._temporary / "shown" / f"output-{hashlib.sha256(data).hexdigest()[:8]}.txt"
        path.write_bytes(data)
        self._saved = [*(each for each in self._saved if each != path), path]
        if len(self._saved) > config.MAX_SAVED_OUTPUTS:
            self._saved.pop(0).unlink(missing_ok=True)
        return str(path)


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
