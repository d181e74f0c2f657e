"""Reads the state of a git folder. Git lists the refs, in whatever format it keeps them."""

import json
import os
import re
from collections.abc import Collection

from runs.saved.store import Store
from undo.git.folder import GitFolder
from undo.git.runner import Git
from undo.git.state import EXTENDED, SKIP_WORKTREE, Staged, State
from workspace.git_index import SPARSE_FOLDER, hash_name_in, read_index

_OWN_REFS = "refs/(?:bisect|rewritten)/"
_UNFINISHED = "rebase-(merge|apply)/.*|sequencer/.*|(MERGE|CHERRY_PICK|REVERT)_HEAD|BISECT_START"
_OPERATION = f"{_UNFINISHED}|(MERGE|BISECT)_[A-Z_]+|REBASE_HEAD|AUTO_MERGE|{_OWN_REFS}.*"
_OPERATION_FOLDERS = f"rebase-(merge|apply)/.*|sequencer/.*|refs/|{_OWN_REFS}.*"
# With reftable, these parts of an operation are refs, and not files.
_OPERATION_REFS = (
    "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "AUTO_MERGE", "MERGE_AUTOSTASH",
    "BISECT_HEAD", "BISECT_EXPECTED_REV", "refs/bisect/", "refs/rewritten/",
)  # fmt: skip
_REF_FORMAT = "--format=%(refname) %(objectname) %(symref)"
_STASH_ROW = re.compile(rb"(?m)^(\w+) (.*>) \S*@\{(\d+ [+-]\d+)\}(\t.*)$")
_MAX_REFS_BY_NAME = 100  # more would not fit on a command line everywhere


def read_state(
    git: Git, store: Store, indexes: Collection[str], refs: Collection[str] | None = None
) -> State:
    """Every worktree's HEAD and operation, but only the indexes with these prefixes.

    With `refs`, the other refs may be left out, so that their number costs nothing.
    """
    folder = git.folder
    state: State = {}
    for prefix in ["", *(f"worktrees/{name}/" for name in folder.listing("worktrees/"))]:
        if head := _head(git, prefix):
            state[f"{prefix}HEAD"] = head
            texts = operation_texts(git, prefix)
            if any(re.fullmatch(_UNFINISHED, name.removeprefix(prefix)) for name in texts):
                state[f"{prefix}operation"] = store.add(json.dumps(texts).encode(), durable=True)
            if prefix in indexes:
                state |= _index(git, prefix)
    state |= _upstreams(git)
    stash = stash_entries(git)
    is_few = refs is not None and len(refs) <= _MAX_REFS_BY_NAME
    # This comes last, so that the caller finds git's complaints about broken refs.
    state |= _refs(git, ["refs/stash", *(refs or ())] if is_few else [])
    state.pop("refs/stash", None)
    for commit, line in stash:
        state[f"stash:{commit}"] = store.add(line, durable=True)
    return state


def stash_entries(git: Git) -> list[tuple[str, bytes]]:
    """Each commit, and its line as in a reflog. The oldest comes first."""
    layout = "--format=%H %gn <%ge> %gd%x09%gs"
    listing = git.run("log", "-g", "--date=raw", layout, "refs/stash", "--", may_fail=True)
    rows = reversed(_STASH_ROW.findall(listing))
    return [(commit.decode(), b"%b %b%b" % tuple(rest)) for commit, *rest in rows]


def operation_texts(git: Git, prefix: str) -> dict[str, str]:
    """The files of a worktree's merge, rebase or bisection, or what is left of them."""
    folder = git.folder
    start = re.escape(prefix)
    files = folder.walk(prefix, re.compile(f"{start}({_OPERATION_FOLDERS})"))
    texts = {
        name: folder.read(name).decode("latin-1")
        for name, _ in files
        if re.fullmatch(f"{start}({_OPERATION})", name)
    }
    if uses_reftable(folder):
        words = ["for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname)"]
        for row in git.text(*words, *_OPERATION_REFS, prefix=prefix).splitlines():
            name, value = row.split()
            texts[prefix + name] = f"{value}\n"
    return dict(sorted(texts.items()))


def is_operation_ref(folder: GitFolder, name: str) -> bool:
    return uses_reftable(folder) and name.startswith(_OPERATION_REFS)


def uses_reftable(folder: GitFolder) -> bool:
    return os.path.isdir(folder.path / "reftable")


def _head(git: Git, prefix: str) -> str:
    head = os.fsdecode(git.folder.read(f"{prefix}HEAD")).strip()
    if not (head and uses_reftable(git.folder)):
        return head
    if branch := git.run("symbolic-ref", "-q", "HEAD", prefix=prefix, may_fail=True).strip():
        return f"ref: {os.fsdecode(branch)}"
    return git.text("rev-parse", "HEAD", prefix=prefix).strip()


def _upstreams(git: Git) -> State:
    words = ["config", "--local", "--get-regexp", r"^branch\..*\.(remote|merge)$"]
    rows = os.fsdecode(git.run(*words, may_fail=True)).splitlines()
    settings = {key: value for key, _, value in (row.partition(" ") for row in rows)}
    found = {}
    for key, remote in settings.items():
        branch, _, name = key.removeprefix("branch.").rpartition(".")
        is_a_name = name == "remote" and ":" not in remote  # a URL may hold a password
        if is_a_name and (ref := settings.get(f"branch.{branch}.merge")):
            found[f"upstream:{branch}"] = f"{remote} {ref}"
    return found


def _refs(git: Git, names: list[str]) -> State:
    refs = {}
    for row in git.text("for-each-ref", _REF_FORMAT, *names).split("\n")[:-1]:
        name, value, target = row.split(" ")
        if not name.startswith(("refs/bisect/", "refs/rewritten/")):
            refs[name] = f"ref: {target}" if target else value
    return refs


def _index(git: Git, prefix: str) -> State:
    folder = git.folder
    if "index" not in folder.listing(prefix):
        return {}
    state: State = {}
    sparse_folders = []
    hash_name = hash_name_in(folder.read("config"))
    for entry in read_index(lambda name: folder.read(prefix + name), hash_name):
        path = os.fsdecode(entry.path)
        key = f"{prefix}index:{path}"
        value = f"{entry.mode:o} {entry.name.hex()} {entry.flags:x}"
        if entry.mode == SPARSE_FOLDER:
            sparse_folders.append(path)
        else:
            state[key] = f"{state[key]},{value}" if key in state else value
    if sparse_folders:  # git folds and unfolds them as it likes, so they count as their files
        starts = tuple(sparse_folders)
        for row in git.text("ls-files", "--stage", "-z", prefix=prefix).split("\0")[:-1]:
            fields, _, path = row.partition("\t")
            if path.startswith(starts):
                mode, name, _ = fields.split()
                staged = Staged(int(mode, 8), name, SKIP_WORKTREE | EXTENDED)
                state[f"{prefix}index:{path}"] = str(staged)
    return state
