"""The user's real repository, opened for a change."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, Objects
from runs.saved.state_folder import StateFolder, lock
from sandbox.choice import strongest_sandbox
from sandbox.interface import Sandbox
from undo.git.folder import GitFolder
from undo.git.reading import read_state
from undo.git.runner import GIT_LOCK_SECONDS, Git, GitError, needed_to_read, running_git
from undo.git.state import OBJECT_NAME, State, branch_of, commit_at, parse_key, prefixes_in
from undo.git.updating import Stage, add_objects, write_changes
from undo.git.vetting import require_objects
from workspace.file_times import TICK_NS
from workspace.files.atomic import open_private

_LOCKS_NOTE = "git-locks"  # in the state folder. It names the locks that our git may hold
_LOCKS_TAKEN_WITHIN_NS = 5 * 10**9
_OTHER_RUN_SECONDS = 30


class RealRepository:
    def __init__(self, state: StateFolder, git: Git, steps: list[GitStep]) -> None:
        """Reads as much of it as the steps concern."""
        self._state = state
        self.git = git
        changes = [change for step in steps for change in step.differences]
        self.prefixes = prefixes_in(changes)
        indexes = prefixes_in(c for c in changes if parse_key(c.key).kind == "index")
        refs = {change.key for change in changes if parse_key(change.key).kind == "ref"}
        refs |= {branch_of(side) for c in changes for side in c[1:] if branch_of(side)}
        self.now: State = read_state(git, state.store, indexes, [*refs, "refs/heads/corral"])

    def add_what_is_missing(self, changes: list[Difference], *packs: Objects) -> None:
        """Adds one group of packs after another, until the changes lead to no missing object."""
        made = [change for change in changes if change.before != change.after]
        starts = [*(change.key for change in made), *(f"{p}HEAD" for p in ("", *self.prefixes))]
        tips = (
            commit_at(self.now, key) for key in starts if parse_key(key).kind in ("ref", "HEAD")
        )
        known = {f"^{tip}" for tip in tips if tip and OBJECT_NAME.fullmatch(tip)}
        store = self._state.store
        # An unfinished rebase names commits that no ref leads to.
        needs_all = any(parse_key(key).kind == "operation" and after for key, _, after in made)
        for objects in packs:
            files = {name: each for name, each in objects.items() if name.startswith("lfs/")}
            is_needed = needs_all or not self._has_objects(made, known)
            add_objects(self.git, objects if is_needed else files, store)
        if not self._has_objects(made, known):
            raise GitError("it builds on commits that the repository no longer has")

    def write(self, changes: list[Difference], reason: str) -> None:
        with contextlib.ExitStack() as stack:
            try:
                path = self._state.folder / _LOCKS_NOTE
                note = stack.enter_context(open(path, "a+b", buffering=0, opener=open_private))
            except OSError:  # an undo must work with a full disk too
                write_changes(self.git, changes, self._state.store, reason)
                return
            if not lock(note, _OTHER_RUN_SECONDS):
                raise GitError("another run is changing the repository")
            _release_old_locks(note)
            try:
                write_changes(
                    self.git, changes, self._state.store, reason, lambda s: self._note(note, s)
                )
            except OSError:
                note.truncate(0)
                raise
            note.truncate(0)

    def _has_objects(self, changes: list[Difference], known: set[str]) -> bool:
        try:
            require_objects(self.git, changes, known)
        except GitError:
            return False
        return True

    def _note(self, note: IO[bytes], stage: Stage) -> None:
        kind, prefix, _ = parse_key(stage[0].key)
        names = [f"{prefix}index"]
        if kind != "index":
            names = [change.key for change in stage] if kind == "ref" else []
            for each in {"", *self.prefixes}:
                names += [f"{each}HEAD", f"{each}reftable/tables.list"]
            names += ["config", "packed-refs", "refs/stash", "logs/refs/stash"]
        locks = (f"{self.git.folder.path / name}.lock" for name in names)
        free = [path for path in locks if not os.path.lexists(path)]
        with contextlib.suppress(OSError):
            note.truncate(0)
            note.write(json.dumps(free).encode())


@contextlib.contextmanager
def opened_repository(
    state: StateFolder, name: str, steps: list[GitStep], sandbox: Sandbox | None = None
) -> Iterator[RealRepository]:
    folder = GitFolder(Path(os.path.normpath(state.root / name)))
    if not folder.read("HEAD"):  # also if a link now leads there
        raise GitError(f"{name} is gone")
    sandbox = sandbox or strongest_sandbox(state.root, state.folder)
    read = needed_to_read(folder.path, state.root)
    with running_git(sandbox, state.root, read, [folder.path]) as runner:
        yield RealRepository(state, Git(runner, folder), steps)


def _release_old_locks(note: IO[bytes]) -> None:
    """Remove the locks of a git that was killed together with Corral."""
    note.seek(0)
    noted = os.fstat(note.fileno()).st_mtime_ns
    with contextlib.suppress(ValueError):
        for path in json.loads(note.read()):
            with contextlib.suppress(OSError):
                taken = os.lstat(path).st_ctime_ns
                if -TICK_NS < taken - noted < _LOCKS_TAKEN_WITHIN_NS:
                    # A git that is alive is done with it by then.
                    time.sleep(max(0, taken / 1e9 + GIT_LOCK_SECONDS - time.time()))
                    if os.lstat(path).st_ctime_ns == taken:
                        os.unlink(path)
