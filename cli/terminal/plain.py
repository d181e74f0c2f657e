"""Shows a run as plain lines: for a pipe or a file, and with --verbose or --quiet."""

import sys
from typing import TextIO

from cli.terminal import calls, closing
from cli.terminal.live import Live
from cli.terminal.styles import paint
from runs.asking import Question
from runs.events import (
    Call,
    Changed,
    Checked,
    Checking,
    Compacted,
    End,
    Event,
    Notice,
    Output,
    Replied,
    Report,
    Result,
    Start,
    Text,
    Turn,
)
from runs.printing import print_trace, show, write_exactly, write_raw

COMPACTED = "The earlier turns were summarised to make room."
_MOST_CHARS_OF_A_LINE = 500
_DIFF_STYLES = (("+++ ", "bold"), ("--- ", "bold"), ("@@", "accent"), ("+", "good"), ("-", "bad"))


class Plain:
    def __init__(self, live: Live, verbose: bool = False, quiet: bool = False) -> None:
        self._live = live
        self._verbose = verbose
        self._quiet = quiet
        self._shows_diffs = sys.stdout.isatty() and not quiet
        self._is_streaming = False  # some text of the current attempt has been shown
        self._was_streamed = False  # all of the last reply was shown as it arrived
        self._line_is_open = False
        self._asked_diff = ""
        self._shows_steps = False  # what each call acts on, and how it went
        self._has_tried_to_edit = False
        self._call: Call | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Output):
            self._live.show("Working")
            return
        self._live.hide()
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
                self._live.show("Waiting for the model")
            case Replied():
                self._was_streamed = self._is_streaming
            case Notice():
                self._is_streaming = False
            case Start():
                self._shows_steps = event.tools != "classic" and not (self._quiet or self._verbose)
                self._has_tried_to_edit = False
            case Call():
                self._begin(event)
            case Compacted(by_model=True) if not self._quiet:
                show(COMPACTED, sys.stderr)
            case Checking():
                self._live.show("Checking")
            case Changed(_, diff) if self._shows_diffs and diff != self._asked_diff:
                _show_diff(diff, sys.stdout)
            case Result():
                self._finish(event)
            case Checked(command, passed, output) if not self._quiet:
                show(f"Check {'passed' if passed else 'failed'}: {command}", sys.stderr)
                if self._verbose:
                    show(f"-> {output.rstrip()}")
            case Report(text, data) if "diff" not in data:
                show(text)
            case Report(text) if sys.stdout.isatty():
                _show_diff(text, sys.stdout)
            case Report(text):
                write_exactly(text, sys.stdout)  # or `git apply` would refuse it
            case End():
                self._end(event)

    def before_question(self, question: Question) -> None:
        self._live.hide()
        self._asked_diff = question.diff
        _show_diff(question.diff, sys.stderr)

    def after_question(self) -> None:
        self._live.show("Working")

    def _begin(self, call: Call) -> None:
        self._call = call
        self._has_tried_to_edit |= call.kind == "edit"
        if self._shows_steps and call.kind == "execute":  # now, as it may never end
            _show_indented(" ".join(calls.action(call.name, call.args)).splitlines())
        self._live.show("Working")

    def _finish(self, result: Result) -> None:
        self._asked_diff = ""
        call = self._call
        self._call = None
        if not (self._shows_steps and call):
            return
        outcome = calls.outcome(call.kind, result.result)
        head = outcome.summary or "done"
        if call.kind != "execute":
            action = " ".join(" ".join(calls.action(call.name, call.args)).split())
            head = f"{_clipped(action)}: {head}"
        lines = outcome.lines if outcome.has_failed or call.kind == "execute" else ()
        _show_indented([head, *map(_clipped, lines)])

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
                is_whole = end.answer or end.status == "check_failed"
                show("Response:" if is_whole else "Response (truncated):")
            show(answer.removesuffix("\n"))
        self._is_streaming = self._was_streamed = False
        if self._verbose and end.model:
            show(f"Total: {closing.describe_usage(end.usage)}\nModel: {end.model}")
        lines = []
        if closing.ends_a_prompt(end) and not self._quiet:
            if end.changed_files or (self._has_tried_to_edit and sys.stderr.isatty()):
                lines.append(closing.changes(end, with_counts=sys.stderr.isatty()))
            lines += [f"To take that back: {end.undo}"] if end.undo else []
        lines += [text for text, _ in closing.problems(end)]
        lines += [f"To apply it: {end.apply_git}"] if end.apply_git else []
        lines += [f"To merge the copy: {end.merge}"] if end.merge and not self._quiet else []
        lines += [f"To go on: {end.resume}"] if end.resume else []
        for line in lines:
            show(line, sys.stderr)


def _clipped(line: str) -> str:
    return line if len(line) <= _MOST_CHARS_OF_A_LINE else line[:_MOST_CHARS_OF_A_LINE] + "..."


def _show_indented(lines: list[str]) -> None:
    """The bar keeps a command's text from being read as an order to a CI system."""
    show("   " + "\n   | ".join(lines))


def _show_diff(diff: str, stream: TextIO) -> None:
    lines = []
    for line in diff.replace("\r\n", "\n").split("\n"):
        style = next((style for start, style in _DIFF_STYLES if line.startswith(start)), "")
        lines.append(paint(line, style, stream))
    write_raw("\n".join(lines), stream)
