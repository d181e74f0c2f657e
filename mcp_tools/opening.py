"""Loads the SDK, which is slow and optional, only for a run that has a server to speak to."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_tools.specs import ServerSpec, servers_for
from runs.asking import Asker
from runs.extras import missing_extra
from runs.run import Run
from runs.settings import Settings

if TYPE_CHECKING:
    from mcp_tools.toolbox import Toolbox


def toolbox_for(
    settings: Settings,
    run: Run,
    ask: Asker | None = None,
    caches: Path | None = None,
    of_editor: Sequence[ServerSpec] = (),
    read_only: bool = False,
) -> "Toolbox | None":
    specs, notices = servers_for(settings, of_editor)
    if settings.traits.is_for_machine:
        specs = []
        notices = ["--tools ops changes nothing, so it uses no MCP server."] if settings.mcp else []
    if specs and (advice := missing_extra("mcp")):
        specs = []
        notices = [f"No MCP server is used, as that {advice}"]
    for notice in notices:
        run.events.notice(notice)
    if not specs:
        return None
    with run.budget.cancellation.held():  # an import that is broken off cannot be made again
        from mcp_tools.running_server import Surroundings
        from mcp_tools.toolbox import Toolbox

        return Toolbox(specs, Surroundings(settings, run, ask, caches, read_only))
