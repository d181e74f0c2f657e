"""Takes a snapshot before and after each command, and journals what the command changed."""

import contextlib
import threading
import time
from collections.abc import Callable

import config
from runs.events import Events
from runs.limits import Budget
from runs.saved.effects import Effects
from runs.saved.entries import Change
from runs.saved.journal import Journal
from runs.saved.state_folder import StateFolder, unwritable
from runs.saved.store import Store, StoreError
from undo.coverage import TOO_MANY_FILES, UNWATCHED
from undo.generated_changes import changed_code
from undo.generated_files import Written
from undo.manifest import load_manifest, rows_of, save_manifest
from undo.protection import TOO_MANY_TO_COPY, Gap, Protection
from undo.recovery import GENERATED_LISTING, RESERVE, record_effects
from undo.snapshot import Snapshot
from workspace.files.atomic import open_private, write_atomically
from workspace.files.removal import remove_tree
from workspace.files.stamps import changed_at, stamp_of
from workspace.wording import list_names

PROGRESS_SECONDS = 2  # a longer wait for a snapshot is reported
_RESERVE_BYTES = 2**20
_BEAT_SECONDS = 0.1
_POLL_SECONDS = 0.04

# Says which of the changes are the command's. The times are the earlier snapshot's, and its start.
Attribute = Callable[[list[Change], Snapshot, int, int], Effects]


class Watcher:
    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        events: Events,
        check_room: Callable[[], None],
        consent: Callable[[list[Gap]], None],  # raises unless commands may run despite these
    ) -> None:
        self._state = state
        self._journal = journal
        self._events = events
        self._check_room = check_room
        self._staging = state.staging(journal.run)
        self.store = Store(state.store.folder, self._staging)
        self.snapshot = Snapshot(state.root, self.store)
        self.protection = Protection(state, self.snapshot, events.notice)
        self._consent = consent
        self._gaps: list[Gap] = []  # that the person has yet to hear of
        self.can_watch = False  # the sandbox reports each write of a command beforehand
        self.is_for_tool = False  # what runs next is no command, but an MCP tool or the user's own
        self.is_in_command = False  # stays true if a command's end could not be recorded
        self._prefetch: Prefetch | None = None
        self._manifest = ""
        self._is_on_record = False  # the journal names the manifest
        self._unrecorded: set[str] = set()  # paths that differ from what is on record
        self._count = (0, 0)
        self._is_listing = False  # the command has started before the generated files were listed
        self._unchecked_since = 0  # from then on, the looks relied on the sandbox's reports
        self._since = self._looked_at = 0
        self._end_heartbeat = threading.Event()

    @property
    def is_watched(self) -> bool:
        return self.can_watch and not self.is_for_tool

    @property
    def looks_quickly(self) -> bool:
        """Whether a look before a command may miss writes in place, in generated folders.

        That does no harm to a linked file, which is copied as it is when a command writes to it.
        """
        return self.is_watched and self.protection.are_all_linked

    def look_ahead(self) -> None:
        """Take the first snapshot while the model thinks, in case it asks for a command."""
        if not self._manifest and not self._prefetch:
            self._prefetch = Prefetch(self._first_look)

    def before_command(self, seconds: float | None, budget: Budget) -> list[Change]:
        """Returns what others have changed since the last snapshot."""
        try:
            found = self._bring_up_to_date(self._while_waiting(budget))
        except (StoreError, OSError) as error:
            raise unwritable(error) from None
        self.keep_watching(seconds, budget)
        return found

    def keep_watching(self, seconds: float | None, budget: Budget | None = None) -> None:
        """Put the snapshot on record as it is. What changes from here on may be a command's.

        Without a `budget`, only jobs are running, and nothing may hold this up or refuse it.
        """
        while_waiting = self._while_waiting(budget) if budget else lambda: None
        gaps = self.protection.cover(self.is_watched, self._is_listing, while_waiting)
        # Commands install packages, and tools seldom do. If one does, that is named afterwards.
        self._gaps += [
            gap for gap in gaps if not (self.can_watch and gap.reason == TOO_MANY_TO_COPY)
        ]
        if budget:
            self.tell_of_gaps()
        if not self._is_listing:
            with contextlib.suppress(OSError):
                self.snapshot.generated.save(self._staging / GENERATED_LISTING)
        since = rows_of(self.snapshot, self._unrecorded)
        fields = {"snapshot": self._manifest, "since": since, "continues": self._is_on_record}
        self._journal.append("script", True, **fields, started=time.time_ns(), seconds=seconds)
        self._is_on_record = self.is_in_command = True
        self._unrecorded.clear()
        self._since = changed_at(stamp_of(self._journal.path.stat()))  # by the files' own clock
        self._end_heartbeat = ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                self._journal.beat()

        threading.Thread(target=beat, daemon=True).start()

    def tell_of_gaps(self) -> None:
        if self._gaps:
            self._consent(self._gaps)
            self._gaps = []

    def after_command(self, attribute: Attribute, written: Written | None) -> Effects:
        """`written` is what the sandbox has reported, if that is known to be all."""
        self._end_heartbeat.set()
        self.snapshot.progress = lambda done, total: None
        looked_at = self._looked_at
        self._looked_at = time.time_ns()
        self.protection.background.finish(until=self.protection.is_listed)
        self._is_listing = False
        if not self.snapshot.generated.is_large:
            written = None
        self._unchecked_since = self._unchecked_since or (self._since if written else 0)
        self.protection.background.pause()
        try:
            found = self.snapshot.refresh(after_command=True, written=written)
        finally:
            self.protection.background.resume()
        self._unrecorded.update(change.path for change in found)
        effects = attribute(found, self.snapshot, looked_at, self._since)
        self._unrecorded.update(change.path for change in effects.changes)
        record_effects(self._state, self._journal, self.store, effects)
        self.is_in_command = False
        return effects

    def unreported_code(self) -> dict[str, list[str]]:
        """The dependencies that were changed in place, and that the sandbox has not reported.

        That takes an outside program, or a command that races the report. So one thorough look
        for many commands will do.
        """
        since = self._unchecked_since
        self._unchecked_since = 0
        if not since:
            return {}
        self.protection.background.pause()
        try:
            return changed_code(self.snapshot, since)
        finally:
            self.protection.background.resume()

    def close(self) -> None:
        self._end_heartbeat.set()
        if self._prefetch:
            self._prefetch.cancel()
        self.protection.background.cancel()
        if not self.is_in_command and self._staging.exists():
            remove_tree(self._staging)

    def _first_look(self, while_waiting: Callable[[], None]) -> None:
        self._look(while_waiting, self._latest_snapshot(), lists_generated=False)
        self._manifest = save_manifest(self.snapshot, self.store)
        self._unrecorded.clear()
        self.protection.list_and_link_ahead(self._staging / GENERATED_LISTING)

    def _look(
        self,
        while_waiting: Callable[[], None],
        known: Snapshot | None = None,
        lists_generated: bool = True,
    ) -> list[Change]:
        def progress(done: int, total: int) -> None:
            self._count = done, total
            while_waiting()

        self.snapshot.progress = progress
        self._looked_at = time.time_ns()
        self.protection.background.pause()  # until the command starts
        written = Written() if self.looks_quickly else None
        found = self.snapshot.refresh(False, known, written, lists_generated)
        self._unrecorded.update(change.path for change in found)
        return found

    def _bring_up_to_date(self, while_waiting: Callable[[], None]) -> list[Change]:
        if self._prefetch:
            self._prefetch.wait(while_waiting)
            self._prefetch = None
        protection = self.protection
        found = []
        if not self._manifest:
            self._first_look(while_waiting)
        elif not protection.is_listed.is_set():
            found = self._look(while_waiting, lists_generated=False)
        protection.background.pause()
        self._is_listing = self.is_watched and protection.can_go_on_listing()
        if not self._is_listing:
            # An unwatched look counts each file's links, so none may be in the making.
            until = protection.is_listed if self.is_watched else None
            protection.background.finish(while_waiting, until)
            found += self._look(while_waiting)
        if not self.can_watch:  # a confined MCP server has a watch of its own for that
            replaced, gaps = self.protection.make_shared_files_private(while_waiting)
            self._gaps += gaps
            if replaced:
                self._look(while_waiting)
        self._check_room()
        self.store.commit()
        if not self._is_on_record:
            write_atomically(self._state.index, [self._manifest.encode()], 0o600, durable=False)
            self._name_uncovered()
        self._reserve_room()
        return found

    def _while_waiting(self, budget: Budget) -> Callable[[], None]:
        """A function to call during a long wait. It keeps to the time limit, and shows progress."""
        interval = PROGRESS_SECONDS
        next_report = time.monotonic() + interval

        def check() -> None:
            nonlocal interval, next_report
            budget.check_time()
            if time.monotonic() > next_report:
                interval *= 2
                next_report = time.monotonic() + interval
                done, total = self._count
                self._events.notice(f"Keeping copies for undo: {done} of {total} files so far.")

        return check

    def _reserve_room(self) -> None:
        """So that a command which fills the disk can still be put on record."""
        if not (self._staging / RESERVE).exists():
            with contextlib.suppress(OSError):
                self._staging.mkdir(0o700, exist_ok=True)
                with open(self._staging / RESERVE, "wb", opener=open_private) as file:
                    file.write(bytes(_RESERVE_BYTES))

    def _latest_snapshot(self) -> Snapshot | None:
        try:
            return load_manifest(self._state.index.read_text(), self._state.root, self.store)
        except (OSError, StoreError, ValueError):
            return None

    def _name_uncovered(self) -> None:
        names = sorted(
            f"{path} ({entry.data})"
            for path, entry in self.snapshot.entries.items()
            if entry.kind == "uncovered" and entry not in (UNWATCHED, TOO_MANY_FILES)
        )
        if names:
            listed = list_names(names, config.MAX_NAMES_IN_A_NOTICE)
            self._events.notice(f"Undo does not cover what commands do to: {listed}")


class Prefetch:
    """Starts a job in the background, before it is known whether its result will be needed."""

    def __init__(self, job: Callable[[Callable[[], None]], None]) -> None:
        """`job` is given a function to call often, which raises once the job is cancelled."""
        self._job = job
        self._is_cancelled = False
        self._thread = threading.Timer(_POLL_SECONDS, self._work)  # lets the request go out first
        self._thread.daemon = True
        self._thread.start()

    def wait(self, while_waiting: Callable[[], None]) -> None:
        """The job may not have begun, or may have failed. The caller then does it itself."""
        self._thread.cancel()
        while self._thread.is_alive():
            self._thread.join(_POLL_SECONDS)
            while_waiting()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.wait(lambda: None)

    def _work(self) -> None:
        with contextlib.suppress(Exception):  # if it matters, the caller will meet it again
            self._job(self._raise_if_cancelled)

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise RuntimeError("cancelled")
