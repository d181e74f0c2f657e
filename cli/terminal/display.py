"""Shows a run to a person, and asks their approval."""

import os
import sys
from typing import TextIO

from cli.terminal.spinner import Spinner
from runs.asking import Decision, Question
from runs.events import (
    Call,
    Changed,
    Checked,
    Checking,
    End,
    Event,
    Notice,
    Replied,
    Report,
    Result,
    Text,
    Turn,
)
from runs.printing import harmless, print_trace, show, write_raw
from workspace.paths import list_names

_COLOURS = (("+++ ", 1), ("--- ", 1), ("@@", 36), ("+", 32), ("-", 31))


class Terminal:
    def __init__(self, verbose: bool = False, quiet: bool = False) -> None:
        self._verbose, self._quiet = verbose, quiet
        self.is_live = sys.stdout.isatty() and not quiet
        self._spinner = Spinner(enabled=not quiet)
        self._is_streaming = False  # some text of the current attempt has been shown
        self._was_streamed = False  # all of the last reply was shown as it arrived
        self._line_is_open = False
        self._approved_diff = ""

    def __call__(self, event: Event) -> None:
        self._spinner.stop()
        if isinstance(event, Text):
            self._stream(event.text)
            return
        if self._line_is_open:
            show("")
            self._line_is_open = False
        if not self._quiet or isinstance(event, Notice):
            print_trace(event, self._verbose)
        match event:
            case Turn():
                self._is_streaming = self._was_streamed = False
                self._spinner.start("Waiting for the model")
            case Replied():
                self._was_streamed = self._is_streaming
            case Notice():
                self._is_streaming = False
            case Call():
                self._spinner.start("Working")
            case Checking():
                self._spinner.start("Checking")
            case Changed(_, diff) if self.is_live and diff != self._approved_diff:
                show_diff(diff, sys.stdout)
            case Result():
                self._approved_diff = ""
            case Checked(command, passed, output) if not self._quiet:
                show(f"Check {'passed' if passed else 'failed'}: {command}", sys.stderr)
                if self._verbose:
                    show(f"-> {output.rstrip()}")
            case Report(text, data):
                show_diff(text, sys.stdout) if "diff" in data else show(text)
            case End():
                self._end(event)

    def ask(self, question: Question) -> Decision:
        self._spinner.stop()
        show_diff(question.diff, sys.stderr)
        while True:
            always = ", [a]lways in this run" if question.offers_always else ""
            show(f"{question.text} [y]es, [n]o{always}: ", sys.stderr, end="")
            line = sys.stdin.readline()
            word, _, reason = line.strip().replace(",", " ", 1).partition(" ")
            if word.lower() in ("y", "yes", "a", "always") and not reason:
                self._approved_diff = question.diff
                return Decision(True, always=word.lower().startswith("a"))
            if not line or word.lower() in ("n", "no"):
                if line and not reason and question.takes_reason:
                    show("Why not? (for the model; Enter to skip): ", sys.stderr, end="")
                    reason = sys.stdin.readline()
                return Decision(False, reason=reason.strip())

    def _stream(self, text: str) -> None:
        if not self._is_streaming:
            show("Response:")
        self._is_streaming = True
        show(text, end="")
        self._line_is_open = not text.endswith("\n")

    def _end(self, end: End) -> None:
        answer = end.partial_answer if end.answer is None else end.answer
        if answer and not (self._is_streaming or self._was_streamed):
            if not self._quiet:
                show("Response:" if end.answer else "Response (truncated):")
            show(answer.removesuffix("\n"))
        self._is_streaming = self._was_streamed = False
        if self._verbose and end.model:
            show(f"Total: {describe_usage(end.usage)}\nModel: {end.model}")
        is_command = end.status in ("ok", "incomplete")  # --undo and its kin name their own files
        if end.changed_files and not (self._quiet or is_command):
            show(f"Changed: {list_names(end.changed_files)}", sys.stderr)
            if end.undo:
                show(f"To take that back: {end.undo}", sys.stderr)
        if end.changed_tests:
            show(f"Test files changed, so review them: {list_names(end.changed_tests)}", sys.stderr)
        if end.error:
            show(end.error if end.status == "interrupted" else f"Error: {end.error}", sys.stderr)
        if end.resume:
            show(f"To go on: {end.resume}", sys.stderr)


def show_diff(diff: str, stream: TextIO) -> None:
    lines = harmless(diff).split("\n")
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        for index, line in enumerate(lines):
            if colour := next((code for start, code in _COLOURS if line.startswith(start)), None):
                lines[index] = f"\x1b[{colour}m{line}\x1b[0m"
    write_raw("\n".join(lines), stream)


def describe_usage(usage: dict[str, int]) -> str:
    return (
        f"{usage['requests']} request{'' if usage['requests'] == 1 else 's'}, "
        f"{usage['prompt_tokens']} prompt tokens, {usage['response_tokens']} response tokens"
    )
