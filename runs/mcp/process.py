"""A server that is a process of ours. It is confined as a command is, with grants of its own."""

import contextlib
import hashlib
import os
import re
import shlex
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import config
from runs.mcp.program import find_program, places_of_program
from runs.mcp.servers import ServerSpec
from runs.mcp.stdio import Pipes
from runs.mcp.wording import ServerError, as_setting, excerpt
from runs.preflight import commands_for, problem_with_host, problem_with_place
from runs.settings import Settings
from workspace.gate import Gate
from workspace.paths import printable, root_of
from workspace.sandbox.commands import Commands
from workspace.sandbox.confinement import Scope
from workspace.sandbox.grants import can_be_redirected, is_within
from workspace.sandbox.obstacles import obstacles
from workspace.sandbox.output import Capture
from workspace.sandbox.processes import started
from workspace.sandbox.python import search_path
from workspace.sandbox.toolchains import system_folders
from workspace.sandbox.trusted_programs import trusted_path
from workspace.secrets.masking import Masker
from workspace.secrets.protected import ProtectedFinder
from workspace.user_folders import config_folder

_NAMES_A_FAULT = re.compile(r"error|exception|fatal|failed|cannot|denied|not found", re.IGNORECASE)
_TRACE_OR_FOOTER = re.compile(r"^\s+at |^\s*(throw|raise) |A complete log of this run")


class Launcher:
    """Settles how one server is confined. It can start that server any number of times."""

    def __init__(self, spec: ServerSpec, settings: Settings, caches: Path | None) -> None:
        self.spec, self.root = spec, root_of(settings.workspace)
        texts = [*spec.command, spec.cwd, *spec.env, *spec.env.values()]
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", "".join(texts)):
            raise ServerError("its entry holds a character that no program can be given")
        if any(not name or "=" in name for name in spec.env):
            raise ServerError('a name in its env is empty, or holds "="')
        self.folder = Path(os.path.normpath(self.root / os.path.expanduser(spec.cwd)))
        if not os.path.isdir(self.folder):
            raise ServerError(f"its cwd {printable(spec.cwd)} is no folder")

        settings = _with_grants(settings, spec)
        self.may_be_unconfined = settings.sandbox == "off"
        options = commands_for(settings).options
        usual_path = search_path(Commands(options).interpreter(self.root), is_named=False)
        self.path = trusted_path(self.root) if self.may_be_unconfined else usual_path
        program = find_program(spec.command[0], self.folder, spec.env.get("PATH", self.path))
        self.words = [program, *spec.command[1:]]
        changeable = [str(self.root), *map(os.path.realpath, options.allow_write)]
        system = system_folders()
        self.program_places = [
            place
            for place in places_of_program(self.words, self.folder, self.root)
            if not is_within(place, system)
            and not can_be_redirected(place, changeable)
            and not is_within(self.root, [os.path.realpath(place)])
            and not problem_with_place(place, self.root, settings.state_home)
        ]
        # A file in the workspace could name any script, to have its folder opened.
        opened = () if spec.is_from_workspace else self.program_places
        own = hashlib.sha256(spec.name.encode(errors="replace")).hexdigest()[:12]
        self.commands = Commands(
            options._replace(
                allow_read=(*options.allow_read, *opened), cache=caches and caches / f"mcp-{own}"
            )
        )
        self._finder = ProtectedFinder()

    @property
    def level(self) -> str:
        return self.commands.level(self.root).name

    def protected_files(self) -> set[tuple[str, int]]:
        """Confinement hides those that exist at the start. A file that was replaced is new."""
        found, files = self._finder.find(self.root), set()
        for path in (*found.secrets, *found.git) if self.level == "bubblewrap" else ():
            with contextlib.suppress(OSError):
                files.add((path, os.stat(path).st_ino))
        return files


def _with_grants(settings: Settings, spec: ServerSpec) -> Settings:
    """What the run's commands get, and what the server's own table adds."""
    root, places = root_of(settings.workspace), {}
    for key, paths in (("allow-read", spec.allow_read), ("allow-write", spec.allow_write)):
        places[key] = [str(config_folder() / os.path.expanduser(path)) for path in paths]
        for path in places[key]:
            if problem := problem_with_place(path, root, settings.state_home):
                raise ServerError(f"{key} {printable(path)}: {problem.rstrip('.')}")
    for host in spec.allow_host:
        if problem := problem_with_host(host):
            raise ServerError(f"allow-host {printable(host)}: {problem.rstrip('.')}")
    return settings._replace(
        allow_read=(*settings.allow_read, *places["allow-read"]),
        allow_write=(*settings.allow_write, *places["allow-write"]),
        allow_host=(*settings.allow_host, *spec.allow_host),
        allow_network=settings.allow_network or spec.allow_network,
        pass_env=(*settings.pass_env, *spec.pass_env),
        sandbox="require" if settings.sandbox == "require" else spec.sandbox or settings.sandbox,
    )


class Process:
    def __init__(
        self, launcher: Launcher, variables: Mapping[str, str], read_only: bool, masker: Masker
    ) -> None:
        self._launcher, self._masker = launcher, masker
        self._protected = launcher.protected_files()
        self._log, self._refusals_told = Capture(), set[str]()
        is_confined = launcher.level != "none"
        self.place = f"confined by {launcher.level}" if is_confined else "not confined"
        words, variables = launcher.words, {"PATH": launcher.path, **variables, **launcher.spec.env}
        if is_confined:
            words, variables = _setting_inside(words, variables)
        scope = Scope(read_only, launcher.folder, variables=variables)
        with contextlib.ExitStack() as stack:
            self._setup = stack.enter_context(
                launcher.commands.setting_up(launcher.root, words, scope)
            )
            self._process = stack.enter_context(started(self._setup.launch, subprocess.PIPE))
            assert self._process.stdin and self._process.stdout
            self._stdin = self._process.stdin
            self._pipes = Pipes(self._stdin, self._process.stdout)
            self._logger = threading.Thread(
                target=self._log.drain, args=(self._process.stderr,), daemon=True
            )
            self._logger.start()
            self._running = stack.pop_all()

    def transport(self) -> Any:
        return self._pipes.transport()

    @property
    def has_ended(self) -> bool:
        return self._pipes.has_ended or self._process.poll() is not None

    @property
    def sees_new_secrets(self) -> bool:
        return not self._launcher.protected_files() <= self._protected

    def ask_for_hosts(self, gate: Gate) -> None:
        if self._setup.proxy:
            self._setup.proxy.ask_waiting(gate)

    def stop(self, gently: bool) -> None:
        try:
            if gently:  # a server leaves by itself when its input ends
                self._stdin.close()
                self._wait_for_exit()
        finally:
            self._running.close()
            self._stdin.close()

    def failure(self, otherwise: str) -> str:
        """Why a request failed, where the process knows better than the SDK."""
        if self._pipes.has_flooded:
            most = f"{config.MAX_MCP_BYTES >> 20} MiB or {config.MAX_MCP_LINES:,} lines"
            return f"it sent over {most} for one request"
        if self.has_ended:
            self._wait_for_exit()
            self._logger.join(config.MCP_GOODBYE_SECONDS)
            otherwise = f"it exited with code {self._process.poll()}"
        log = self._log.last(config.MAX_CHARS, self._masker) if not self.has_ended else ""
        log = log or self._log.text(config.MAX_CHARS, self._masker)
        said = _telling_line(log) or self._pipes.stray_line
        problem = f'{otherwise}, after "{excerpt(said, self._masker)}"' if said else otherwise
        advice = self.obstacles(f"{log}\n{self._pipes.stray_line}\n{otherwise}", is_fatal=True)
        return f"{problem}. Confinement may be why: {advice}" if advice else problem

    def obstacles(self, output: str, is_fatal: bool = False) -> str:
        """What confinement kept from the server, and the setting that opens it."""
        launcher, (launch, grants, proxy) = self._launcher, self._setup
        if grants is None:
            return ""
        found = [
            each
            for each in list(proxy.refusals if proxy else ())
            if each not in self._refusals_told
        ]
        self._refusals_told.update(found)
        if is_fatal and Path(launcher.words[0]).stem in ("docker", "podman"):
            found = ["a container cannot be started from inside it; --sandbox off lifts it"]
        if is_fatal and not found:
            reachable = [os.path.realpath(each) for each in (*grants.readable, *grants.writable)]
            places = launcher.program_places
            closed = [each for each in places if not is_within(os.path.realpath(each), reachable)]
            found = [
                f"{place} is not open; --allow-read {shlex.quote(place)} opens it"
                for place in closed
                if not is_within(os.path.dirname(place), closed)
            ]
        if not found:
            # A server may say that it found no such place, and not say which.
            named = "".join(f"\nnot found: '{word}'" for word in launcher.words[1:] if is_fatal)
            given = {**launch.environment, **launcher.spec.env}
            python = launcher.commands.interpreter(launcher.root)
            found = obstacles("", output + named, grants, given, python)
        return as_setting(launcher.spec.name, "; ".join(found))

    def _wait_for_exit(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(config.MCP_GOODBYE_SECONDS)


def _setting_inside(
    words: Sequence[str], variables: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """A command that sets the variables only once it is confined.

    One such as LD_PRELOAD would otherwise run its code in the programs that confine it. They
    travel under other names, as all users of a machine can read a command line.
    """
    carriers = {f"CORRAL_SET_{n}": f"{k}={v}" for n, (k, v) in enumerate(variables.items())}
    steps, odd = [], []
    for carrier, name in zip(carriers, variables, strict=True):
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            steps.append(f'export "${carrier}"; unset {carrier}')
        else:  # a shell cannot set it
            odd.append(f'"${carrier}"')
    steps.append(f'exec /usr/bin/env -- {" ".join(odd)} "$@"' if odd else 'exec "$@"')
    return ["/bin/sh", "-c", "; ".join(steps), "sh", *words], carriers


def _telling_line(log: str) -> str:
    lines = [
        line for line in log.splitlines() if line.strip() and not _TRACE_OR_FOOTER.search(line)
    ]
    faults = list(filter(_NAMES_A_FAULT.search, lines))
    if faults and faults[0].startswith("npm "):  # it names the fault first, and then advises
        return faults[:2][-1]
    return (faults or lines or [""])[-1]
