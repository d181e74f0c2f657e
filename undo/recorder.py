"""Records each change in the journal, and keeps a copy of what it replaces."""

import contextlib
from collections.abc import Callable, Iterator

import config
from runs.asking import Asker, Question
from runs.events import Changed, End, Events
from runs.limits import Budget
from runs.saved.effects import Effects
from runs.saved.entries import GENERATED, Change, Entry, changed_files, permissions
from runs.saved.journal import Journal
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder, unwritable
from runs.saved.store import StoreError, link_name
from runs.stop import Cancellation, Stop
from sandbox.write_watch import WriteWatch
from undo.attribution import effects_of, without
from undo.authorship import Author, Authorship
from undo.ceiling import Ceiling
from undo.describe import Describer
from undo.forgetting import drop_idle_staging, is_held_needed
from undo.generated_changes import GeneratedChanges, code_among
from undo.generated_files import Difference
from undo.git.hooks import hook_paths
from undo.git.records import GitRecorder
from undo.other_runs import OtherRuns
from undo.protection import Gap
from undo.snapshot import Snapshot
from undo.watcher import Watcher
from workspace.files.atomic import usual_mode
from workspace.gate import Write
from workspace.generated import BYTECODE, is_cache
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
        writes: WriteWatch | None = None,
        ask: Asker | None = None,
    ) -> None:
        self.state = state
        self.journal = journal
        self.git = git
        self._events = events
        self._cancellation = cancellation
        self._jobs_are_running = jobs_are_running
        self._writes = writes
        self._ask = ask
        self._authorship = Authorship(state.root, writes)
        self._has_consent = False  # to commands that undo does not wholly cover
        self._is_in_foreground = False  # a command is running, and not only jobs
        self._spares_unsure = False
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
        self._watcher.protection.begin_prompt()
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
        if self._watcher and self._watcher.is_in_command:
            self._record_changes(self._watcher, keeps_watching)
        if self._watcher and not keeps_watching and (code := self._watcher.unreported_code()):
            effects = Effects(runs_later=code)
            self.journal.append("write", **effects.fields())
            self._add(effects)

    def _record_changes(self, watcher: Watcher, keeps_watching: bool) -> None:
        self._had_jobs = bool(self._jobs_are_running())  # asked first: a job may end at any time
        with self._cancellation.held():
            self._authorship.before_look(self._had_jobs, self._is_in_foreground, watcher.is_watched)
            try:
                self.git.collect()  # first, as only the files can be recovered after a kill
            finally:
                effects = watcher.after_command(self._attribute, self._authorship.written())
                self._written = []
                self._is_in_foreground = watcher.is_for_tool = False
                self._add(effects)
            if keeps_watching and self._had_jobs:
                watcher.keep_watching(None)
                self._guard_against_jobs(watcher)
        watcher.protection.tell_of_refusals()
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
            with self.state.locked():
                if self._watcher and not is_held_needed(self.state, self.journal.path):
                    self._watcher.protection.release()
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
        self._name_replaced_version(write, before)
        self._record_write(changes)
        try:
            yield
        except OSError:
            self._record_write([Change(changes[-1].path, after, before)])
            raise

    @contextlib.contextmanager
    def running(self, seconds: float | None) -> Iterator[None]:
        """With no time limit, it is not a command but a tool, whose writes cannot be watched."""
        is_tool = seconds is None
        if self._watcher and self._watcher.is_in_command:  # what changed while only jobs ran
            self._record_changes(self._watcher, keeps_watching=not is_tool)
        self.tell_of_other_runs()
        if self._watcher and self._watcher.is_in_command:  # with jobs, it is watching already
            self._check_room()
            self._watcher.tell_of_gaps()
        else:
            self._begin_watching(seconds, is_tool)
        self._is_in_foreground = True
        self.git.before_command()
        try:
            yield
        finally:
            self.settle(keeps_watching=True)

    @contextlib.contextmanager
    def sparing_unsure_changes(self, is_wanted: bool = True) -> Iterator[None]:
        """Meanwhile, a source file that the person may have saved counts as theirs."""
        self._spares_unsure = is_wanted
        try:
            yield
        finally:
            self._spares_unsure = False

    def _begin_watching(self, seconds: float | None, is_tool: bool = False) -> list[Change]:
        watcher = self._watcher = self._watcher or self._new_watcher()
        watcher.can_watch = bool(self._writes and self._writes.is_possible(self.state.root))
        watcher.is_for_tool = is_tool
        self._written = []
        has_jobs = bool(self._jobs_are_running())
        self._authorship.begin(has_jobs)
        found = watcher.before_command(seconds, self._budget)
        if has_jobs:
            self._guard_against_jobs(watcher)
        return found

    def _guard_against_jobs(self, watcher: Watcher) -> None:
        """A job that is running waits for no link, and does not announce writes to open files."""
        watcher.protection.background.finish()
        watcher.protection.copy_open_files(self._authorship.open_files)

    def _new_watcher(self) -> Watcher:
        watcher = Watcher(self.state, self.journal, self._events, self._check_room, self._consent)
        if self._writes:
            self._writes.keeper = watcher.protection
        return watcher

    def _consent(self, gaps: list[Gap]) -> None:
        names = list_names([str(gap) for gap in gaps], config.MAX_NAMES_IN_A_NOTICE)
        text = f"Undo does not cover what commands do to: {names}"
        if self._has_consent or not (self._ask and any(gap.needs_consent for gap in gaps)):
            self._events.notice(text)
            return
        question = Question(
            f"{text}. Run commands anyway?", offers_always=False, takes_reason=False
        )
        if not self._ask(question).allowed:
            raise Stop(
                "no command was run, as undo could not cover it. Move those files out of the "
                "workspace, or set CORRAL_HOME to a folder on its file system that has room."
            )
        self._has_consent = True

    def _attribute(
        self, found: list[Change], snapshot: Snapshot, looked_at: int, since: int
    ) -> Effects:
        assert self._watcher
        self._authorship.after_look()
        # A command can neither change nor move a hidden file at the top, so the person did that.
        hidden = self.git.views.hidden
        found = [c for c in found if "/" in c.path or str(self.state.root / c.path) not in hidden]
        found = without(found, self._written)
        authors = {
            path: self._authorship.of(
                path, snapshot.old_stamps.get(path), snapshot.stamps.get(path)
            )
            for path, _, _ in found
        }
        claimed = [c for c in found if self._claims(authors[c.path], c, snapshot)]
        own, shared = self._others.sort_out(claimed, snapshot, looked_at)
        generated = GeneratedChanges(snapshot, since, self._watcher.looks_quickly)
        generated.collect(self._claims_generated)
        effects = effects_of(own, generated.by_folder, snapshot, since)
        effects.unsure = {path for path in effects.unsure if authors.get(path) is Author.UNSURE}
        unclaimed = set(found).difference(claimed)
        effects.unclaimed = [c for c in found if c in unclaimed and not c.is_generated]
        effects.unclaimed += [
            Change(folder, GENERATED, GENERATED)
            for folder in generated.unclaimed
            if not (is_cache(folder) or folder.endswith(BYTECODE))
        ]
        for folder, paths in code_among(snapshot, generated.unclaimed).items():
            effects.runs_later.setdefault(folder, []).extend(paths)  # it may be a job's after all
        effects.outside = sorted(self._authorship.outside)
        effects.shared = shared
        effects.git_directly = self.git.changed_directly()
        self._note_hooks(effects)
        return effects

    def _claims(self, author: Author, change: Change, snapshot: Snapshot) -> bool:
        """In doubt, a change is the command's only while one is in the foreground."""
        if author is not Author.UNSURE:
            return author is Author.COMMAND
        if not (self._is_in_foreground and self._spares_unsure):
            return self._is_in_foreground
        is_ignored = snapshot.coverage.outermost_ignored(change.path, change.is_folder)
        return change.is_generated or bool(is_ignored and not change.before)

    def _claims_generated(self, difference: Difference) -> bool:
        path, old, new = difference
        author = self._authorship.of(path, old.stamp if old else None, new.stamp if new else None)
        return author is Author.COMMAND or (author is Author.UNSURE and self._is_in_foreground)

    def _name_replaced_version(self, write: Write, before: Entry | None) -> None:
        """A command's change may have named the old content by its stamp."""
        path = write.path.relative_to(self.state.root).as_posix()
        if before and self._watcher and self._watcher.snapshot.may_be_held(path):
            with contextlib.suppress(OSError, StoreError):
                self.state.store.note_same(link_name(write.path.stat()), before.data)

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
