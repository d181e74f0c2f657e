"""Checks what a command did in a view, and packs the objects that it needs.

That happens in the clean repository, which has our own settings and borrows the user's objects.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from runs.saved.entries import Difference
from runs.saved.git_steps import Objects
from runs.saved.store import Store
from undo.git.runner import Git, GitError
from undo.git.state import (
    OBJECT_NAME,
    SKIP_WORKTREE,
    Staged,
    State,
    commit_at,
    commits_of,
    is_submodule,
    parse_key,
    prefixes_in,
    stages_in,
    tracking_branch,
)
from workspace.git_index import SUBMODULE

_REF = re.compile(r"refs(/(?!\.)[^\0- \x7f~^:?*\[\\/]+(?<!\.lock))+(?<!\.)")
_BAD_PATH = re.compile(r"(?i)(^|[/\\])(\.git[. ]*|git~1|\.\.?)([/\\:]|$)|^/|//|^$")
_MODES = (0o100644, 0o100755, 0o120000, SUBMODULE)
_FLAGS = 0x6000F000  # those that git knows
_ADDED_SUBMODULE = re.compile(r"(?:^|\0):+(?:\d{6} )+160000 (?:[0-9a-f]+ )+[AT]+\0([^\0]+)")
_CHANGED_FILE = re.compile(r":\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0")
_BLOCK_BYTES = 2**20


class Refused(Exception):
    """The view holds something that must not reach the user's repository."""


class Vetted(NamedTuple):
    objects: Objects  # those that the changes need
    old_objects: Objects  # those that the changes leave behind, and an undo needs
    has_new_commits: bool


def vet(
    changes: list[Difference], old: State, new: State, clean: Git, view: Path, store: Store
) -> Vetted:
    for change in changes:
        if change.after and change.after != change.before and not _is_valid(change, store):
            raise Refused(f"{change.key} is not valid")
    made = [change for change in changes if change.before != change.after]
    wanted = [name for key, _, after in made for name in objects_of(key, after)]
    operations = [c.after for c in made if c.after and parse_key(c.key).kind == "operation"]
    optional = [name for each in operations for name in OBJECT_NAME.findall(str(store.read(each)))]
    known = _stops(old)
    heads = [f"{prefix}HEAD" for prefix in prefixes_in(changes)]
    commits = {commit_at(side, head) for side in (old, new) for head in heads}
    known_trees = [f"^{commit}^{{tree}}" for commit in commits if f"^{commit}" in known]
    # Only here are the view's own objects within reach. index-pack then works out each object's
    # name itself, so that none can pass for another.
    in_view = {
        "GIT_OBJECT_DIRECTORY": str(view / "objects"),
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(clean.folder.path / "objects"),
    }
    try:
        objects = {}
        if pack := _pack(clean, [*wanted, *optional, *known, *known_trees], in_view):
            name = clean.run("index-pack", "--stdin", "--fsck-objects", given=_blocks(pack))
            objects[_place_of(name.split()[-1].decode())] = store.add_file(str(pack), True)
        require_objects(clean, made, known)
        log = [
            "log",
            "--stdin",
            "--raw",
            "-c",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--format=%H%x00",
        ]
        tips = [name for name in wanted if not name.endswith("^{blob}")]
        added = clean.text(*log, lines=[*tips, *known]) if tips else ""
        _refuse_new_submodules(clean, added, made, old, new)
        old_objects = {}
        behind = [name for key, before, _ in made for name in objects_of(key, before)]
        if behind and (pack := _pack(clean, [*behind, *_stops(new)], {})):
            digest = store.add_file(str(pack), True)
            old_objects[_place_of(digest)] = digest
    except GitError as error:
        raise Refused(f"its objects are damaged or missing ({error.strerror})") from None
    return Vetted(objects, old_objects, has_new_commits=bool(added))


def require_objects(git: Git, changes: list[Difference], known: Iterable[str]) -> None:
    """Raises unless all that the changes lead to is there, down to the `known` commits."""
    wanted = []
    for key, _, after in changes:
        is_staged = parse_key(key).kind == "index"
        # A partial clone lacks the files that are not checked out.
        if not (is_staged and any(each.flags & SKIP_WORKTREE for each in stages_in(after))):
            wanted += objects_of(key, after)
    if wanted:
        words = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"]
        git.text(*words, lines=[*wanted, *known])


def already_staged(
    clean: Git, changes: list[Difference], old: State, new: State
) -> list[Difference]:
    """The entries of the index that a commit took over unchanged, as differences to rest on."""
    changed = {change.key for change in changes}
    found = []
    for prefix in prefixes_in(changes):
        before, after = (commit_at(side, f"{prefix}HEAD") for side in (old, new))
        if before and after and before != after:
            for path, value in changed_entries(clean, before, after).items():
                key = f"{prefix}index:{path}"
                if key not in changed and new.get(key) == value:
                    found.append(Difference(key, value, value))
    return found


def changed_entries(git: Git, old: str, new: str) -> dict[str, str | None]:
    """Each path that differs between two commits, with the value that `new` gives it."""
    listing = git.text("diff-tree", "-r", "-z", "--no-renames", old, new)
    return {
        path: str(Staged(int(mode, 8), name, 0)) if int(mode) else None
        for mode, name, path in _CHANGED_FILE.findall(listing)
    }


def objects_of(key: str, value: str | None) -> list[str]:
    """The objects that a value names, with the type that each must have."""
    kind = parse_key(key).kind
    if not value or kind in ("operation", "upstream") or value.startswith("ref: "):
        return []
    if kind == "index":
        return [f"{each.name}^{{blob}}" for each in stages_in(value) if each.mode != SUBMODULE]
    name = key.removeprefix("stash:") if kind == "stash" else value
    return [name] if key.startswith("refs/tags/") else [f"{name}^{{commit}}"]


def _pack(clean: Git, revisions: list[str], variables: dict[str, str]) -> Path | None:
    """Also what the repository has by chance, such as a staged file: `git gc` may take that."""
    words = ["rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin"]
    names = clean.run(*words, given="\n".join([*revisions, ""]).encode(), variables=variables)
    if not names:
        return None
    return clean.save("pack-objects", "-q", "--stdout", given=names, variables=variables)


def _refuse_new_submodules(
    clean: Git, log: str, changes: list[Difference], old: State, new: State
) -> None:
    """Git runs inside a submodule's folder, with settings there that a command can write."""
    added = _ADDED_SUBMODULE.findall(log.replace("\0\n", "\0"))
    for change in changes:
        kind, prefix, path = parse_key(change.key)
        if kind == "index" and is_submodule(change.after) and not is_submodule(change.before):
            place = f"{commit_at(new, f'{prefix}HEAD')}:{path}"
            if not clean.run("rev-parse", "-q", "--verify", place, may_fail=True):
                added.append(path)
    if added:
        known = {parse_key(key).path for key, value in old.items() if is_submodule(value)}
        if planted := set(added) - known:
            raise Refused(f"it adds the submodule {min(planted)}, which only the user may do")


def _is_valid(change: Difference, store: Store) -> bool:
    key = parse_key(change.key)
    value = change.after or ""
    if key.kind == "index":
        entries = stages_in(value)
        stages = "".join(str(each.stage) for each in entries)
        is_usual = all(each.mode in _MODES and not each.flags & ~_FLAGS for each in entries)
        has_stages = bool(re.fullmatch("0|1?2?3?", stages))
        return is_usual and has_stages and not _BAD_PATH.search(key.path)
    if key.kind == "stash":
        is_a_line = re.fullmatch(rb"[^\t]* <.*> \d+ [+-]\d+(\t.*)?", store.read(value))
        return bool(is_a_line and OBJECT_NAME.fullmatch(change.key.removeprefix("stash:")))
    if key.kind == "upstream":
        return _is_ref_name(tracking_branch(change.key)) and _is_ref_name(value.partition(" ")[2])
    if key.kind == "HEAD" and value.startswith("ref: refs/heads/"):
        return _is_ref_name(value.removeprefix("ref: "))
    is_named_well = key.kind != "ref" or _is_ref_name(change.key)
    return is_named_well and bool(OBJECT_NAME.fullmatch(value))


def _is_ref_name(name: str) -> bool:
    return bool(_REF.fullmatch(name)) and ".." not in name and "@{" not in name


def _stops(state: State) -> set[str]:
    """Lines that tell rev-list to stop at the state's refs."""
    return {f"^{commit}" for commit in commits_of(state)}


def _place_of(name: str) -> str:
    return f"objects/pack/pack-{name}.pack"


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
