"""Has git make changes in a git folder: all of them, or none. Every stage leaves it sound."""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator

from runs.saved.entries import Difference
from runs.saved.git_steps import Objects, reversed_differences
from runs.saved.store import Store, StoreError
from undo.git.reading import is_operation_ref, operation_texts, stash_entries
from undo.git.runner import GIT_LOCK_SECONDS, Git, GitError
from undo.git.state import (
    ASSUME_UNCHANGED,
    INTENT_TO_ADD,
    SKIP_WORKTREE,
    Staged,
    branch_of,
    parse_key,
    short_name,
    stages_in,
)
from workspace.files.atomic import write_atomically
from workspace.files.removal import remove_tree
from workspace.git_index import hash_name_in

_MARKS = {SKIP_WORKTREE: "--skip-worktree", ASSUME_UNCHANGED: "--assume-unchanged"}
_STASH_LINE = re.compile(r"(.*) <(.*)> (\d+ [+-]\d+)\t?(.*)")

Stage = list[Difference]  # changes of one kind, which git makes together


def add_objects(git: Git, objects: Objects, store: Store) -> None:
    for name, digest in objects.items():
        place = git.folder.path / name
        if name.startswith("lfs/") and not os.path.lexists(place):
            git.folder.make_folder(name.rpartition("/")[0])
            write_atomically(place, store.blocks(digest), 0o644)
        elif name.endswith(".pack") and not place.with_suffix(".idx").exists():
            git.run("index-pack", "--stdin", given=store.blocks(digest))


def write_changes(
    git: Git,
    changes: list[Difference],
    store: Store,
    reason: str,  # for the reflogs
    before_stage: Callable[[Stage], None] = lambda stage: None,
) -> None:
    """If git refuses one stage, the earlier ones are taken back."""
    done: list[Stage] = []
    try:
        for stage in _stages([change for change in changes if change.before != change.after]):
            before_stage(stage)
            _write(git, stage, store, reason)
            done.append(stage)
    except (OSError, StoreError):
        for stage in reversed(done):
            with contextlib.suppress(OSError, StoreError):
                before_stage(stage)
                _write(git, reversed_differences(stage), store, f"{reason}, taken back")
        raise


def _stages(changes: list[Difference]) -> Iterator[Stage]:
    """The index comes first, as its lock is the one that is often held."""
    by_kind: dict[tuple[str, str], Stage] = {}
    for change in changes:
        key = parse_key(change.key)
        by_kind.setdefault((key.kind, key.prefix), []).append(change)
    refs = by_kind.get(("ref", ""), [])
    # A ref is deleted last, as HEAD may name it. But `a` must be gone before `a/b` is made.
    made = {change.key for change in refs if not change.before}
    above_made = {folder for name in made for folder in _folders_of(name)}
    in_the_way: Stage = []
    deleted: Stage = []
    for change in (each for each in refs if not each.after):
        is_in_the_way = change.key in above_made or not made.isdisjoint(_folders_of(change.key))
        (in_the_way if is_in_the_way else deleted).append(change)

    def of_kind(wanted: str) -> list[Stage]:
        return [stage for (kind, _), stage in by_kind.items() if kind == wanted]

    stages = [*of_kind("index"), in_the_way, [change for change in refs if change.after]]
    stages += [*of_kind("HEAD"), *of_kind("stash"), *of_kind("operation"), *of_kind("upstream")]
    stages.append(deleted)
    return filter(None, stages)


def _folders_of(ref: str) -> list[str]:
    return [ref[: slash.start()] for slash in re.finditer("/", ref)]


def _write(git: Git, stage: Stage, store: Store, reason: str) -> None:
    kind, prefix, _ = parse_key(stage[0].key)
    if kind == "index":
        _write_index(git, prefix, {parse_key(key).path: after for key, _, after in stage})
    elif kind == "ref":
        _write_refs(git, stage, reason)
    elif kind == "HEAD":
        _write_head(git, prefix, stage[0])
    elif kind == "upstream":
        for change in stage:
            _write_upstream(git, change)
    elif kind == "stash":
        _write_stash(git, stage, store)
    else:
        after = stage[0].after
        _write_operation(git, prefix, json.loads(store.read(after)) if after else {})


def _write_refs(git: Git, changes: Stage, reason: str) -> None:
    """One transaction, which fails if a ref has been moved since it was read."""
    lines = []
    for name, before, after in changes:
        expected = "" if branch_of(before) else f" {before}"
        if not after:
            lines.append(f"delete {name}{expected}")
        elif not branch_of(after):
            lines.append(f"update {name} {after}{expected}" if before else f"create {name} {after}")
    # Without the last line, git would commit as much as it had read when Corral was killed.
    git.text("update-ref", "--no-deref", "-m", reason, "--stdin", lines=["start", *lines, "commit"])
    for name, _, after in changes:
        if branch_of(after):
            git.run("symbolic-ref", name, branch_of(after))


def _write_head(git: Git, prefix: str, change: Difference) -> None:
    _, before, after = change
    old, new = (short_name(side) if branch_of(side) else side for side in (before, after))
    message = f"checkout: moving from {old} to {new}"  # `git switch -` looks for these words
    if branch_of(after):
        git.run("symbolic-ref", "-m", message, "HEAD", branch_of(after), prefix=prefix)
    elif after:
        git.run("update-ref", "--no-deref", "-m", message, "HEAD", after, prefix=prefix)


def _write_upstream(git: Git, change: Difference) -> None:
    section = f"branch.{change.key.removeprefix('upstream:')}"
    remote, _, ref = (change.after or "").rpartition(" ")
    for key, value in ((f"{section}.remote", remote), (f"{section}.merge", ref)):
        if change.after:
            git.run("config", "--local", "--replace-all", "--", key, value)
        else:
            git.run("config", "--local", "--unset-all", key)


def _write_index(git: Git, prefix: str, values: dict[str, str | None]) -> None:
    """Only paths, modes, object names and flags are taken over, and never a command's own bytes."""
    folder = git.folder
    deadline = time.monotonic() + GIT_LOCK_SECONDS
    while os.path.lexists(folder.path / prefix / "index.lock") and time.monotonic() < deadline:
        time.sleep(0.02)
    stamp = folder.listing(prefix).get("index")
    nothing = "0" * (64 if hash_name_in(folder.read("config")) == "sha256" else 40)
    entries = [(path, each) for path, value in values.items() for each in stages_in(value)]
    rows = [f"0 {nothing}\t{path}" for path in values]
    rows += [
        f"{each.mode:o} {each.name} {each.stage}\t{path}"
        for path, each in entries
        if not each.flags & INTENT_TO_ADD
    ]
    git.run("update-index", "-z", "--index-info", given=_joined(rows), prefix=prefix)
    if intended := [(path, each) for path, each in entries if each.flags & INTENT_TO_ADD]:
        _intend_to_add(git, prefix, intended)
    for flag, option in _MARKS.items():
        if paths := [path for path, each in entries if each.flags & flag]:
            git.run("update-index", option, "-z", "--stdin", given=_joined(paths), prefix=prefix)
    if stamp:
        # Git rereads the files that changed in the second in which the index was written. Ours
        # saw no files, so the old time must stay, or such a change would never be noticed.
        folder.set_time(f"{prefix}index", stamp.modified)


def _intend_to_add(git: Git, prefix: str, entries: list[tuple[str, Staged]]) -> None:
    """Git has no way to do that but for a file that exists, so empty ones stand in."""
    tree = git.runner.tree
    try:
        for path, entry in entries:
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            if entry.mode == 0o120000 and os.name != "nt":
                (tree / path).symlink_to("nothing")
            else:
                (tree / path).touch(entry.mode & 0o777)
        words = ["-c", "core.sparseCheckout=false", "add", "--intent-to-add", "--force"]
        words += ["--pathspec-from-file=-", "--pathspec-file-nul"]
        git.run(*words, given=_joined([path for path, _ in entries]), prefix=prefix)
    finally:
        for made in tree.iterdir():
            if made.is_dir() and not made.is_symlink():
                remove_tree(made)
            else:
                made.unlink()


def _write_stash(git: Git, changes: Stage, store: Store) -> None:
    """Git adds only on top. An entry that must move up is added again, and then dropped."""
    old = stash_entries(git)
    changed = {key.removeprefix("stash:"): after for key, _, after in changes}
    wanted = [entry for entry in old if entry[0] not in changed]
    unmoved = len(wanted)
    for commit, digest in changed.items():
        if digest:
            line = store.read(digest)
            place = len(wanted)
            while place and _time_of(wanted[place - 1][1]) > _time_of(line):
                place -= 1
            wanted.insert(place, (commit, line))
            unmoved = min(unmoved, place)
    if not wanted:
        git.run("update-ref", "-d", "refs/stash")
        return
    for commit, line in wanted[unmoved:]:
        name, address, date, message = _fields_of(line)
        maker = {"NAME": name or "Corral", "EMAIL": address, "DATE": f"@{date}"}
        variables = {f"GIT_COMMITTER_{field}": value for field, value in maker.items()}
        words = ["update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit]
        git.run(*words, variables=variables)
    top = len(stash_entries(git)) - 1
    for place, entry in enumerate(old):
        if entry not in wanted[:unmoved] and (place < top or entry[0] != wanted[-1][0]):
            git.run("reflog", "delete", "--updateref", "--rewrite", f"refs/stash@{{{top - place}}}")


def _fields_of(line: bytes) -> tuple[str, ...]:
    if found := _STASH_LINE.fullmatch(os.fsdecode(line)):
        return found.groups()
    raise GitError("an entry of the stash is damaged")


def _time_of(line: bytes) -> int:
    return int(_fields_of(line)[2].split()[0])


def _write_operation(git: Git, prefix: str, texts: dict[str, str]) -> None:
    """No git command puts back a merge or rebase that has ended, so its files are copied."""
    for name in operation_texts(git, prefix).keys() | texts.keys():
        ref = name.removeprefix(prefix)
        if is_operation_ref(git.folder, ref):
            words = [ref, texts[name].strip()] if name in texts else ["-d", ref]
            git.run("update-ref", "--no-deref", *words, prefix=prefix)
        elif name in texts:
            git.folder.write(name, texts[name].encode("latin-1"))
        else:
            git.folder.remove(name)


def _joined(rows: list[str]) -> bytes:
    return b"".join(os.fsencode(row) + b"\0" for row in rows)
