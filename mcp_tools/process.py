"""A server that is a process of ours, and what to say when it fails."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp.client import Transport

import config
from mcp_tools.confining import Launcher
from mcp_tools.failures import as_setting, excerpt
from mcp_tools.stdio import Pipes
from sandbox.denials import GIT_IS_READ_ONLY, RUN_IS_READ_ONLY
from sandbox.evidence import Evidence
from sandbox.places import is_too_wide, is_within
from sandbox.policy import Scope
from workspace.gate import Gate
from workspace.secrets.masking import Masker
from workspace.wording import printable

_NAMES_A_FAULT = re.compile(r"error|exception|fatal|failed|cannot|denied|not found", re.IGNORECASE)
_CANNOT_COMMIT = ".git is read-only to a confined server; --sandbox off lifts that"
_OF_TOOLCHAINS = (".cache", ".npm", "uv", "go", "logs")  # in a home folder, but nobody's data
_TRACE_OR_FOOTER = re.compile(r"^\s+at |^\s*(throw|raise) |A complete log of this run")


class Process:
    def __init__(
        self, launcher: Launcher, variables: Mapping[str, str], read_only: bool, masker: Masker
    ) -> None:
        self._launcher = launcher
        self._masker = masker
        self._protected = launcher.protected_files()
        self._known_in_home: set[Path] = set()
        self.place = "not confined"
        words = launcher.words
        variables = {**variables, **launcher.variables}
        if launcher.is_confined:
            self.place = f"confined by {launcher.sandbox.name}"
            words, variables = _setting_inside(words, variables)
        writable = map(os.path.realpath, launcher.commands.options.allow_write)
        elsewhere = [p for p in writable if read_only and not is_within(launcher.root, [p])]
        scope = Scope(
            read_only, launcher.folder, launcher.readable, elsewhere, variables, is_server=True
        )
        self._job = launcher.commands.start(launcher.root, words, scope)
        self._prepared = self._job.prepared
        self._process = self._job.process
        self._log = self._process.stderr
        stdin, stdout = self._process.server_pipes
        assert stdin and stdout
        self._stdin = stdin
        self._pipes = Pipes(stdin, stdout)

    def transport(self) -> Transport:
        return self._pipes.transport()

    @property
    def has_ended(self) -> bool:
        return self._pipes.has_ended or self._process.exited.is_set()

    @property
    def sees_new_secrets(self) -> bool:
        return not self._launcher.protected_files() <= self._protected

    def complains_of_discovery(self) -> bool:
        """Servers on early versions of the Python SDK crash at a method that they do not know."""
        return "server/discover" in self._log.text(config.MAX_CHARS, self._masker)

    def ask_for_hosts(self, gate: Gate) -> None:
        if self._prepared.proxy:
            self._prepared.proxy.ask_waiting(gate)

    def stop(self, gently: bool) -> None:
        try:
            if gently:  # a server leaves by itself when its input ends
                self._stdin.close()
                self._wait_for_exit()
        finally:
            self._job.stop()
            self._stdin.close()

    def failure(self, otherwise: str) -> str:
        """Why a request failed, where the process knows better than the SDK."""
        if self._pipes.has_flooded:
            most = f"{config.MAX_MCP_BYTES >> 20} MiB or {config.MAX_MCP_LINES:,} lines"
            return f"it sent over {most} for one request"
        if self.has_ended:
            self._wait_for_exit()
            otherwise = f"it exited with code {self._process.code}"
            log = self._log.text(config.MAX_CHARS, self._masker)
        else:
            log = self._log.last(config.MAX_CHARS, self._masker)
        said = _telling_line(log) or self._pipes.stray_line
        problem = f'{otherwise}, after "{excerpt(said, self._masker)}"' if said else otherwise
        advice = self.denials(has_failed=True, is_fatal=self.has_ended)
        return f"{problem}. Confinement may be why: {advice}" if advice else problem

    def denials(self, has_failed: bool, is_fatal: bool = False) -> str:
        """What confinement kept from the server, and the setting that opens it."""
        launcher = self._launcher
        policy = self._prepared.policy
        if policy is None:
            return ""
        found = self._new_refusals()
        if is_fatal and Path(launcher.words[0]).stem in ("docker", "podman"):
            found = ["a container cannot be started from inside it; --sandbox off lifts it"]
        attempts = self._job.take_attempts()
        refused = Evidence(self._prepared, "", has_failed).denials(attempts)
        if is_fatal and not found and RUN_IS_READ_ONLY not in refused:
            looked_in = [attempt.target for attempt in attempts]
            found = launcher.closed_places(policy, looked_in) + launcher.hidden_settings(policy)
        found = found or [
            _CANNOT_COMMIT if each == GIT_IS_READ_ONLY else str(each)
            for each in refused[: config.MAX_NAMES_IN_A_NOTICE]
        ]
        return as_setting(launcher.spec.name, "; ".join(found))

    def denials_at_start(self) -> str:
        """A server may go on without a folder or a host, or keep its data where it won't last."""
        launcher = self._launcher
        found = self._new_refusals()
        if policy := self._prepared.policy:
            found += launcher.closed_places(policy) + launcher.hidden_settings(policy)
        return as_setting(self._launcher.spec.name, "; ".join(found))

    def data_that_will_be_lost(self) -> str:
        """Advice on what the server has newly saved in its home folder, which ends with it."""
        policy = self._prepared.policy
        if not (policy and policy.private):
            return ""
        new = set(policy.private.saved_files(skipped=_OF_TOOLCHAINS)) - self._known_in_home
        self._known_in_home |= new
        home = Path(os.path.expanduser("~"))
        found = set()
        for file in new:
            outermost_first = (home / above for above in reversed(file.parents))
            folder = next((each for each in outermost_first if not is_too_wide(each)), home / file)
            place = printable(str(folder))
            found.add(
                f"what it saves in {place} is lost when the run ends; "
                f"to keep it, make that place and set --allow-write {shlex.quote(place)}"
            )
        return as_setting(self._launcher.spec.name, "; ".join(sorted(found)))

    def _new_refusals(self) -> list[str]:
        """The hosts that it was refused since this was last asked."""
        proxy = self._prepared.proxy
        return list(map(str, proxy.take_refusals())) if proxy else []

    def _wait_for_exit(self) -> None:
        self._process.ended.wait(config.MCP_GOODBYE_SECONDS)


def _setting_inside(
    words: Sequence[str], variables: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """A command that sets the variables only once it is confined.

    One such as LD_PRELOAD would otherwise run its code in the programs that confine it. They
    travel under other names, as all users of a machine can read a command line.
    """
    carriers = {f"CORRAL_SET_{n}": f"{k}={v}" for n, (k, v) in enumerate(variables.items())}
    steps = []
    odd = []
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
