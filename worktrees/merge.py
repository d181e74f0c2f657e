"""--merge: brings a copy's work into its project, or changes nothing."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from runs.events import Checked, End, Events, Report
from runs.limits import Budget
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Stop
from undo.git.records import words_for
from workspace.copies import Copy
from workspace.gate import Gate
from workspace.wording import counted, list_names, list_paths, printable
from worktrees.base import Base, Side
from worktrees.catching_up import take_back_killed_catch_up, unresolved
from worktrees.commits import Commits, commits_for
from worktrees.folder_kinds import FolderKinds
from worktrees.merged_check import failing_checks
from worktrees.record import Record, Transfer, locked, one_merge_at_a_time
from worktrees.three_way import Outcome, three_way
from worktrees.transfer import (
    add_transfer,
    changes_for,
    new_base,
    saved_run,
    write_commits,
    write_files,
)
from worktrees.upkeep import changed_generated, is_at_work, stranded_work

_NOTE_FOR_MODEL = re.compile(r"(?m)^\[Confinement\b.*\]$")  # the person gets notices


class Merge:
    def __init__(
        self,
        copy: Copy,
        state: StateFolder,  # the project's
        settings: Settings,
        gate: Gate,  # for the checks
        events: Events,
        budget: Budget,
        allows_git: Callable[[str, list[str]], bool],  # gets the commits, and all that changes
    ) -> None:
        self._copy = copy
        self._state = state
        self._settings = settings
        self._gate = gate
        self._events = events
        self._budget = budget
        self._allows_git = allows_git

    def carry_out(self) -> End:
        """The status is "conflict" or "check_failed" if the model can mend what is in the way."""
        copy = self._copy
        with one_merge_at_a_time(copy, self._events.notice), locked(copy):
            if is_at_work(copy):
                raise Stop(f'a prompt is running in the copy "{copy.name}". Let it end first.')
            began = time.time_ns()
            take_back_killed_catch_up(copy)
            base = Base(copy, Record.of(copy))
            work = base.copy_side()
            project = base.project_side()
            files = three_way(base, work, project)
            if conflicts := unresolved(base, work) | files.conflicts:
                return self._give_up(base, self._conflict(conflicts))
            self._refuse_outside_workspace(files)
            commits = commits_for(base, work, project, files, self._state)
            generated = changed_generated(work, base.record)
            has_news = bool(files.steps or commits.step or base.record.merging)
            if has_news and self._settings.check:
                if failures := self._failing_checks(base, work):
                    return self._give_up(base, self._failure(failures))
                project = self._project_after_check(base, work, project, files)
                commits = commits_for(base, work, project, files, self._state)
            base.record.merged_at = began
            if has_news:
                end = self._write(base, work, project, files, commits)
            else:
                add_transfer(base, Transfer("", "", new_base(base, work, files), commits.tips))
                end = End("ok", warnings=commits.warnings)
                text = f'Nothing to merge: "{copy.name}" has no sources or commits that are new.'
                self._events.emit(Report(text))
            end.warnings += self._left_behind(base, work, files, generated)
            end.check_passed = True if has_news and self._settings.check else None
            return end

    def _write(
        self, base: Base, work: Side, project: Side, files: Outcome, commits: Commits
    ) -> End:
        copy = self._copy
        state = self._state
        applies = self._may_apply(commits)
        with state.locked():
            changes = changes_for(files.steps, work, project, state.root, state.store)
        settled = new_base(base, work, files)
        prefix = _prefix_of(state.root, copy.project)
        with (
            self._budget.cancellation.held(),
            saved_run(state, copy.name, f"--merge {copy.name}", base.record.merging) as journal,
        ):
            base.record.merging = str(journal.path)
            base.record.save(copy)
            try:
                write_files(state, journal, changes)
            except Stop:
                record = Record.of(copy)
                record.merging = ""
                record.save(copy)
                raise
            end = write_commits(state, journal, commits, applies)
            add_transfer(base, Transfer(str(journal.path), prefix, settled, commits.tips))
        names = end.changed_files
        parts = [f"{counted(len(names), 'file')} ({list_paths(names)})"] if names else []
        parts += [commits.summary] if commits.summary and end.git_applied else []
        what = ", and ".join(parts) or "the project's files had its changes already"
        self._events.emit(Report(f'Merged "{copy.name}": {what}.'))
        return end

    def _may_apply(self, commits: Commits) -> bool:
        if commits.step is None:
            return True
        sentences = [commits.summary and f"The copy has {commits.summary}.", commits.note]
        names = words_for(commits.step.folder, commits.step.differences)
        return self._allows_git(" ".join(filter(None, sentences)), names)

    def _failing_checks(self, base: Base, work: Side) -> list[Checked]:
        kinds = FolderKinds(work.top)
        changed = changed_generated(work, base.record)
        dependencies = [path for path in changed if kinds.of(path) == "dependencies"]
        return failing_checks(
            base, work, dependencies, self._settings, self._gate, self._events, self._budget
        )

    def _project_after_check(self, base: Base, work: Side, project: Side, files: Outcome) -> Side:
        """The person may go on editing meanwhile, but not in the files that are merged."""
        now = base.project_side()
        if base.copy_side().files != work.files or three_way(base, work, now) != files:
            raise Stop("nothing was changed, as its files changed while the check ran. Try again.")
        paths = sorted(now.files.keys() | project.files.keys())
        edited = [
            p for p in paths if now.files.get(p) != project.files.get(p) and not now.ignores(p)
        ]
        if edited:
            self._events.notice(f"The check did not see your latest edits: {list_names(edited)}")
        return now

    def _refuse_outside_workspace(self, files: Outcome) -> None:
        project = self._copy.project
        prefix = _prefix_of(self._state.root, project)
        if outside := [path for path in files.steps if not path.startswith(prefix)]:
            raise Stop(
                f"the copy has changes outside this workspace: {list_names(outside)}. "
                f"Merge it with -C {printable(str(project))}"
            )

    def _conflict(self, conflicts: dict[str, str]) -> End:
        for path, how in sorted(conflicts.items()):
            self._events.emit(Report(f"Conflict in {printable(path)}: {how}.", {"conflict": path}))
        count = counted(len(conflicts), "conflict")
        return End("conflict", error=f'"{self._copy.name}" has {count}, so nothing was changed.')

    def _failure(self, failures: list[Checked]) -> End:
        for each in failures:
            output = _NOTE_FOR_MODEL.sub("", each.output).strip()
            self._events.emit(Report(f"$ {each.command}\n{output}\n"))
        error = "the check fails on the merged result, so nothing was changed."
        return End("check_failed", error=error, check_passed=False)

    def _give_up(self, base: Base, end: End) -> End:
        base.record.must_catch_up = True
        base.record.has_conflicts = end.status == "conflict"
        base.record.save(self._copy)
        return end

    def _left_behind(
        self, base: Base, work: Side, files: Outcome, generated: list[str]
    ) -> list[str]:
        warnings = []
        if generated:
            names = list_names([f"{path}/" for path in generated])
            warnings.append(
                f"Changed in the copy and not merged, so install or build again: {names}"
            )
        if names_left := [*files.ignored, *stranded_work(base, work)]:
            warnings.append(f"Not merged, and still in {self._copy.top}: {list_paths(names_left)}")
        return warnings


def _prefix_of(root: Path, top: Path) -> str:
    return "" if root == top else f"{root.relative_to(top).as_posix()}/"
