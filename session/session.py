"""What the terminal, --json and an editor all drive: the model, the settings, and the open run.

Opening a session is quick: it refuses what cannot work, and does not load the SDK.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import prompts
from runs.asking import Asker, Decision, Question
from runs.events import End, Events, Listener, Start, ending_for
from runs.limits import Budget, Spending
from runs.origin import Origin
from runs.settings import Settings
from runs.stop import Cancellation, Stop
from runs.task import Judge, Task
from runs.window import Window
from session.allowed import NETWORK, Allowed
from session.private_copy import briefing_on_copy, catch_up_with_project, make_copy_if_new
from session.server_tools import ServerTools
from session.session_hooks import SessionHooks
from session.setup.backends import ModelChoice
from session.setup.folders import project_state, state_for
from session.setup.keys import MODEL, Keys
from session.setup.models import choose_model, connect, context_tokens, load_sdk, switch_model
from session.setup.preflight import refuse_bad_options
from undo.latest import last_run_with
from workspace.env_files import mask_workspace_secrets
from workspace.files.images import Image
from workspace.gate import Access
from workspace.secrets.masking import Masker

if TYPE_CHECKING:
    from backends.protocol import Backend
    from check.checker import Checker
    from mcp_tools.specs import ServerSpec
    from runs.run import Run
    from runs.saved.journal import Journal
    from runs.saved.loading import Prompt, SavedRun
    from sandbox.jobs import Job
    from session.approval import Gatekeeper
    from session.own_command import OnTerminal
    from undo.changes import Changes

# main.run_agent. It takes turns on a prompt, or with None goes on, and returns the answer.
Loop = Callable[["Backend", "Run", str | None], str]


class Session:
    def __init__(
        self,
        settings: Settings,
        loop: Loop,
        *,
        resume: str | bool = False,  # a run's name, or True for this workspace's last
        listeners: Sequence[Listener] = (),
        asker: Asker | None = None,
        backend: "Backend | None" = None,  # a scripted model, which `settings.model` then names
        servers: Sequence["ServerSpec"] = (),  # an editor's, besides those of the settings
    ) -> None:
        self.masker = Masker()
        self.cancellation = Cancellation()
        self.events = Events(self.masker, *listeners)
        self._loop = loop
        self._asker = asker
        self._masking_asker = self._ask if asker else None
        self._keys = Keys(self.masker, self.events)
        if self._keys.get(MODEL) and not backend:
            settings = settings.without_model_of_file()
        self.settings = settings
        if not resume:
            make_copy_if_new(settings, self.events)
        self.state = state_for(settings)
        refuse_bad_options(settings)
        self._schema = None
        if settings.output_schema:  # it is read once, as the model may be able to edit the file
            from session.output_schema import read_schema

            self._schema = read_schema(settings.output_schema)
        self.allowed = Allowed(settings, project_state(settings).folder)
        self._backend = backend
        self._choice = self._first_choice = (
            ModelChoice(settings.backend, settings.model, context_tokens=settings.context_tokens)
            if backend
            else choose_model(settings, self._keys)
        )
        self.resumed: Path | None = None
        self.spending = Spending()  # of all the run's prompts
        self._unsettled = Spending()  # of the prompt that is under way
        self._saved_window = Window()  # until the run is open
        if resume:
            self._take_up(self._run_named(resume))
        mask_workspace_secrets(self.state.root, self.masker)
        self.asks_to_go_on = asker is not None  # at the turn limit
        self._run: Run | None = None
        self._briefed_read_only: bool | None = None  # None: the model has no briefing yet
        self._hooks = SessionHooks(lambda: self.settings, self.state, self._masking_asker)
        self._servers = ServerTools(
            lambda: self.allowed.applied_to(self.settings),
            self._masking_asker,
            self.state.folder / "cache",
            servers,
        )

    @property
    def model(self) -> str:
        return self._choice.model

    @property
    def backend_name(self) -> str:
        return self._choice.backend

    @property
    def window(self) -> Window:
        return self._run.window if self._run else self._saved_window

    @property
    def mode(self) -> str:
        """auto, ask, read-only or plan."""
        return "plan" if self.settings.plan else self.settings.approve

    def spending_so_far(self) -> Spending:
        """With that of the prompt that is under way. Any thread may call this."""
        total = Spending()
        total.add(self.spending)
        total.add(self._unsettled)
        return total

    def running_jobs(self) -> list["Job"]:
        return list(self._run.scripts.jobs.running()) if self._run else []

    def load_libraries(self) -> None:
        """The slow part of the first prompt. Another thread may do it ahead."""
        load_sdk()

    @property
    def backend(self) -> "Backend":
        if self._backend is None:
            self._backend = connect(self._choice, self.settings)
        return self._backend

    def offered_models(self) -> list[str]:
        """Raises Stop if the server will not tell. Any thread may call this."""
        from backends.protocol import ListsModels

        if not isinstance(self.backend, ListsModels):
            return []
        own_connection = connect(self._choice, self.settings)  # a prompt may be using the other
        assert isinstance(own_connection, ListsModels)
        return sorted(own_connection.models())

    @property
    def run(self) -> "Run":
        """It is opened when it is first needed, as that loads the SDK."""
        if self._run is None:
            self._run = self._open_run()
        return self._run

    @property
    def journal(self) -> "Journal":
        return self._gate.recorder.journal

    @property
    def last_prompt(self) -> "Prompt | None":
        from runs.saved.loading import load

        prompts_so_far = load(self.journal.path, history=False).prompts
        return prompts_so_far[-1] if prompts_so_far else None

    def saved(self, history: bool = False) -> "SavedRun":
        """The run, as its journal has it."""
        return _saved(self.run, history)

    def prompt(
        self, text: str | None, images: Sequence[Image] = (), earlier_tries: Sequence[End] = ()
    ) -> End:
        """Work on a prompt, or with None go on from where the run stopped. Return how it ended."""
        run = self.run
        from session.git_offer import offer_git_changes
        from session.prompt_record import record_ending

        try:
            text, checker = self._begin_task(text, images, earlier_tries)
        except (Exception, KeyboardInterrupt) as failure:  # the prompt is not on record
            run.transcript.drop_unsent()
            self.cancellation.is_requested = False
            return self._masked(ending_for(failure))
        self._unsettled = run.budget.spent
        try:
            end = End("answered", self._answer(text, checker))
        except (Exception, KeyboardInterrupt) as failure:
            end = ending_for(failure)
        offer_git_changes(run, self._gate, end)
        with self.cancellation.held():  # a second Ctrl-C must not keep the end from being saved
            self._hooks.after_prompt(run, end)
            record_ending(end, run, self._gate.recorder, self.settings)
            if self.allowed.for_this_prompt:
                self.allowed.for_this_prompt.clear()
                self._use_allowed()
            self._unsettled = Spending()
            self.spending.add(run.budget.spent)
            self.cancellation.is_requested = False
        return self._masked(end)

    def steer(self, text: str) -> None:
        """Any thread may call this in mid-prompt. The calls that have not started are skipped."""
        self.run.transcript.post(text, Origin.PERSON)

    def waiting_steering(self) -> list[str]:
        return self._run.transcript.steering() if self._run else []

    def unsent_steering(self) -> list[str]:
        """After a prompt: the lines that came too late for it, which are now withdrawn."""
        return self.run.transcript.withdraw()

    def cancel(self) -> None:
        """End the prompt as Ctrl-C does. Any thread may call this."""
        self.cancellation.request()

    def switch_mode(self, mode: str) -> None:
        """Any thread may call this, so that it holds in mid-prompt. Then call configure()."""
        plan = mode == "plan"
        approve = self.settings.approve if plan else mode
        self.settings = self.settings._replace(approve=approve, plan=plan)
        if self._run:
            self._gate.approval.mode = approve
            self._run.read_only = plan or approve == "read-only"

    def configure(self, **changes: Any) -> None:
        """Change settings between two prompts. A change that is refused changes nothing."""
        settings = self.settings._replace(**changes)
        if changes.get("check"):
            if settings.traits.is_for_machine:
                raise Stop("--tools ops runs no scripts, so it takes no check.", "usage")
            refuse_bad_options(settings)
        if "model" in changes:
            choice = switch_model(
                changes["model"], self._choice, self._first_choice, settings, self._keys
            )
            backend = connect(choice, settings)
            self.run.conversation.use_model(choice.model, context_tokens(backend, choice))
            self._choice = choice
            self._backend = backend
            settings = settings._replace(backend=choice.backend, model=choice.named)
            settings = settings._replace(
                base_url=choice.base_url, context_tokens=choice.context_tokens
            )
        self.settings = settings
        if self._run:
            if "approve" in changes:
                self._gate.approval.always.clear()
            self._use_mode(settings.plan)

    def allow(self, kind: str, name: str) -> Access:
        access = self.allowed.checked(kind, name)
        if access not in self.allowed.lasting:
            self.allowed.lasting.append(access)
            self._use_allowed(restarts=access == NETWORK)
            self.run.transcript.post(prompts.OPENED.format(access=access))
        return access

    def withdraw(self, text: str) -> list[Access]:
        if gone := self.allowed.withdraw(text):
            self._use_allowed(restarts=True)
        return gone

    def compact(self) -> bool:
        """Summarise all but the latest turns. Returns whether that was done."""
        run = self.run
        from turns.compaction import compact

        run.task = Task(Budget(cancellation=self.cancellation))
        try:
            return compact(self.backend, run)
        finally:
            self.spending.add(run.budget.spent)

    def run_own_command(self, line: str, on_terminal: "OnTerminal | None" = None) -> None:
        run = self.run
        from session.own_command import run_own_command

        run_own_command(line, run, on_terminal)

    def diff(self, paths: Sequence[str] = ()) -> End:
        return self._changes().diff_latest(self.journal, paths)

    def diff_all(self) -> End:
        return self._changes().diff_all(self.journal)

    def undo(self, paths: Sequence[str] = ()) -> End:
        """Each call takes back one more prompt's changes."""
        self.run.scripts.jobs.stop_all("for the undo")
        return self._changes().undo_latest(self.journal, paths)

    def redo(self, paths: Sequence[str] = ()) -> End:
        self.run.scripts.jobs.stop_all("for the redo")
        rewind = self.saved().to_redo()
        end = self._changes().redo_latest(self.journal, paths)
        if rewind and not paths:
            _restore_conversation(self.run)
        return end

    def rewind(self, number: int, parts: tuple[str, ...]) -> tuple[End, str]:
        """Go back to before that prompt. Returns how it went, and the prompt's text."""
        from undo.rewind import rewind

        self.run.scripts.jobs.stop_all("for the rewind")
        with self.cancellation.held():
            end, prompt = rewind(self._changes(), self.journal, number, parts)
            if "conversation" in parts:
                _restore_conversation(self.run)
        return end, prompt.text

    def close(self) -> str | None:
        """A later prompt starts a new run. Returns the old run's name, if it had a prompt."""
        name = self.resumed.stem if self.resumed else None
        self.resumed = None
        self.spending = Spending()
        self._saved_window = Window()
        self._briefed_read_only = None
        if (run := self._run) is None:
            return name
        self._run = None
        self._servers.forget(run)
        run.scripts.jobs.stop_all("as the run has ended")
        self._hooks.close()
        run.scripts.close()
        recorder = _gate_of(run).recorder
        recorder.close()
        return recorder.journal.run if recorder.journal.path.exists() else name

    def resume(self, name: str) -> None:
        """Close the open run, and go on with that one."""
        path = self._run_named(name)
        self.close()
        self._take_up(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    @property
    def _gate(self) -> "Gatekeeper":
        return _gate_of(self.run)

    def _take_up(self, journal: Path) -> None:
        from runs.saved.loading import load
        from runs.saved_usage import context_tokens_of, spending_of
        from session.kept_safeguards import with_safeguards_of

        saved = load(journal, history=False)
        self.resumed = journal
        can_ask = self._asker is not None
        self.settings = with_safeguards_of(saved, self.settings, can_ask, self.events.notice)
        self.spending = spending_of(saved)
        self._saved_window = Window(used=context_tokens_of(saved))

    def _open_run(self) -> "Run":
        limit = context_tokens(self.backend, self._choice)
        from session.wiring import wire_run

        run = wire_run(
            self.settings,
            self.state,
            self.events,
            self._masking_asker,
            self.cancellation,
            self.allowed,
            self._hooks.around_call,
            self.resumed,
        )
        run.conversation.use_model(self.model, limit)
        if self.resumed:
            try:
                saved = _restore_conversation(run)
            except BaseException:
                _gate_of(run).recorder.journal.close()
                raise
            if saved.prompts and (earlier := saved.prompts[-1].model) != self.model:
                run.events.notice(f"This run used {earlier}; {self.model} takes over.")
        return run

    def _begin_task(
        self, text: str | None, images: Sequence[Image], earlier_tries: Sequence[End]
    ) -> tuple[str | None, "Checker | None"]:
        """Give the run a new task. Returns the prompt as the model may see it, and its check."""
        from session.prompt_record import (
            Given,
            introduce_steering,
            prompt_to_go_on_with,
            record_prompt,
            without_refused_prompt,
        )

        run = self.run
        settings = self.settings
        limits = settings.max_seconds, settings.max_tokens, settings.max_cost
        budget = Budget(*limits, self.cancellation, earlier_tries)
        root = str(self.state.root)
        run.events.emit(Start(text, self.journal.run, root, self.model, settings.tools))
        saved = self.saved()
        if text is not None:
            saved = without_refused_prompt(saved, run, self.journal)
        given = Given(text, images, settings.plan)
        if text is None:
            last = prompt_to_go_on_with(saved)
            given = Given(last.text if last.undone else None, images, settings.plan or last.is_plan)
        self._use_mode(given.is_plan)
        catch_up_with_project(run)
        if self._briefed_read_only is None:
            self._brief()
            for notice in run.conversation.skills.found.notices:
                run.events.notice(notice)

        checker = None if given.is_plan else self._checker_for(text is None, saved)
        judges: list[Judge] = []
        if self._schema:  # first, as it is the quickest
            from session.output_schema import SchemaJudge

            judges.append(SchemaJudge(self._schema, run))
        judges += self._hooks.begin_task(run, text, saved)  # before the check, as they may format
        if checker:
            judges.append(checker)
        run.task = Task(
            budget,
            settings.turn_limit,
            judges=judges,
            effort=settings.effort,
            warns_of_last_turns=run.traits.has_long_tasks,
            may_go_on=self._person_says_go_on,
            introduce=partial(introduce_steering, run, settings.is_typed),
        )
        check = checker.record() if checker else None
        return record_prompt(given, check, saved, run, self._gate.recorder, settings), checker

    def _answer(self, prompt: str | None, checker: "Checker | None") -> str:
        from runs.history import text_of, user_text
        from session.briefing import own_words
        from session.called_skill import run_inline_commands

        run = self.run
        messages = run.transcript.messages
        try:
            self._hooks.before_prompt()
            if checker:
                checker.begin()
            if self._servers.start(run):
                self._brief()
            run_inline_commands(run, own_words(prompt or ""))
        except BaseException:
            self._brief()  # some may have started
            if prompt is not None:  # it is on record, and the loop will not get to add it
                messages.append(user_text(prompt))
            raise
        # A run can have stopped after its answer, but before that was judged.
        if prompt is None and messages[-1].role == "model" and run.accepts(text_of(messages[-1])):
            return text_of(messages[-1])
        try:
            return self._loop(self.backend, run, prompt)
        except Stop as stop:
            is_try = self.settings.tries > 1 and not self.settings.in_conversation
            if stop.status == "max_iterations" and is_try and checker:
                checker.check_without_answer()  # a try that did the job must not be taken back
            raise

    def _checker_for(self, goes_on: bool, saved: "SavedRun") -> "Checker | None":
        if not (self.settings.check or (saved.prompts and saved.prompts[-1].check)):
            return None
        from check.choosing import checker_for  # only a run with a check loads these

        recorder = self._gate.recorder
        return checker_for(goes_on, saved, self.settings, self.run, recorder, self._masking_asker)

    def _person_says_go_on(self, turns: int) -> bool:
        text = f"No answer after {turns} turns. Go on for {self.run.task.max_iterations} more?"
        question = Question(text, offers_always=False, takes_reason=False)
        return bool(self.asks_to_go_on and self._asker and self._ask(question).allowed)

    def _use_mode(self, is_plan: bool) -> None:
        run = self.run
        self._gate.approval.mode = self.settings.approve
        run.read_only = is_plan or self.settings.approve == "read-only"
        if run.read_only:
            run.scripts.jobs.stop_writers()
            self._servers.stop()
        if self._briefed_read_only not in (None, run.read_only):
            self._brief()

    def _use_allowed(self, restarts: bool = False) -> None:
        """After a change to what is open. If it `restarts`, nothing keeps its old rights."""
        self._gate.use_allowed(restarts)
        if restarts:
            self._servers.forget(self.run)

    def _brief(self) -> None:
        """This changes the start of every request, which providers cache, so it is done rarely."""
        from session.briefing import briefing

        run = self.run
        of_servers = "" if run.read_only else self._servers.briefing()
        run.conversation.briefing = briefing(run) + briefing_on_copy(run) + of_servers
        self._briefed_read_only = run.read_only

    def _masked(self, end: End) -> End:
        return End(**self.masker.mask_all(vars(end)))

    def _changes(self) -> "Changes":
        from undo.changes import Changes

        return Changes(self.state, self.events)

    def _ask(self, question: Question) -> Decision:
        assert self._asker
        mask = self.masker.mask
        text, diff, covers = map(mask, (question.text, question.diff, question.always_for))
        self._hooks.before_question(text)
        return self._asker(question._replace(text=text, diff=diff, always_for=covers))

    def _run_named(self, name: str | bool) -> Path:
        if isinstance(name, str):
            return self.state.find(name)
        if path := last_run_with("prompt", self.state):
            return path
        raise Stop(f"there is no saved run to continue in {self.state.root}. Give a prompt alone.")


def _gate_of(run: "Run") -> "Gatekeeper":
    """wiring.py gives each run of a session this kind of gate."""
    return cast("Gatekeeper", run.gate)


def _restore_conversation(run: "Run") -> "SavedRun":
    from backends.context import size_of
    from runs.saved_usage import context_tokens_of

    saved = _saved(run, history=True)
    run.conversation.restore(saved)
    places = range(run.window.summarised, len(run.transcript.messages))
    run.window.used = context_tokens_of(saved) or size_of(map(run.transcript.as_sent, places))
    return saved


def _saved(run: "Run", history: bool) -> "SavedRun":
    from undo.recovery import open_run

    recorder = _gate_of(run).recorder
    return open_run(recorder.state, recorder.journal, run.events, history)
