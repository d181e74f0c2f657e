"""A conversation on a terminal: one prompt after another, in one run."""

import contextlib
import gc
import importlib
import sys
import threading
from typing import TYPE_CHECKING

from cli.console import Console
from cli.conversation import Conversation
from cli.flags import Arguments, command_line
from cli.slash_commands import commands_of
from cli.terminal.styles import can_redraw, paint
from runs.events import End
from runs.printing import write_raw
from runs.saved.loading import load
from runs.stop import exit_code
from session.session import Session

if TYPE_CHECKING:
    from cli.terminal.editor import Editor


_KEYS = """
@path attaches a file, and Tab completes it.
Alt-Enter, or \\ and Enter, starts a new line.
Up and Ctrl-R bring back earlier prompts.
Ctrl-C stops a prompt and keeps the conversation."""


class TerminalConversation(Conversation):
    """The prompt appears at once, and the SDK loads while the person types."""

    tips = _KEYS

    def __init__(self, session: Session, console: Console, arguments: Arguments) -> None:
        super().__init__(session, console, commands_of(session))
        self._arguments, self._first_settings = arguments, session.settings
        self._loader = threading.Thread(target=self._load_libraries)

    def run(self) -> int:
        with self.console.keyboard.muted(), self.console.watching(self.session):
            self._greet()
            editor = self._make_editor()
            while self.exit_code is None:
                try:
                    self.handle(self._read(editor).strip())
                except EOFError:
                    self.exit_code = 0
                except KeyboardInterrupt:  # at the prompt, it drops what was typed
                    write_raw("\n" * (editor is None), sys.stderr)
            self._wait_for_libraries()
            if (run := self.session.close()) and self.exit_code == 0:
                self._tell(f"To come back: {command_line(self._given(), '--resume', run)}")
        return self.exit_code

    def handle(self, text: str) -> None:
        self._wait_for_libraries()
        super().handle(text)

    def finish(self, end: End) -> None:
        super().finish(end)
        if end.error:
            self.console.keyboard.is_entered = False  # it was typed before this went wrong
        if end.status in ("terminated", "output_closed"):
            self.exit_code = exit_code(end.status)

    def _given(self) -> dict[str, object]:
        """The flags that bring this conversation back, with what its commands have changed."""
        given, now = dict(self._arguments.given), self.session.settings
        for name in ("model", "approve", "check"):
            if (value := getattr(now, name)) != getattr(self._first_settings, name):
                given[name] = value
        return {name: value for name, value in given.items() if value}

    def _greet(self) -> None:
        self.console.use_screen("/diff")
        self.console.live.typed_ahead = self.console.keyboard.collect
        self._tell(f"Corral, with {self.session.model} in {self.session.state.root}", "bold")
        self._tell("/help lists the commands. @ attaches a file.")
        if self.session.resumed:
            from cli.terminal.recap import recap

            write_raw("\n" + "\n".join(recap(load(self.session.resumed))) + "\n", sys.stdout)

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
        return Editor(self.commands, self.session.state)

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
            self.session.load_libraries()
            for module in ("session.task", "cli.terminal.screen", "cli.terminal.markdown"):
                importlib.import_module(module)

    def _wait_for_libraries(self) -> None:
        if self._loader.is_alive():
            with self.session.cancellation.held(), self.console.waiting("Starting"):
                self._loader.join()
            self.session.cancellation.check()
