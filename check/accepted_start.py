"""Finds the start: the last state of the files that a person, or a passing check, accepted.

Otherwise a model could weaken a test and be stopped, and the next check would take that test for
the old one. Changes stay unaccepted from a prompt whose check did not pass until one passes.
"""

import contextlib
import hashlib
from pathlib import Path

from runs.events import Events
from runs.saved.effects import Effects
from runs.saved.entries import Change, read_entry
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.saved.store import Store
from runs.stop import Stop
from undo.recovery import opened
from workspace.git_index import DAMAGE, read_index
from workspace.repository import git_folder, repository_root


def unaccepted_effects(state: StateFolder, own: SavedRun, goes_on: bool, events: Events) -> Effects:
    """What earlier prompts changed since then, in any run, and the person has left as it is."""
    runs = _recent_runs(state, own, events)
    prompts = _unaccepted_prompts(runs, own)
    if goes_on and own.prompts:  # the recorder has that prompt's changes
        prompts = [each for each in prompts if each is not own.prompts[-1]]
    effects = Effects.joined(each.effects for each in prompts)
    resumed = own.prompts[-1].effects.changes if goes_on and own.prompts else []
    following = {change.path: change.before for change in reversed(resumed)}
    net: dict[str, Change] = {}
    changed_by: dict[str, Prompt] = {}
    for prompt in prompts:
        for change in prompt.effects.by_anyone():
            earlier = net.get(change.path)
            is_continued = earlier and earlier.after == change.before  # else the person edited it
            net[change.path] = (
                change._replace(before=earlier.before) if earlier and is_continued else change
            )
            changed_by[change.path] = prompt
    names_only = Store(state.store.folder, dry=True)
    commits = _Commits(state.root, runs) if net else None
    effects.shared = []
    effects.unclaimed = []
    effects.parts = []
    effects.changes = []
    for path, change in net.items():
        present = following[path] if path in following else read_entry(state.root, path, names_only)
        is_as_left = change.is_uncovered or present == change.after
        if is_as_left and not (commits and commits.hold(path, changed_by[path])):
            effects.changes.append(change)
    return effects


def _recent_runs(state: StateFolder, own: SavedRun, events: Events) -> list[SavedRun]:
    """Back to the latest one whose check passed."""
    runs = [own]
    passed_at = _time_of_last_pass(own)
    for path in state.journals():
        with contextlib.suppress(Stop, OSError):  # it is damaged, still going, or just forgotten
            if path.stat().st_mtime < passed_at - 1:
                break
            if path == own.path:
                continue
            saved = load(path, history=False)
            if saved.prompts and saved.prompts[-1].status == "unfinished":
                with opened(state, path, events) as (_, recovered):
                    saved = recovered
            runs.append(saved)
            passed_at = max(passed_at, _time_of_last_pass(saved))
    return runs


def _unaccepted_prompts(runs: list[SavedRun], own: SavedRun) -> list[Prompt]:
    passed_at = max(map(_time_of_last_pass, runs))
    last = own.prompts[-1] if own.prompts else None
    prompts = sorted(
        (each for run in runs for each in run.prompts if not each.undone),
        key=lambda each: max(each.time, each.changed_at),
    )
    prompts = [each for each in prompts if max(each.time, each.changed_at) > passed_at]
    for number, prompt in enumerate(prompts):
        is_cut_short = prompt is last and prompt.status != "answered"
        if (prompt.check and prompt.has_changes) or is_cut_short:
            return prompts[number:]
    return []


def _time_of_last_pass(saved: SavedRun) -> float:
    """A pass that was undone accepts nothing."""
    undone = {prompt.number for prompt in saved.prompts if prompt.undone}
    passed_at = 0.0
    number = 0
    was_checked = False  # a question in a conversation is not
    for record in saved.records:
        if record["type"] == "prompt":
            number = record["number"]
            was_checked = False
        elif record["type"] == "check":
            was_checked = True
        elif record["type"] == "end" and record["status"] == "answered":
            passed_at = record["time"] if was_checked and number not in undone else passed_at
    return passed_at


class _Commits:
    """A person accepts a change by committing it."""

    def __init__(self, root: Path, runs: list[SavedRun]) -> None:
        with_git = (run for run in runs if any(prompt.git for prompt in run.prompts))
        self._models_time = max((run.records[-1]["time"] for run in with_git), default=0)
        self._top = repository_root(root) or root
        self._root = root
        self._last_time = 0.0
        self._staged: dict[bytes, bytes] = {}
        with contextlib.suppress(OSError, *DAMAGE):
            if folder := git_folder(self._top):
                entries = read_index(lambda name: (folder / name).read_bytes(), "sha1")
                self._staged = {entry.path: entry.name for entry in entries}
                self._last_time = (folder / "logs" / "HEAD").stat().st_mtime

    def hold(self, path: str, prompt: Prompt) -> bool:
        """Whether the file was committed as it is, after that prompt and any model's commits."""
        if self._last_time <= max(prompt.changed_at, self._models_time):
            return False
        file = self._root / path
        staged = self._staged.get(bytes(file.relative_to(self._top)).replace(b"\\", b"/"))
        try:
            data = file.read_bytes()
        except OSError:
            return staged is None
        return staged in (blob_name(data), blob_name(data.replace(b"\r\n", b"\n")))


def blob_name(data: bytes, hash_name: str = "sha1") -> bytes:
    return hashlib.new(hash_name, b"blob %d\0" % len(data) + data).digest()
