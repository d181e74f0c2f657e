"""Records what commands do in git's views, applies it to the repository, and reverses that."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import prompts
from runs.saved.entries import Difference
from runs.saved.journal import Journal
from runs.saved.loading import Prompt, Record, SavedRun
from runs.saved.state_folder import StateFolder
from runs.saved.store import StoreError
from undo.git.applying import Objects, add_objects, write_changes
from undo.git.folder import Files, GitFolder
from undo.git.state import (
    State,
    differences,
    is_submodule,
    merged,
    parse_key,
    rescue_branches,
    reversed_differences,
    state_of,
    summary,
)
from undo.git.view import Work
from undo.git.views import Views
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder, repository_root, worktree_of
from workspace.wording import list_names

_MOVED = "you have made another change there meanwhile"


@dataclass
class GitOutcome:
    done: list[str] = field(default_factory=list)  # each in a few words
    left: dict[str, str] = field(default_factory=dict)  # likewise, with the reason

    def reasons(self) -> str:
        groups = {why: [w for w in self.left if self.left[w] == why] for why in self.left.values()}
        return "; ".join(f"{list_names(names)}, as {why}" for why, names in groups.items())


class GitRecorder:
    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        warn: Callable[[str], None],
        is_allowed: bool = False,
    ) -> None:
        self._state = state
        self._journal = journal
        self.views = Views(state.root, state.staging(journal.run) / "git", state.store, warn)
        self.is_allowed = is_allowed  # by --allow-git, or by the answer "always"
        self.has_news = False  # the current prompt has changed a view
        self._prompt = 0
        self._unguarded: tuple[GitFolder, str, Files] | None = None

    def begin_prompt(self, saved: SavedRun) -> None:
        self._prompt = saved.prompts[-1].number if saved.prompts else 0
        self.has_news = False
        self.views.load({folder: work for folder, (_, work) in work_of(saved).items()})

    def collect(self) -> None:
        for folder, work in self.views.collect().items():
            _record(self._journal, "git", self._prompt, folder, work)
            if work.changes and not (self.has_news or self.is_allowed):
                self.views.notes.append(prompts.GIT_IS_PRIVATE)
            self.has_news = True

    def before_command(self) -> None:
        self.collect()  # a job may have used git
        self.views.hidden = ()  # until it turns out to be a confined one
        top = None if self.views.guard_the_real_ones else repository_root(self._state.root)
        own, common = (git_folder(top), common_folder(top)) if top else (None, None)
        if own and common:
            folder = self._unguarded[0] if self._unguarded else GitFolder(common.resolve())
            prefix = "" if own.resolve() == folder.path else f"worktrees/{own.name}/"
            with contextlib.suppress(OSError):
                self._unguarded = folder, prefix, folder.files()

    def changed_directly(self) -> list[str]:
        """What changed in the real repository since before_command(), if commands can write it."""
        if self._unguarded is None or self.views.guard_the_real_ones:
            return []
        folder, prefix, before = self._unguarded
        try:
            if (after := folder.files()) is before:
                return []
            self._unguarded = folder, prefix, after
            old, new = (state_of(files, [prefix], self._state.store) for files in (before, after))
        except (OSError, StoreError, *DAMAGE):
            return ["its files"]
        return summary(differences(old, new))


def work_of(saved: SavedRun) -> dict[str, tuple[Prompt, Work]]:
    """By git folder: what is not yet applied, and the prompt that last changed that."""
    found: dict[str, tuple[Prompt, Work]] = {}
    for prompt in saved.prompts:
        for record in (each for each in prompt.git if each["type"] == "git"):
            # Objects are kept even after an undo, as a later command may find them in a reflog.
            last, work = found.get(record["folder"], (prompt, Work([], {}, {})))
            changes = work.changes if prompt.undone else record["differences"]
            objects = work.objects | record["objects"], work.old_objects | record["old_objects"]
            found[record["folder"]] = last if prompt.undone else prompt, Work(changes, *objects)
    return found


def unapplied(saved: SavedRun) -> list[str]:
    return [w for folder, (_, work) in work_of(saved).items() for w in _words(folder, work.changes)]


def sets_work_aside(saved: SavedRun) -> bool:
    """Whether what is not applied may be the only copy of work that is no longer in the files."""
    changes = (change for _, work in work_of(saved).values() for change in work.changes)
    return any(parse_key(key).kind in ("stash", "ref") and not before for key, before, _ in changes)


def git_changes_of(prompts: list[Prompt]) -> list[str]:
    """What was applied in these prompts, and what was left unapplied at their end."""
    last = {(each["type"], each["folder"]): each for prompt in prompts for each in prompt.git}
    return [w for (_, folder), each in last.items() for w in _words(folder, each["differences"])]


def apply_git(state: StateFolder, journal: Journal, saved: SavedRun) -> GitOutcome:
    """What cannot be applied now stays on record, for another attempt."""
    outcome = GitOutcome()
    for name, (prompt, work) in work_of(saved).items():
        if not work.changes:
            continue
        try:
            folder, now = _open(state, name, work.changes)
            _refuse_what_could_run(folder, work.changes)
            wanted, left = merged(now, work.changes)
            steps = differences(now, wanted | rescue_branches(left))
            _record(journal, "git_applied", prompt.number, name, work._replace(changes=steps))
            _write(state, folder, now, steps, work.objects)
        except (OSError, StoreError, *DAMAGE) as error:
            outcome.left |= dict.fromkeys(_words(name, work.changes), _reason(error))
            continue
        _record(journal, "git", prompt.number, name, Work([], {}, {}))
        outcome.done += _words(name, steps)
        outcome.left |= dict.fromkeys(_words(name, left), _MOVED)
    return outcome


def reverse_git(state: StateFolder, prompts: list[Prompt], is_undo: bool) -> GitOutcome:
    """Take back what these prompts applied to the repository, or apply it again."""
    records = [each for prompt in prompts for each in prompt.git if each["type"] == "git_applied"]
    outcome = GitOutcome()
    for name in dict.fromkeys(record["folder"] for record in records):
        changes, objects = _net([each for each in records if each["folder"] == name], is_undo)
        try:
            folder, now = _open(state, name, changes)
            wanted, left = merged(now, changes)
            _write(state, folder, now, steps := differences(now, wanted), objects)
        except (OSError, StoreError, *DAMAGE) as error:
            outcome.left |= dict.fromkeys(_words(name, changes), _reason(error))
            continue
        if is_undo:  # they are named as the changes that are undone
            steps = reversed_differences(steps)
            left = reversed_differences(left)
        outcome.done += _words(name, steps)
        outcome.left |= dict.fromkeys(_words(name, left), _MOVED)
    return outcome


def _net(records: list[Record], is_undo: bool) -> tuple[list[Difference], Objects]:
    """One change a key. Where the user moved it between two records, it goes back no further."""
    net: dict[str, Difference] = {}
    for change in (change for record in records for change in record["differences"]):
        first = net.get(change.key, change)
        net[change.key] = (
            first._replace(after=change.after) if first.after == change.before else change
        )
    if is_undo:
        return reversed_differences(net.values()), records[-1]["objects"] | records[-1][
            "old_objects"
        ]
    return list(net.values()), records[-1]["objects"]


def _record(journal: Journal, kind: str, prompt: int, folder: str, work: Work) -> None:
    fields = {"differences": work.changes, "objects": work.objects, "old_objects": work.old_objects}
    journal.append(kind, durable=True, prompt=prompt, folder=folder, **fields)


def _open(state: StateFolder, name: str, changes: list[Difference]) -> tuple[GitFolder, State]:
    folder = GitFolder(Path(os.path.normpath(state.root / name)))
    if "HEAD" not in folder.files():
        raise OSError(0, f"{name} is gone")
    folder.release_old_locks()
    prefixes = {parse_key(change.key).prefix for change in changes}
    return folder, state_of(folder.files(), prefixes, state.store)


def _write(
    state: StateFolder, folder: GitFolder, now: State, steps: list[Difference], objects: Objects
) -> None:
    if steps:
        add_objects(folder, objects, state.store)
        write_changes(folder, now, steps, state.store)


def _refuse_what_could_run(folder: GitFolder, changes: list[Difference]) -> None:
    """An unfinished rebase holds commands to run. Git obeys the settings in a submodule's .git."""
    for key, before, after in changes:
        kind, prefix, path = parse_key(key)
        if kind == "operation" and after and after != before:
            raise OSError(0, "the model must first finish or abort that; --continue can ask it to")
        if kind == "index" and is_submodule(after) and not is_submodule(before):
            place = worktree_of(folder.path / prefix) / path
            own = git_folder(place) or place
            if os.path.lexists(place / ".git") and folder.path not in own.resolve().parents:
                raise OSError(0, f"{path}/.git is not a submodule that you have set up")


def _words(folder: str, changes: list[Difference]) -> list[str]:
    is_main = folder.rpartition("/")[0].strip("./") == ""
    return [words if is_main else f"{words} in {folder}" for words in summary(changes)]


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def news_of_git(saved: SavedRun) -> str:
    """For the model, at the start of a prompt."""
    names = unapplied(saved)
    return prompts.GIT_NOT_APPLIED.format(list_names(names)) if names else ""
