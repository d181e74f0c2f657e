"""What lasts from one prompt of a run to the next: its journal, its tools and its transcript."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from runs.events import Events
from runs.history import replace_signatures
from runs.instructions.skills import Skills
from runs.instructions.skills_on_disk import Found, find_skills
from runs.run import Run
from runs.saved.journal import Journal, save_event
from runs.saved.loading import Prompt, SavedRun, load
from runs.saved.recorder import Recorder
from runs.saved.recovery import open_run
from runs.saved.state_folder import StateFolder
from runs.stop import Cancellation
from session.approval import Approval, Gatekeeper
from session.asking import Asker
from session.briefing import briefing
from session.setup.preflight import commands_for
from session.setup.settings import Settings
from workspace.undo.entries import changed_files

if TYPE_CHECKING:
    from session.mcp.servers import ServerSpec
    from session.mcp.toolbox import Toolbox


class OpenRun:
    def __init__(
        self,
        settings: Settings,
        state: StateFolder,
        shown: Events,
        ask: Asker | None,
        cancellation: Cancellation,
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
        for_commands = settings._replace(allow_read=(*settings.allow_read, *sorted(found.readable)))
        masker = shown.masker
        events = Events(masker, partial(save_event, journal), *shown.listeners)
        self.recorder = recorder = Recorder(state, journal, events, masker, cancellation)
        recorder.git.is_allowed = settings.allow_git
        self.approval = Approval(settings.approve, ask, events.notice, settings.is_own_project)
        self.run = Run(
            masker,
            events,
            settings.workspace,
            settings.tools,
            read_only=settings.approve == "read-only",
            stream=settings.stream,
            gate=Gatekeeper(state.root, self.approval, recorder, events, masker, cancellation),
            scripts=commands_for(for_commands, state, recorder.git.views),
            changes=recorder.changes,
            skills=Skills(found),
            save=lambda kind, fields: journal.append(kind, **fields),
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

    def saved(self, history: bool = False) -> SavedRun:
        return open_run(self.state, self.journal, self.run.events, history)

    def restore(self) -> None:
        """Take up the conversation as the journal has it."""
        saved, transcript = self.saved(history=True), self.run.transcript
        try:
            transcript.restore(saved.conversation)
        except (ValueError, TypeError):
            raise saved.damage("in its conversation") from None
        changes = (change for prompt in saved.prompts for change in prompt.changes)
        transcript.window.changed = set(changed_files(list(changes)))
        self.last_prompt = last = saved.prompts[-1] if saved.prompts else None
        if any(each.model != self.model for each in saved.prompts):
            replace_signatures(transcript.messages)
        if last and last.model != self.model:
            self.run.events.notice(f"This run used {last.model}; {self.model} takes over.")

    def use_model(self, model: str, context_tokens: int | None) -> None:
        if model != self.model:
            replace_signatures(self.run.transcript.messages)
        self.model, self.run.window.limit = model, context_tokens

    def use_approval(self, mode: str) -> None:
        self.approval.mode, self.run.read_only = mode, mode == "read-only"
        if self.run.read_only:
            self.jobs.stop_all("as the run is now read-only")
        if self.run.read_only and self._toolbox:
            self._toolbox.stop()
        if self._is_briefed and self._was_read_only != self.run.read_only:
            self._brief()

    def brief_once(self) -> None:
        """Only once, so that the start of each request stays the same."""
        if self._is_briefed:
            return
        self._is_briefed, settings = True, self._settings
        self._brief()
        for notice in self.run.skills.found.notices:
            self.run.events.notice(notice)
        if settings.mcp or settings.mcp_servers or self._servers:
            from session.mcp.loading import toolbox_for

            caches, ask = self.state.folder / "cache", self.approval.ask
            self._toolbox = toolbox_for(settings, self.run, ask, caches, self._servers)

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

    def _brief(self) -> None:
        run, toolbox = self.run, self._toolbox
        run.briefing = briefing(run) + (toolbox.briefing() if toolbox and not run.read_only else "")
        self._was_read_only = run.read_only
