"""Shows a run on a terminal: each call with its outcome, diffs, Markdown and the closing lines."""

import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TextIO

from rich.cells import cell_len

import config
from cli.terminal import calls, closing
from cli.terminal import diff_view as diffs
from cli.terminal.live import Live
from cli.terminal.plain import COMPACTED
from cli.terminal.styles import duration, paint
from cli.terminal.wrapping import columns, details, prose, wrapped
from runs import events
from runs.asking import Question
from runs.printing import write_raw
from runs.tool_result import STOPPED, Kind
from runs.window import Window
from workspace.files.kinds import is_lock_file
from workspace.wording import list_paths, printable

if TYPE_CHECKING:
    from cli.terminal.markdown import Stream

LIVE_OUTPUT_LINES = 5  # of a running command
THOUGHT_LINES = 3  # of the model's thinking, while it arrives
_SUBJECT_ROWS = 4  # of a long command; a question about it shows it whole
_DETAIL_ROWS = 3  # of one long line of output


@dataclass
class _Step:
    """A tool call or a check that is under way."""

    verb: str
    subject: str
    kind: Kind
    started: float = field(default_factory=time.monotonic)
    is_printed: bool = False  # its first line is on the screen for good
    output: str = ""
    changes: list[events.Changed] = field(default_factory=list)
    asked_diff: str = ""
    causes: list[str] = field(default_factory=list)  # of its failure, to show below that


class Screen:
    def __init__(self, live: Live, diff_command: str) -> None:
        self.diff_command = diff_command  # shows a folded diff whole
        self.window: Window | None = None
        self._live = live
        self._is_classic = False
        self._has_tried_to_edit = False
        self._step: _Step | None = None
        self._stream: Stream | None = None
        self._shown_reply = self._thought = ""
        self._check_command = ""
        self._check_commands: list[str] = []  # of this prompt
        self._objections: set[str] = set()  # the checks whose latest verdict was a failure
        self._asked_at = 0.0
        self._has_gap = True  # the last line printed is empty

    def __call__(self, event: events.Event) -> None:
        if self._thought and not isinstance(event, events.Thought):
            self._fold_thought()
        match event:
            case events.Start():
                self._is_classic = event.tools == "classic"
                self._has_tried_to_edit = False
                self._shown_reply = ""
                self._has_gap = False
                self._check_command = ""
                self._check_commands = []
                self._objections = set()
                self._live.show("Starting")
            case events.Turn():
                self._live.hide()
                self._live.show("Waiting for the model")
            case events.Thought(text):
                self._thought += text
                self._live.show("Thinking", self._thought_lines)
            case events.Steered(text):
                self._print(
                    [
                        paint(row, "bold", sys.stdout)
                        for row in wrapped(f"> {text}", columns(), "  ", 99)
                    ]
                )
            case events.Text(text):
                self._add_text(text)
            case events.Replied(text):
                if self._stream is None and text.strip():
                    self._add_text(text)
                self._end_text()
                self._shown_reply = text
            case events.Call(name, args):
                self._has_tried_to_edit |= event.kind == "edit"
                verb, subject = calls.action(name, args)
                verb = f"Calling function: {name}" if self._is_classic and name != "!" else verb
                self._begin(_Step(verb, subject, event.kind))
            case events.Checking(""):
                self._step = None
            case events.Checking(command):
                self._begin(_Step("Check", self._check_subject(command), "execute"))
            case events.Output(text) if self._step:
                self._step.output = text
            case events.Changed() if self._step:
                self._step.changes.append(event)
            case events.Changed():
                self._print(self._folded([event]))
            case events.Result() if self._step:
                self._finish(
                    self._step, calls.outcome(self._step.kind, event.result, event.name == "!")
                )
            case events.Result(name):
                self._note(f"Not run: {name}", "dim")
            case events.Checked():
                self._checked(event)
            case events.Compacted(by_model=True):
                self._note(COMPACTED, "dim")
            case events.Notice(text) if self._step and text.startswith("Confinement:"):
                self._step.causes.append(text)
            case events.Notice(text):
                self._note(" ".join(text.splitlines()), "warning")
            case events.Report(text, data) if "diff" in data:
                self._print(diffs.drawn(diffs.rows_of(text), columns()))
            case events.Report(text, {"restored": paths}):
                names = list_paths(closing.by_folder(paths))
                self._print(prose(f"{text.partition(':')[0]}: {names}"))
            case events.Report(text):
                self._print(prose(text))
            case events.End():
                self._end(event)

    def before_question(self, question: Question) -> None:
        self._live.hide()
        self._print_head()
        rows = _rows_of([question.diff], self._step.subject if self._step else "")
        self._print(diffs.drawn(rows, columns()))  # never folded
        if self._step:
            self._step.asked_diff = question.diff
        self._asked_at = time.monotonic()
        self._has_gap = False

    def after_question(self) -> None:
        if self._step:
            self._step.started += time.monotonic() - self._asked_at
            self._live.show("Running", self._running_lines)

    # The model's text

    def _thought_lines(self) -> list[str]:
        return prose(self._thought[-2000:].strip(), "dim")[-THOUGHT_LINES:]

    def _fold_thought(self) -> None:
        thought = " ".join(self._thought[:500].replace("**", "").split())
        self._thought = ""
        self._live.hide()
        rows = wrapped(f"• Thought: {thought}", columns(), "", 1) if thought else []
        self._print([paint(row, "dim", sys.stdout) for row in rows])

    def _add_text(self, text: str) -> None:
        if self._stream is None:
            from cli.terminal.markdown import Stream

            self._stream = Stream()
            self._gap()
            self._print([paint("Response:", "bold", sys.stdout)] * self._is_classic)
            self._live.show("Receiving", self._stream.preview)
        self._print(self._stream.add(text))

    def _end_text(self) -> None:
        if stream := self._stream:
            self._stream = None
            self._live.hide()
            self._print(stream.finish())
            self._gap()

    # Calls and checks

    def _begin(self, step: _Step) -> None:
        self._live.hide()
        self._step = step
        if not self._live.is_enabled:
            self._print_head()
        self._live.show("Running", self._running_lines)

    def _running_lines(self) -> list[str]:
        if (step := self._step) is None:
            return []
        head = [] if step.is_printed else self._head(step, "•", "dim")
        return head + details(_last_lines(step), rows=1)

    def _print_head(self) -> None:
        if self._step and not self._step.is_printed:
            self._step.is_printed = True
            self._print(self._head(self._step, "•", "dim"))

    def _head(self, step: _Step, sign: str, style: str, summary: str = "") -> list[str]:
        """The step's own line. The summary gets a second one if it does not fit."""
        is_card_line = step.verb.startswith("Calling function: ")
        lead = " -" if is_card_line else sign
        rows = wrapped(f"{lead} {step.verb} {step.subject}", columns(), "    ", _SUBJECT_ROWS)
        fits = cell_len(f"{rows[-1]} · {summary}") <= columns()
        verb_end = len(f"{lead} {step.verb}")
        first = paint(rows[0][:verb_end], "", sys.stdout)
        if not is_card_line:
            first = paint(sign, style, sys.stdout) + paint(rows[0][1:verb_end], "bold", sys.stdout)
        lines = [first + paint(rows[0][verb_end:], "accent", sys.stdout)]
        lines += [paint(row, "accent", sys.stdout) for row in rows[1:]]
        if summary:
            painted = paint(summary, "bad" if style == "bad" else "dim", sys.stdout)
            if fits:
                lines[-1] += paint(" · ", "dim", sys.stdout) + painted
            else:
                lines.append(f"    {painted}")
        return lines

    def _finish(self, step: _Step, outcome: calls.Outcome) -> None:
        self._live.hide()
        self._step = None
        summary = outcome.summary
        seconds = time.monotonic() - step.started
        if not summary:
            summary = _counts_of(step.changes) or ("done" if step.changes else "no change")
        if step.kind == "execute" or seconds >= 1:
            summary += f" · {duration(seconds)}"
        sign, style = ("✗", "bad") if outcome.has_failed else ("✓", "good")
        if step.is_printed:
            self._print(["  " + paint(f"{sign} {summary}", style, sys.stdout)])
        else:
            self._print(self._head(step, sign, style, summary))
        lines = list(outcome.lines)
        if outcome.summary == STOPPED:
            lines = _last_lines(step)
        if step.causes and lines and lines[-1].startswith("[Confinement"):
            lines.pop()  # the same, as the model is told it
        self._print(details(lines, _DETAIL_ROWS, is_dim=not outcome.has_failed))
        self._print([row for cause in step.causes for row in prose(cause, "warning")], sys.stderr)
        unseen = [change for change in step.changes if change.diff != step.asked_diff]
        self._print(self._folded(unseen, known=step.subject))

    def _checked(self, check: events.Checked) -> None:
        # One check can run twice: on the tests as they were, and as they are.
        subject = self._check_subject(check.command)
        step = self._step or _Step("Check", subject, "other")
        if step.subject != subject:
            step.subject = subject
            step.is_printed = False
        if not check.passed:
            self._objections.add(self._check_command)
        elif subject == self._check_command:
            self._objections.discard(subject)
        self._finish(step, calls.check_outcome(check))
        self._step = _Step("Check", "", "execute", is_printed=True)
        self._live.show("Checking", self._running_lines)

    def _check_subject(self, command: str) -> str:
        """A second run is named by what sets it apart, as a long command would hide that."""
        if self._check_command and command.startswith(f"{self._check_command} ("):
            return command.removeprefix(self._check_command).strip("() ")
        self._check_command = command
        self._check_commands += [] if command in self._check_commands else [command]
        return command

    def _folded(self, changes: list[events.Changed], known: str = "") -> list[str]:
        if len(changes) > config.MAX_SCRIPT_DIFFS:
            return prose(f"  {len(changes):,} files changed; {self.diff_command} shows all", "dim")
        rows = _rows_of([_in_brief(change) for change in changes], known)
        return diffs.drawn(rows, columns(), config.FOLDED_DIFF_LINES, self.diff_command)

    # Everything else

    def _note(self, text: str, style: str) -> None:
        was_streaming = self._stream is not None
        self._end_text()
        self._print_head()
        self._print(prose(text, style), sys.stderr)
        if was_streaming:
            self._live.show("Waiting for the model")

    def _end(self, end: events.End) -> None:
        answer = end.partial_answer if end.answer is None else end.answer
        if answer and self._stream is None and answer != self._shown_reply:
            self._add_text(answer)
        self._end_text()
        if self._step and self._step.subject:
            self._finish(self._step, calls.Outcome(True, STOPPED))
        self._live.hide()
        self._step = None
        lines = []
        is_accepted = bool(end.check_passed and self._objections)
        if closing.ends_a_prompt(end):
            self._gap()
            if end.changed_files or self._has_tried_to_edit:  # after a question, that is no news
                lines += prose(closing.changes(end, with_counts=True), "bold")
            if end.check_passed is not None:
                verdict, style = ("passed", "good") if end.check_passed else ("failed", "bad")
                if end.status == "needs_review":
                    verdict, style = "passed only with the changed tests", "warning"
                elif is_accepted:
                    verdict = "passed, with the changes to tests that you accepted"
                lines += prose(f"Check {verdict}: {'; '.join(self._check_commands)}", style)
            lines += prose(closing.cost(end, self.window), "dim")
        for text, style in closing.problems(end, is_reviewed=is_accepted):
            lines += prose(text, style)
        # A command is left for the terminal to wrap, so that it can be copied in one piece.
        commands = {
            "To apply it, once this run has ended: ": end.apply_git,
            "To take that back: ": end.undo,
            "To merge the copy: ": end.merge,
            "To go on: ": end.resume,
        }
        for lead, command in commands.items():
            if command:
                lines.append(paint(lead, "dim", sys.stdout) + paint(command, "", sys.stdout))
        self._print(lines, sys.stderr)

    def _gap(self) -> None:
        self._print([] if self._has_gap else [""])

    def _print(self, lines: list[str], stream: TextIO | None = None) -> None:
        if lines:
            with self._live.erased():
                write_raw("\n".join(lines) + "\n", stream or sys.stdout)
            self._has_gap = not lines[-1]


def _in_brief(change: events.Changed) -> str:
    """The text of a deleted file or a lock file would push the work itself behind the fold."""
    is_deleted = "+++ /dev/null" in change.diff.partition("\n@@")[0].split("\n")
    if not is_deleted and not is_lock_file(change.path):
        return change.diff
    verb = "deleted" if is_deleted else "changed"
    counts = _counts_of([change])
    return f"File {printable(change.path)} {verb} ({counts})\n" if counts else change.diff


def _counts_of(changes: list[events.Changed]) -> str:
    kinds = [row.kind for change in changes for row in diffs.rows_of(change.diff)]
    return closing.describe_counts(kinds.count("+"), kinds.count("-"))


def _last_lines(step: _Step) -> list[str]:
    return step.output.rstrip().split("\n")[-LIVE_OUTPUT_LINES:] if step.output else []


def _rows_of(texts: list[str], known: str) -> list[diffs.Row]:
    """`known` is a path that the line above has named already."""
    rows = [row for diff in texts for row in diffs.rows_of(diff)]
    return rows[1:] if rows[:1] == [diffs.Row("file", known)] else rows
