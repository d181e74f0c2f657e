"""Runs the checks on what a merge would come to, in a scratch copy."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import config
from check.check import Check
from check.running import Bench, Runner
from runs.events import Checked, Checking, Events
from runs.limits import Budget
from runs.saved.store import Store
from runs.settings import Settings
from runs.stop import Stop
from sandbox.commands import Commands
from sandbox.denial_reports import closing_line
from undo.plan import Plan
from undo.restore import apply
from workspace.copies import Copy
from workspace.files.removal import remove_tree
from workspace.gate import Gate
from workspace.hard_links import make_all_private
from workspace.paths import root_of
from worktrees.base import Base, Side
from worktrees.bulk import share_dependencies
from worktrees.making import fill
from worktrees.record import scratch_copy
from worktrees.three_way import three_way
from worktrees.transfer import changes_for
from worktrees.trees import TreeCopier


def failing_checks(
    base: Base,
    work: Side,
    changed_dependencies: Sequence[str],  # these folders are taken from the copy
    settings: Settings,
    gate: Gate,
    events: Events,
    budget: Budget,
) -> list[Checked]:
    cache = base.copy.notes / "cache"
    options = settings.command_options()._replace(cache=cache)
    seconds = settings.script_seconds or config.CHECK_SECONDS
    failures = []
    with (
        _merged(base, work, changed_dependencies, events) as merged,
        contextlib.closing(Commands(options)) as commands,
    ):
        root = Path(merged.from_project(root_of(settings.workspace)))
        if not commands.writes.is_possible(root):
            make_all_private(merged.top)
        bench = Bench(root, commands, gate, events, lambda: budget, seconds)
        for line in dict.fromkeys(settings.check or ()):
            check = Check.parse(line, str(root))
            bench.admit(check)
            events.emit(Checking(line))
            with contextlib.closing(Runner(check, bench)) as runner:
                report = runner.on_workspace()
            has_passed = report.passed and not any(c.status == "failed" for c in report.cases)
            checked = Checked(line, has_passed, report.output)
            events.emit(checked)
            failures += [] if has_passed else [checked]
        if denials := commands.end_prompt():
            events.notice(closing_line(denials))
    return failures


@contextlib.contextmanager
def _merged(base: Base, work: Side, dependencies: Sequence[str], events: Events) -> Iterator[Copy]:
    """A copy of the project as it stands, with the work merged in."""
    copy = base.copy
    merged = scratch_copy(copy, "merged")
    try:
        fill(merged, events.notice)
        target = base.side_of(merged.top)
        files = three_way(base, work, target)
        store = Store(merged.notes / "merge")
        plan = Plan(changes_for(files.steps, work, target, merged.top, store))
        apply(merged.top, plan, store)
        if files.conflicts:
            raise Stop("nothing was changed, as the project has changed just now. Try again.")
        for path in dependencies:
            place = merged.top / path
            if place.parent.is_dir() and place.resolve() == place:
                remove_tree(place)
                share_dependencies(
                    copy.top / path, place, copy.project / path, TreeCopier(copy.project)
                )
        yield merged
    finally:
        remove_tree(merged.folder)
