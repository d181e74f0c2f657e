"""Settles how a server is confined: as a command is, and with the grants of its own table."""

import contextlib
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from mcp_tools.failures import ServerError
from mcp_tools.program import find_server_program, places_of_program
from mcp_tools.specs import ServerSpec
from runs.settings import Settings
from sandbox.commands import Commands
from sandbox.options import problem_with_host, problem_with_place
from sandbox.places import can_be_redirected, is_within
from sandbox.policy import Gap, Policy
from sandbox.python import search_path
from sandbox.toolchains import system_folders
from workspace.paths import root_of
from workspace.secrets.protected import ProtectedFinder
from workspace.secrets.ruled_files import RuledFinder
from workspace.trusted_programs import trusted_path
from workspace.user_folders import config_folder
from workspace.wording import printable

_RUN_FROM_NODE_MODULES = ("npx", "pnpx", "bunx")
_DATABASE_ENDINGS = (".db", ".sqlite", ".sqlite3", ".duckdb")


class Launcher:
    def __init__(
        self, spec: ServerSpec, settings: Settings, caches: Path | None, of_run: Commands
    ) -> None:
        _refuse_unpassable(spec)
        self.spec = spec
        self.root = root_of(settings.folder)
        self._state_home = settings.state_home
        self._finder = ProtectedFinder()
        self._ruled_finder = RuledFinder(settings.file_rules, self.root)
        self.folder = Path(os.path.normpath(self.root / os.path.expanduser(spec.cwd)))
        if not os.path.isdir(self.folder):
            raise ServerError(f"its cwd {printable(spec.cwd)} is no folder")

        options = _with_grants(settings, spec).command_options()
        # Only a server that the project names is looked for in the project's own environment.
        python = of_run.interpreter(self.root) if spec.is_from_workspace else sys.executable
        folders = search_path(python, is_named=False).split(os.pathsep)
        trusted = trusted_path(self.root).split(os.pathsep)
        path = os.pathsep.join(f for f in folders if spec.is_from_workspace or f in trusted)
        self.variables = {"PATH": path, **spec.env}
        program = find_server_program(spec.command[0], self.folder, self.variables["PATH"])
        self.words = [program, *spec.command[1:]]

        self._program_places = self._places_of_program(options.allow_write)
        # A file in the workspace could name any script, to have its folder opened.
        opened = {} if spec.is_from_workspace else self._program_places
        self.readable = [place for place, is_installed in opened.items() if is_installed]
        searched = [place for place in opened if place not in self.readable]  # for secret files
        # A workspace's server must not share a cache with the user's server of the same name.
        own = hashlib.sha256(ascii((spec.name, spec.is_from_workspace)).encode()).hexdigest()
        options = options._replace(
            allow_read=(*options.allow_read, *searched),
            cache=caches and caches / f"mcp-{own[:12]}",
            shared_cache=caches,
        )
        self.commands = Commands(options)
        self.sandbox = self.commands.sandbox(self.root)
        self.is_confined = self.commands.is_confined(self.root)

        extras = (spec.allow_read, spec.allow_write, spec.allow_host, spec.allow_network)
        has_more = any((*extras, spec.pass_env, spec.env)) or not self.is_confined
        if has_more and not (spec.is_from_workspace or spec.cwd):
            self._ignore_code_in_workspace()

    def closed_places(self, policy: Policy, looked_in: Collection[str] = ()) -> list[str]:
        """Advice on each place that the server's entry names, and that it cannot reach."""
        reachable = [os.path.realpath(each) for each in (*policy.read, *policy.write)]

        def is_closed(place: str) -> bool:
            return not is_within(os.path.realpath(place), [*reachable, "/dev", "/proc"])

        places = dict.fromkeys(self._program_places, "read")
        # A script that belongs to no project is opened alone, and may miss its neighbours.
        scripts = [place for place in places if place != self.words[0] and os.path.isfile(place)]
        places |= {
            folder: "read" for folder in map(os.path.dirname, scripts) if folder in looked_in
        }
        for word in (*self.words[1:], *self.spec.env.values()):
            value = word.partition("=")[2] if word.startswith("-") else word
            place = os.path.normpath(self.folder / os.path.expanduser(value))
            if not value.startswith(("/", "../", "~/")) or not is_closed(place):
                continue
            # A database is written to, and so is a journal beside it.
            if os.path.exists(place) and not place.endswith(_DATABASE_ENDINGS):
                places.setdefault(place, "read")
            elif os.path.isdir(above := os.path.dirname(place)) and above != os.sep:
                places[above] = "write"  # it is to make a file there
        closed = [place for place in places if is_closed(place)]
        return [
            f"{printable(place)} is too wide to open, so give the server a folder of its own"
            if problem_with_place(place, self.root, self._state_home)
            else f"{printable(place)} is not open; "
            f"--allow-{places[place]} {shlex.quote(printable(place))} opens it"
            for place in closed
            if not is_within(os.path.dirname(place), set(closed) - {place})
        ]

    def hidden_settings(self, policy: Policy) -> list[str]:
        """A server often keeps its key in a .env beside its code, and may fail only much later."""
        files = (os.path.realpath(os.path.join(place, ".env")) for place in self._program_places)
        return [
            f"its {file} is hidden; --allow-read {shlex.quote(file)} opens it"
            for file in map(printable, sorted(set(files) & policy.hide.keys()))
        ]

    def protected_files(self) -> set[tuple[str, int]]:
        """Confinement hides those that exist at the start. A file that was replaced is new."""
        if Gap.HIDDEN_FILES in self.sandbox.gaps:
            return set()
        found = self._finder.find(self.root)
        ruled = self._ruled_finder.find(self.root)
        files = set()
        for path in (*found.secrets, *found.git, *ruled.hidden, *ruled.read_only):
            with contextlib.suppress(OSError):
                files.add((path, os.stat(path).st_ino))
        return files

    def _places_of_program(self, writable: Sequence[str]) -> dict[str, bool]:
        changeable = [str(self.root), *map(os.path.realpath, writable)]
        system = system_folders()
        places = places_of_program(self.words, self.spec.env, self.folder, self.root)
        return {
            place: is_installed
            for place, is_installed in places.items()
            if not is_within(place, system)
            and not can_be_redirected(place, changeable)
            and not is_within(self.root, [os.path.realpath(place)])
            and not problem_with_place(place, self.root, self._state_home)
        }

    def _ignore_code_in_workspace(self) -> None:
        """npx and `python -m` prefer what they find in the current folder. The model could put
        its own code there, and so get all that this server has.
        """
        if "-m" in self.words:
            self.variables.setdefault("PYTHONSAFEPATH", "1")
        if Path(self.words[0]).stem in _RUN_FROM_NODE_MODULES:
            self.words = [
                os.path.normpath(self.root / word) if re.match(r"\.\.?(/|$)", word) else word
                for word in self.words
            ]
            self.folder = self.commands.cache / "empty"
            self.folder.mkdir(exist_ok=True)
            self.readable.append(str(self.folder))


def _refuse_unpassable(spec: ServerSpec) -> None:
    texts = [*spec.command, spec.cwd, *spec.env, *spec.env.values()]
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", "".join(texts)):
        raise ServerError("its entry holds a character that no program can be given")
    if any(not name or "=" in name for name in spec.env):
        raise ServerError('a name in its env is empty, or holds "="')


def _with_grants(settings: Settings, spec: ServerSpec) -> Settings:
    """What the run's commands get, and what the server's own table adds."""
    root = root_of(settings.workspace)
    places = {}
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
