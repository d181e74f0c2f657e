"""Starts and stops a run's MCP servers. A run that has none loads nothing of mcp_tools/."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runs.asking import Asker
from runs.settings import Settings

if TYPE_CHECKING:
    from mcp_tools.specs import ServerSpec
    from mcp_tools.toolbox import Toolbox
    from runs.run import Run


class ServerTools:
    def __init__(
        self,
        settings: Callable[[], Settings],
        ask: Asker | None,
        caches: Path,
        of_editor: Sequence["ServerSpec"],
    ) -> None:
        """`settings` gives them with all that is open at that moment."""
        self._settings = settings
        self._ask = ask
        self._caches = caches
        self._of_editor = of_editor
        self._toolbox: Toolbox | None = None
        self._has_looked = False

    def start(self, run: "Run") -> bool:
        """Start those that are not running. Returns whether there were any."""
        toolbox = self._toolbox_of(run)
        if toolbox is None or toolbox.is_started:
            return False
        if run.read_only:
            run.events.notice_once(
                "A read-only run starts no MCP server, as any tool may change things."
            )
            return False
        run.budget.check_time()
        with run.gate.running(seconds=None):  # a server may write as it starts
            toolbox.start()
        return True

    def briefing(self) -> str:
        return self._toolbox.briefing() if self._toolbox else ""

    def stop(self) -> None:
        if self._toolbox:
            self._toolbox.stop()

    def forget(self, run: "Run") -> None:
        """The next start reads the settings anew."""
        self.stop()
        run.conversation.server_tools.clear()
        self._toolbox = None
        self._has_looked = False

    def _toolbox_of(self, run: "Run") -> "Toolbox | None":
        settings = self._settings()
        if not self._has_looked and (settings.mcp or settings.mcp_servers or self._of_editor):
            from mcp_tools.opening import toolbox_for

            self._toolbox = toolbox_for(settings, run, self._ask, self._caches, self._of_editor)
            self._has_looked = True
        return self._toolbox
