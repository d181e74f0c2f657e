"""The line that shows the model, the mode, the context, the cost and the jobs."""

from cli.terminal.closing import describe_context, dollars
from session.session import Session
from workspace.wording import counted

_MODE_AFTER = {"auto": "ask", "ask": "plan", "plan": "auto", "read-only": "ask"}


def status_line(session: Session) -> str:
    parts = [session.model, f"{session.mode} mode"]
    if session.settings.worktree:
        parts.append(f"in the copy {session.settings.worktree}")
    if session.window.used:
        parts.append(describe_context(session.window))
    if cost := session.spending_so_far().cost:
        parts.append(dollars(cost))
    if jobs := session.running_jobs():
        parts.append(counted(len(jobs), "job"))
    return " · ".join(parts)


def next_mode(session: Session) -> None:
    """For Shift-Tab. Any thread may call this."""
    session.switch_mode(_MODE_AFTER[session.mode])
