"""Shows a run in an editor: its events become the protocol's session updates."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acp import schema

from cli.acp import content
from cli.terminal import calls, closing
from cli.terminal.plain import COMPACTED
from runs import events
from runs.asking import Question
from runs.tool_result import Kind
from workspace.errors import ToolError
from workspace.paths import resolve
from workspace.wording import fenced


@dataclass
class _Step:
    """A tool call or a check that is under way. To an editor, both are tool calls."""

    title: str
    kind: Kind
    # A model's own ids may be missing or repeated, and those of a loaded run must not clash.
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    changes: list[content.Content] = field(default_factory=list)


class Updates:
    def __init__(self, root: Path, send: Callable[[Any], None]) -> None:
        self._root = root
        self._send = send
        self._step: _Step | None = None
        self._shown_reply = ""
        self._is_streaming = False
        self._follows_text = False

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self._shown_reply = ""
                self._is_streaming = False
            case events.Text(text):
                self._say(text, goes_on=self._is_streaming)
                self._is_streaming = True
            case events.Thought(text):
                self._send(schema.AgentThoughtChunk(content=content.block(text)))
            case events.Replied(text):
                if not self._is_streaming and text.strip():
                    self._say(text)
                self._shown_reply = text
                self._is_streaming = False
            case events.Call(name, args):
                title = " ".join(calls.action(name, args)).strip()
                self._begin(_Step(title, event.kind), args)
            case events.Checking(command, is_further=False):
                self._begin(_Step(f"Check {command}", "execute"))
            case events.Output(text) if self._step:
                self._update(self._step, content=content.verbatim(text))
            case events.Changed(path, diff):
                self._show_change(path, diff)
            case events.Result() if self._step:
                outcome = calls.outcome(self._step.kind, event.result)
                is_told_by_diff = self._step.kind == "edit" and self._step.changes
                shown = "\n".join(outcome.lines) if is_told_by_diff else event.result.text
                self._finish(outcome.has_failed, shown)
            case events.Checked(command, passed, output):
                # One check can run twice: on the tests as they were, and as they are.
                step = self._step or self._begin(_Step(f"Check {command}", "execute"))
                step.title = f"Check {command}"
                self._finish(not passed, output)
            case events.Compacted(by_model=True):
                self._note(COMPACTED)
            case events.Notice(text):
                self._note(text)
            case events.Report(text, data) if "diff" in data:
                self._show_change(data["diff"], text)
            case events.Report(text):
                self._say(fenced(text) if "\n" in text else content.escaped(text))
            case events.End():
                self._end(event)

    @contextlib.contextmanager
    def asking(self, question: Question) -> Iterator[schema.ToolCallUpdate]:
        """The editor shows a question on a tool call: the one under way, or one of its own."""
        is_own = self._step is None
        step = self._step or self._begin(_Step(question.text, "other"))
        # An editor may cut a title short, and the person must see all that they allow.
        whole = [] if step.kind == "edit" else content.verbatim(question.text)
        yield schema.ToolCallUpdate(
            tool_call_id=step.id,
            title=question.text,
            # Some clients say yes to whatever is about a read or a search.
            kind=step.kind if step.kind in ("edit", "execute") else "other",
            status="pending",
            content=[*whole, *content.changes(question.diff, self._root)],
        )
        if is_own:
            self._finish(False, "")
        else:
            self._update(step, title=step.title, kind=step.kind, status="in_progress")

    def _say(self, text: str, goes_on: bool = False) -> None:
        """An editor joins all text up to the next tool call, so paragraphs need an empty line."""
        gap = "\n\n" if self._follows_text and not goes_on else ""
        self._send(schema.AgentMessageChunk(content=content.block(gap + text)))
        self._follows_text = True

    def _note(self, text: str) -> None:
        self._is_streaming = False  # a reply that broke off is asked for again, from its start
        self._say(f"> {content.escaped(text)}")

    def _begin(self, step: _Step, args: dict[str, Any] | None = None) -> _Step:
        self._finish(True, "")
        self._step = step
        self._follows_text = False
        self._send(
            schema.ToolCallStart(
                tool_call_id=step.id,
                title=step.title,
                kind=step.kind,
                status="in_progress",
                locations=self._locations(args or {}),
                raw_input=args,
            )
        )
        return step

    def _locations(self, args: dict[str, Any]) -> list[schema.ToolCallLocation]:
        """An editor may open these, so none is a file that the tools would refuse."""
        with contextlib.suppress(ToolError, OSError, UnicodeError):
            if isinstance(name := args.get("file_path"), str):
                return [schema.ToolCallLocation(path=str(resolve(str(self._root), name, "read")))]
        return []

    def _show_change(self, path: str, diff: str) -> None:
        shown = content.changes(diff, self._root, path)
        if self._step:
            self._step.changes += shown
        elif shown:
            self._begin(_Step(f"Changed {path}", "edit", changes=shown))
            self._finish(False, "")

    def _update(self, step: _Step, **fields: Any) -> None:
        self._send(schema.ToolCallProgress(tool_call_id=step.id, **fields))

    def _finish(self, has_failed: bool, text: str) -> None:
        if step := self._step:
            self._step = None
            status = "failed" if has_failed else "completed"
            shown = content.verbatim(text) + step.changes
            self._update(step, title=step.title, status=status, content=shown)

    def _end(self, end: events.End) -> None:
        """The error, if there is one, goes to the editor as the answer to its request."""
        self._finish(True, "Stopped.")
        answer = end.partial_answer if end.answer is None else end.answer
        if answer and not self._is_streaming and answer != self._shown_reply:
            self._say(answer)
        if closing.ends_a_prompt(end) and end.changed_files:
            self._note(f"{closing.changes(end, with_counts=True)}. {end.undo} takes that back.")
        for text, style in closing.problems(end):
            if style != "bad":
                self._note(text)
        if end.status in (
            "max_iterations",
            "max_tokens",
            "truncated",
            "blocked",
        ):  # these carry no message
            self._note(f"Error: {end.error}" + f" To go on: {end.resume}" * bool(end.resume))
        self._is_streaming = self._follows_text = False
