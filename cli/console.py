"""Where a command's events go: to a terminal, to plain lines, or as JSON to a program."""

import contextlib
import functools
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import config
import prompts
from cli.signals import signals_to
from cli.terminal.live import Live
from cli.terminal.plain import Plain
from cli.terminal.styles import can_redraw, enable_escape_codes
from runs.asking import Asker, Decision, Question
from runs.events import UNPUBLISHED, End, Event, Events, Start, ending_for
from runs.printing import write_raw
from runs.stop import Stop, exit_code
from workspace.secrets.masking import Masker

if TYPE_CHECKING:
    from cli.terminal.keyboard import Keyboard
    from cli.terminal.screen import Screen
    from session.session import Session


class Console:
    def __init__(self, as_json: bool) -> None:
        _replace_closed_streams()
        enable_escape_codes()
        self.events = Events(Masker(), self.listener)
        self._session: Session | None = None
        self._waiting_since = math.inf  # when the person last had to do with the running prompt
        self._diff_command: str | None = None
        self._screen: Screen | None = None
        self.use_output("json" if as_json else "plain")

    def use_output(self, output: str) -> None:
        """`output` is plain, verbose, quiet or json."""
        self._output = output
        self.live = Live(enabled=output in ("plain", "verbose"))
        self._plain = Plain(self.live, output == "verbose", output in ("quiet", "json"))

    def use_screen(self, diff_command: str) -> None:
        """Show more from now on, if this is a terminal. That loads rich, so --undo does not."""
        if self.has_screen and self._diff_command is None:
            self._diff_command = diff_command

    @functools.cached_property
    def keyboard(self) -> "Keyboard":
        from cli.terminal.keyboard import Keyboard

        keyboard = Keyboard()
        keyboard.after_suspension = self.live.forget_frame
        return keyboard

    @property
    def has_screen(self) -> bool:
        return self._output == "plain" and sys.stdout.isatty() and sys.stderr.isatty()

    @property
    def can_converse(self) -> bool:
        return sys.stdin.isatty() and self._output != "json"

    @property
    def asker(self) -> Asker | None:
        return self._ask if sys.stdin.isatty() and sys.stderr.isatty() else None

    def listener(self, event: Event) -> None:
        if self._output != "json":
            self._view()(event)
            if isinstance(event, Start):
                self._waiting_since = time.monotonic()
            elif isinstance(event, End):
                self._ring()
                self._waiting_since = math.inf
        elif not isinstance(event, UNPUBLISHED):
            write_raw(json.dumps({"type": event.type, **vars(event)}) + "\n", sys.stdout)

    @contextlib.contextmanager
    def watching(self, session: "Session") -> Iterator[None]:
        """Show this session, and let signals end its prompts. It is closed at the end."""
        self._session, self.events = session, session.events  # that masker knows its keys
        # A pager at the end of a pipe keeps the keyboard.
        is_ours = self.live.is_enabled and sys.stdout.isatty()
        muted = self.keyboard.muted() if is_ours else contextlib.nullcontext()
        with signals_to(session.cancellation), muted, session:
            try:
                yield
            finally:
                self.live.hide()

    @contextlib.contextmanager
    def waiting(self, label: str) -> Iterator[None]:
        self.live.show(label)
        try:
            yield
        finally:
            self.live.hide()

    def after_plan(self, end: End, session: "Session") -> str:
        """Ask what should follow a plan. Returns the next prompt, or "" for none."""
        if not (session.settings.plan and end.answer and self.asker and self.can_converse):
            return ""
        from cli.terminal.questions import ask_of_plan

        decision = ask_of_plan(self.keyboard)
        session.configure(plan=not decision.allowed)
        return prompts.GO_AHEAD if decision.allowed else decision.reason

    def finish(self, end: End) -> int:
        """Show how the command ended, and return its exit code."""
        try:
            self.events.emit(end)
        except Stop:  # nobody is reading any more
            return exit_code(end.status) or 1
        except KeyboardInterrupt:
            return exit_code("interrupted")
        return exit_code(end.status)

    def fail(self, failure: Exception | KeyboardInterrupt) -> int:
        return self.finish(ending_for(failure))

    def _ring(self) -> None:
        """After a long wait, the person is probably looking elsewhere."""
        is_long = time.monotonic() - self._waiting_since >= config.BELL_SECONDS
        if is_long and can_redraw(sys.stderr):
            write_raw("\a", sys.stderr)

    def _view(self) -> "Screen | Plain":
        if self._diff_command is None:
            return self._plain
        if self._screen is None:
            from cli.terminal.screen import Screen

            self._screen = Screen(self.live, self._diff_command)
        self._screen.window = self._session.window if self._session else None
        return self._screen

    def _ask(self, question: Question) -> Decision:
        from cli.terminal import questions

        self._view().before_question(question)
        self._ring()
        decision = questions.ask(question, self.keyboard)
        self._waiting_since = time.monotonic()
        self._view().after_question()
        return decision


def _replace_closed_streams() -> None:
    """After `>&-` Python has no such stream, and the next file opened would get its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
