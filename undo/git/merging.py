"""Works out what recorded steps come to in a repository that may have changed since.

The same rules serve the view, an apply, an undo and a redo. What the person did always wins.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from runs.saved.entries import Difference
from runs.saved.git_steps import UNKNOWN, GitStep, net_differences
from runs.saved.store import Store
from undo.git.state import (
    OBJECT_NAME,
    State,
    branch_of,
    parse_key,
    prefixes_in,
    short_name,
    tracking_branch,
    with_changes,
)

MOVED = "it has been changed since"
_RESCUED = "refs/heads/corral/"


@dataclass
class Merge:
    state: State  # with all that could be made
    made: list[GitStep] = field(default_factory=list)  # each step, less what was left out
    left: dict[Difference, str] = field(default_factory=dict)  # with the reason
    rescued: list[str] = field(default_factory=list)  # the new branches for commits left out
    obstacle: str = ""  # a reason that the person can remove, so that all can be made after all


def merge_steps(state: State, steps: Sequence[GitStep], store: Store, rescues: bool) -> Merge:
    merge = Merge(state)
    for stretch in _stretches(steps):
        changes = net_differences(stretch)
        blocked = _blocked(merge.state, changes, store)
        left = {
            change: blocked[change.key]
            for change in changes
            if change.key in blocked
            and change.after not in (change.before, merge.state.get(change.key))
        }
        merge.state = with_changes(merge.state, (c for c in changes if c.key not in blocked))
        merge.left |= left
        # The model has built on how the earlier stretches came out, so only the last can wait.
        merge.obstacle = next((reason for reason in left.values() if reason != MOVED), "")
        dropped = {
            change.key
            for change in changes
            if change.key in blocked and change.before != change.after
        }
        for step in stretch:
            kept = [change for change in step.differences if change.key not in dropped]
            merge.made.append(GitStep(step.prompt, step.folder, kept))
        for change in left if rescues else ():
            _rescue(merge, change, stretch)
    return merge


def rescue_branch(change: Difference) -> Difference | None:
    """A new branch for a commit that cannot get the name that was meant for it."""
    key, _, after = change
    is_branch = key.startswith("refs/heads/") or parse_key(key).kind == "HEAD"
    if is_branch and after and OBJECT_NAME.fullmatch(after):
        return Difference(f"{_RESCUED}{key.rpartition('/')[2]}-{after[:7]}", None, after)
    return None


def _rescue(merge: Merge, change: Difference, stretch: list[GitStep]) -> None:
    if branch := rescue_branch(change):
        step = next(s for s in reversed(stretch) if any(c.key == change.key for c in s.differences))
        if branch.key not in merge.state:
            merge.state = with_changes(merge.state, [branch])
        merge.made.append(GitStep(step.prompt, step.folder, [branch]))
        merge.rescued.append(branch.key)


def _stretches(steps: Sequence[GitStep]) -> Iterator[list[GitStep]]:
    """Runs of steps between which nobody else changed what they touch."""
    stretch: list[GitStep] = []
    reached: dict[str, str | None] = {}
    for step in steps:
        if stretch and any(
            reached.get(key, None if key.startswith(_RESCUED) else before) != before
            for key, before, _ in step.differences
            if before != UNKNOWN
        ):
            yield stretch
            stretch = []
            reached = {}
        stretch.append(step)
        reached |= {key: after for key, _, after in step.differences if after != UNKNOWN}
    if stretch:
        yield stretch


def _blocked(state: State, changes: list[Difference], store: Store) -> dict[str, str]:
    """The keys that must stay as they are, each with the reason."""
    by_key = {change.key: change for change in changes}
    blocked = {
        key: MOVED
        for key, before, after in changes
        if state.get(key) not in (before, after) and before != UNKNOWN
    }
    users = list(_branches_in_use(state, store))
    moving = {key for key, before, after in changes if after not in (before, state.get(key))}
    for branch, user in users:
        # Only the worktree that uses a branch may move it, as its index and files go along.
        expected = by_key.get(user)
        is_its_own = expected and user not in blocked
        if is_its_own and expected and parse_key(user).kind == "operation":
            is_its_own = expected.before != expected.after
        elif is_its_own and expected:  # if it is there already, it was the person who switched
            is_its_own = expected.before in (state.get(user), UNKNOWN)
        if branch in moving and not is_its_own:
            blocked.setdefault(branch, _in_use(branch, user))
    for prefix in prefixes_in(changes):
        if reason := _why_worktree_stays(state, prefix, by_key, blocked, users):
            # A worktree's HEAD, index and current branch only make sense together.
            for key in by_key:
                parsed = parse_key(key)
                if parsed.is_of_a_worktree and parsed.prefix == prefix:
                    blocked[key] = reason
            for branch, user in users:
                if parse_key(user).prefix == prefix:
                    blocked.setdefault(branch, reason)
    for key in by_key:
        if parse_key(key).kind == "upstream" and tracking_branch(key) in blocked:
            blocked[key] = blocked[tracking_branch(key)]
    return blocked


def _why_worktree_stays(
    state: State,
    prefix: str,
    changes: dict[str, Difference],
    blocked: dict[str, str],
    users: list[tuple[str, str]],
) -> str:
    head = changes.get(f"{prefix}HEAD")
    if head is None:
        return ""
    now = state.get(head.key)
    if now is None:
        return MOVED  # the worktree is gone
    is_switch = head.before != head.after
    for branch in dict.fromkeys(map(branch_of, (head.before, head.after))):
        change = changes.get(branch)
        if change and branch in blocked and (is_switch or change.before != change.after):
            return blocked[branch]
    if head.key in blocked:
        if not branch_of(now) and not branch_of(head.before):
            return MOVED
        return f"you are on {short_name(now)} now. Switch back to {short_name(head.before)} first"
    if f"{prefix}operation" in blocked:
        is_over = f"{prefix}operation" not in state
        return MOVED if is_over else "a merge, rebase or bisection is under way. End it first"
    for branch, user in users:
        if is_switch and branch == branch_of(head.after) and parse_key(user).prefix != prefix:
            return _in_use(branch, user)
    return ""


def _branches_in_use(state: State, store: Store) -> Iterator[tuple[str, str]]:
    """Each with the key of the HEAD or the operation that uses it."""
    for key in (key for key in state if key.endswith(("HEAD", "operation"))):
        kind = parse_key(key).kind
        if kind == "HEAD" and branch_of(state[key]):
            yield branch_of(state[key]), key
        elif kind == "operation":
            for name, latin in json.loads(store.read(state[key])).items():
                words = latin.encode("latin-1").decode(errors="surrogateescape").split()
                if name.endswith(("/head-name", "/update-refs")):
                    yield from ((word, key) for word in words if word.startswith("refs/"))
                elif name.endswith("BISECT_START"):
                    yield from ((f"refs/heads/{word}", key) for word in words)


def _in_use(branch: str, user: str) -> str:
    kind, prefix, _ = parse_key(user)
    name = branch.removeprefix("refs/heads/")
    where = f"the worktree {prefix.split('/')[1]}" if prefix else "your main worktree"
    if kind == "HEAD":
        return f"{name} is checked out in {where}. Switch to another branch there first"
    return f"{name} is being rebased or bisected in {where}. End that first"
