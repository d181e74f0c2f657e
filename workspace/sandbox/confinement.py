"""Confines one launch: gives it its grants, its own home folder, its caches and its proxy."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import config
from workspace.files.removal import remove_tree
from workspace.gate import Gate
from workspace.sandbox.allowed_paths import AllowedPaths
from workspace.sandbox.bytecode import BytecodeCache
from workspace.sandbox.environment import proxy_variables
from workspace.sandbox.git_access import refusing_commits
from workspace.sandbox.grants import Grants, Mount, Overlay
from workspace.sandbox.home import Cache, cache_place
from workspace.sandbox.hosts import Host, parse_host
from workspace.sandbox.levels import Level
from workspace.sandbox.options import CommandOptions
from workspace.sandbox.processes import Launch, run_process
from workspace.sandbox.proxy import Proxy
from workspace.sandbox.python import installation_folders
from workspace.sandbox.trusted_programs import OWN_PYTHON, helper_command, trusted_path


class Scope(NamedTuple):
    """How one command differs from the usual."""

    read_only: bool = False  # it cannot change the workspace
    folder: Path | None = None  # it starts there
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    variables: Mapping[str, str] = MappingProxyType({})
    overlay: Overlay | None = None  # over the workspace
    mounts: Sequence[Mount] = ()  # only at a level that `can_mount`
    temporary: Path | None = None  # its $TMPDIR. None: one that lasts as long as the command


class Setup(NamedTuple):
    launch: Launch
    grants: Grants | None  # None: it is not confined
    proxy: Proxy | None


class Confinement:
    def __init__(
        self,
        root: Path,
        level: Level,
        options: CommandOptions,
        variables: Mapping[str, str],
        shown: Path,  # a folder of ours that commands can read
        cache: Path,
    ) -> None:
        self._root, self._level, self._options = root, level, options
        self._allowed = AllowedPaths(root, options, variables, shown, cache)
        self.project = self._allowed.project
        self._caches = cache / "packages"
        self._caches.mkdir(exist_ok=True)
        self.bytecode = BytecodeCache(self._caches / "bytecode", root)
        self._hosts = list(map(parse_host, options.allow_host))
        self._decided_hosts: dict[Host, bool] = {}
        self._opened_once: list[Host] = []  # ports of this machine, for the next command
        self._mirrored: set[str] = set()

    def ask_for_port(self, port: int, gate: Gate) -> bool:
        """A command's localhost is its own, so this question can only come after it has failed."""
        host = Host("localhost", port)
        if host in self._decided_hosts or any(each.covers(host) for each in self._hosts):
            return False
        answer = gate.approve_host(str(host))
        if answer == "no":
            self._decided_hosts[host] = False
        else:
            (self._hosts if answer == "always" else self._opened_once).append(host)
        return answer != "no"

    @contextlib.contextmanager
    def around(
        self, launch: Launch, python: str, scope: Scope, given: Mapping[str, str]
    ) -> Iterator[Setup]:
        """`given` holds variables that are passed on just as they are."""
        level, allowed, scratch = self._level, self._allowed, Path(launch.scratch)
        grants = allowed.grants(
            python, scope.read_only, self._run_line if level.can_mount else None
        )
        caches = self._caches_for(" ".join(launch.command))
        work = self._caches / f".work-{scratch.name}"
        overlays = [self._overlay(cache, work) for cache in caches if level.can_overlay]
        grants = grants._replace(
            root=Path(launch.folder),
            readable=[*grants.readable, *(cache.users for cache in caches), *scope.readable],
            writable=[*grants.writable, launch.scratch, str(self._caches), *scope.writable],
            mounts=[*grants.mounts, *scope.mounts],
            overlays=[*overlays, *([scope.overlay] if scope.overlay else [])],
            network=self._options.allow_network,
        )
        for cache in caches if not level.can_overlay else ():
            self._mirror(cache, grants)

        proxy = None
        variables = allowed.home.variables(scratch / "home", launch.environment)
        if level.can_filter_hosts and not grants.network:
            proxy = Proxy([*self._hosts, *self._opened_once], self._decided_hosts)
            self._opened_once = []
            port = next(p for p in range(config.PROXY_PORT, 2**16) if p not in proxy.forwarded)
            grants = grants._replace(ports=[port, *proxy.forwarded])
            variables |= proxy_variables(port, variables)
        if scope.temporary:  # a check must not trust bytecode that the model could have written
            variables |= self.bytecode.variables()
        if git := self._options.git:
            grants = git.open(grants, variables, self.project, level.can_mount, self._run_line)
        if not level.can_mount:
            variables |= refusing_commits(self._root, scratch)
            if copy := grants.hidden.get("/etc/gitconfig"):
                variables["GIT_CONFIG_SYSTEM"] = copy
        linked = [*allowed.toolchains, *map(os.path.abspath, self._options.allow_read)]
        linked += map(os.path.abspath, self._options.allow_write)
        allowed.home.make(
            scratch / "home", self._caches, linked, grants.ports[0] if proxy else None
        )
        launch = launch._replace(
            environment=variables | dict(given),
            memory_bytes=config.SCRIPT_MEMORY_BYTES,
            serve=proxy.serve if proxy else None,
        )
        try:
            with level.confine(launch, grants) as confined:
                yield Setup(confined, grants, proxy)
        finally:
            if proxy:
                proxy.close()
            if overlays:
                remove_tree(work)

    def _caches_for(self, command: str) -> list[Cache]:
        """The user's caches that this project or command may use. Each takes time to set up."""
        names = set(re.findall(r"[\w.-]+", command))
        folders = {self._root, self.project or self._root}
        with contextlib.suppress(OSError):
            folders |= {each for each in self._root.iterdir() if each.is_dir()}
        for folder in sorted(folders)[: config.MAX_LISTING_ENTRIES]:
            with contextlib.suppress(OSError):
                names.update(() if folder.name in config.SKIPPED_FOLDERS else os.listdir(folder))
        return [
            cache
            for cache in self._allowed.home.caches
            if cache.users in self._allowed.caches and names & set(cache.signs)
        ]

    def _overlay(self, cache: Cache, work: Path) -> Overlay:
        own = cache_place(self._caches, cache.name)
        return Overlay(str(own), os.path.realpath(cache.users), str(own), str(work / own.name))

    def _mirror(self, cache: Cache, grants: Grants) -> None:
        if cache.name in config.MIRRORED_CACHES and cache.name not in self._mirrored:
            self._mirrored.add(cache.name)
            places = [cache.users, str(cache_place(self._caches, cache.name))]
            readable = [*grants.readable, *installation_folders(OWN_PYTHON, self._root)]
            only = Grants(self._root, readable, [str(self._caches)])
            self._run([*helper_command("sandbox/cache_mirror"), *places], only)

    def _run_line(self, line: str, arguments: list[str], grants: Grants) -> None:
        self._run(["/bin/sh", "-c", line, "sh", *arguments], grants)

    def _run(self, command: list[str], grants: Grants) -> None:
        with tempfile.TemporaryDirectory(prefix="corral-") as scratch:
            variables = {"PATH": trusted_path(self._root)}
            launch = Launch(command, str(grants.root), variables, scratch)
            with self._level.confine(launch, grants) as confined:
                run_process(confined, config.COMMAND_SECONDS)
