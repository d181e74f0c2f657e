"""Picks, from all that the kernel refused a command, what would have worked outside and matters.

Programs look for many files that they can do without. What a command prints is never read here.
"""

import contextlib
import filecmp
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from sandbox import denials
from sandbox.denials import Denial, denial_of
from sandbox.hosts import parse_host
from sandbox.interface import Prepared
from sandbox.network import listening_ports
from sandbox.places import is_too_wide, is_within
from sandbox.project_needs import is_project_settings, project_settings, servers_named_in
from sandbox.seccomp.attempt_log import Attempt
from sandbox.tool_folders import holds_login, is_cache, tool_folder_of
from workspace.copies import copy_holding
from workspace.gate import Access
from workspace.repository import is_in_git_folder
from workspace.secrets.protected import is_secret
from workspace.user_folders import PROGRAM_FOLDER
from workspace.wording import printable

_OF_THE_SYSTEM = ("/etc", "/usr")
# These describe the machine and its desktop session. Every program has to cope without them.
_OF_THE_MACHINE = (
    "/proc", "/sys", "/dev", "/run/systemd", "/run/nscd", "/run/dbus", "/run/udev", "/run/user",
    "/run/utmp", "/tmp/.X11-unix", "/var/cache", "/var/lib/dbus", "/var/lib/sss",
    "/etc/resolv.conf", "/etc/machine-id", "/etc/hostname", "/etc/mtab", "/etc/fstab",
    "/etc/selinux", "/etc/ld.so.preload", "/.dockerenv", "/run/.containerenv",
)  # fmt: skip
# Any other server behind a socket, such as Docker's, may do anything in the user's name.
_DATABASE_SOCKET = re.compile(r"\.s\.PGSQL\.\d+|(mysql|mariadb|redis|valkey|mongodb)[\w.-]*\.sock")
_JAVAS_COUNTERS = "/tmp/hsperfdata_"  # every Java program tries it, and does as well without
_DNS_PORT = 53
_CLOSED_SERVER = "the user's server at {} is closed"


class Evidence:
    """For one command that was confined."""

    def __init__(
        self, prepared: Prepared, line: str, has_failed: bool, lacked_a_host: bool = False
    ) -> None:
        assert prepared.policy
        self._prepared = prepared
        self._policy = prepared.policy
        self._line = line
        self._has_failed = has_failed
        self._lacked_a_host = lacked_a_host
        self._writable = list(map(os.path.realpath, self._policy.write))
        if self._policy.private and prepared.private_folders:  # overlays take these writes
            private = self._policy.private
            overlaid = [cache.users for cache in private.caches]
            overlaid += [tool.place for tool in private.tool_folders]
            overlaid += [each for each in private.toolchains if is_within(each, [Path.home()])]
            self._writable += map(os.path.realpath, overlaid)
        self._open = [*map(os.path.realpath, self._policy.read), *self._writable]
        self._home = os.path.realpath(os.path.expanduser("~"))

    def denials(self, attempts: Iterable[Attempt]) -> list[Denial]:
        found: dict[Denial, None] = {}
        for attempt in attempts:
            with contextlib.suppress(OSError, ValueError):  # such as a name that is too long
                if denial := self._denial(attempt):
                    found[denial] = None
                    found |= dict.fromkeys(self._servers_behind(attempt))
        folders = [each.offer for each in found if each.offer and each.offer.kind == "read"]
        outer = [access.name for access in folders]
        return [
            each
            for each in found
            if each.offer not in folders or not is_within(os.path.dirname(each.offer.name), outer)
        ]

    def _denial(self, attempt: Attempt) -> Denial | None:
        if attempt.kind not in ("read", "write", "socket"):
            return self._of_address(attempt.target)
        path = self._as_outside(attempt.target)
        if is_within(attempt.target, _OF_THE_MACHINE) or is_within(path, _OF_THE_MACHINE):
            return None
        if path.startswith(_JAVAS_COUNTERS):
            return None
        copy = copy_holding(self._policy.workspace)
        if copy and is_within(path, [copy.project]):
            problem = f"{copy.project} is closed, as this task works in its copy, {copy.top}"
            return None if self._policy.moved else Denial("", printable(problem))
        if attempt.kind == "socket":
            return self._of_socket(path)
        if hidden := self._hidden_holder(path):
            return self._of_hidden(hidden, attempt.kind)
        if is_project_settings(attempt.target) and self._is_closed_link(attempt.target, path):
            # A command could have made the link, so its target is not offered.
            problem = "{}, to which the project's .env leads, is not open"
            return denial_of(Access("read", path), problem, is_offered=False)
        return self._of_write(path) if attempt.kind == "write" else self._of_read(path)

    def _servers_behind(self, attempt: Attempt) -> list[Denial]:
        """A command that lacks its .env never gets as far as the database that is named there."""
        proxy = self._prepared.proxy
        if not (proxy and attempt.target in self._policy.hide and attempt.kind == "read"):
            return []
        open_ones = [f"localhost:{port}" for port in proxy.forwarded]
        servers = servers_named_in(project_settings(attempt.target))
        return [denial_of(each, _CLOSED_SERVER) for each in servers if each.name not in open_ones]

    def _of_address(self, address: str) -> Denial | None:
        policy = self._policy
        host = parse_host(address)
        if policy.has_all_network or not host.port:
            return None
        # Many a program looks up the machine's own name or address in passing.
        if host.port == _DNS_PORT or not host.is_loopback:
            return denials.CLOSED_NETWORK if self._has_failed else None
        # A client that waits for the command's own server is refused until that has started.
        if policy.hosts and policy.hosts.is_for_a_job(host.port):
            return None
        if host.port not in listening_ports():
            return None
        denial = denial_of(Access("host", f"localhost:{host.port}"), _CLOSED_SERVER)
        if self._prepared.proxy is None:
            return denial._replace(flag="--allow-network", offer=None)
        return denial

    def _of_socket(self, path: str) -> Denial | None:
        if is_within(path, self._writable) or not stat.S_ISSOCK(os.stat(path).st_mode):
            return None
        is_database = bool(_DATABASE_SOCKET.fullmatch(os.path.basename(path)))
        return denial_of(Access("write", path), "the socket {} is closed", is_offered=is_database)

    def _of_hidden(self, path: str, kind: str) -> Denial | None:
        policy = self._policy
        shown = policy.hide[path]
        is_of_project = is_within(path, [policy.workspace])
        name = os.path.relpath(path, policy.workspace) if is_of_project else path
        what = "the hidden folder {}" if os.path.isdir(path) else "the secret file {}"
        if kind == "write":
            problem = f"{what} cannot be changed, moved or removed"
            return denial_of(Access("write", path), problem, name, is_offered=False)
        if not os.path.getsize(path) or (shown and filecmp.cmp(path, shown, shallow=False)):
            return None
        if shown and not is_of_project:  # a tool's settings, of which only the login is missing
            return self._of_login(path)
        # A search of the whole project opens every file, which is no reason for a question.
        is_needed = self._is_plainly_needed(path)
        problem = f"{what} read as " + ("git's copy" if shown else "empty")
        return denial_of(Access("read", path), problem, name, is_needed and is_of_project)

    def _of_login(self, path: str) -> Denial | None:
        """Clients look for a login whether or not they need one."""
        if not self._is_plainly_needed(path):
            return None
        return denial_of(Access("read", path), "the credentials in {} stay shut", is_offered=False)

    def _of_write(self, path: str) -> Denial | None:
        policy = self._policy
        if path in policy.read_only and is_secret(Path("/"), Path(path)):
            problem = "the secret file {} is open for reading only"
            return denial_of(Access("write", path), problem, is_offered=False)
        if ruled := next((each for each in policy.pinned if is_within(path, [each])), None):
            name = os.path.relpath(ruled, policy.workspace)
            problem = "a rule of the user's keeps {} read-only"
            return denial_of(Access("write", ruled), problem, name, is_offered=False)
        # Git tries to refresh its index whenever it looks at the files, and does as well without.
        may_run_git = not self._line or re.search(r"(?<![\w./-])git\s", self._line)
        if path.endswith("/index.lock") and not (self._has_failed and may_run_git):
            return None
        views = [repository.view for repository in policy.repositories]
        if is_within(path, [*policy.read_only, *views]) or (
            is_within(path, [policy.workspace]) and is_in_git_folder(Path(path), policy.workspace)
        ):
            is_worktree = "/worktrees/" in f"{path}/"  # git's views explain that refusal themselves
            return None if is_worktree else denials.GIT_IS_READ_ONLY
        if is_within(path, self._writable):
            return None
        if is_within(path, [policy.workspace]):
            return None if policy.throwaway else denials.RUN_IS_READ_ONLY
        place = path if os.path.exists(path) else os.path.dirname(path)
        if place == "/tmp" and not self._prepared.private_folders:
            return denials.USE_TMPDIR if self._has_failed else None
        if not os.access(place, os.W_OK) or not self._can_be_named(place):
            return None
        # Run as root, tools try the system's folders first, and then use the home folder.
        if is_within(place, _OF_THE_SYSTEM) and not self._is_plainly_needed(path):
            return None
        if is_within(place, self._open):
            if "__pycache__" in path or (is_cache(path) and not self._has_failed):
                return None
        elif tool_folder_of(place) or holds_login(place):
            return self._of_read(place)
        return denial_of(Access("write", place), "{} cannot be written")

    def _of_read(self, path: str) -> Denial | None:
        if not os.access(path, os.R_OK) or is_within(path, self._open):
            return None
        is_on_the_way = any(is_within(place, [path]) for place in self._open)
        if is_on_the_way or not self._can_be_named(path) or self._was_made_anew(path):
            return None
        if holds_login(path):
            return self._of_login(path)
        # Libraries look for the system's settings whether or not they are used.
        if is_within(path, _OF_THE_SYSTEM) and not self._is_plainly_needed(path):
            return None
        return denial_of(Access("read", tool_folder_of(path) or path), "{} is not open")

    def _is_plainly_needed(self, path: str) -> bool:
        return self._has_failed or os.path.basename(path) in self._line

    def _is_closed_link(self, asked: str, real: str) -> bool:
        is_closed = os.path.exists(real) and not is_within(real, self._open)
        return is_closed and is_within(asked, [self._policy.workspace])

    def _can_be_named(self, path: str) -> bool:
        """~/Desktop can be opened, but not ~/.config, nor what is Corral's own."""
        private = self._policy.private
        if private and is_within(path, [private.cache_folder.parent, private.programs.parent]):
            return False
        if path == str(PROGRAM_FOLDER):  # an editable install makes our own Python look there
            return False
        folder, name = os.path.split(path)
        return not is_too_wide(path) or (folder == self._home and not name.startswith("."))

    def _was_made_anew(self, path: str) -> bool:
        """Whether it is a folder, a cache or a scratch file, and the command has made its own."""
        private = self._policy.private
        if private is None:
            return False
        if is_within(path, [self._home]):
            # What it then misses in a folder of its own making is an attempt of its own.
            if (private.home / os.path.relpath(path, self._home)).is_dir():
                return True
            own = private.home / os.path.relpath(tool_folder_of(path) or path, self._home)
            could_not_refill = self._has_failed and self._lacked_a_host
            return is_cache(path) and own.exists() and not could_not_refill
        own = private.temporary / os.path.relpath(path, "/tmp")
        return is_within(path, ["/tmp"]) and os.path.lexists(own)

    def _hidden_holder(self, path: str) -> str | None:
        places = map(str, (Path(path), *Path(path).parents))
        return next((place for place in places if place in self._policy.hide), None)

    def _as_outside(self, path: str) -> str:
        """A command may have its home folder at another path. What it misses is in the user's."""
        own_home = self._prepared.launch.environment.get("HOME", self._home)
        if is_within(path, [own_home]):
            path = self._home + path.removeprefix(own_home)
        return os.path.realpath(path)


def lost_files(prepared: Prepared, line: str) -> Iterator[Denial]:
    """What lies in the commands' own copy of a real folder, which a model may take for the real."""
    folder = prepared.launch.folder
    start = Path(prepared.policy.as_seen(folder) if prepared.policy else folder)
    waiting = [(Path(each.source), Path(each.place)) for each in prepared.private_folders]
    for own, real in waiting:
        # /tmp is for scratch files, so only a folder there counts, and only if the line names it.
        counts = real.is_relative_to(Path.home().resolve()) or (
            real != Path("/tmp") and (str(real) in line or start.is_relative_to(real))
        )
        with contextlib.suppress(OSError):
            for entry in own.iterdir():
                path = real / entry.name
                status = entry.lstat()
                is_of_a_tool = entry.name[0] == "." or entry.name == "go" or entry.is_symlink()
                if is_of_a_tool and not start.is_relative_to(path):
                    continue
                if stat.S_ISDIR(status.st_mode) and path.is_dir():
                    waiting.append((entry, path))
                elif counts and status.st_size:  # a mount point is empty
                    yield Denial(
                        "", f"{path} is only the commands' own, and is gone when the run ends"
                    )
