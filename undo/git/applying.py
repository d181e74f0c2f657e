"""Applies what a run did in git to the user's repository."""

import os
import shlex
from dataclasses import dataclass, field, replace

from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, net_differences
from runs.saved.journal import Journal
from runs.saved.loading import SavedRun
from runs.saved.state_folder import StateFolder
from runs.saved.store import StoreError
from sandbox.interface import Sandbox
from undo.git.merging import merge_steps
from undo.git.real import RealRepository, opened_repository
from undo.git.records import hooks_warning, waiting_steps, words_for
from undo.git.runner import GitError
from undo.git.state import (
    OBJECT_NAME,
    commit_at,
    differences,
    is_submodule,
    parse_key,
    with_changes,
)
from undo.git.vetting import changed_entries
from workspace.git_config import is_true
from workspace.git_index import DAMAGE
from workspace.repository import git_folder, git_settings, worktree_of
from workspace.wording import counted, list_names

FAILURES = (OSError, StoreError, *DAMAGE)
_NO_KEY = "as commands get no key"


@dataclass
class GitOutcome:
    done: list[str] = field(default_factory=list)  # each in a few words
    left: dict[str, str] = field(default_factory=dict)  # likewise, with the reason
    warnings: list[str] = field(default_factory=list)
    has_failed: bool = False  # git could not do its work, which another attempt may mend

    def leave(self, folder: str, reasons: dict[Difference, str]) -> None:
        for reason in dict.fromkeys(reasons.values()):
            changes = [change for change in reasons if reasons[change] == reason]
            self.left |= dict.fromkeys(words_for(folder, changes), reason)

    def fail(self, folder: str, changes: list[Difference], error: Exception) -> None:
        self.leave(folder, dict.fromkeys(changes, str(getattr(error, "strerror", None) or error)))
        self.has_failed = True

    def reasons(self) -> str:
        groups = {why: [w for w in self.left if self.left[w] == why] for why in self.left.values()}
        return "; ".join(f"{list_names(names)}, as {why}" for why, names in groups.items())


def apply_git(
    state: StateFolder, journal: Journal, saved: SavedRun, sandbox: Sandbox | None = None
) -> GitOutcome:
    """A repository gets all of it or nothing. What it cannot get now stays on record."""
    outcome = GitOutcome()
    for name, steps in waiting_steps(saved).items():
        changes = net_differences(steps)
        if words_for(name, changes):
            try:
                with opened_repository(state, name, steps, sandbox) as real:
                    _apply(state, journal, saved, real, steps, outcome)
            except FAILURES as error:
                outcome.fail(name, changes, error)
    return outcome


def _apply(
    state: StateFolder,
    journal: Journal,
    saved: SavedRun,
    real: RealRepository,
    steps: list[GitStep],
    outcome: GitOutcome,
) -> None:
    name = steps[0].folder
    _refuse_what_could_run(real, net_differences(steps))
    merge = merge_steps(real.now, steps, state.store, rescues=True)
    if merge.obstacle:
        raise GitError(merge.obstacle)
    changes = differences(real.now, merge.state, real.prefixes)
    real.add_what_is_missing(
        changes, saved.git_objects.get(name, {}), saved.git_old_objects.get(name, {})
    )
    if staged := _staged_again(real, steps, changes):
        merge.made.append(replace(merge.made[-1], differences=staged))
        changes = differences(real.now, with_changes(merge.state, staged), real.prefixes)
    warnings = [hooks_warning(steps), *_how_to_sign(real, changes)]
    words = _words_with_commits(real, name, changes)
    journal.append("git_apply", durable=True, folder=name, steps=[s.fields() for s in merge.made])
    try:
        real.write(changes, "corral: apply")
    except FAILURES:
        journal.append("git_apply_end", folder=name, applied=False)
        raise
    journal.append("git_apply_end", durable=True, folder=name, applied=True)
    outcome.done += words
    outcome.warnings += filter(None, warnings)
    outcome.leave(name, merge.left)


def _words_with_commits(real: RealRepository, name: str, changes: list[Difference]) -> list[str]:
    """Asked before the changes are made, while the new commits can be told from the others."""
    tips = [
        after
        for key, before, after in changes
        if key.startswith("refs/heads/") or parse_key(key).kind == "HEAD"
        if after and after != before and OBJECT_NAME.fullmatch(after)
    ]
    count = int(real.git.text("rev-list", "--count", *tips, "--not", "--all")) if tips else 0
    if not count:
        return words_for(name, changes)
    # That a commit changes the index goes without saying.
    others = [change for change in changes if parse_key(change.key).kind != "index"]
    return [counted(count, "commit"), *words_for(name, others)]


def _refuse_what_could_run(real: RealRepository, changes: list[Difference]) -> None:
    """An unfinished rebase holds commands to run. Git obeys the settings in a submodule's .git."""
    folder = real.git.folder.path
    for key, before, after in changes:
        kind, prefix, path = parse_key(key)
        if kind == "operation" and after and after != before:
            raise GitError("the model must first finish or abort that; --continue can ask it to")
        if kind == "index" and is_submodule(after) and not is_submodule(before):
            place = worktree_of(folder / prefix) / path
            own = git_folder(place) or place
            if os.path.lexists(place / ".git") and folder not in own.resolve().parents:
                raise GitError(f"{path}/.git is not a submodule that you have set up")


def _staged_again(
    real: RealRepository, steps: list[GitStep], changes: list[Difference]
) -> list[Difference]:
    """What the model committed, and the person has unstaged since. The index would revert it."""
    wanted = with_changes(real.now, changes)
    unstaged = [
        Difference(key, real.now.get(key), after)
        for key, before, after in net_differences(steps)
        if parse_key(key).kind == "index" and before == after != real.now.get(key)
    ]
    found = []
    for prefix in {parse_key(change.key).prefix for change in unstaged}:
        old, new = (commit_at(side, f"{prefix}HEAD") for side in (real.now, wanted))
        if old and new:
            in_old = changed_entries(real.git, new, old)
            in_new = changed_entries(real.git, old, new)
            for change in unstaged:
                _, its_prefix, path = parse_key(change.key)
                is_committed = its_prefix == prefix and path in in_new
                if is_committed and (in_old[path], in_new[path]) == change[1:]:
                    found.append(change)
    return found


def _how_to_sign(real: RealRepository, changes: list[Difference]) -> list[str]:
    """Asked before the changes are made, while the new commits can be told from the others."""
    top = worktree_of(real.git.folder.path / min(real.prefixes, default=""))
    settings = git_settings(top)
    advice = []
    for key, before, after in changes:
        if not after or after == before or not OBJECT_NAME.fullmatch(after):
            continue
        name = shlex.quote(key.split("/", 2)[-1])
        if key.startswith("refs/tags/") and is_true(settings.get("tag.gpgsign")):
            command = f"git tag --force --sign {name} {name}^{{}}"
            advice.append(f"The tag {name} is not signed, {_NO_KEY}. To sign it: {command}")
        is_branch = key.startswith("refs/heads/") or parse_key(key).kind == "HEAD"
        if is_branch and is_true(settings.get("commit.gpgsign")):
            words = ["rev-list", "--first-parent", "--parents", after, "--not", "--all"]
            if rows := real.git.text(*words).splitlines():
                parents = rows[-1].split()[1:]
                base = parents[0][:12] if parents else "--root"
                command = f"git rebase --force-rebase --rebase-merges --autostash -S {base} {name}"
                advice.append(
                    f"The new commits on {name} are not signed, {_NO_KEY}. To sign them: {command}"
                )
    return advice
