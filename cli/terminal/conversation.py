"""A conversation on a terminal: one prompt after another, in one run."""

import contextlib
import gc
import importlib
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cli.console import Console
from cli.flags import Arguments, command_line
from cli.hints import add_warnings
from cli.keys import Keys
from cli.models import choose_model, connect, context_tokens, load_sdk
from cli.prompt_input import checked_prompt
from cli.signals import signals_to
from cli.start import Agent, open_session
from cli.terminal.commands import built_in_commands, is_command, run_command
from cli.terminal.styles import can_redraw, paint
from runs.events import End, Report, ending_for
from runs.printing import write_raw
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Cancellation, exit_code

if TYPE_CHECKING:
    from backends.protocol import Backend
    from cli.terminal.editor import Editor
    from runs.saved.journal import Journal
    from runs.session import Session


class Conversation:
    """The prompt appears before the SDK has loaded, so the session opens when first needed."""

    def __init__(
        self,
        arguments: Arguments,
        settings: Settings,
        state: StateFolder,
        console: Console,
        keys: Keys,
        agent: Agent,
        resumed: Path | None,
    ) -> None:
        self.settings, self.console = settings._replace(in_conversation=True), console
        self._first_settings = settings
        self.commands = built_in_commands()
        self.exit_code: int | None = None  # set to end the conversation
        self._arguments, self._state, self._keys, self._agent = arguments, state, keys, agent
        self._resumed, self._choice = resumed, choose_model(settings, keys)
        self._client: Backend | None = None
        self._session: Session | None = None
        self._open = contextlib.ExitStack()
        self._cancellation = Cancellation()
        self._loader = threading.Thread(target=self._load_libraries)

    def run(self) -> int:
        with signals_to(self._cancellation), self.console.keyboard.muted(), self._open:
            self._greet()
            editor = self._make_editor()
            while self.exit_code is None:
                try:
                    self._handle(self._read(editor).strip())
                except EOFError:
                    self.exit_code = 0
                except KeyboardInterrupt:  # at the prompt, it drops what was typed
                    write_raw("\n" * (editor is None), sys.stderr)
            self._wait_for_libraries()
            if (run := self.close_session()) and self.exit_code == 0:
                self._tell(f"To come back: {command_line(self._given(), '--resume', run)}")
        return self.exit_code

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
                    self.settings, self.model, self.console, self._resumed, None, self._cancellation
                )
            )
            self._session.run.window.limit = limit
        return self._session

    def work(self, prompt: str | None) -> None:
        end = self.session.work(prompt, partial(self._agent, self.client))
        end.undo = "/undo" if end.changed_files else None
        end.resume = "/continue" if end.error and end.run else None
        add_warnings(end, self._state.root)
        self._finish(end)

    def act_on_run(self, act: Callable[[StateFolder, "Journal", Console], End]) -> None:
        self._finish(act(self._state, self.session.journal, self.console))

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

    def _handle(self, text: str) -> None:
        try:
            if is_command(text):
                run_command(self, text)
            elif text:
                self.work(checked_prompt(text))
        except (Exception, KeyboardInterrupt) as failure:
            self._finish(ending_for(failure))

    def _finish(self, end: End) -> None:
        self.console.finish(end)
        if end.error:
            self.console.keyboard.is_entered = False  # it was typed before this went wrong
        if end.status in ("terminated", "output_closed"):
            self.exit_code = exit_code(end.status)

    def _given(self) -> dict[str, object]:
        """The flags that bring this conversation back, with what its commands have changed."""
        given = dict(self._arguments.given)
        for name in ("model", "approve", "check"):
            if (value := getattr(self.settings, name)) != getattr(self._first_settings, name):
                given[name] = value
        return {name: value for name, value in given.items() if value is not None}

    def _greet(self) -> None:
        self.console.use_screen("/diff")
        self.console.live.typed_ahead = self.console.keyboard.collect
        self._tell(f"Corral, with {self.model} in {self._state.root}", "bold")
        self._tell("/help lists the commands. @ attaches a file.")
        if self._resumed:
            from cli.terminal.recap import recap

            write_raw("\n" + "\n".join(recap(load(self._resumed))) + "\n", sys.stdout)

    def _tell(self, text: str, style: str = "dim") -> None:
        write_raw(paint(text, style, sys.stderr) + "\n", sys.stderr)

    def _make_editor(self) -> "Editor | None":
        if not can_redraw(sys.stderr):
            return None
        gc.disable()  # it loads faster so
        try:
            from cli.terminal.editor import Editor
        finally:
            gc.enable()
        return Editor(self.commands, self._state)

    def _read(self, editor: "Editor | None") -> str:
        keyboard = self.console.keyboard
        write_raw("\n", sys.stderr)
        if editor is None:
            keyboard.collect()
        typed, is_entered = keyboard.take_typed()
        if editor is not None:
            with keyboard.lent():
                return editor.read(typed, is_entered, self._start_loading)
        with keyboard.unmuted():
            write_raw(paint(f"> {typed}", "", sys.stderr) + "\n" * is_entered, sys.stderr)
            self._start_loading()
            if not (line := "\n" if is_entered else keyboard.read_line()):
                raise EOFError
        return typed + line

    def _start_loading(self) -> None:
        if self._loader.ident is None:
            self._loader.start()

    def _load_libraries(self) -> None:
        with contextlib.suppress(Exception):  # connect() meets it again, where it can be reported
            load_sdk(for_gemini=self._choice.backend == "gemini")
            for module in ("runs.session", "cli.terminal.screen", "cli.terminal.markdown"):
                importlib.import_module(module)

    def _wait_for_libraries(self) -> None:
        if self._loader.is_alive():
            with self._cancellation.held(), self.console.waiting("Starting"):
                self._loader.join()
            self._cancellation.check()
