"""Deletes runs, and the contents that only they needed."""

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from runs.saved.loading import load
from runs.saved.state_folder import StateFolder, is_going
from runs.saved.store import StoreError
from runs.stop import Stop
from undo.git.records import sets_work_aside, unapplied
from workspace.files.removal import remove_tree
from workspace.wording import list_names

# Digests are found by pattern, which also works on a damaged or newer journal.
_DIGEST = re.compile(rb"[0-9a-f]{64}")
_MANIFEST = re.compile(rb'"snapshot": ?"([0-9a-f]{64})"')
_SCRIPT = re.compile(rb'^\{"type": ?"(script|script_end)".*\n', re.MULTILINE)
_DAY_SECONDS = 86_400


def forget(state: StateFolder, journals: list[Path]) -> None:
    with state.locked():
        if going := next(filter(is_going, state.journals()), None):
            raise Stop(f"run {going.stem} is still going. Try again when it has ended.")
        needed: set[bytes] = set()
        manifests: set[bytes] = set()
        latest = state.index.read_bytes() if state.index.exists() else b""
        for path in set(state.journals()) - set(journals):
            data = path.read_bytes()
            named = set(_MANIFEST.findall(data))
            needed.update(set(_DIGEST.findall(data)) - named)
            # A snapshot is needed only to recover from a kill, or to speed up the next run.
            manifests |= named if _ends_in_a_script(data) else named & {latest}
        for manifest in manifests:
            with contextlib.suppress(StoreError):
                needed.update([manifest, *_DIGEST.findall(state.store.read(manifest.decode()))])
        if latest not in manifests:
            state.index.unlink(missing_ok=True)
        for journal in journals:
            journal.unlink()
            remove_tree(state.set_aside(journal.stem))
        state.store.keep_only({digest.decode() for digest in needed})
        if not state.journals():
            remove_tree(state.folder / "cache")
    drop_idle_staging(state)


def only_copies_in(journal: Path) -> str:
    """Names the stashes and branches that no repository has, as forgetting would destroy them."""
    if b'"type":"git"' in journal.read_bytes():  # most runs need not be loaded
        with contextlib.suppress(Stop):  # a damaged run can only be forgotten
            if sets_work_aside(saved := load(journal, history=False)):
                return list_names(unapplied(saved))
    return ""


def prune(state: StateFolder, days: int, notice: Callable[[str], None]) -> list[str]:
    """Forget the runs that were last used longer ago than that, and return their names."""
    now = time.time()
    old = [path for path in state.journals() if now - path.stat().st_mtime > days * _DAY_SECONDS]
    for path in list(old):
        if names := only_copies_in(path):
            notice(f"Kept run {path.stem}, which alone has: {names}. See --apply-git and --forget.")
            old.remove(path)
    forget(state, old)
    with state.locked():
        if not state.journals():
            remove_tree(state.folder)
    # Windows deletes no open file, so there the lock has stayed.
    if os.name == "nt" and [each.name for each in state.folder.glob("*")] == ["lock"]:
        remove_tree(state.folder)
    return [path.stem for path in old]


def drop_idle_staging(state: StateFolder) -> None:
    """Remove what killed runs had kept just in case, unless their recovery will need it."""
    prefix = state.staging("").name
    for staging in state.folder.glob(f"{prefix}*"):
        journal = state.runs / f"{staging.name.removeprefix(prefix)}.jsonl"
        with state.locked():
            if not journal.exists() or not (
                is_going(journal) or _ends_in_a_script(journal.read_bytes())
            ):
                remove_tree(staging)


def _ends_in_a_script(journal: bytes) -> bool:
    return _SCRIPT.findall(journal)[-1:] == [b"script"]
