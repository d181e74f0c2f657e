"""One run from the command line: its wiring, and the start and end of each of its prompts."""

import contextlib
import signal
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from google.genai import types

import config
import prompts
from backends.protocol import Backend
from cli import settings
from cli.console import Console, ending_for
from cli.flags import Options, command_line
from cli.script_settings import scripts_for
from runs.approval import Approval
from runs.briefing import briefing, news_of_undo
from runs.budget import Budget
from runs.check import Check
from runs.events import End, Events, Start
from runs.gatekeeper import Gatekeeper
from runs.history import (
    add_message,
    answer_open_calls,
    from_records,
    replace_signatures,
    text_of,
    user_text,
)
from runs.journal import Journal
from runs.recorder import Recorder
from runs.recovery import open_run
from runs.repeats import Repeats
from runs.run import Run
from runs.saved import Prompt, load
from runs.scribe import save_event
from runs.seen import Seen, Sight
from runs.state import State
from runs.stop import Stop
from workspace.entries import changed_files

Loop = Callable[["Session"], str]


class Session:
    def __init__(
        self,
        options: Options,
        console: Console,
        folder: str,
        state: State,
        backend: Backend,
        model: str,
        resumed: Path | None = None,
    ) -> None:
        self.options, self.console, self.state = options, console, state
        self.backend, self.model = backend, model
        self.max_iterations: int = options.max_iterations or config.MAX_ITERS
        self.messages: list[types.Content] = []
        self.usage: Counter[str] = Counter(End("").usage)
        self.last_prompt: Prompt | None = None
        self.check_has_failed = False
        self.gives_hints = True
        self._check: Check | None = None

        tools, approve = settings.tool_set(options), options.approve or config.APPROVE
        scripts = scripts_for(options, state.root)
        self.journal = Journal(state, resumed) if resumed else Journal.create(state, tools=tools)
        masker, self._seen = console.masker, Seen()
        events = Events(masker, partial(save_event, self.journal, self._seen), console.listener)
        recorder = Recorder(state, self.journal, events, masker)
        approval = Approval(approve, console.asker, events.notice, bool(options.workspace))
        self.run = Run(
            masker,
            events,
            folder,
            tools,
            read_only=approve == "read-only",
            stream=console.terminal.is_live,
            gate=Gatekeeper(state.root, approval, recorder, events, masker),
            scripts=scripts,
            changes=recorder.changes,
            seen=self._seen,
        )
        if resumed:
            self._resume()

    def work(self, prompt: str | None, loop: Loop) -> int:
        """Work on a prompt, or with None go on from where the run stopped. Return the exit code."""
        try:
            self._begin(prompt)
            # A run can have stopped between its answer and its end.
            if self.messages[-1].role == "model" and self.check_passes():
                end = End("answered", text_of(self.messages[-1]))
            else:
                end = End("answered", loop(self))
        except (Exception, KeyboardInterrupt) as failure:
            end = ending_for(failure)
        return self._finish(end)

    def check_passes(self) -> bool:
        """Run --check, if there is one. A failure goes back to the model."""
        if self._check is None:
            return True
        self.console.terminal.wait("Checking")
        seconds = self.options.script_seconds or config.CHECK_SECONDS
        failure = self._check.failure(self.run, self.state.store, seconds)
        self.check_has_failed = failure is not None
        if failure is not None:
            self._tell(prompts.CHECK_FAILED.format(output=failure))
            self.run.repeats.note("--check", None, failure, None)
            self.run.repeats.check()
            self.run.budget.check_time()
        return failure is None

    def close(self) -> None:
        self.journal.close()
        if self.last_prompt is None and not load(self.journal.path, history=False).prompts:
            self.journal.path.unlink()

    def _resume(self) -> None:
        saved = open_run(self.state, self.journal, self.run.events, history=True)
        self.messages = from_records(saved, saved.records)
        for record in saved.records:
            self._seen.restore([Sight(*row) for row in record.get("seen", ())])
        answer_open_calls(self.messages, self.run.events)
        self.last_prompt = saved.prompts[-1] if saved.prompts else None
        if any(each.model != self.model for each in saved.prompts):
            replace_signatures(self.messages)
        if self.last_prompt and self.last_prompt.model != self.model:
            self.run.events.notice(
                f"This run used {self.last_prompt.model}; {self.model} takes over."
            )

    def _begin(self, prompt: str | None) -> None:
        run, last = self.run, self.last_prompt
        run.budget = Budget(self.options.max_seconds, self.options.max_tokens)
        run.repeats, self.check_has_failed = Repeats(), False
        run.changes.clear()
        self._check = self._check_for(prompt)
        if last:
            saved = open_run(self.state, self.journal, run.events)
            last = saved.prompts[-1]
            if news := news_of_undo(saved):
                self._tell(news)
            if prompt is None and last.undone:
                prompt = last.text
        if prompt is not None:
            last = Prompt(last.number + 1 if last else 1, run.masker.mask(prompt), self.model, 0)
        if last is None:
            raise Stop("that run was stopped before its first prompt. Give it one.")
        last.check = self._check.as_record() if self._check else None
        self.journal.append(
            "prompt",
            number=last.number,
            text=last.text,
            resumed=prompt is None,
            model=self.model,
            check=last.check,
        )
        self.last_prompt = last
        run.changes += last.changes
        if prompt is not None:
            self.messages.append(user_text(last.text))
        run.system_prompt = briefing(run, self._check)
        run.events.emit(
            Start(prompt, self.journal.run, str(self.state.root), self.model, run.tools)
        )

    def _check_for(self, prompt: str | None) -> Check | None:
        """An unfinished task keeps its check's original, so a stop launders no change to it."""
        last = self.last_prompt
        saved = Check(**last.check) if last and last.check else None
        if not self.options.check:
            return saved if prompt is None else None
        check = Check.parse(self.options.check, self.run.working_directory)
        if saved and last and last.status != "answered" and saved.script == check.script:
            return Check(check.arguments, check.script, saved.original)
        return check.with_original(self.state.root, self.state.store)

    def _tell(self, text: str) -> None:
        add_message(self.messages, user_text(self.run.masker.mask(text)), self.run.events)

    def _finish(self, end: End) -> int:
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this
        try:
            end.usage, end.model = self.run.budget.usage(), self.run.budget.model
            self.usage.update(end.usage)
            end.changed_files = changed_files(self.run.changes)
            end.changed_tests = self._check.other_tests(end.changed_files) if self._check else []
            if self.last_prompt:
                self.last_prompt.status, end.run = end.status, self.journal.run
                with contextlib.suppress(Stop):  # the person must hear of the end in any case
                    scribe = Events(self.run.masker, partial(save_event, self.journal, self._seen))
                    answer_open_calls(self.messages, scribe)
                    scribe.emit(end)
                self._add_hints(end)
            return self.console.finish(end)
        finally:
            signal.signal(signal.SIGINT, previous)

    def _add_hints(self, end: End) -> None:
        if self.gives_hints and end.changed_files:
            end.undo = command_line(self.options, "--undo", settings=("workspace",))
        if self.gives_hints and end.error and end.status != "replay_ended":
            end.resume = command_line(self.options, "--resume", self.journal.run)
