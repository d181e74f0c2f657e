"""What lasts from one prompt of a run to the next: its journal, its tools and its transcript."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from runs.asking import Asker
from runs.events import Events
from runs.history import replace_signatures
from runs.instructions.skills import Skills
from runs.instructions.skills_on_disk import Found, find_skills
from runs.run import Run
from runs.saved.entries import changed_files
from runs.saved.journal import Journal, save_event
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Cancellation
from runs.transcript import Saver
from sandbox.commands import Commands
from session.allowed import Allowed
from session.approval import Approval, Gatekeeper
from session.briefing import briefing
from undo.recorder import Recorder
from undo.recovery import open_run

if TYPE_CHECKING:
    from mcp_tools.specs import ServerSpec
    from mcp_tools.toolbox import Toolbox


class OpenRun:
    def __init__(
        self,
        settings: Settings,
        state: StateFolder,
        shown: Events,
        ask: Asker | None,
        cancellation: Cancellation,
        allowed: Allowed,
        resumed: Path | None,  # the journal of the run to go on with
    ) -> None:
        self.state, self.cancellation, self._settings = state, cancellation, settings
        self.last_prompt: Prompt | None = None
        self._is_resumed, self._is_briefed = resumed is not None, False
        self._toolbox: Toolbox | None = None
        self.journal = journal = (
            Journal(state, resumed) if resumed else Journal.create(state, tools=settings.tools)
        )
        found = find_skills(state.root) if settings.traits.knows_project else Found()
        self._allowed, self._skill_folders = allowed, sorted(found.readable)
        masker = shown.masker
        events = Events(masker, partial(save_event, journal), *shown.listeners)
        self.recorder = recorder = Recorder(state, journal, events, masker, cancellation)
        recorder.git.is_allowed = settings.allow_git
        self.approval = Approval(settings.approve, ask, events.notice, settings.is_own_project)
        gate = Gatekeeper(
            state.root,
            self.approval,
            recorder,
            events,
            masker,
            cancellation,
            allowed,
            self.use_allowed,
            asks_for_access=settings.output != "json",
        )
        self.run = Run(
            masker,
            events,
            settings.workspace,
            settings.tools,
            read_only=settings.plan or settings.approve == "read-only",
            stream=settings.stream,
            gate=gate,
            scripts=self._commands(),
            changes=recorder.changes,
            skills=Skills(found),
            saver=Saver(lambda kind, fields: journal.append(kind, **fields), state.store),
        )
        self.jobs = jobs = self.run.scripts.jobs
        jobs.tell_model, jobs.tell_person = self.run.transcript.post, events.notice
        recorder.jobs_are_running = jobs.running

    def start(
        self, model: str, context_tokens: int | None, servers: Sequence["ServerSpec"]
    ) -> None:
        self.model, self.run.window.limit, self._servers = model, context_tokens, servers
        if self._is_resumed:
            self.restore()
            if self.last_prompt and (earlier := self.last_prompt.model) != model:
                self.run.events.notice(f"This run used {earlier}; {model} takes over.")

    def saved(self, history: bool = False) -> SavedRun:
        return open_run(self.state, self.journal, self.run.events, history)

    def restore(self) -> None:
        """Take up the conversation as the journal has it."""
        saved, transcript = self.saved(history=True), self.run.transcript
        try:
            transcript.restore(saved.conversation)
        except (ValueError, TypeError):
            raise saved.damage("in its conversation") from None
        changes = [change for prompt in saved.not_rewound() for change in prompt.changes]
        transcript.window.changed = set(changed_files(changes))
        self.run.instructions.forget_visits()
        self.last_prompt = saved.prompts[-1] if saved.prompts else None
        is_new_model = saved.conversation.model != self.model
        messages = enumerate(saved.conversation.messages)
        self._unsign([n for n, each in messages if is_new_model or each.is_of_earlier_model])

    def _unsign(self, places: Sequence[int]) -> None:
        """Another model would refuse the signatures in these messages."""
        transcript = self.run.transcript
        for place in places:
            replace_signatures([transcript.messages[place], transcript.as_sent(place)])

    def use_model(self, model: str, context_tokens: int | None) -> None:
        if model != self.model:
            self._unsign(range(len(self.run.transcript.messages)))
        self.model, self.run.window.limit = model, context_tokens

    def use_mode(self, approve: str, plan: bool) -> None:
        self.approval.mode, self.run.read_only = approve, plan or approve == "read-only"
        if self.run.read_only:
            self.jobs.stop_writers()
        if self.run.read_only and self._toolbox:
            self._toolbox.stop()
        if self._is_briefed and self._was_read_only != self.run.read_only:
            self._brief()

    def use_allowed(self, restarts: bool = False) -> None:
        """After a change to what is open. If it `restarts`, nothing keeps its old rights."""
        self.run.scripts.use(self._commands().options, restarts)
        if restarts and self._toolbox:
            self._toolbox.stop()
            self.run.server_tools.clear()
            self._make_toolbox()

    def brief_once(self) -> None:
        """Only once, so that the start of each request stays the same."""
        if self._is_briefed:
            return
        self._is_briefed = True
        self._brief()
        for notice in self.run.skills.found.notices:
            self.run.events.notice(notice)
        self._make_toolbox()

    def start_servers(self) -> None:
        run = self.run
        if self._toolbox is None or self._toolbox.is_started:
            return
        if run.read_only:
            run.tell_once("A read-only run starts no MCP server, as any tool may change things.")
            return
        run.budget.check_time()
        try:
            with run.gate.running(seconds=None):  # a server may write as it starts
                self._toolbox.start()
        finally:
            self._brief()

    def close(self) -> None:
        if self._toolbox:
            self._toolbox.stop()
        self.run.scripts.close()
        self.recorder.close()
        self.journal.close()
        if self.last_prompt is None and not load(self.journal.path, history=False).prompts:
            self.journal.path.unlink()

    def _commands(self) -> Commands:
        settings = self._allowed.applied_to(self._settings)
        settings = settings._replace(allow_read=(*settings.allow_read, *self._skill_folders))
        cache, views = self.state.folder / "cache", self.recorder.git.views
        return Commands(settings.command_options()._replace(cache=cache, git=views))

    def _make_toolbox(self) -> None:
        settings = self._allowed.applied_to(self._settings)
        if settings.mcp or settings.mcp_servers or self._servers:
            from mcp_tools.opening import toolbox_for

            caches, ask = self.state.folder / "cache", self.approval.ask
            self._toolbox = toolbox_for(settings, self.run, ask, caches, self._servers)

    def _brief(self) -> None:
        run, toolbox = self.run, self._toolbox
        run.briefing = briefing(run) + (toolbox.briefing() if toolbox and not run.read_only else "")
        self._was_read_only = run.read_only
