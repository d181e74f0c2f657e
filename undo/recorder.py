"""Records each change in the journal, and keeps a copy of what it replaces."""

import contextlib
from collections.abc import Callable, Iterator

import config
from runs.events import Changed, End, Events
from runs.limits import Budget
from runs.saved.effects import Effects
from runs.saved.entries import Change, Entry, changed_files, permissions
from runs.saved.journal import Journal
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder, unwritable
from runs.saved.store import StoreError
from runs.stop import Cancellation, Stop
from undo.attribution import effects_of, without
from undo.ceiling import Ceiling
from undo.describe import Describer
from undo.forgetting import drop_idle_staging
from undo.git.hooks import hook_paths
from undo.git.records import GitRecorder
from undo.other_runs import OtherRuns
from undo.snapshot import Snapshot
from undo.watcher import Watcher
from workspace.files.atomic import usual_mode
from workspace.gate import Write
from workspace.wording import list_names


class Recorder:
    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        events: Events,
        cancellation: Cancellation,
        git: GitRecorder,
        jobs_are_running: Callable[[], object],
    ) -> None:
        self.state = state
        self.journal = journal
        self.git = git
        self._events = events
        self._cancellation = cancellation
        self._jobs_are_running = jobs_are_running
        self._describer = Describer(state.store, events.masker)
        self._others = OtherRuns(state, journal.path)
        self._ceiling = Ceiling(state, events.notice)
        self._watcher: Watcher | None = None
        self._had_jobs = False  # when the last command or prompt ended
        self._written: list[Change] = []  # by tools, while jobs are being watched

        # These are of the current prompt.
        self._number = 0
        self._changes: list[Change] = []
        self._effects = Effects()
        self._budget = Budget()
        self._hooks: set[str] | None = None

    def begin_prompt(self, changes: list[Change], budget: Budget, may_run_commands: bool) -> None:
        """What the prompt changes is added to `changes`, but for generated folders."""
        self._changes = changes
        self._budget = budget
        self._hooks = None
        saved = load(self.journal.path, history=False)
        self._effects = saved.prompts[-1].effects if saved.prompts else Effects()
        self._number = saved.prompts[-1].number if saved.prompts else 0
        self.git.begin_prompt(saved)
        self.tell_of_other_runs()
        if self._watcher is None or self._watcher.is_in_command:
            self._watcher = self._new_watcher()
            for prompt in saved.prompts:
                self._keep_covered(prompt.effects)
        if self._had_jobs:
            reversals = (each for each in saved.records if each["type"] in ("undo", "redo"))
            ours = {change.path for each in reversals for change in each["changes"]}
            if names := [p for p in changed_files(self._begin_watching(None)) if p not in ours]:
                who = "Changed between prompts, by a job or by you, so undo leaves it alone"
                self._events.notice(f"{who}: {list_names(names)}")
            if not self._jobs_are_running():
                self.settle()
        elif may_run_commands:
            self._watcher.look_ahead()

    def settle(self, keeps_watching: bool = False) -> None:
        """Put on record what commands and jobs have changed so far."""
        watcher = self._watcher
        if watcher is None or not watcher.is_in_command:
            return
        self._had_jobs = bool(self._jobs_are_running())  # asked first: a job may end at any time
        with self._cancellation.held():
            try:
                self.git.collect()  # first, as only the files can be recovered after a kill
            finally:
                effects = watcher.after_command(self._attribute)
                self._written = []
                self._add(effects)
            if keeps_watching and self._had_jobs:
                watcher.keep_watching()
        self.tell_of_other_runs()
        self._announce(effects)

    @property
    def effects(self) -> Effects:
        return self._effects

    def files(self) -> dict[str, Entry]:
        """What the workspace held after the latest command."""
        return dict(self._watcher.snapshot.entries) if self._watcher else {}

    def describe(self, end: End) -> None:
        """Add what the prompt changed to its ending."""
        with contextlib.suppress(Stop):  # the journal is full, which the prompt's end will say
            self.settle()
        self.tell_of_other_runs()
        end.prompt = self._number
        end.changed_files = self._effects.names()
        shown = self._effects.sorted_out()[0]
        renames = self._describer.renames(shown)
        end.renamed = {path: deletion.path for path, deletion in renames.items()}
        end.line_counts = self._describer.line_counts(shown, renames)
        end.warnings += self._effects.warnings()

    def close(self) -> None:
        """A run that never had a prompt is not kept."""
        if self._watcher:
            self._watcher.close()
        with contextlib.suppress(Stop):  # it is only tidying up
            drop_idle_staging(self.state)
        self.journal.close()
        with contextlib.suppress(Stop):  # a damaged run stays
            if not self._number and not load(self.journal.path, history=False).prompts:
                self.journal.path.unlink()

    @contextlib.contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        self.settle(keeps_watching=True)
        self.tell_of_other_runs()
        self._check_room(len(write.old or b"") + len(write.new))
        root = self.state.root
        folder = Entry("folder", permissions(usual_mode(0o777)), "")
        changes = [Change(p.relative_to(root).as_posix(), None, folder) for p in write.new_folders]
        before, after = (self._file_entry(data, write.mode) for data in (write.old, write.new))
        changes.append(Change(write.path.relative_to(root).as_posix(), before, after))
        self._record_write(changes)
        try:
            yield
        except OSError:
            self._record_write([Change(changes[-1].path, after, before)])
            raise

    @contextlib.contextmanager
    def running(self, seconds: float | None) -> Iterator[None]:
        self.tell_of_other_runs()
        if self._watcher and self._watcher.is_in_command:  # with jobs, it is watching already
            self._check_room()
        else:
            self._begin_watching(seconds)
        self.git.before_command()
        try:
            yield
        finally:
            self.settle(keeps_watching=True)

    def _begin_watching(self, seconds: float | None) -> list[Change]:
        self._watcher = self._watcher or self._new_watcher()
        self._written = []
        return self._watcher.before_command(seconds, self._budget)

    def _new_watcher(self) -> Watcher:
        return Watcher(self.state, self.journal, self._events, self._check_room)

    def _attribute(
        self, found: list[Change], snapshot: Snapshot, looked_at: int, since: int
    ) -> Effects:
        # A command can neither change nor move a hidden file at the top, so the person did that.
        hidden = self.git.views.hidden
        found = [c for c in found if "/" in c.path or str(self.state.root / c.path) not in hidden]
        own, shared = self._others.sort_out(without(found, self._written), snapshot, looked_at)
        effects = effects_of(own, snapshot, since)
        effects.shared, effects.git_directly = shared, self.git.changed_directly()
        self._note_hooks(effects)
        return effects

    def tell_of_other_runs(self, after_seconds: float = 0) -> None:
        for text in self._others.news(after_seconds):
            self._events.notice(text)

    def _check_room(self, wanted: int = 0) -> None:
        written = self.state.store.written_bytes
        if self._watcher:
            written += self._watcher.store.written_bytes
        self._ceiling.check(written, wanted)

    def _note_hooks(self, effects: Effects) -> None:
        if effects.changes:
            self._hooks = hook_paths(self.state.root) if self._hooks is None else self._hooks
            effects.note_hooks(self._hooks)

    def _record_write(self, changes: list[Change]) -> None:
        effects = Effects.of_write(changes)
        self._note_hooks(effects)
        self.journal.append("write", durable=True, **effects.fields())
        self._written += changes
        self._keep_covered(effects)
        self._add(effects)

    def _add(self, effects: Effects) -> None:
        self._effects.add(effects)
        self._changes += [change for change in effects.changes if not change.is_generated]

    def _keep_covered(self, effects: Effects) -> None:
        """What a tool wrote stays covered, and so does a file that the model adds to .gitignore."""
        if self._watcher is None:
            return
        snapshot = self._watcher.snapshot
        snapshot.written = snapshot.written | effects.written  # a new set: a thread may be reading
        for path, before, _after in effects.changes:
            folder, _, name = path.rpartition("/")
            if name == ".gitignore":
                with contextlib.suppress(StoreError):
                    is_file = before and before.kind == "file"
                    rules = self.state.store.read(before.data) if before and is_file else b""
                    lines = rules.decode("utf-8-sig", errors="surrogateescape").splitlines()
                    snapshot.coverage.pin_rules(folder, lines)

    def _file_entry(self, data: bytes | None, mode: int) -> Entry | None:
        if data is None:
            return None
        try:
            return Entry("file", permissions(mode), self.state.store.add(data, durable=True))
        except StoreError as error:
            raise unwritable(error) from None

    def _announce(self, effects: Effects) -> None:
        shown, folders = effects.sorted_out()
        files = [each for each in shown if not each.is_folder and not each.is_uncovered]
        for path, diff in self._describer.diffs(files, config.MAX_SCRIPT_DIFFS):
            self._events.emit(Changed(path, diff))
        for folder, line in folders.items():
            self._events.emit(Changed(folder, line + "\n"))
        if changed_files(effects.shared):
            self._events.notice(effects.shared_warning())
        if names := effects.beyond_cover():
            self._events.notice(
                f"Undo cannot take back what the command did to: {list_names(names)}"
            )
