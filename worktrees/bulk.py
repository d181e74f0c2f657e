"""Copies the parts of a project that are no sources: repositories, dependencies and build output.

For a large project that happens in a second process. A thread would wait for Python's lock after
each of its many short calls.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from workspace.user_folders import PROGRAM_FOLDER
from worktrees.own_git import copy_repository
from worktrees.portable import make_portable
from worktrees.trees import TreeCopier

_START = "import sys; sys.path.insert(0, sys.argv[1]); from worktrees.bulk import serve; serve()"
_POLL_SECONDS = 0.5

Part = tuple[Literal["repository", "dependencies", "build"], str]  # with its path from the top


class Copied(NamedTuple):
    unreadable: list[str]
    could_link: bool


def copy_parts(
    project: Path, top: Path, parts: list[Part], while_waiting: Callable[[], None] = lambda: None
) -> Copied:
    copier = TreeCopier(project, while_waiting)
    for kind, path in parts:
        if kind == "repository":
            copy_repository(project / path, top / path, project, copier)
        elif kind == "dependencies":
            share_dependencies(project / path, top / path, project / path, copier)
        else:  # a compiler rewrites its files in place, so they are not shared
            copier.copy_tree(str(project / path), str(top / path), shares=False)
    return Copied(copier.unreadable, copier.can_link)


def share_dependencies(source: Path, target: Path, original: Path, copier: TreeCopier) -> None:
    """`original` is the folder's path in the project."""
    copier.copy_tree(str(source), str(target), shares=True)
    make_portable(target, original, copier.project)


@contextlib.contextmanager
def copying_parts(
    project: Path, top: Path, parts: list[Part], while_waiting: Callable[[], None]
) -> Iterator[Callable[[], Copied]]:
    """Starts copy_parts in a second process, and yields the function that waits for it."""
    words = [sys.executable, "-I", "-c", _START, str(PROGRAM_FOLDER)]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps([str(project), str(top), parts]).encode() + b"\n")
        process.stdin.flush()
        replies: list[bytes] = []
        reader = threading.Thread(target=replies.extend, args=(process.stdout,))
        reader.start()

        def wait() -> Copied:
            while reader.is_alive():
                reader.join(_POLL_SECONDS)
                while_waiting()
            reply = json.loads(replies[0]) if replies else {"error": [0, "its helper was killed"]}
            if "error" in reply:
                raise OSError(*reply["error"])
            return Copied(**reply)

        try:
            yield wait
        finally:
            process.kill()
            reader.join()


def serve() -> None:
    project, top, parts = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_corral, daemon=True).start()
    try:
        reply = copy_parts(Path(project), Path(top), parts)._asdict()
    except OSError as error:
        reply = {"error": [error.errno, error.strerror, error.filename]}
    print(json.dumps(reply), flush=True)
    os._exit(0)


def _end_with_corral() -> None:
    os.read(0, 1)
    os._exit(1)
