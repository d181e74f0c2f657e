"""What a session does besides, when it works in a --worktree copy. No other loads worktrees/."""

from typing import TYPE_CHECKING

from runs.events import Events
from runs.settings import Settings
from session.setup.folders import project_state
from workspace.copies import copy_holding, find_copy
from workspace.paths import root_of

if TYPE_CHECKING:
    from runs.run import Run


def make_copy_if_new(settings: Settings, events: Events) -> None:
    root = project_state(settings).root
    if settings.worktree is not None and not find_copy(root, settings.worktree):
        from worktrees.entering import open_copy
        from worktrees.first_refresh import refresh_index_meanwhile

        copy = open_copy(root, settings.worktree, events.notice, settings.is_own_project)
        refresh_index_meanwhile(copy)


def briefing_on_copy(run: "Run") -> str:
    """The person is told, too, if commands cannot see the copy at the project's path."""
    root = root_of(run.working_directory)
    if (copy := copy_holding(root)) is None:
        return ""
    from worktrees.entering import briefing_for, warning_for

    sandbox = run.scripts.sandbox(root)
    if warning := warning_for(copy, sandbox):
        run.events.notice_once(warning)
    return briefing_for(copy, sandbox)


def catch_up_with_project(run: "Run") -> None:
    """Before a prompt that may write. After a failed merge, the model gets what was in the way."""
    if not run.read_only and (copy := copy_holding(root_of(run.working_directory))):
        from worktrees.catching_up import catch_up

        if news := catch_up(copy, run.events.notice):
            run.transcript.post(run.mask_for_model(news))
