"""After a merge has failed, brings the project's changes into the copy for the model to resolve."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from runs.saved.entries import Entry, folders_above
from runs.saved.journal import Journal
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from undo.reversal import undo
from workspace.copies import Copy
from workspace.files.removal import remove_tree
from workspace.user_folders import state_home
from workspace.wording import counted, list_names
from worktrees.base import FOLDER, Base, Side
from worktrees.bulk import share_dependencies
from worktrees.commits import commits_for
from worktrees.folder_kinds import has_changed_since
from worktrees.own_git import tips_of
from worktrees.record import Record, Transfer, locked, scratch_copy
from worktrees.text_merge import has_markers
from worktrees.three_way import Outcome, Wanted, three_way
from worktrees.transfer import (
    add_transfer,
    changes_for,
    new_base,
    saved_run,
    write_commits,
    write_files,
)
from worktrees.trees import TreeCopier

BESIDE = ".project"  # ends the name of the project's version of a file that has no markers

_CAUGHT_UP = "The user has changed the project since this copy was made. Now in the copy too: {}."
_MARKED = (
    "These files have conflicts, between `<<<<<<< this copy` and `>>>>>>> the project`: {}. "
    "Resolve each so that both changes hold, and remove the markers."
)
_NOT_IN_LINES = (
    f"These conflict as a whole: {{}}. Beside each lies a file ending in {BESIDE}, with the "
    f"project's version or a note. Make the path right, and then delete the {BESIDE} file."
)
_COMMIT = "This copy has commits, so commit the files that you resolve, and only those."


def catch_up(copy: Copy, notice: Callable[[str], None]) -> str:
    """Does nothing unless a merge has failed. Returns what the model should know, or ""."""
    if not Record.of(copy).must_catch_up:
        return ""
    with locked(copy):
        take_back_killed_catch_up(copy)
        base = Base(copy, Record.of(copy))
        project = base.project_side()
        work = base.copy_side()
        files = three_way(base, project, work)
        brought = [
            path
            for path, wanted in files.steps.items()
            if {wanted.entry, work.files.get(path)} != {None, FOLDER}
        ]
        _put_versions_beside(files, project, work)
        has_commits = bool(tips_of(copy.top) - base.tips)
        _renew_dependencies(base, project)
        _write(base, project, work, files)
        base = Base(copy, base.record)
        conflicts = unresolved(base, base.copy_side())
    if brought or conflicts:
        text = f"Brought the project's changes into the copy: {counted(len(brought), 'file')}."
        notice(text + (f" Conflicts: {list_names(sorted(conflicts))}" if conflicts else ""))
    whole = [path for path in conflicts if (copy.top / f"{path}{BESIDE}").exists()]
    marked = [path for path in conflicts if path not in whole]
    notes = [_CAUGHT_UP.format(list_names(brought))] if brought else []
    notes += [_MARKED.format(list_names(marked, len(marked)))] if marked else []
    notes += [_NOT_IN_LINES.format(list_names(whole, len(whole)))] if whole else []
    notes += [_COMMIT] if conflicts and has_commits else []
    return " ".join(notes)


def take_back_killed_catch_up(copy: Copy) -> None:
    """Or its markers would be taken for the copy's own work. The copy must be locked."""
    record = Record.of(copy)
    if os.path.isfile(record.catching_up):
        state = StateFolder(copy.top, state_home())
        with contextlib.closing(Journal(state, Path(record.catching_up))) as journal:
            undo(state, journal, load(journal.path, history=False).prompts)
        record.catching_up = ""
        record.save(copy)


def unresolved(base: Base, work: Side) -> dict[str, str]:
    """The conflicts of earlier merges that still stand in the copy."""
    found = {}
    for path in sorted(base.conflicts):
        if f"{path}{BESIDE}" in work.files:
            found[path] = f"the project's version still lies beside it, as {path}{BESIDE}"
        elif has_markers(work.read(path) or b""):
            found[path] = "it still has conflict markers"
    return found


def _write(base: Base, project: Side, work: Side, files: Outcome) -> None:
    copy = base.copy
    state = StateFolder(copy.top, state_home())
    commits = commits_for(base, project, work, files, state)
    with state.locked():
        changes = changes_for(files.steps, project, work, copy.top, state.store)
    settled = new_base(base, project, files)
    transfer = Transfer("", "", settled, commits.tips, sorted(files.conflicts), is_merge=False)
    if not (changes or commits.step):
        add_transfer(base, transfer)
        return
    with saved_run(state, copy.name, "Bring in the project's changes") as journal:
        transfer.journal = base.record.catching_up = str(journal.path)
        base.record.save(copy)
        write_files(state, journal, changes)
        write_commits(state, journal, commits, applies=True)
        add_transfer(base, transfer)


def _put_versions_beside(files: Outcome, project: Side, work: Side) -> None:
    """For conflicts that markers cannot show. While such a file is there, no merge goes through."""
    for path, how in files.conflicts.items():
        if path in files.steps:
            continue
        entry = project.files.get(path)
        is_a_file = entry is not None and entry.kind == "file"
        data = (project.top / path).read_bytes() if is_a_file else _note_on(path, how, project)
        mode = entry.mode if entry and is_a_file else 0o644
        digest = hashlib.sha256(data).hexdigest()
        files.steps[path + BESIDE] = Wanted(Entry("file", mode, digest), data)
        for folder in filter(None, folders_above(path)):
            if work.files.get(folder) != FOLDER:
                files.steps[folder] = Wanted(FOLDER)
            elif folder in files.steps:
                del files.steps[folder]
    files.steps = dict(sorted(files.steps.items()))


def _note_on(path: str, how: str, project: Side) -> bytes:
    entry = project.files.get(path)
    fact = f"is a {entry.kind} {entry.data}".strip() if entry else "does not exist"
    inside = [each for each in project.files if each.startswith(f"{path}/")]
    lines = [f"Conflict: {how}. In the project, it {fact}.", *inside, ""]
    return "\n".join(lines).encode(errors="backslashreplace")


def _renew_dependencies(base: Base, project: Side) -> None:
    """Those that the person has changed since, unless the model has changed them too."""
    copy = base.copy
    new = scratch_copy(copy, "new").folder
    old = scratch_copy(copy, "old").folder
    for path in project.generated:
        since = base.record.generated.get(path, 0)
        place = copy.top / path
        is_ours = place.parent.is_dir() and place.resolve() == place and not place.is_file()
        if not is_ours or project.kinds.of(path) != "dependencies":
            continue
        if has_changed_since(project.top / path, since) and not has_changed_since(place, since):
            for scratch in (new, old):
                remove_tree(scratch)
            share_dependencies(
                project.top / path, new, project.top / path, TreeCopier(copy.project)
            )
            if place.exists():
                place.rename(old)
            new.rename(place)
            remove_tree(old)
            base.record.generated[path] = time.time_ns()
