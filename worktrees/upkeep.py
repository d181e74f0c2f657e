"""Says what a copy holds that its project lacks, and removes copies."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from runs.saved.loading import Prompt, load
from runs.saved.state_folder import is_going
from runs.stop import Stop
from undo.forgetting import only_copies_in
from workspace.copies import Copy, all_copies
from workspace.files.removal import remove_tree
from workspace.wording import counted, list_names, list_paths, printable
from worktrees.base import FOLDER, Base, Side, what_stands_of
from worktrees.folder_kinds import has_changed_since
from worktrees.own_git import tips_of
from worktrees.record import Record, locked, remove_scratch, scratch_copy, states_of
from worktrees.three_way import is_by_product

_DAY_SECONDS = 86_400


class Holdings(NamedTuple):
    """What would be lost with a copy."""

    state: str  # as docs/worktrees.md lists them
    files: list[str]
    others: list[str]  # each in a few words, such as "commits"
    can_be_merged: bool = False  # some of it

    def __bool__(self) -> bool:
        return bool(self.files or self.others)

    def __str__(self) -> str:
        files = [f"changes to {list_paths(self.files)}"] if self.files else []
        return "; ".join([*files, *self.others])


def holdings_of(copy: Copy) -> Holdings:
    try:
        record = Record.of(copy)
        base = Base(copy, record)
        work = base.copy_side()
    except (Stop, OSError):
        return Holdings("damaged", [], ["files that cannot be compared with the project's"])
    files = [
        path
        for path, entry in base.changes_in(work).items()
        if {entry, base.files.get(path)} != {None, FOLDER} and not is_by_product(work, path)
    ]
    others = ["commits"] if tips_of(copy.top) - base.tips else []
    can_be_merged = bool(others) or any(not work.ignores(p) or work.read(p) for p in files)
    is_working = is_at_work(copy)
    if not is_working:  # a command that is running looks like one that was killed
        others += stranded_work(base, work)
    named_at = record.merged_at if base.was_merged else 0  # a merge names these folders
    others += [f"changes in {path}/" for path in changed_generated(work, record, named_at)]
    if not copy.project.is_dir():
        others.append(f"all that is left of {printable(str(copy.project))}")
    state = "changed" if files or others else "merged" if base.was_merged else "unchanged"
    if record.must_catch_up:
        state = "conflicts" if record.has_conflicts else "failing"
    if _is_half_merged(record):
        state = "merging"
    return Holdings("working" if is_working else state, files, others, can_be_merged)


def _is_half_merged(record: Record) -> bool:
    with contextlib.suppress(Stop):
        prompts = load(Path(record.merging), history=False).prompts if record.merging else []
        return any(prompt.has_changes and not prompt.undo_has_ended for prompt in prompts)
    return False


def stranded_work(base: Base, work: Side) -> list[str]:
    """What git has in the copy, and a merge does not carry."""
    known = base.record.tips
    found = [
        f"commits in {printable(path)}"
        for path in work.repositories
        if path and tips_of(work.top / path).difference(known.get(path, ()))
    ]
    for state in states_of(base.copy):
        for journal in state.journals():
            if only_copies_in(journal, state.root):
                found.append(f"what run {journal.stem} did in git")
    return found


def changed_generated(side: Side, record: Record, since: int = 0) -> list[str]:
    """The folders of dependencies and build output in which something was written."""
    return [
        path
        for path in side.generated
        if has_changed_since(side.top / path, max(since, record.generated.get(path, 0)))
    ]


def is_at_work(copy: Copy) -> bool:
    """Whether a prompt is running in it. A conversation that waits for the next does not count."""
    for journal in _open_runs(copy):
        with contextlib.suppress(Stop):
            prompts = load(journal, history=False).prompts
            if prompts and prompts[-1].status == "unfinished":
                return True
    return False


def prompts_in(copy: Copy) -> list[Prompt]:
    """The person's, with the latest last."""
    prompts = []
    for state in states_of(copy):
        for journal in state.journals():
            with contextlib.suppress(Stop):
                saved = load(journal, history=False)
                prompts += [] if "merge" in saved.records[0] else saved.prompts
    return sorted(prompts, key=lambda prompt: prompt.time)


def discard(copy: Copy, may_lose: Callable[[Holdings], None]) -> None:
    """`may_lose` is called if the copy holds work, and raises to keep it."""
    with locked(copy):
        _refuse_if_in_use(copy)
        if holdings := holdings_of(copy):
            may_lose(holdings)
            _refuse_if_in_use(copy)
        _remove(copy)


def prune_copies(days: int, notice: Callable[[str], None]) -> list[Copy]:
    """Removes those that are unused for so long and hold no work. Runs are pruned after it."""
    removed = []
    oldest = time.time() - days * _DAY_SECONDS
    for copy in all_copies():
        name = f'the copy "{copy.name}" of {printable(str(copy.project))}'
        try:
            with locked(copy):
                if _last_used(copy) > oldest or _open_runs(copy):
                    _settle_transfers(copy, oldest)
                elif holdings := holdings_of(copy):
                    notice(f"Kept {name}, which alone has: {holdings}. See --merge and --discard.")
                    _settle_transfers(copy, oldest)
                else:
                    _remove(copy)
                    removed.append(copy)
        except Stop as reason:
            notice(f"Passed over {name}: {reason}")
    _sweep_leftovers()
    return removed


def describe_removed(copies: list[Copy]) -> str:
    names = list_names([f"{copy.name} of {copy.project}" for copy in copies])
    return f"Removed {counted(len(copies), 'copy', 'copies')} with nothing to merge: {names}"


def _settle_transfers(copy: Copy, oldest: float) -> None:
    """Writes down what stands of each transfer whose run may be pruned, and so never undone."""
    with contextlib.suppress(Stop):
        record = Record.of(copy)
        for transfer in record.transfers:
            journal = Path(transfer.journal)
            if journal.is_file() and journal.stat().st_mtime <= oldest:
                if only_copies_in(journal, copy.project):  # that run is kept
                    continue
                undone, has_commits = what_stands_of(transfer)
                transfer.files = {p: row for p, row in transfer.files.items() if p not in undone}
                transfer.tips = transfer.tips if has_commits else []
                transfer.journal = ""
        if record != Record.of(copy):
            used = (copy.notes / "record.json").stat().st_mtime
            record.save(copy)
            os.utime(copy.notes / "record.json", (used, used))


def _last_used(copy: Copy) -> float:
    files = [journal for state in states_of(copy) for journal in state.journals()]
    files += copy.notes.glob("record.json")
    return max((file.stat().st_mtime for file in files), default=0)


def _open_runs(copy: Copy) -> list[Path]:
    found: list[Path] = []
    for state in states_of(copy):
        with state.locked():
            found += filter(is_going, state.journals())
    return found


def _refuse_if_in_use(copy: Copy) -> None:
    if runs := _open_runs(copy):
        raise Stop(f'run {runs[0].stem} is still going in the copy "{copy.name}". End it first.')


def _remove(copy: Copy) -> None:
    """It loses its name first, so a kill leaves no half of it in the list."""
    old = scratch_copy(copy, "old")
    states = states_of(copy)
    remove_scratch(copy)
    copy.folder.rename(old.folder)
    for state in states:
        remove_tree(state.folder)
    remove_tree(old.folder)


def _sweep_leftovers() -> None:
    for copy in all_copies(unfinished=True):
        with contextlib.suppress(Stop), locked(copy):
            remove_scratch(copy)
