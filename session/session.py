"""Works on the prompts of one run. A terminal, --json and an editor all drive it the same way."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from google.genai import types

import config
import prompts
from runs.events import End, Events, Listener, Start, ending_for
from runs.history import (
    add_message,
    answer_open_calls,
    call_has_acted,
    from_records,
    replace_signatures,
    text_of,
    user_text,
)
from runs.instructions.skills import Skills
from runs.instructions.skills_on_disk import Found, find_skills
from runs.limits import Budget, Repeats
from runs.run import Run
from runs.saved.journal import Journal, save_event
from runs.saved.loading import Prompt, load
from runs.saved.recorder import Recorder
from runs.saved.recovery import open_run
from runs.saved.state_folder import StateFolder
from runs.seen import ReadRange, Seen
from runs.stop import Cancellation, Stop
from session.approval import Approval, Gatekeeper
from session.asking import Asker, Question
from session.briefing import briefing, news_of_undo, opening_notes, restore_briefing
from session.setup.preflight import commands_for
from session.setup.settings import Settings
from workspace.paths import root_of
from workspace.secrets.masking import Masker
from workspace.undo.entries import changed_files

if TYPE_CHECKING:
    from session.check.checker import Checker
    from session.mcp.servers import ServerSpec
    from session.mcp.toolbox import Toolbox

# Takes turns on a prompt and returns the answer: main.run_agent, given its client.
Loop = Callable[["Session", str | None], str]


class Session:
    def __init__(
        self,
        settings: Settings,
        model: str,
        masker: Masker,
        listeners: Sequence[Listener] = (),
        asker: Asker | None = None,
        cancellation: Cancellation | None = None,
        resumed: Path | None = None,  # the journal of the run to go on with
        servers: Sequence["ServerSpec"] = (),  # an editor's, besides those of the settings
    ) -> None:
        self.settings, self.model = settings, model
        self.cancellation = cancellation or Cancellation()
        self.max_iterations = settings.max_iterations or config.MAX_ITERS
        self.check_command = settings.check
        self.history: list[types.Content] = []
        self.usage: Counter[str] = Counter(End("").usage)
        self.last_prompt: Prompt | None = None
        self._checker: Checker | None = None
        self._check_passed: bool | None = None
        self._is_briefed = False
        self._servers_of_editor = servers
        self._toolbox: Toolbox | None = None
        self.asks_to_go_on = asker is not None  # at the turn limit

        self.state = state = StateFolder(root_of(settings.workspace), settings.state_home)
        self.journal = (
            Journal(state, resumed) if resumed else Journal.create(state, tools=settings.tools)
        )
        found = find_skills(state.root) if settings.tools == "full" else Found()
        self.skills = Skills(found)
        for_commands = settings._replace(allow_read=(*settings.allow_read, *sorted(found.readable)))
        seen = Seen()
        self._save = partial(save_event, self.journal, seen)
        events = Events(masker, self._save, *listeners)
        self._recorder = recorder = Recorder(state, self.journal, events, masker, self.cancellation)
        self.approval = approval = Approval(
            settings.approve, asker, events.notice, settings.is_own_project
        )
        self.run = Run(
            masker,
            events,
            settings.workspace,
            settings.tools,
            read_only=settings.approve == "read-only",
            stream=settings.stream,
            gate=Gatekeeper(state.root, approval, recorder, events, masker, self.cancellation),
            scripts=commands_for(for_commands, state),
            changes=recorder.changes,
            seen=seen,
            skills=self.skills,
        )
        if resumed:
            self._resume()

    def work(self, prompt: str | None, loop: Loop) -> End:
        """Work on a prompt, or with None go on from where the run stopped. Return how it ended."""
        try:
            end = End("answered", self._answer(self._begin(prompt), loop))
        except (Exception, KeyboardInterrupt) as failure:
            end = ending_for(failure)
        with self.cancellation.held():  # a second Ctrl-C must not keep the end from being saved
            self._finish(end)
            self.cancellation.is_requested = False
        return end

    def use_model(self, model: str) -> None:
        if model != self.model:
            replace_signatures(self.history)
        self.model = model

    def use_approval(self, mode: str) -> None:
        self.approval.mode, self.run.read_only = mode, mode == "read-only"
        if self.run.read_only and self._toolbox:
            self._toolbox.stop()
        self._brief()

    def check_passes(self) -> bool:
        """Run --check, if there is one. A failure is added to the history, for the model."""
        if self._checker is None:
            return True
        self._check_passed = False
        failure = self._checker.failure(text_of(self.history[-1]))
        self._check_passed = failure is None
        if failure is not None:
            self._tell(failure)
            self.run.repeats.note("--check", None, failure, None)
            self.run.check_limits()
        return failure is None

    def close(self) -> None:
        if self._toolbox:
            self._toolbox.stop()
        self._recorder.close()
        self.journal.close()
        if self.last_prompt is None and not load(self.journal.path, history=False).prompts:
            self.journal.path.unlink()

    def _resume(self) -> None:
        saved = open_run(self.state, self.journal, self.run.events, history=True)
        self.history = from_records(saved, saved.records)
        window = self.run.window
        window.changed.update(
            name for each in saved.prompts for name in changed_files(each.changes)
        )
        window.prompts += [each.text for each in saved.prompts]
        for record in saved.records:
            if record["type"] == "result":
                result = "\n".join(map(str, record["response"].values()))
                self.run.seen.restore(result, [ReadRange(*row) for row in record["seen"]])
            elif record["type"] == "message" and "seen" in record:
                note = text_of(types.Content.model_validate(record["content"]))
                self.run.seen.restore(note, [ReadRange(*row) for row in record["seen"]])
            elif record["type"] == "compact":
                window.summary, window.summarised = record["summary"], record["messages"]
        answer_open_calls(self.history, self.run.events, call_has_acted(saved.records))
        restore_briefing(self.run, self.history)
        self.last_prompt = saved.prompts[-1] if saved.prompts else None
        if any(each.model != self.model for each in saved.prompts):
            replace_signatures(self.history)
        if self.last_prompt and self.last_prompt.model != self.model:
            self.run.events.notice(
                f"This run used {self.last_prompt.model}; {self.model} takes over."
            )

    def _begin(self, prompt: str | None) -> str | None:
        """Put the prompt on record, and return it as the model may see it."""
        run, last = self.run, self.last_prompt
        run.budget = Budget(self.settings.max_seconds, self.settings.max_tokens, self.cancellation)
        run.repeats, self._check_passed = Repeats(), None
        run.changes.clear()
        run.events.emit(
            Start(prompt, self.journal.run, str(self.state.root), self.model, run.tools)
        )
        if not self._is_briefed:  # once, so that the start of each request stays the same
            self._is_briefed = True
            self._brief()
            for notice in self.skills.found.notices:
                run.events.notice(notice)
            self._toolbox = self._make_toolbox()
        earlier: list[Prompt] = []
        if last:
            saved = open_run(self.state, self.journal, run.events)
            earlier, last = saved.prompts, saved.prompts[-1]
            if news := news_of_undo(saved):
                self._tell(news)
        self._checker = checker = self._checker_for(prompt, earlier)
        if prompt is None and last and last.undone:
            prompt = last.text
        run.window.check = checker.check.whole_command if checker else None
        if prompt is not None:
            prompt = run.masker.mask(prompt)
            self._introduce(prompt, last)
            last = Prompt(last.number + 1 if last else 1, prompt, self.model, 0)
        if last is None:
            raise Stop("that run was stopped before its first prompt. Give it one.")
        last.check = checker.check._asdict() if checker else None
        self.journal.append(
            "prompt",
            number=last.number,
            text=last.text,
            resumed=prompt is None,
            model=self.model,
            check=last.check,
            conversation=self.settings.in_conversation,
        )
        self.last_prompt = last
        may_run_commands = run.tools != "ops" and not run.read_only
        self._recorder.begin_prompt(last.changes, run.budget, may_run_commands)
        try:
            self._start_servers()
        except BaseException:
            if prompt is not None:  # it is on record, and the loop will not get to add it
                self.history.append(user_text(prompt))
            raise
        return prompt

    def _brief(self) -> None:
        run, toolbox = self.run, self._toolbox
        run.briefing = briefing(run) + (toolbox.briefing() if toolbox and not run.read_only else "")

    def _make_toolbox(self) -> "Toolbox | None":
        settings = self.settings
        if not (settings.mcp or settings.mcp_servers or self._servers_of_editor):
            return None
        from session.mcp.loading import toolbox_for

        caches = self.state.folder / "cache"
        return toolbox_for(settings, self.run, self.approval.ask, caches, self._servers_of_editor)

    def _start_servers(self) -> None:
        if self._toolbox is None or self._toolbox.is_started:
            return
        if self.run.read_only:
            self.run.tell_once(
                "A read-only run starts no MCP server, as any tool may change things."
            )
            return
        self.run.budget.check_time()
        try:
            with self.run.gate.running(seconds=None):  # a server may write as it starts
                self._toolbox.start()
        finally:
            self._brief()

    def _introduce(self, prompt: str, previous: Prompt | None) -> None:
        """Tell the model what it should know before it reads this prompt."""
        self.run.window.prompts.append(prompt)
        notes = [opening_notes(self.run, prompt, is_first=previous is None)]
        if previous and previous.status == "interrupted":
            notes.insert(0, prompts.CANCELLED)
        if self._checker:
            notes.append(self._checker.introduction())
        if text := "\n\n".join(filter(None, notes)):
            self._tell(text)

    def _answer(self, prompt: str | None, loop: Loop) -> str:
        # A run can have stopped after its answer, but before that was checked.
        if prompt is None and self.history[-1].role == "model" and self.check_passes():
            return text_of(self.history[-1])
        while True:
            try:
                return loop(self, prompt)
            except Stop as stop:
                if stop.status != "max_iterations" or not self._person_says_go_on():
                    raise
            prompt = None

    def _person_says_go_on(self) -> bool:
        text = (
            f"No answer after {self.run.budget.turns} turns. Go on for {self.max_iterations} more?"
        )
        question = Question(text, offers_always=False, takes_reason=False)
        return bool(
            self.asks_to_go_on and self.approval.ask and self.approval.ask(question).allowed
        )

    def _checker_for(self, prompt: str | None, earlier: list[Prompt]) -> "Checker | None":
        """After an unfinished prompt, the tests still count as they were before that one.

        Otherwise the model could weaken them, stop, and be resumed with the weak ones.
        """
        last = earlier[-1] if earlier else None
        if not (self.check_command or (last and last.check)):
            return None
        from session.check.check import Check  # only a run with a check pays for loading these
        from session.check.checker import Checker

        saved = Check(**last.check) if last and last.check else None
        if self.check_command:
            check = Check.parse(self.check_command, self.run.working_directory, self.settings.tests)
        elif saved and prompt is None and self.check_command is None:  # "" switches it off
            check = saved._replace(tests=self.settings.tests or saved.tests)
        else:
            return None
        is_unfinished = last is not None and last.status != "answered"
        if last and (is_unfinished or prompt is None):
            check = check._replace(since=(saved and saved.since) or last.number)
        else:
            check = check._replace(since=last.number + 1 if last else 1)
        guarded = None if check.tests else check.script
        if guarded is None:
            check = check._replace(original=None)
        elif saved and is_unfinished and saved.script == check.script and saved.original:
            check = check._replace(original=saved.original)
        elif check.original is None:
            script = str(self.state.root / guarded)
            check = check._replace(original=self.state.store.add_file(script, durable=True))
        before = earlier if prompt is not None else earlier[:-1]
        return Checker(
            check,
            self.run,
            self.state.store,
            self.settings.script_seconds or config.CHECK_SECONDS,
            self.settings.protect,
            [
                c
                for each in before
                if each.number >= check.since and not each.undone
                for c in each.changes
            ],
            self._recorder.changes_that_run_later,
            self.approval.ask,
        )

    def _tell(self, text: str) -> None:
        add_message(self.history, user_text(self.run.masker.mask(text)), self.run.events)

    def _finish(self, end: End) -> None:
        if end.status == "max_iterations" and self._check_passed is False:
            end.status, end.error = "check_failed", f"{end.error} The check still fails."
        end.usage, end.model = self.run.budget.usage(), self.run.budget.model
        self.usage.update(end.usage)
        end.check_passed = self._check_passed
        end.seconds = round(time.monotonic() - self.run.budget.started, 3)
        self._recorder.describe(end)
        end.changed_tests = self._checker.changed_tests(end.changed_files) if self._checker else []
        self.run.window.changed.update(end.changed_files)
        if self.last_prompt:
            self.last_prompt.status, end.run = end.status, self.journal.run
            with contextlib.suppress(Stop):  # the caller must learn of the end, even if unsaved
                to_journal = Events(self.run.masker, self._save)
                answer_open_calls(self.history, to_journal)
                to_journal.emit(end)
