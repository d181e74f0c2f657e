"""Confines one launch: gives it its grants, its own home folder, its caches and its proxy."""

import contextlib
import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import config
from sandbox.allowed_paths import AllowedPaths
from sandbox.bubblewrap import Bubblewrap
from sandbox.bytecode import BytecodeCache
from sandbox.environment import TEMPORARY_VARIABLES, proxy_variables
from sandbox.git_access import refusing_commits
from sandbox.grants import Grants, Mount, Overlay, is_within
from sandbox.home import Cache, cache_place
from sandbox.levels import Level
from sandbox.network import Network
from sandbox.options import CommandOptions
from sandbox.processes import Launch, run_process
from sandbox.proxy import Proxy
from sandbox.python import installation_folders
from sandbox.shared_space import SharedSpace
from sandbox.temporary import TemporaryFolder, remove_later
from workspace.helper_programs import OWN_PYTHON, helper_command
from workspace.trusted_programs import trusted_path

# Where there are no overlays, these are filled with links to the user's. The rest start empty.
MIRRORED_CACHES = (".cargo/registry", ".cargo/git", ".m2/repository", "go/pkg/mod", ".npm/_cacache")


class Scope(NamedTuple):
    """How one command differs from the usual."""

    read_only: bool = False  # it cannot change the workspace
    folder: Path | None = None  # it starts there
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    variables: Mapping[str, str] = MappingProxyType({})
    overlay: Overlay | None = None  # over the workspace
    mounts: Sequence[Mount] = ()  # only at a level that `can_mount`
    is_shared: bool = False  # it has the home, /tmp and localhost of the model's commands
    has_real_home_path: bool = False  # where the level allows it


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
        temporary: Path,  # the run's own folder
        cache: Path,
    ) -> None:
        self._root, self._level, self._options = root, level, options
        self._temporary = temporary
        self._paths_for = partial(
            AllowedPaths, root, variables=variables, own=temporary / "shown", cache=cache
        )
        self._allowed = self._paths_for(options)
        self.project = self._allowed.project
        self._caches = cache / "packages"
        self._caches.mkdir(exist_ok=True)
        self.bytecode = BytecodeCache(self._caches / "bytecode", root)
        self.network = Network(options)
        self._mirrored: set[str] = set()

    @cached_property
    def space(self) -> SharedSpace | None:
        level = self._level
        if not (isinstance(level, Bubblewrap) and level.can_filter_hosts):
            return None
        if space := level.shared_space(has_own_network=not self._options.allow_network):
            weakref.finalize(self, space.close)
        return space

    def use(self, options: CommandOptions) -> None:
        self._options, self._allowed = options, self._paths_for(options)
        self.network.allow(options.allow_host)

    def close(self) -> None:
        self.network.close()
        if space := vars(self).get("space"):
            space.close()
        if layers := vars(self).get("_layers"):
            layers.remove()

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
        grants = grants._replace(
            root=Path(launch.folder),
            readable=[*grants.readable, *(cache.users for cache in caches), *scope.readable],
            writable=[*grants.writable, launch.scratch, str(self._caches), *scope.writable],
            mounts=[*grants.mounts, *scope.mounts],
            overlays=[scope.overlay] if scope.overlay else [],
            network=self._options.allow_network,
        )
        for cache in caches if not level.can_overlay else ():
            self._mirror(cache, grants)
        if space := self.space if scope.is_shared else None:
            grants = grants._replace(shared=space.namespaces, inodes=_inodes_of_guarded(grants))

        with contextlib.ExitStack() as stack:
            proxy, network = None, self.network
            if level.can_filter_hosts and not grants.network:
                proxy = stack.enter_context(
                    network.shared_proxy(space) if space else network.own_proxy()
                )
                if not space:
                    grants = grants._replace(ports=[proxy.port, *proxy.forwarded])
            grants, variables = self._with_own_folders(grants, launch, scope, proxy)
            if level.can_overlay:
                work = self._layers.path / scratch.name
                stack.callback(remove_later, work)
                grants = self._with_overlays(grants, caches, scope, work)
            if proxy:
                variables |= proxy_variables(proxy.port, variables)
            if scope.is_shared:  # a check must not trust bytecode that the model could have written
                variables |= self.bytecode.variables()
            if git := self._options.git:
                grants = git.open(grants, variables, self.project, level.can_mount, self._run_line)
            if not level.can_mount:
                variables |= refusing_commits(self._root, scratch)
                if copy := grants.hidden.get("/etc/gitconfig"):
                    variables["GIT_CONFIG_SYSTEM"] = copy
            launch = launch._replace(
                environment=variables | dict(given),
                memory_bytes=config.SCRIPT_MEMORY_BYTES,
                serve=proxy.serve if proxy and not space else None,
            )
            yield Setup(stack.enter_context(level.confine(launch, grants)), grants, proxy)

    def _with_own_folders(
        self, grants: Grants, launch: Launch, scope: Scope, proxy: Proxy | None
    ) -> tuple[Grants, dict[str, str]]:
        """Adds a home and a temporary folder. They get their usual paths where that is possible."""
        level, options = self._level, self._options
        own = self._temporary if scope.is_shared else Path(launch.scratch)
        users_home, private = os.path.expanduser("~"), []
        opened = [*grants.readable, *grants.writable]
        has_real_path = (
            level.can_overlay
            and scope.has_real_home_path
            and not is_within(os.path.realpath(users_home), opened)
            and not is_within("/tmp", [users_home])
        )
        if not (own / "home").exists():
            named = map(os.path.abspath, (*options.allow_read, *options.allow_write))
            linked = [] if has_real_path else [*self._allowed.toolchains, *named]
            self._allowed.home.make(
                own / "home", self._caches, linked, proxy.port if proxy else None
            )
        home = Path(users_home) if has_real_path else own / "home"
        variables, writable = self._allowed.home.variables(home, launch.environment), []
        if has_real_path:
            private.append(Mount(str(own / "home"), os.path.realpath(users_home), True))
        else:
            writable.append(str(home))
        if scope.is_shared and level.can_filter_hosts and not is_within("/tmp", opened):
            private.append(Mount(str(own / "tmp"), "/tmp", True))
            variables |= dict.fromkeys(TEMPORARY_VARIABLES, "/tmp")
        else:
            writable.append(str(own / "tmp"))
        return grants._replace(private=private, writable=[*grants.writable, *writable]), variables

    def _with_overlays(
        self, grants: Grants, caches: list[Cache], scope: Scope, work: Path
    ) -> Grants:
        """Lets a command write in the user's caches and toolchains, which never see it."""
        overlays: list[Overlay] = []
        aliases = []
        homes = [mount.place for mount in grants.private if mount.place != "/tmp"]
        toolchains = set(map(os.path.realpath, self._allowed.toolchains if scope.is_shared else ()))
        inner = [str(self._root), *grants.hidden, *map(os.path.realpath, grants.writable)]
        for place in sorted(each for each in toolchains if is_within(each, homes)):
            is_outermost = not is_within(os.path.dirname(place), [*toolchains, *grants.writable])
            if (
                is_outermost
                and os.path.isdir(place)
                and not any(is_within(p, [place]) for p in inner)
            ):
                upper = self._layers.path / "toolchains" / place.lstrip("/")
                overlays.append(Overlay(place, place, str(upper), str(work / str(len(overlays)))))
        for cache in caches:
            own, users = str(cache_place(self._caches, cache.name)), os.path.realpath(cache.users)
            overlays.insert(0, Overlay(own, users, own, str(work / str(len(overlays)))))
            if homes and not is_within(users, grants.writable):
                aliases.append(Mount(own, users, True))
        return grants._replace(overlays=[*overlays, *grants.overlays], aliases=aliases)

    @cached_property
    def _layers(self) -> TemporaryFolder:
        """For overlays. The kernel wants their folders on one mount."""
        return TemporaryFolder(self._caches)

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

    def _mirror(self, cache: Cache, grants: Grants) -> None:
        if cache.name in MIRRORED_CACHES and cache.name not in self._mirrored:
            self._mirrored.add(cache.name)
            places = [cache.users, str(cache_place(self._caches, cache.name))]
            readable = [*grants.readable, *installation_folders(OWN_PYTHON, self._root)]
            only = Grants(self._root, readable, [str(self._caches)])
            self._run([*helper_command("sandbox/cache_mirror"), *places], only)

    def _run_line(self, line: str, arguments: list[str], grants: Grants) -> None:
        self._run(["/bin/sh", "-c", line, "sh", *arguments], grants)

    def _run(self, command: list[str], grants: Grants) -> None:
        with tempfile.TemporaryDirectory(dir=self._temporary) as scratch:
            variables = {"PATH": trusted_path(self._root)}
            launch = Launch(command, str(grants.root), variables, scratch)
            with self._level.confine(launch, grants) as confined:
                run_process(confined, config.COMMAND_SECONDS)


def _inodes_of_guarded(grants: Grants) -> dict[str, int]:
    """For the hidden and read-only places that a job could move, by renaming a folder above."""
    inodes = {}
    for place in (*grants.hidden, *grants.read_only):
        with contextlib.suppress(OSError):
            if is_within(place, [grants.root, *grants.writable]):
                inodes[place] = os.lstat(place).st_ino
    return inodes
