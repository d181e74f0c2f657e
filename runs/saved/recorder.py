"""Records each change in the journal, and keeps a copy of what it replaces."""

import contextlib
import threading
from collections.abc import Iterator

import config
from runs.events import Changed, End, Events
from runs.limits import Budget
from runs.saved.forgetting import drop_idle_staging
from runs.saved.journal import Journal
from runs.saved.loading import load
from runs.saved.state_folder import StateFolder, unwritable
from runs.saved.watcher import Watcher
from runs.stop import Cancellation, Stop
from workspace.files.atomic import usual_mode
from workspace.gate import Write
from workspace.paths import list_names
from workspace.secrets.masking import Masker
from workspace.undo.describe import Describer
from workspace.undo.effects import Effects
from workspace.undo.entries import Change, Entry, permissions
from workspace.undo.store import StoreError

_BEAT_SECONDS = 0.1


class Recorder:
    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        events: Events,
        masker: Masker,
        cancellation: Cancellation,
    ) -> None:
        self.changes: list[Change] = []  # of the current prompt, without generated folders
        self._effects = Effects()  # of the current prompt
        self.state, self._journal, self._events = state, journal, events
        self._cancellation, self._budget = cancellation, Budget()
        self._describer = Describer(state.store, masker)
        self._watcher: Watcher | None = None

    def begin_prompt(self, earlier: list[Change], budget: Budget, may_run_commands: bool) -> None:
        """`earlier` holds what this prompt changed before it was stopped and resumed."""
        self.changes[:], self._budget = earlier, budget
        prompts = load(self._journal.path, history=False).prompts
        self._effects = prompts[-1].effects if prompts else Effects()
        if self._watcher is None or self._watcher.is_in_command:
            self._watcher = Watcher(self.state, self._journal, self._events)
            for prompt in prompts:
                self._keep_covered(prompt.effects)
        if may_run_commands:
            self._watcher.look_ahead()

    def changes_that_run_later(self) -> list[str]:
        """What this prompt changed among dependencies and bytecode. A folder ends with "/"."""
        return [path for paths in self._effects.paths_that_run_later().values() for path in paths]

    def describe(self, end: End) -> None:
        """Add what the prompt changed to its ending."""
        end.changed_files = self._effects.names()
        shown = self._effects.sorted_out()[0]
        renames = self._describer.renames(shown)
        end.renamed = {path: deletion.path for path, deletion in renames.items()}
        end.line_counts = self._describer.line_counts(shown, renames)
        end.warnings += self._effects.warnings()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        with contextlib.suppress(Stop):  # it is only tidying up
            drop_idle_staging(self.state)

    @contextlib.contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        root, folder = self.state.root, Entry("folder", permissions(usual_mode(0o777)), "")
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
        self._watcher = watcher = self._watcher or Watcher(self.state, self._journal, self._events)
        watcher.before_command(seconds, self._budget)
        try:
            with self._heartbeat():
                yield
        finally:
            with self._cancellation.held():
                effects = watcher.after_command()
                self._add(effects)
            self._announce(effects)

    def _record_write(self, changes: list[Change]) -> None:
        self._journal.append("write", durable=True, changes=changes)
        effects = Effects.of_write(changes)
        self._keep_covered(effects)
        self._add(effects)

    def _add(self, effects: Effects) -> None:
        self._effects.add(effects)
        self.changes += [change for change in effects.changes if not change.is_generated]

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
        if names := effects.beyond_cover():
            self._events.notice(
                f"Undo cannot take back what the command did to: {list_names(names)}"
            )

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_BEAT_SECONDS):
                self._journal.beat()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()
