"""Records each change in the journal, and keeps a copy of what it replaces."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import config
from runs.events import Changed, End, Events
from runs.limits import Budget
from runs.saved.journal import Journal
from runs.saved.state_folder import StateFolder, unwritable
from runs.stop import Cancellation
from workspace.files.atomic import usual_mode, write_atomically
from workspace.gate import Write
from workspace.paths import list_names
from workspace.secrets.masking import Masker
from workspace.undo.attribution import as_recorded
from workspace.undo.describe import diff_of_change
from workspace.undo.entries import Change, Entry, changed_files, permissions
from workspace.undo.snapshot import Snapshot, TooLarge, load_manifest, save_manifest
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
        self._cancellation = cancellation
        self.changes: list[Change] = []  # of the current prompt
        self._state, self._journal, self._events, self._masker = state, journal, events, masker
        self._snapshot: Snapshot | None = Snapshot(state.root, state.store)  # None: too large
        self._manifest = ""
        self._since_manifest: set[str] = set()

    def begin_prompt(self, earlier: list[Change], budget: "Budget", may_run_commands: bool) -> None:
        """`earlier` holds what this prompt changed before it was stopped and resumed."""
        self.changes[:] = earlier

    def describe(self, end: End) -> None:
        """Add what the prompt changed to its ending."""
        end.changed_files = changed_files(self.changes)

    def close(self) -> None:
        pass

    @contextlib.contextmanager
    def writing(self, write: Write) -> Iterator[None]:
        root, folder = self._state.root, Entry("folder", permissions(usual_mode(0o777)), "")
        changes = [Change(p.relative_to(root).as_posix(), None, folder) for p in write.new_folders]
        before, after = (self._file_entry(data, write.mode) for data in (write.old, write.new))
        changes.append(Change(write.path.relative_to(root).as_posix(), before, after))
        folder_name, _, name = changes[-1].path.rpartition("/")
        if name == ".gitignore" and self._snapshot:
            self._snapshot.pin_rules(folder_name)
        self._record("write", changes)
        try:
            yield
        except OSError:
            self._record("write", [Change(changes[-1].path, after, before)])
            raise

    @contextlib.contextmanager
    def running(self, seconds: float | None) -> Iterator[None]:
        since = self._prepare()
        if since is None:
            yield
            return
        started = time.time_ns()
        self._journal.append(
            "script", True, snapshot=self._manifest, since=since, started=started, seconds=seconds
        )
        try:
            with self._heartbeat():
                yield
        finally:
            with self._cancellation.held():
                changes = self._refresh(after_script=True)
                if self._snapshot:
                    changes = as_recorded(changes, self._snapshot, started)
                self._record("script_end", changes)
            self._announce(changes)
            if self._snapshot and self._snapshot.overflow:
                self._give_up("this script's new files, or later scripts,", self._snapshot.overflow)

    def _prepare(self) -> dict[str, Any] | None:
        """Bring the snapshot up to date, and return how it differs from its manifest."""
        self._refresh(after_script=False)
        snapshot = self._snapshot
        if snapshot is None:
            return None
        if not self._manifest:
            try:
                self._manifest = save_manifest(snapshot, self._state.store)
                write_atomically(self._state.index, [self._manifest.encode()], 0o600, durable=False)
            except (StoreError, OSError) as error:
                raise unwritable(error) from None
            self._since_manifest.clear()
            self._name_uncovered(
                "Undo does not cover what scripts do to",
                {p: e for p, e in snapshot.entries.items() if p not in config.SKIPPED_FOLDERS},
            )
        return {
            path: [*entry, *snapshot.stamps[path]]
            if (entry := snapshot.entries.get(path))
            else None
            for path in self._since_manifest
        }

    def _refresh(self, after_script: bool) -> list[Change]:
        if self._snapshot is None:
            return []
        try:
            changes = self._snapshot.refresh(
                after_script, None if self._manifest else self._cache()
            )
        except StoreError as error:
            raise unwritable(error) from None
        except TooLarge as reason:
            self._give_up("what scripts change", str(reason))
            return []
        self._since_manifest.update(change.path for change in changes)
        return changes

    def _give_up(self, what: str, reason: str) -> None:
        self._snapshot = None
        self._events.notice(
            f"Undo does not cover {what} in this workspace: {reason}. "
            "List bulky folders in .gitignore."
        )

    def _cache(self) -> Snapshot | None:
        try:
            return load_manifest(self._state.index.read_text(), self._state.root, self._state.store)
        except (OSError, StoreError, ValueError):
            return None

    def _file_entry(self, data: bytes | None, mode: int) -> Entry | None:
        if data is None:
            return None
        try:
            return Entry("file", permissions(mode), self._state.store.add(data, durable=True))
        except StoreError as error:
            raise unwritable(error) from None

    def _record(self, kind: str, changes: list[Change]) -> None:
        self._journal.append(kind, durable=bool(changes), changes=changes)
        self.changes += changes

    def _announce(self, changes: list[Change]) -> None:
        files = [each for each in changes if not each.is_folder and not each.is_uncovered]
        for count, change in enumerate(files):
            shown = count < config.MAX_SCRIPT_DIFFS
            diff = diff_of_change(change, self._state.store, self._masker) if shown else ""
            self._events.emit(Changed(change.path, diff))
        sides = {
            c.path: s for c in changes for s in (c.before, c.after) if s and s.kind == "uncovered"
        }
        self._name_uncovered("Undo cannot take back what the script did to", sides)

    def _name_uncovered(self, lead: str, entries: dict[str, Entry]) -> None:
        names = sorted(f"{p} ({e.data})" for p, e in entries.items() if e.kind == "uncovered")
        if names:
            self._events.notice(f"{lead}: {list_names(names, config.MAX_NAMES_IN_A_NOTICE)}")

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
