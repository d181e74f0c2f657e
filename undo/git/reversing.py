"""Takes applied steps back out of the user's repository, or puts them in again."""

import contextlib
import functools
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, by_folder, net_differences, reversed_differences
from runs.saved.loading import Prompt, SavedRun
from runs.saved.state_folder import StateFolder
from undo.git.applying import FAILURES, GitOutcome
from undo.git.merging import merge_steps
from undo.git.real import RealRepository, opened_repository
from undo.git.records import holds_commits, words_for
from undo.git.state import differences, parse_key, stages_in
from workspace.repository import worktree_of

_MAY_HOLD_WORK = "it may hold the only copy of your work in a file that has changed since"


class GitReversal:
    """It is planned first, so that it can be put on record before it is carried out."""

    def __init__(self, state: StateFolder, saved: SavedRun, is_undo: bool) -> None:
        self._state = state
        self._saved = saved
        self._is_undo = is_undo
        self._plans: dict[str, tuple[RealRepository, list[Difference]]] = {}
        self.outcome = GitOutcome()

    @contextlib.contextmanager
    def planned(self, steps: list[GitStep]) -> Iterator[list[GitStep]]:
        """Plans how to reverse these steps, and yields what that will change."""
        with contextlib.ExitStack() as stack:
            for name, back in by_folder(step.reversed() for step in reversed(steps)).items():
                try:
                    real = stack.enter_context(opened_repository(self._state, name, back))
                    # A redo takes work out of the files again, so its commits must get a branch.
                    rescues = not self._is_undo
                    merge = merge_steps(real.now, back, self._state.store, rescues)
                except FAILURES as error:
                    self.outcome.fail(name, self._as_named(net_differences(back)), error)
                    continue
                left = self._as_named(list(merge.left))
                self.outcome.leave(name, dict(zip(left, merge.left.values(), strict=True)))
                if changes := differences(real.now, merge.state, real.prefixes):
                    self._plans[name] = real, changes
            yield [GitStep(0, name, changes) for name, (_, changes) in self._plans.items()]

    def carry_out(self, keeps_work: bool) -> None:
        """With `keeps_work`, no stash and no branch is removed."""
        for name, (real, planned) in self._plans.items():
            kept = {change for change in planned if keeps_work and _removes_work(change)}
            changes = [change for change in planned if change not in kept]
            self.outcome.leave(name, dict.fromkeys(self._as_named(sorted(kept)), _MAY_HOLD_WORK))
            packs = (self._saved.git_old_objects, self._saved.git_objects)
            try:
                real.add_what_is_missing(changes, *(each.get(name, {}) for each in packs))
                real.write(changes, "corral: undo" if self._is_undo else "corral: redo")
            except FAILURES as error:
                self.outcome.fail(name, self._as_named(changes), error)
            else:
                self.outcome.done += words_for(name, self._as_named(changes))

    def _as_named(self, changes: list[Difference]) -> list[Difference]:
        """An undo names the changes that it takes back."""
        return reversed_differences(changes) if self._is_undo else changes


def work_only_in_git(root: Path, prompts: list[Prompt]) -> list[str]:
    """Files that these prompts committed as the person had them, and that have changed since.

    Undo has no record of such a file, so after a switch the commit may be its only copy.
    """
    steps = [step for prompt in prompts for step in prompt.git]
    if not holds_commits(steps):
        return []
    recorded = {root / change.path for prompt in prompts for change in prompt.changes}
    found = []
    for name, of_one_folder in by_folder(steps).items():
        folder = Path(os.path.normpath(root / name))
        top_of = functools.cache(
            lambda prefix, folder=folder: worktree_of(folder / prefix).resolve()
        )
        staged = {c.key: c.after for step in of_one_folder for c in step.differences if c.after}
        for key, value in staged.items():
            kind, prefix, path = parse_key(key)
            if kind == "index" and (file := top_of(prefix) / path) not in recorded:
                entry = stages_in(value)[0]
                is_a_file = not entry.flags and stat.S_ISREG(entry.mode)
                if is_a_file and _has_changed(file, entry.name, since=prompts[0].time):
                    found.append(os.path.relpath(file, root))
    return found


def _has_changed(file: Path, blob: str, since: float) -> bool:
    try:
        status = file.lstat()
        if status.st_mtime < since:
            return False
        if not stat.S_ISREG(status.st_mode):
            return True
        # The undo of a later prompt may have written the same content again.
        start = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % status.st_size)
        with file.open("rb") as content:
            return hashlib.file_digest(content, lambda: start).hexdigest() != blob
    except OSError:
        return True


def _removes_work(change: Difference) -> bool:
    holds_work = parse_key(change.key).kind == "stash" or change.key.startswith("refs/heads/")
    return holds_work and bool(change.before) and not change.after
