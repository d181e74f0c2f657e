"""A conversation on a terminal: one prompt after another, in one run."""

import contextlib
import gc
import importlib
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cli.console import Console
from cli.dialogue import Dialogue
from cli.flags import Arguments, command_line
from cli.slash_commands import commands_of
from cli.terminal.status_line import next_mode, status_line
from cli.terminal.styles import can_redraw, paint
from runs.events import End
from runs.printing import write_raw
from runs.saved.loading import load
from runs.stop import exit_code
from session.allowed import FIELDS, Allowed
from session.session import Session
from session.setup.folders import project_state
from workspace.files.images import Image

if TYPE_CHECKING:
    from cli.terminal.line_editor import Editor


_KEYS = """
@path attaches a file or an image, and Tab completes it. !COMMAND runs a command of your own.
Shift-Enter, Alt-Enter, or \\ and Enter, starts a new line.
Shift-Tab changes the mode: auto, ask or plan. Ctrl-G opens your editor.
Up and Ctrl-R bring back earlier prompts.
While the model works, Enter sends it your line, and Ctrl-Q keeps that for after the answer.
Esc or Ctrl-C stops a prompt and keeps the conversation."""
_ONLY_SHOW = ("/jobs", "/usage", "/cost", "/help")  # so they need not wait for the model


class TerminalDialogue(Dialogue):
    """The prompt appears at once, and the SDK loads while the person types."""

    tips = _KEYS

    def __init__(self, session: Session, console: Console, arguments: Arguments) -> None:
        super().__init__(session, console, commands_of(session))
        session.configure(is_typed=True)
        self._arguments = arguments
        self._first_settings = session.settings
        self._loader = threading.Thread(target=self._load_libraries)

    def run(self) -> int:
        with self.console.keyboard.muted(), self.console.watching(self.session):
            self.console.keyboard.collect_early_keys()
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

    def take_line(self, text: str, images: Sequence[Image]) -> None:
        self._wait_for_libraries()
        self.session.configure()  # Shift-Tab may have changed the mode
        if text.startswith("!") and text[1:].strip():
            self._run_own_command(text[1:].strip())
        else:
            super().take_line(text, images)

    def work(self, prompt: str | None, images: Sequence[Image] = ()) -> End:
        end = super().work(prompt, images)
        while following := self.console.after_plan(end, self.session):
            end = super().work(following)
        return end

    def remind(self) -> None:
        if self.session.resumed:
            from cli.terminal.recap import recap

            write_raw("\n" + "\n".join(recap(load(self.session.resumed))) + "\n", sys.stdout)

    def offer(self, text: str) -> None:
        self.console.keyboard.typed = text

    def _run_own_command(self, line: str) -> None:
        keyboard = self.console.keyboard
        if sys.platform != "win32" and sys.stdout.isatty():
            from cli.terminal.own_terminal import run_on_terminal

            with keyboard.unmuted():
                self.session.run_own_command(line, run_on_terminal)
        else:
            with keyboard.listening(keyboard.queued.append, self.session.cancel):
                self.session.run_own_command(line)

    def _prompt(self, text: str | None, images: Sequence[Image]) -> End:
        keyboard = self.console.keyboard
        session = self.session
        session.run  # noqa: B018 (the keyboard's thread must find it open)
        with keyboard.listening(session.steer, session.cancel):
            end = session.prompt(text, images)
        session.cancellation.is_requested = False  # Esc may have come just too late
        keyboard.queued[:0] = session.unsent_steering()
        return end

    def _typed_ahead(self) -> list[tuple[str, str]]:
        keyboard = self.console.keyboard
        rows = [("Sending", text) for text in self.session.waiting_steering()]
        rows += [("Next", text) for text in keyboard.queued]
        return [*rows, ("You", keyboard.typed)] if keyboard.typed else rows

    def finish(self, end: End) -> None:
        super().finish(end)
        if end.error:
            self.console.keyboard.hold_back()
        if end.status in ("terminated", "output_closed"):
            self.exit_code = exit_code(end.status)

    def _given(self) -> dict[str, object]:
        """The flags that bring this conversation back, with what its commands have changed."""
        given = dict(self._arguments.given)
        first = self._first_settings
        now = self.session.allowed.applied_to(self.session.settings)
        first = Allowed(first, project_state(first).folder).applied_to(first)
        of_model = ("model", "backend", "base_url", "context_tokens", "effort")
        for name in (*of_model, "approve", "check", "plan", "allow_network", *FIELDS.values()):
            if (value := getattr(now, name)) != getattr(first, name):
                given[name] = list(value) if isinstance(value, tuple) else value
        return {name: value for name, value in given.items() if value}

    def _greet(self) -> None:
        self.console.use_screen("/diff")
        self.console.live.typed_ahead = self._typed_ahead
        self.console.live.status = lambda: status_line(self.session)
        self.console.keyboard.next_mode = lambda: next_mode(self.session)
        self.console.keyboard.run_at_once = self._run_at_once
        self._tell(f"Corral, with {self.session.model} in {self.session.state.root}", "bold")
        self._tell("/help lists the commands. @ attaches a file.")
        self.remind()

    def _run_at_once(self, line: str) -> bool:
        if line in _ONLY_SHOW:
            self.commands[line].run(self, "")
        return line in _ONLY_SHOW

    def _tell(self, text: str, style: str = "dim") -> None:
        write_raw(paint(text, style, sys.stderr) + "\n", sys.stderr)

    def _make_editor(self) -> "Editor | None":
        if not can_redraw(sys.stderr):
            return None
        gc.disable()  # it loads faster so
        try:
            from cli.terminal.line_editor import Editor
        finally:
            gc.enable()
        return Editor(self.commands, self.session)

    def _read(self, editor: "Editor | None") -> str:
        keyboard = self.console.keyboard
        write_raw("\n", sys.stderr)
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
            for module in ("session.wiring", "cli.terminal.screen", "cli.terminal.markdown"):
                importlib.import_module(module)

    def _wait_for_libraries(self) -> None:
        if self._loader.is_alive():
            with self.session.cancellation.held(), self.console.waiting("Starting"):
                self._loader.join()
            self.session.cancellation.check()
