"""Gathers what is open to the commands of one workspace. docs/commands.md lists it."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import config
from sandbox.environment import places_in
from sandbox.git_access import (
    enclosing_project,
    linked_git_folders,
    private_parts,
    with_real_folders,
)
from sandbox.home import Home, PrivateFolders
from sandbox.options import CommandOptions, RunLine
from sandbox.places import can_be_redirected, follow_links, is_too_wide, is_within
from sandbox.policy import Policy, Scope
from sandbox.python import installation_folders
from sandbox.shipped_files import ShippedFiles
from sandbox.tool_folders import ToolFolder, logins_in, named_tool_folders
from sandbox.toolchains import system_folders, toolchain_folders
from workspace.copies import copy_holding
from workspace.repository import repository_root, tracked_files
from workspace.secrets.protected import ProtectedFinder, is_secret_file, is_secret_folder
from workspace.secrets.ruled_files import Ruled, RuledFinder

REPOSITORY_RESCAN_SECONDS = 30  # for private files in the repository around the workspace
_CHECK_OUT = 'git checkout-index -f -z --stdin --prefix="$1/" < "$1.list"'


class AllowedPaths:
    def __init__(
        self,
        root: Path,
        options: CommandOptions,
        variables: Mapping[str, str],
        own: Path,  # a temporary folder of ours that commands can read
        cache: Path,  # a lasting folder that they cannot change
    ) -> None:
        self._root = root
        self._own = own
        self._finder = ProtectedFinder()
        self._ruled_finder = RuledFinder(options.file_rules, root)
        self._packages = cache / "packages"
        self._packages.mkdir(exist_ok=True)
        reading = without_redirected(options.allow_read, root)
        writing = without_redirected(options.allow_write, root)
        self._as_typed = [path for path in (*reading, *writing) if not is_within(path, [root])]
        self._shipped = ShippedFiles((options.shared_cache or cache) / "secret-inodes")
        self._writable = [os.path.realpath(path) for path in writing]
        self._named = [os.path.realpath(path) for path in reading] + self._writable
        changeable = [str(root), *self._writable]
        if copy := copy_holding(root):  # to commands, a path in the project means the copy
            changeable.append(str(copy.project))
        self.home = Home(variables, changeable)

        def safe_to_open(paths: list[str]) -> list[str]:
            full = (os.path.normpath(root / path) for path in dict.fromkeys(paths))
            return [
                path
                for path in full
                if os.path.exists(path)
                and not (is_too_wide(path) or can_be_redirected(path, changeable))
            ]

        system = system_folders()
        self.toolchains = toolchain_folders(system, changeable)
        self.project = enclosing_project(root) if options.is_own_project else None
        self.caches = safe_to_open([cache.users for cache in self.home.caches if cache.signs])
        self._tools = [tool for tool in self.home.tool_folders if safe_to_open([tool.place])]
        if options.shared_cache is None:  # an MCP server is given a folder for the login in it
            self._tools += named_tool_folders(safe_to_open(reading))
        self._logins: dict[str, dict[str, str]] = {}  # by tool folder
        self._searched = [p for p in safe_to_open(places_in(variables)) if not is_within(p, system)]
        certificates = [p for p in safe_to_open(self.home.named_places) if not is_secret_file(p)]
        self._readable = [
            *system,
            *self.home.system_settings,
            *self.home.git_places,
            *(["/etc/resolv.conf"] if options.allow_network else []),
            *self.toolchains,
            *certificates,
            *self._searched,
            *self._as_typed,
            *linked_git_folders(self.project or root),
            *([str(self.project)] if self.project else []),
            str(own),
        ]
        self._always_hidden = self.home.cleaned_copies(self.toolchains, (), own)
        for folder in (p for p in self.toolchains if not is_within(p, system)):
            self._always_hidden |= dict.fromkeys(_secrets_directly_in(folder), "")
        self._around: tuple[float, list[str]] = (-REPOSITORY_RESCAN_SECONDS, [])
        self._git_copies: tuple[list[str], dict[str, str]] = ([], {})

    def policy(self, python: str, read_only: bool, run_line: RunLine | None) -> Policy:
        """`run_line` is None if the sandbox cannot show one file in place of another."""
        root = str(self._root)
        readable = [*self._readable, *installation_folders(python, self._root), root]
        ruled = self._ruled()
        secrets = [*self._private_around(), *ruled.hidden]
        git = []
        for place in (root, *self._named, *self._searched):
            if os.path.isdir(place) and (place == root or not is_within(place, [root])):
                found = self._finder.find(Path(place := os.path.realpath(place)))
                secrets += self._shipped.secrets_among(found.secrets, place)
                git += with_real_folders(found.git)
        open_places = [os.path.realpath(each) for each in (root, *self._named, *self._searched)]
        open_places += [str(self.project)] if self.project else []
        # A link may lead anywhere, and a secret that the user has named is meant to be read.
        real = list(map(_real, secrets))
        named_inside = [path for path in self._named if is_within(path, real)]
        only_read = [
            path
            for path in real
            if any(is_within(named, [path]) for named in named_inside)
            and not any(is_within(each, [path]) for each in self._writable)
        ]
        secrets = [
            path
            for path in real
            if is_within(path, open_places)
            and os.path.exists(path)
            and not any(is_within(named, [path]) for named in named_inside)
        ]
        hidden = self._always_hidden | dict.fromkeys(secrets, "")
        writable = [] if read_only else [root, *self._writable]
        git = [path for path in map(os.path.realpath, git) if is_within(path, writable)]
        git = list(filter(os.path.exists, git))
        unchangeable = git + [path for path in only_read if is_within(path, writable)]
        unchangeable += [path for path in ruled.read_only if is_within(path, writable)]
        by_rule = {*ruled.hidden, *ruled.read_only}
        pinned = sorted(by_rule.intersection([*hidden, *unchangeable]))
        policy = Policy(self._root, self._root, readable, writable, unchangeable, hidden, pinned)
        if run_line:  # what a rule hides is often committed, so git's copy is no stand-in for it
            by_name = [path for path in secrets if path not in by_rule]
            hidden |= self._copies_from_git(by_name, policy._replace(write=[]), run_line)
        return policy

    def private_folders(self, folder: Path, command: str, scope: Scope) -> PrivateFolders:
        names = self._names_in_use(command)
        tools = [tool for tool in self._tools if tool.is_needed(names)]
        caches = [cache for cache in self.home.caches if cache.users in self.caches]
        return PrivateFolders(
            home=folder / "home",
            temporary=folder / "tmp",
            wants_usual_home=not scope.is_server,
            template=self.home,
            cache_folder=self._packages,
            caches=[cache for cache in caches if names & set(cache.signs)],
            toolchains=self.toolchains,
            tool_folders=tools,
            hidden={path: copy for tool in tools for path, copy in self._logins_in(tool).items()},
            named=[*self._as_typed, *(p for p in scope.scripts if not is_within(p, [self._root]))],
            programs=self._own / "bin",
        )

    def _ruled(self) -> Ruled:
        """The real paths of what the user's rules close, in all the folders that are open."""
        top = self.project or self._root
        hidden: list[str] = []
        read_only: list[str] = []
        for place in (top, *(Path(each) for each in self._named if not is_within(each, [top]))):
            found = self._ruled_finder.find(place)
            hidden += map(_real, found.hidden)
            read_only += filter(os.path.exists, map(_real, found.read_only))
        opened = set(self._writable)
        return Ruled(hidden, [path for path in read_only if path not in opened])

    def _logins_in(self, tool: ToolFolder) -> dict[str, str]:
        """As in Policy.hide. One that the user has opened by its own name is left out."""
        if tool.place not in self._logins:
            whole, settings = logins_in(os.path.realpath(tool.place))
            hidden = self.home.cleaned_copies((), settings, self._own) | dict.fromkeys(whole, "")
            self._logins[tool.place] = {
                path: copy for path, copy in hidden.items() if path not in self._named
            }
        return self._logins[tool.place]

    def _names_in_use(self, command: str) -> set[str]:
        """They show which caches and tool folders are needed. Each takes time to set up."""
        names = set(re.findall(r"[\w.-]+", command))
        folders = {self._root, self.project or self._root}
        with contextlib.suppress(OSError):
            folders |= {each for each in self._root.iterdir() if each.is_dir()}
        for folder in sorted(folders)[: config.MAX_LISTING_ENTRIES]:
            if folder.name not in config.SKIPPED_FOLDERS:
                with contextlib.suppress(OSError):
                    names.update(os.listdir(folder))
        return names

    def _private_around(self) -> list[str]:
        if self.project and time.monotonic() - self._around[0] >= REPOSITORY_RESCAN_SECONDS:
            found = private_parts(self.project, self._root)
            self._around = time.monotonic(), found
        return self._around[1]

    def _copies_from_git(
        self, secrets: list[str], policy: Policy, run_line: RunLine
    ) -> dict[str, str]:
        """Git's own copy of each tracked secret file, which a command could ask git for anyway."""
        if secrets == self._git_copies[0]:
            return self._git_copies[1]
        base = self.project or self._root
        tracked = tracked_files(base) if secrets else frozenset()
        by_repository: dict[Path, list[Path]] = {}
        for path in map(Path, secrets):
            is_tracked = path.is_relative_to(base) and path.relative_to(base).as_posix() in tracked
            if is_tracked and (top := repository_root(path.parent)):
                by_repository.setdefault(top, []).append(path.relative_to(top))
        copies = {}
        for top, paths in by_repository.items():
            folder = self._own / f"git-{os.urandom(4).hex()}"
            folder.mkdir()
            folder.with_suffix(".list").write_bytes(b"\0".join(map(os.fsencode, paths)))
            only = policy._replace(folder=top, write=[str(folder)], read_only=(), hide={})
            run_line(_CHECK_OUT, [str(folder)], only)
            for path in paths:
                if (copy := folder / path).is_file() and copy.resolve() == copy:
                    copies[str(top / path)] = str(copy)
        self._git_copies = secrets, copies
        return copies


def without_redirected(paths: Iterable[str], root: Path) -> list[str]:
    """Since the user named a place in the workspace, a command may have put a link there."""
    whole = list(map(os.path.abspath, paths))
    if os.name == "nt":
        return whole
    return [p for p in whole if not any(is_within(link, [root]) for link in follow_links(p)[1])]


def _real(path: str) -> str:
    """For a path that a walk has found, of which only the last part can be a link."""
    return os.path.realpath(path) if os.path.islink(path) else path


def _secrets_directly_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(os.path.realpath(folder)) as entries:
        return [
            each.path
            for each in entries
            if not each.is_symlink()
            and each.name not in config.TOOLCHAIN_DEFAULTS
            and (is_secret_folder(each.name) or is_secret_file(each.path))
        ]
    return []
