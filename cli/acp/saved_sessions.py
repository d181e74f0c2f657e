"""Lists saved runs for an editor, which calls them sessions."""

import contextlib
import time

from acp import schema

import config
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder, state_home
from runs.stop import Stop

SESSIONS_IN_A_PAGE = 50  # of the list that an editor asks for


def page_of_sessions(state: StateFolder | None, cursor: str | None) -> schema.ListSessionsResponse:
    """The latest come first. With no `state`, those of all workspaces."""
    if cursor is not None and not (cursor.isdecimal() and len(cursor) < 10):
        raise Stop("that cursor is not from an earlier list. Ask again without one.", "usage")
    runs = []
    for each in [state] if state else StateFolder.all_in(state_home()):
        for path in each.journals():
            with contextlib.suppress(FileNotFoundError):
                runs.append((path.stat().st_mtime, path, each.root))
    first = int(cursor or 0)
    end = first + SESSIONS_IN_A_PAGE
    sessions = []
    for written, path, root in sorted(runs, reverse=True)[first:end]:
        try:
            prompts = load(path, history=False).prompts
            title = " ".join(prompts[0].text.split()) if prompts else None
        except Stop:
            title = f"Unreadable: {path.stem}"  # loading it gives the reason
        if title is not None:
            sessions.append(
                schema.SessionInfo(
                    session_id=path.stem,
                    cwd=str(root),
                    title=title[: config.HISTORY_PROMPT_CHARS],
                    updated_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(written)),
                )
            )
    following = str(end) if len(runs) > end else None
    return schema.ListSessionsResponse(sessions=sessions, next_cursor=following)
