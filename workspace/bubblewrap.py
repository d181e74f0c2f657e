"""Confinement by bubblewrap: the script gets a file system that holds only what is granted."""

import os

from workspace.grants import Grants
from workspace.interpreter import link_chain
from workspace.protected import Protected


def wrap(bwrap: str, command: list[str], grants: Grants, protected: Protected) -> list[str]:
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
    for link in link_chain(grants.python):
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
