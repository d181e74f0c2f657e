"""One run, as the terminal, --json and an editor all drive it.

Opening a session is quick: it refuses what cannot work, and does not load the SDK.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import prompts
from runs.asking import Asker, Decision, Question
from runs.events import End, Events, Listener, ending_for
from runs.limits import Budget
from runs.origin import Origin
from runs.settings import Settings
from runs.stop import Cancellation, Stop
from runs.window import Window
from session.allowed import NETWORK, Allowed
from session.setup.backends import ModelChoice
from session.setup.folders import state_for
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
    from mcp_tools.specs import ServerSpec
    from session.open_run import OpenRun
    from session.task import Loop
    from undo.changes import Changes


class Session:
    def __init__(
        self,
        settings: Settings,
        loop: "Loop",
        *,
        resume: str | bool = False,  # a run's name, or True for this workspace's last
        listeners: Sequence[Listener] = (),
        asker: Asker | None = None,
        backend: "Backend | None" = None,  # a scripted model, which `settings.model` then names
        servers: Sequence["ServerSpec"] = (),  # an editor's, besides those of the settings
    ) -> None:
        self.masker, self.cancellation = Masker(), Cancellation()
        self.events = Events(self.masker, *listeners)
        self._loop, self._asker, self._servers = loop, asker, servers
        self._keys = Keys(self.masker, self.events)
        if self._keys.get(MODEL) and not backend:
            settings = settings.without_model_of_file()
        self.settings, self.state = settings, state_for(settings)
        refuse_bad_options(settings)
        self.allowed, self._backend = Allowed(settings), backend
        self._choice = self._first_choice = (
            ModelChoice(settings.backend, settings.model, context_tokens=settings.context_tokens)
            if backend
            else choose_model(settings, self._keys)
        )
        self.resumed = self._run_named(resume) if resume else None
        mask_workspace_secrets(self.state.root, self.masker)
        self.spending = Budget(shows_cost=True)  # of all its prompts
        self.asks_to_go_on = asker is not None  # at the turn limit
        self._opened: OpenRun | None = None

    @property
    def model(self) -> str:
        return self._choice.model

    @property
    def backend_name(self) -> str:
        return self._choice.backend

    @property
    def window(self) -> Window:
        return self._opened.run.window if self._opened else Window()

    def load_libraries(self) -> None:
        """The slow part of the first prompt. Another thread may do it ahead."""
        load_sdk(for_gemini=self._choice.backend == "gemini" and not self._backend)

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
    def opened(self) -> "OpenRun":
        """The run, which is opened when it is first needed."""
        if self._opened is None:
            limit = context_tokens(self.backend, self._choice)
            from session.open_run import OpenRun

            ask = self._ask if self._asker else None
            run = OpenRun(
                self.settings,
                self.state,
                self.events,
                ask,
                self.cancellation,
                self.allowed,
                self.resumed,
            )
            try:
                run.start(self.model, limit, self._servers)
            except BaseException:
                run.journal.close()
                raise
            self._opened = run
        return self._opened

    def prompt(
        self, text: str | None, images: Sequence[Image] = (), earlier_tries: Sequence[End] = ()
    ) -> End:
        """Work on a prompt, or with None go on from where the run stopped. Return how it ended."""
        run = self.opened
        from session.git_offer import offer_git_changes
        from session.task import Task

        task = Task(run, self.settings, self.asks_to_go_on, earlier_tries)
        try:
            end = End("answered", task.answer(text, images, self._loop, self.backend))
        except (Exception, KeyboardInterrupt) as failure:
            end = ending_for(failure)
        offer_git_changes(run, end)
        with self.cancellation.held():  # a second Ctrl-C must not keep the end from being saved
            task.finish(end)
            if self.allowed.for_this_prompt:
                self.allowed.for_this_prompt.clear()
                run.use_allowed()
            self.spending.add(run.run.budget)
            self.cancellation.is_requested = False
        return End(**self.masker.mask_all(vars(end)))

    def steer(self, text: str) -> None:
        """Any thread may call this in mid-prompt. The calls that have not started are skipped."""
        self.opened.run.transcript.post(text, Origin.PERSON)

    def waiting_steering(self) -> list[str]:
        return self._opened.run.transcript.steering() if self._opened else []

    def unsent_steering(self) -> list[str]:
        """After a prompt: the lines that came too late for it, which are now withdrawn."""
        return self.opened.run.transcript.withdraw()

    def cancel(self) -> None:
        """End the prompt as Ctrl-C does. Any thread may call this."""
        self.cancellation.request()

    def switch_mode(self, approve: str, plan: bool) -> None:
        """Any thread may call this, so that it holds in mid-prompt. Then call configure()."""
        self.settings = self.settings._replace(approve=approve, plan=plan)
        if self._opened:
            self._opened.approval.mode = approve
            self._opened.run.read_only = plan or approve == "read-only"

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
            self.opened.use_model(choice.model, context_tokens(backend, choice))
            self._choice, self._backend = choice, backend
            settings = settings._replace(backend=choice.backend, model=choice.named)
            settings = settings._replace(
                base_url=choice.base_url, context_tokens=choice.context_tokens
            )
        self.settings = settings
        if self._opened:
            if "approve" in changes:
                self._opened.approval.always.clear()
            self._opened.use_mode(settings.approve, settings.plan)

    def allow(self, kind: str, name: str) -> Access:
        access = self.allowed.checked(kind, name)
        if access not in self.allowed.lasting:
            self.allowed.lasting.append(access)
            self.opened.use_allowed(restarts=access == NETWORK)
            self.opened.run.transcript.post(prompts.OPENED.format(access=access))
        return access

    def withdraw(self, text: str) -> list[Access]:
        if gone := self.allowed.withdraw(text):
            self.opened.use_allowed(restarts=True)
        return gone

    def compact(self) -> bool:
        """Summarise all but the latest turns. Returns whether that was done."""
        run = self.opened.run
        from turns.compaction import compact

        run.budget = Budget(cancellation=self.cancellation)
        try:
            return compact(self.backend, run)
        finally:
            self.spending.add(run.budget)

    def run_own_command(self, line: str) -> None:
        run = self.opened.run
        from session.own_command import run_own_command

        run_own_command(line, run)

    def diff(self) -> End:
        return self._changes().diff_latest(self.opened.journal)

    def undo(self) -> End:
        """Each call takes back one more prompt's changes."""
        self.opened.jobs.stop_all("for the undo")
        return self._changes().undo_latest(self.opened.journal)

    def redo(self) -> End:
        self.opened.jobs.stop_all("for the redo")
        rewind = self.opened.saved().to_redo()
        end = self._changes().redo_latest(self.opened.journal)
        if rewind:
            self.opened.restore()
        return end

    def rewind(self, number: int, parts: tuple[str, ...]) -> tuple[End, str]:
        """Go back to before that prompt. Returns how it went, and the prompt's text."""
        from undo.rewind import rewind

        self.opened.jobs.stop_all("for the rewind")
        with self.cancellation.held():
            end, prompt = rewind(self._changes(), self.opened.journal, number, parts)
            if "conversation" in parts:
                self.opened.restore()
        return end, prompt.text

    def close(self) -> str | None:
        """A later prompt starts a new run. Returns the old run's name, if it had a prompt."""
        run, resumed = self._opened, self.resumed
        self._opened = self.resumed = None
        self.spending = Budget(shows_cost=True)
        if run:
            run.close()
        return run.journal.run if run and run.last_prompt else resumed.stem if resumed else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _changes(self) -> "Changes":
        from undo.changes import Changes

        return Changes(self.state, self.events)

    def _ask(self, question: Question) -> Decision:
        assert self._asker
        mask = self.masker.mask
        text, diff, covers = map(mask, (question.text, question.diff, question.always_for))
        return self._asker(question._replace(text=text, diff=diff, always_for=covers))

    def _run_named(self, name: str | bool) -> Path:
        if isinstance(name, str):
            return self.state.find(name)
        if path := last_run_with("prompt", self.state):
            return path
        raise Stop(f"there is no saved run to continue in {self.state.root}. Give a prompt alone.")
