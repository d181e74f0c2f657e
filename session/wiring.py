"""Opens a saved run: makes its journal, its gate and its commands, and connects them."""

from functools import partial
from pathlib import Path

from runs.asking import Asker
from runs.conversation import Conversation
from runs.cost import load_prices
from runs.events import Events
from runs.instructions.skills import Skills
from runs.instructions.skills_on_disk import Found, find_skills
from runs.run import AroundCall, Run
from runs.saved.journal import Journal, save_event
from runs.saved.state_folder import StateFolder
from runs.settings import Settings
from runs.stop import Cancellation
from runs.transcript import Saver, Transcript
from sandbox.commands import Commands
from sandbox.options import CommandOptions
from session.allowed import Allowed
from session.approval import Approval, Gatekeeper
from undo.git.records import GitRecorder
from undo.recorder import Recorder


def wire_run(
    settings: Settings,
    state: StateFolder,
    shown: Events,
    ask: Asker | None,
    cancellation: Cancellation,
    allowed: Allowed,
    around_call: AroundCall,
    resumed: Path | None,  # the journal of the run to go on with
) -> Run:
    journal = Journal(state, resumed) if resumed else Journal.create(state, tools=settings.tools)
    masker = shown.masker
    events = Events(masker, partial(save_event, journal), *shown.listeners)
    skills = (
        find_skills(state.root, settings.file_rules) if settings.traits.knows_project else Found()
    )
    saver = Saver(lambda kind, fields: journal.append(kind, **fields), state.store)
    transcript = Transcript(events, saver)
    allows_git = settings.allow_git or settings.worktree is not None  # a copy has its own .git
    git = GitRecorder(state, journal, events.notice, allows_git)

    def command_options() -> CommandOptions:
        """With all that is open at this moment."""
        options = allowed.applied_to(settings).command_options()
        return options._replace(
            allow_read=(*options.allow_read, *sorted(skills.readable)),
            cache=state.folder / "cache",
            git=git.views,
        )

    scripts = Commands(command_options(), tell_model=transcript.post, tell_person=events.notice)
    gate = Gatekeeper(
        root=state.root,
        approval=Approval(settings.approve, ask, events.notice, settings.is_own_project),
        recorder=Recorder(
            state, journal, events, cancellation, git, scripts.jobs.running, scripts.writes, ask
        ),
        events=events,
        masker=masker,
        cancellation=cancellation,
        allowed=allowed,
        use_allowed=lambda restarts: scripts.use(command_options(), restarts),
        asks_for_access=settings.output != "json",
        file_rules=settings.file_rules,
    )
    run = Run(
        masker,
        events,
        settings.folder,
        gate=gate,
        scripts=scripts,
        conversation=Conversation(
            events, settings.folder, settings.tools, transcript, Skills(skills), settings.file_rules
        ),
        read_only=settings.plan or settings.approve == "read-only",
        stream=settings.stream,
        around_call=around_call,
    )
    if settings.shows_cost:
        run.chores.add(load_prices())
    if settings.traits.knows_project:
        run.chores.add(scripts.prepare_ahead(state.root))
    return run
