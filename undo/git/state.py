"""The part of a repository that may pass between a view and the real one, as keys and values.

    refs/heads/main   an object's name; likewise every other ref
    HEAD              "ref: refs/heads/main", or a commit's name
    index:PATH        "mode name flags" for each stage of that path, with commas between
    stash:COMMIT      the rest of its line in the stash's log, by its name in the store
    operation         the files of an unfinished rebase, merge or bisection, likewise

HEAD, the index and the operation belong to a worktree. A linked one's keys start with its
folder, `worktrees/NAME/`. That start is called its prefix.
"""

import functools
import json
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from runs.saved.entries import Difference
from runs.saved.store import Store
from undo.git.folder import Files
from workspace.git_index import SUBMODULE, IndexEntry, read_index

State = dict[str, str]

OBJECT_NAME = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
_OWN_REFS = "refs/(?:bisect|rewritten)/"
_UNFINISHED = "rebase-(merge|apply)/.*|sequencer/.*|(MERGE|CHERRY_PICK|REVERT)_HEAD|BISECT_START"
_OPERATION = f"{_UNFINISHED}|(MERGE|BISECT)_[A-Z_]+|REBASE_HEAD|AUTO_MERGE|{_OWN_REFS}.*"
_WORKTREE_KEY = re.compile(r"((?:worktrees/[^/]+/)?)(HEAD|operation|index)(?::(.*))?", re.DOTALL)
_CROSSING_REFS = ("refs/heads/", "refs/tags/", "refs/notes/")


class Key(NamedTuple):
    kind: str  # HEAD, index, operation, stash or ref
    prefix: str = ""
    path: str = ""  # in the index


def parse_key(key: str) -> Key:
    if found := _WORKTREE_KEY.fullmatch(key):
        return Key(found[2], found[1], found[3] or "")
    return Key("stash" if key.startswith("stash:") else "ref")


def may_cross(key: str) -> bool:
    """Other refs stay out. refs/replace/ would show one commit in place of another."""
    return not key.startswith("refs/") or key.startswith(_CROSSING_REFS)


def state_of(files: Files, prefixes: Iterable[str], store: Store) -> State:
    state = refs_of(files)
    for line in files.get("logs/refs/stash", b"").splitlines() if "refs/stash" in state else ():
        _, commit, rest = line.split(b" ", 2)
        state[f"stash:{commit.decode()}"] = store.add(rest, durable=True)
    state.pop("refs/stash", None)
    for prefix in (prefix for prefix in prefixes if f"{prefix}HEAD" in files):
        state[f"{prefix}HEAD"] = _text(files[f"{prefix}HEAD"])
        names = operation_files(files, prefix)
        if any(re.fullmatch(_UNFINISHED, name.removeprefix(prefix)) for name in names):
            texts = {name: files[name].decode("latin-1") for name in sorted(names)}
            state[f"{prefix}operation"] = store.add(json.dumps(texts).encode(), durable=True)
        state |= _index_state(prefix, _index_files(files, prefix), hash_name_of(files))
    return state


def refs_of(files: Files) -> State:
    packed = re.findall(r"(?m)^([0-9a-f]+) (refs/.*)$", _text(files.get("packed-refs", b"")))
    refs = {name: value for value, name in packed}
    refs |= {name: _text(data) for name, data in files.items() if name.startswith("refs/")}
    return {name: value for name, value in refs.items() if not re.match(_OWN_REFS, name)}


def operation_files(files: Files, prefix: str) -> list[str]:
    return list(filter(re.compile(f"{re.escape(prefix)}({_OPERATION})").fullmatch, files))


def index_entries(files: Files, prefix: str) -> list[IndexEntry]:
    found = dict(_index_files(files, prefix))
    return read_index(found.__getitem__, hash_name_of(files)) if "index" in found else []


def hash_name_of(files: Files) -> str:
    is_new = re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", files.get("config", b""))
    return "sha256" if is_new else "sha1"


def is_submodule(value: str | None) -> bool:
    return f",{SUBMODULE:o} " in f",{value}"


def commit_at(state: State, head: str) -> str | None:
    value = state.get(head, "")
    return state.get(value.removeprefix("ref: ")) if value.startswith("ref: ") else value or None


def differences(old: State, new: State) -> list[Difference]:
    """With any change in a worktree come its HEAD and its operation, on which the change rests."""
    keys = [key for key in old | new if old.get(key) != new.get(key) and may_cross(key)]
    prefixes = {key.prefix for key in map(parse_key, keys) if key.kind not in ("ref", "stash")}
    keys += [prefix + name for prefix in sorted(prefixes) for name in ("HEAD", "operation")]
    return [Difference(key, old.get(key), new.get(key)) for key in dict.fromkeys(keys)]


def reversed_differences(changes: Iterable[Difference]) -> list[Difference]:
    return [Difference(key, after, before) for key, before, after in changes]


def merged(state: State, changes: list[Difference]) -> tuple[State, list[Difference]]:
    """The state with the changes made, and those left out because the user got there first."""
    blocked = {key for key, *sides in changes if state.get(key) not in sides}
    for key, _, after in changes:
        if parse_key(key).kind == "HEAD":
            prefix = parse_key(key).prefix
            now = state.get(key, "").removeprefix("ref: ")
            if blocked & {key, f"{prefix}operation", now, (after or "").removeprefix("ref: ")}:
                # A worktree's HEAD, index and current branch only make sense together.
                keys = ((each.key, parse_key(each.key)) for each in changes)
                blocked |= {
                    k for k, p in keys if p.prefix == prefix and p.kind not in ("ref", "stash")
                }
                blocked.add(now)
    result = state | {key: after or "" for key, _, after in changes if key not in blocked}
    left = [c for c in changes if c.key in blocked and c.after not in (c.before, state.get(c.key))]
    return {key: value for key, value in result.items() if value}, left


def rescue_branches(left: list[Difference]) -> State:
    """A new branch for each commit that could not get the name that was meant for it."""
    return {
        f"refs/heads/corral/{key.rpartition('/')[2]}-{after[:7]}": after
        for key, _, after in left
        if key.startswith("refs/heads/") or parse_key(key).kind == "HEAD"
        if after and OBJECT_NAME.fullmatch(after)
    }


def summary(changes: Iterable[Difference]) -> list[str]:
    """Such as "new branch fix", "switch to fix" and "the index"."""
    words = []
    for key, before, after in (each for each in changes if each.before != each.after):
        kind = parse_key(key).kind
        how = "new " if not before else "" if after else "removal of "
        if kind == "ref":
            _, group, name = key.split("/", 2)
            words.append(f"{how}{ {'heads': 'branch', 'tags': 'tag'}.get(group, group) } {name}")
        elif kind == "stash":
            words.append(f"{how}stash {key[6:13]}")
        elif kind == "HEAD":
            _, is_branch, name = (after or "").partition("refs/heads/")
            words.append(f"switch to {name if is_branch else (after or '')[:7]}")
        elif kind == "operation":
            words.append(f"{'an unfinished' if after else 'the end of a'} merge, rebase or bisect")
    is_staged = any(parse_key(each.key).kind == "index" for each in changes)
    return words + ["the index"] * is_staged


def _index_files(files: Files, prefix: str) -> tuple[tuple[str, bytes], ...]:
    wanted = re.compile(rf"{re.escape(prefix)}(index|sharedindex\.\w+)")
    return tuple(
        (name.removeprefix(prefix), files[name]) for name in filter(wanted.fullmatch, files)
    )


@functools.lru_cache(maxsize=4)  # most commands leave the index as it was
def _index_state(prefix: str, found: tuple[tuple[str, bytes], ...], hash_name: str) -> State:
    state: State = {}
    for entry in read_index(dict(found).__getitem__, hash_name) if "index" in dict(found) else ():
        key = f"{prefix}index:{os.fsdecode(entry.path)}"
        value = f"{entry.mode:o} {entry.name.hex()} {entry.flags:x}"
        state[key] = f"{state[key]},{value}" if key in state else value
    return state


def _text(data: bytes) -> str:
    return os.fsdecode(data).strip()
