"""Deletes runs, and the contents that only they needed."""

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from runs.saved.entries import net_changes
from runs.saved.loading import Prompt, load
from runs.saved.state_folder import StateFolder, is_going
from runs.saved.store import StoreError
from runs.stop import Stop
from undo.git.records import holds_commits, unapplied, waiting_steps
from workspace.files.removal import remove_tree
from workspace.repository import repository_root
from workspace.wording import list_names

# Digests are found by pattern, which also works on a damaged or newer journal.
_DIGEST = re.compile(rb"[0-9a-f]{64}")
_MANIFEST = re.compile(rb'"snapshot": ?"([0-9a-f]{64})"')
_INSIDE = re.compile(rb'"inside":\{(?:"(?:[^"\\]|\\.)*"|[^"}])*\}')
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
            for name in _DIGEST.findall(b"".join(_INSIDE.findall(data))):
                with contextlib.suppress(StoreError):
                    needed.update(_DIGEST.findall(state.store.read(name.decode())))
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
        if journals and not any(_ends_in_a_script(p.read_bytes()) for p in state.journals()):
            remove_tree(state.held)
    drop_idle_staging(state)


def only_copies_in(journal: Path, root: Path) -> str:
    """Names the work that git may have taken out of the files, and that this run alone has."""
    data = journal.read_bytes()
    was_killed = (b'"died":' in data or _ends_in_a_script(data)) and bool(repository_root(root))
    if not (was_killed or b'"type":"git' in data):  # most runs need not be loaded
        return ""
    try:
        saved = load(journal, history=False)
    except Stop:  # a damaged run can only be forgotten
        return ""
    names = []
    if holds_commits(step for steps in waiting_steps(saved).values() for step in steps):
        names += unapplied(saved)
    for prompt in saved.prompts:
        if was_killed and prompt.open_script:
            names.append("the files from before a killed command")
        names += [f"your earlier {path}" for path in _files_at_risk(prompt, was_killed)]
    return list_names(list(dict.fromkeys(names)))


def _files_at_risk(prompt: Prompt, was_killed: bool) -> list[str]:
    """Those whose earlier content may have gone into a stash or a commit that no longer exists."""
    is_dropped = prompt.undone and holds_commits(prompt.git)
    is_dropped |= any(step.has_lost_work for step in prompt.git)
    killed = prompt.killed_changes if was_killed else []
    if prompt.undo_has_ended:
        return prompt.left_files if is_dropped or killed else []
    changes = net_changes(prompt.changes if is_dropped else killed)
    return [each.path for each in changes if each.before and not each.is_folder]


def prune(state: StateFolder, days: int, notice: Callable[[str], None]) -> list[str]:
    """Forget the runs that were last used longer ago than that, and return their names."""
    now = time.time()
    old = [path for path in state.journals() if now - path.stat().st_mtime > days * _DAY_SECONDS]
    for path in list(old):
        if names := only_copies_in(path, state.root):
            advice = "See --apply-git, --undo and --forget."
            notice(f"Kept run {path.stem}, which alone has: {names}. {advice}")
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


def is_held_needed(state: StateFolder, own: Path) -> bool:
    """By another run that is going, or by one that was killed. Ask only while `state` is locked."""
    has_staging = any(state.folder.glob(state.staging("*").name))
    return has_staging or any(is_going(path) for path in state.journals() if path != own)


def _ends_in_a_script(journal: bytes) -> bool:
    return _SCRIPT.findall(journal)[-1:] == [b"script"]
