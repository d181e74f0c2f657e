"""Confinement by bubblewrap: the command gets a file system that holds only what is granted."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.sandbox.grants import Grants
from workspace.sandbox.processes import Launch, run_process
from workspace.sandbox.trusted_programs import find_program
from workspace.secrets.protected import Protected, ProtectedFinder


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        self._program, self._finder = "", ProtectedFinder()

    def works(self, root: Path) -> bool:
        """It is tried, since AppArmor and most containers refuse it even where it is installed."""
        self._program = find_program("bwrap", root) or ""
        if not self._program:
            return False
        with tempfile.TemporaryDirectory(prefix="corral-") as scratch:
            grants = Grants(Path(os.path.realpath(scratch)), scratch)
            with self.confine(Launch(["/bin/sh", "-c", ":"], scratch, {}), grants) as launch:
                return run_process(launch, config.SANDBOX_TRIAL_SECONDS).code == 0

    @contextlib.contextmanager
    def confine(self, launch: Launch, grants: Grants) -> Iterator[Launch]:
        protected = self._finder.find(grants.root)
        yield launch._replace(command=_wrap(self._program, launch.command, grants, protected))

    def gaps(self, root: Path, network: bool) -> str:
        return ""


def _wrap(bwrap: str, command: list[str], grants: Grants, protected: Protected) -> list[str]:
    root = str(grants.root)
    words = [bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if grants.network:
        words.append("--share-net")
    words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    mounted = [root]
    for path in sorted(grants.readable(), key=lambda path: (os.path.islink(path), path)):
        if not _is_below(path, mounted):
            # Each mount costs about half a millisecond, and a link costs nothing.
            is_alias = os.path.islink(path) and _is_below(real := os.path.realpath(path), mounted)
            words += ["--symlink", real, path] if is_alias else ["--ro-bind", path, path]
            mounted.append(path)
    for link in grants.links:
        if os.path.islink(link) and not _is_below(link, mounted):
            words += ["--symlink", os.readlink(link), link]
    words += ["--bind", grants.scratch, grants.scratch, "--bind", root, root]
    for path in _real_places(protected.git, root):
        words += ["--ro-bind", path, path]
    for path in _real_places(protected.secrets, root):
        if os.path.isdir(path):
            words += ["--tmpfs", path, "--remount-ro", path]
        else:  # it reads as empty, so load_dotenv() still works
            words += ["--dev-bind", os.devnull, path]
    return [*words, "--remount-ro", "/", "--chdir", root, "--", *command]


def _real_places(paths: list[str], root: str) -> list[str]:
    """Mounts follow links, and a link may lead out of the workspace or nowhere."""
    real = sorted({os.path.realpath(path) for path in paths})
    return [path for path in real if _is_below(path, [root]) and os.path.exists(path)]


def _is_below(path: str, folders: list[str]) -> bool:
    return (path + "/").startswith(tuple(folder + "/" for folder in folders))
