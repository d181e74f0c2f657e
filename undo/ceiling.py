"""Keeps the saved runs of all workspaces, with their copies for undo, under one limit."""

import contextlib
import json
import os
from collections.abc import Callable

import config
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from workspace.files.atomic import write_atomically
from workspace.wording import printable

STATE_WARNING_SHARE = 0.8


class Ceiling:
    def __init__(self, state: StateFolder, warn: Callable[[str], None]) -> None:
        self._state = state
        self._warn = warn
        self._size_less_written: int | None = None
        self._has_warned = False

    def check(self, written: int, wanted: int = 0) -> None:
        """Raise unless `wanted` more bytes fit. `written` is all that this run has stored."""
        most = config.MAX_STATE_BYTES
        near = most * STATE_WARNING_SHARE
        known = self._size_less_written
        if known is not None and known + written + wanted < (most if self._has_warned else near):
            return  # measuring takes time
        sizes = {each.folder: _size_of(each) for each in StateFolder.all_in(self._state.home)}
        sizes[self._state.folder] = _measure(self._state)
        total = sum(sizes.values())
        self._size_less_written = total - written
        if total + wanted < near:
            return
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[: config.MAX_NAMES_IN_A_NOTICE]
        names = ", ".join(
            f"{StateFolder.at(each).root} ({_in_words(sizes[each])})" for each in largest
        )
        text = (
            f"runs take {_in_words(total)} of the {_in_words(most)} allowed in {self._state.home}, "
            f"most of it for {printable(names)}. --prune DAYS and --forget RUN free room, "
            "and MAX_STATE_BYTES in config.py sets the limit."
        )
        if total + wanted > most:
            raise Stop(f"nothing more will be changed, as it could not be undone: saved {text}")
        if not self._has_warned:
            self._has_warned = True
            self._warn(f"Saved {text}")


def _size_of(state: StateFolder) -> int:
    """It is measured again only if a run or a copy has come or gone."""
    file = state.folder / "size"
    times = []
    with contextlib.suppress(OSError, ValueError):
        times = [each.stat().st_mtime_ns for each in (state.runs, state.store.folder)]
        *measured_at, size = json.loads(file.read_bytes())
        if measured_at == times:
            return int(size)
    size = _measure(state)
    with contextlib.suppress(OSError):
        write_atomically(file, [json.dumps([*times, size]).encode()], 0o600, durable=False)
    return size


def _measure(state: StateFolder) -> int:
    folders = (state.runs, state.store.folder, *state.folder.glob(state.staging("*").name))
    size = 0
    for folder, _, names in (row for top in folders for row in os.walk(top)):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{folder}/{name}")
                is_only_here = status.st_nlink == 1 or not name.endswith(".link")
                size += status.st_size if is_only_here else 0
    return size


def _in_words(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
