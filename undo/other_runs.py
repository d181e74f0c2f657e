"""Follows the journals of other runs in this folder, or in one around or inside it."""

import contextlib
import json
import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runs.saved.entries import Change, change_from, folders_above
from runs.saved.loading import Record
from runs.saved.state_folder import StateFolder, is_going
from runs.stop import Stop
from undo.attribution import without
from undo.snapshot import Snapshot
from workspace.file_times import TICK_NS
from workspace.files.stamps import changed_at, stamp_of

_WRITES = ("write", "undo", "redo")  # each is recorded ahead, and done before the next line
_STARTS = tuple(f'{{"type":"{kind}"'.encode() for kind in (*_WRITES, "script", "script_end"))


@dataclass
class _Act:
    """A tool's write, an undo, or a command. The times are in nanoseconds."""

    is_command: bool
    started: float
    changes: list[Change]  # for a command, those that its run could not call its own
    ended: float = math.inf


@dataclass
class _Run:
    state: StateFolder
    written_at: int  # when its journal last was
    is_active: bool  # it has been, since we started
    offset: int = 0
    acts: list[_Act] = field(default_factory=list)


class OtherRuns:
    def __init__(self, state: StateFolder, own: Path) -> None:
        self._state = state
        self._own = own
        self._folders: dict[Path, StateFolder | None] = {}  # None: its workspace is unrelated
        self._runs: dict[Path, _Run] = {}
        self._told: set[Path] = set()
        self._looked_at = 0.0

    def news(self, after_seconds: float) -> list[str]:
        """A notice for each new run. It looks only if the last look is at least that old."""
        if not self._looked_at or time.monotonic() - self._looked_at >= after_seconds:
            self._look()
        new = {p: run for p, run in self._runs.items() if run.is_active and p not in self._told}
        self._told.update(new)
        return [
            f"Another run, {path.stem}, is working in {run.state.root}. Undo leaves its changes "
            "alone, and also those made while commands of both runs overlap."
            for path, run in new.items()
        ]

    def sort_out(
        self, found: list[Change], snapshot: Snapshot, since: int
    ) -> tuple[list[Change], list[Change]]:
        """Of the changes since that time: our own, and those that may be another run's."""
        if not found:
            return [], []
        self._look()
        recent = ((p, r) for p, r in self._runs.items() if r.is_active or r.written_at >= since)
        acts = [act for path, run in recent for act in self._acts(path, run) if act.ended >= since]
        acts.sort(key=lambda act: act.started)
        found = without(found, [c for act in acts if not act.is_command for c in act.changes])
        if not (commands := [act for act in acts if act.is_command]):
            return found, []
        stamps = snapshot.stamps | {"": stamp_of(os.stat(snapshot.root))}
        doubted = {change.path for act in commands for change in act.changes}
        for change in found:
            # A file that is gone, or that moved with its folder, has only a folder's time.
            times = (
                changed_at(stamps[p])
                for p in (change.path, *folders_above(change.path))
                if p in stamps
            )
            when = next((each for each in times if each >= since - TICK_NS), since)
            if any(act.started - TICK_NS <= when <= act.ended for act in commands):
                doubted.add(change.path)
        return [c for c in found if c.path not in doubted], [c for c in found if c.path in doubted]

    def _look(self) -> None:
        root = self._state.root
        for folder in self._state.folder.parent.glob("*"):
            if folder not in self._folders and (other := StateFolder.at(folder)).root.name:
                is_near = other.root.is_relative_to(root) or root.is_relative_to(other.root)
                self._folders[folder] = other if is_near else None
        for state in filter(None, self._folders.values()):
            for path in set(state.runs.glob("*.jsonl")) - {self._own}:
                with contextlib.suppress(OSError):
                    written_at = path.stat().st_mtime_ns
                    run = self._runs.setdefault(
                        path, _Run(state, written_at, bool(self._looked_at))
                    )
                    run.is_active |= run.written_at != written_at
                    run.written_at = written_at
            if not self._looked_at:  # a conversation may be open, and idle
                with contextlib.suppress(OSError, Stop), state.locked():
                    for path in (path for path, run in self._runs.items() if run.state is state):
                        self._runs[path].is_active = is_going(path)
        self._looked_at = time.monotonic()

    def _acts(self, path: Path, run: _Run) -> list[_Act]:
        with contextlib.suppress(OSError, Stop), path.open("rb") as file:
            file.seek(run.offset)
            for line in (line for line in file if line.endswith(b"\n")):
                run.offset += len(line)
                with contextlib.suppress(ValueError, LookupError, TypeError):  # damaged, or newer
                    self._add(run, line)
            with run.state.locked():
                if not is_going(path):  # it was killed, and the file's time tells when
                    for act in run.acts:
                        act.ended = run.written_at if act.ended == math.inf else act.ended
        return run.acts

    def _add(self, run: _Run, line: bytes) -> None:
        now = float(line.rpartition(b":")[2].strip(b"}\n ")) * 1e9  # "time" is the last field
        if run.acts and not run.acts[-1].is_command:
            run.acts[-1].ended = min(run.acts[-1].ended, now)
        record: Record = json.loads(line) if line.startswith(_STARTS) else {"type": ""}
        if record["type"] in _WRITES:
            run.acts.append(_Act(False, now, self._as_ours(run, record["changes"])))
        elif record["type"] == "script":
            run.acts.append(_Act(True, record["started"], []))
        elif record["type"] == "script_end":
            command = [act for act in run.acts if act.is_command][-1]
            command.ended = record.get("died", 0) * 1e9 or now
            command.changes = self._as_ours(run, record.get("shared", []))

    def _as_ours(self, run: _Run, rows: list[list[Any]]) -> list[Change]:
        """Those in our workspace, with paths that are relative to it."""
        root = self._state.root
        places = ((run.state.root / c.path, c) for c in (change_from(*row) for row in rows))
        return [
            c._replace(path=p.relative_to(root).as_posix()) for p, c in places if root in p.parents
        ]
