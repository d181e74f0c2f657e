"""One prompt or /command after another, in one run. A terminal and an editor both build on it."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cli.console import Console
from cli.hints import add_warnings
from cli.prompt_input import checked_prompt
from cli.slash_commands import built_in_commands, is_command, run_slash_command, skill_commands
from cli.start import Agent, open_session
from runs.events import End, Report, ending_for
from runs.saved.state_folder import StateFolder
from runs.stop import Cancellation
from session.setup.keys import Keys
from session.setup.models import choose_model, connect, context_tokens
from session.setup.settings import Settings

if TYPE_CHECKING:
    from backends.protocol import Backend
    from runs.saved.journal import Journal
    from session.mcp.servers import ServerSpec
    from session.session import Session


class Conversation:
    """The session opens when it is first needed, as that takes the SDK, which is slow to load."""

    tips = ""  # what /help shows below the commands

    def __init__(
        self,
        settings: Settings,
        state: StateFolder,
        console: Console,
        keys: Keys,
        agent: Agent,
        resumed: Path | None,
    ) -> None:
        self.settings, self.console = settings._replace(in_conversation=True), console
        self.state, self.cancellation = state, Cancellation()
        self.commands = built_in_commands()
        for name, command in skill_commands(state.root).items() if settings.tools == "full" else ():
            self.commands.setdefault(name, command)
        self.exit_code: int | None = None  # set to end the conversation
        self._keys, self._agent = keys, agent
        self._resumed, self._choice = resumed, choose_model(settings, keys)
        self._client: Backend | None = None
        self._session: Session | None = None
        self._servers: list[ServerSpec] = []  # besides those of the settings
        self._open = contextlib.ExitStack()

    @property
    def model(self) -> str:
        return self._choice.model

    @property
    def client(self) -> "Backend":
        if self._client is None:
            self._wait_for_libraries()
            self._client = connect(self._choice, self.settings)
        return self._client

    @property
    def session(self) -> "Session":
        if self._session is None:
            limit = context_tokens(self.client, self.settings)
            self._session = self._open.enter_context(
                open_session(
                    self.settings,
                    self.model,
                    self.console,
                    self._resumed,
                    None,
                    self.cancellation,
                    self._servers,
                )
            )
            self._session.run.window.limit = limit
        return self._session

    def work(self, prompt: str | None) -> None:
        end = self.session.work(prompt, partial(self._agent, self.client))
        end.undo = "/undo" if end.changed_files else None
        end.resume = "/continue" if end.error and end.run else None
        add_warnings(end, self.state.root)
        self._finish(end)

    def act_on_run(self, act: Callable[[StateFolder, "Journal", Console], End]) -> None:
        self._finish(act(self.state, self.session.journal, self.console))

    def use_model(self, name: str) -> None:
        session, settings = self.session, self.settings._replace(model=name)
        choice = choose_model(settings, self._keys)
        client = connect(choice, settings)
        session.run.window.limit = context_tokens(client, settings)
        session.use_model(choice.model)
        self.settings, self._choice, self._client = settings, choice, client

    def close_session(self) -> str | None:
        """The next prompt starts a new run. Returns the old run's name, if it had a prompt."""
        session, resumed = self._session, self._resumed
        self._session = self._resumed = None
        self._open.close()
        if session and session.last_prompt:
            return session.journal.run
        return resumed.stem if resumed else None

    def say(self, text: str) -> None:
        self.console.events.emit(Report(text))

    def handle(self, text: str) -> None:
        try:
            if is_command(text):
                run_slash_command(self, text)
            elif text:
                self.work(checked_prompt(text))
        except (Exception, KeyboardInterrupt) as failure:
            self._finish(ending_for(failure))

    def _finish(self, end: End) -> None:
        self.console.finish(end)

    def _wait_for_libraries(self) -> None:
        """For a subclass that loads them in the background."""
