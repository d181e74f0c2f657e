"""The part of a repository that may pass between a view and the real one, as keys and values.

    refs/heads/main   an object's name; likewise every other ref
    upstream:BRANCH   the remote that it tracks, a space, and the ref there
    HEAD              "ref: refs/heads/main", or a commit's name
    index:PATH        "mode name flags" for each stage of that path, with commas between
    stash:COMMIT      who made it, when, and its message, by that line's name in the store
    operation         the files of an unfinished rebase, merge or bisection, likewise

HEAD, the index and the operation belong to a worktree. A linked one's keys start with its
folder, `worktrees/NAME/`. That start is called its prefix.

A difference whose two sides are equal changes nothing. It tells what the others rest on.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from runs.saved.entries import Difference
from workspace.git_index import SUBMODULE

State = dict[str, str]

OBJECT_NAME = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
# Flags of an entry in the index.
ASSUME_UNCHANGED = 0x8000
EXTENDED = 0x4000  # it has one of the next two
INTENT_TO_ADD = 0x2000_0000
SKIP_WORKTREE = 0x4000_0000

_WORKTREE_KEY = re.compile(r"((?:worktrees/[^/]+/)?)(HEAD|operation|index)(?::(.*))?", re.DOTALL)
_CROSSING_REFS = ("refs/heads/", "refs/tags/", "refs/notes/")
_REF_WORDS = {"heads": "branch", "tags": "tag"}


class Key(NamedTuple):
    kind: str  # HEAD, index, operation, stash, upstream or ref
    prefix: str = ""
    path: str = ""  # in the index

    @property
    def is_of_a_worktree(self) -> bool:
        return self.kind in ("HEAD", "index", "operation")


class Staged(NamedTuple):
    """One stage of a path in the index."""

    mode: int
    name: str
    flags: int

    @property
    def stage(self) -> int:
        return self.flags >> 12 & 3

    def __str__(self) -> str:
        return f"{self.mode:o} {self.name} {self.flags:x}"


def parse_key(key: str) -> Key:
    if found := _WORKTREE_KEY.fullmatch(key):
        return Key(found[2], found[1], found[3] or "")
    kind, _, _ = key.partition(":")  # no ref has a colon in its name
    return Key(kind if kind in ("stash", "upstream") else "ref")


def tracking_branch(key: str) -> str:
    """The ref whose upstream this key holds."""
    return f"refs/heads/{key.removeprefix('upstream:')}"


def stages_in(value: str | None) -> list[Staged]:
    rows = (stage.split() for stage in value.split(",")) if value else ()
    return [Staged(int(mode, 8), name, int(flags, 16)) for mode, name, flags in rows]


def is_submodule(value: str | None) -> bool:
    return f",{SUBMODULE:o} " in f",{value}"


def branch_of(head: str | None) -> str:
    """The ref that a value of HEAD names, or "" if it is detached."""
    return head.removeprefix("ref: ") if head and head.startswith("ref: ") else ""


def commit_at(state: State, head: str) -> str | None:
    value = state.get(head)
    return state.get(branch_of(value)) if branch_of(value) else value


def commits_of(state: State) -> set[str]:
    """The objects that its refs and detached HEADs name."""
    values = {v for key, v in state.items() if key.startswith("refs/") or key.endswith("HEAD")}
    return set(filter(OBJECT_NAME.fullmatch, values))


def prefixes_in(changes: Iterable[Difference]) -> set[str]:
    keys = (parse_key(change.key) for change in changes)
    return {key.prefix for key in keys if key.is_of_a_worktree}


def differences(old: State, new: State, prefixes: Collection[str]) -> list[Difference]:
    """Those that may cross, in the shared refs and in these worktrees.

    With any change to a worktree or its branch come its HEAD, its branch and its operation.
    """
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    keys = dict.fromkeys(key for key in changed if _may_cross(key, prefixes))
    touched = {key.prefix for key in map(parse_key, keys) if key.is_of_a_worktree}
    for prefix in sorted(prefixes):
        head = f"{prefix}HEAD"
        branches = [branch for side in (old, new) if (branch := branch_of(side.get(head)))]
        if prefix in touched or any(branch in keys for branch in branches):
            keys |= dict.fromkeys([head, f"{prefix}operation", *branches])
    return [Difference(key, old.get(key), new.get(key)) for key in keys]


def with_changes(state: State, changes: Iterable[Difference]) -> State:
    result = dict(state)
    for key, before, after in changes:
        if before != after and after:
            result[key] = after
        elif before != after:
            result.pop(key, None)
    return result


def summary(changes: Iterable[Difference]) -> list[str]:
    """Such as "new branch fix", "switch to fix" and "staged changes"."""
    words = []
    is_staged = False
    made = {each.key: each for each in changes if each.before != each.after}
    for key, before, after in made.values():
        kind = parse_key(key).kind
        how = "new " if not before else "" if after else "removal of "
        if kind == "ref":
            _, group, name = key.split("/", 2)
            words.append(f"{how}{_REF_WORDS.get(group, group)} {name}")
        elif kind == "stash":
            words.append(f"{how}stash {key[6:13]}")
        elif kind == "upstream":
            if tracking_branch(key) not in made:
                words.append(f"{how}upstream of {key.removeprefix('upstream:')}")
        elif kind == "HEAD":
            words.append(f"switch to {short_name(after)}")
        elif kind == "operation":
            words.append(f"{'an unfinished' if after else 'the end of a'} merge, rebase or bisect")
        else:
            is_staged = True
    return [*words, "staged changes"] if is_staged else words


def short_name(head: str | None) -> str:
    return branch_of(head).removeprefix("refs/heads/") or (head or "")[:7]


def _may_cross(key: str, prefixes: Collection[str]) -> bool:
    """Other refs stay out. refs/replace/ would show one commit in place of another."""
    parsed = parse_key(key)
    if parsed.kind == "ref":
        return key.startswith(_CROSSING_REFS)
    return not parsed.is_of_a_worktree or parsed.prefix in prefixes
