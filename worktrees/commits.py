"""Works out what one side's repository must get so that it has the other's commits too.

The result is a step like those of a command, so undo/git/ applies it and takes it back.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runs.saved.git_steps import GitStep, Objects
from runs.saved.state_folder import StateFolder
from runs.stop import Stop
from sandbox.choice import strongest_sandbox
from undo.git.folder import GitFolder
from undo.git.preview import LOG, describe_commits
from undo.git.reading import read_state
from undo.git.runner import Git, GitError, Runner, needed_to_read, running_git
from undo.git.state import (
    OBJECT_NAME,
    branch_of,
    commit_at,
    differences,
    short_name,
    stages_in,
)
from undo.git.vetting import Refused, changed_entries, vet
from undo.git.view import clean_settings
from workspace.git_index import DAMAGE
from workspace.repository import common_folder, git_folder, git_settings
from workspace.wording import list_names, list_paths
from worktrees.base import Base, Side
from worktrees.own_git import tips_of
from worktrees.three_way import Outcome

_LFS_POINTER = b"version https://git-lfs"


@dataclass
class Commits:
    step: GitStep | None = None
    objects: Objects = field(default_factory=dict)
    old_objects: Objects = field(default_factory=dict)
    tips: list[str] = field(default_factory=list)  # those of the source that the step carries
    summary: str = ""  # of the commits that join the current branch
    note: str = ""  # on those, for the person to know before they say yes
    warnings: list[str] = field(default_factory=list)


class NotReady(Stop):
    """The copy's git is in no state to be merged. `prompt` has the model mend that."""

    def __init__(self, problem: str, prompt: str) -> None:
        super().__init__(f"{problem}, so nothing was changed.", "conflict")
        self.prompt = prompt


class _CannotJoin(Exception):
    """The commits must get a branch of their own. It holds the reason."""


def commits_for(
    base: Base, source: Side, target: Side, files: Outcome, state: StateFolder
) -> Commits:
    """`state` is the target's. Its store gets the objects."""
    tips = tips_of(source.top)
    with state.locked():
        try:
            with _planner(base, source, target, files, state) as planner:
                commits = planner.plan()
        except (OSError, Refused, *DAMAGE) as error:
            warning = f"Its commits stay behind: {getattr(error, 'strerror', None) or error}."
            return Commits(warnings=[warning] if tips - base.tips else [])
    commits.tips = sorted(tips) if planner.is_merge else commits.tips
    return commits


@contextlib.contextmanager
def _planner(
    base: Base, source: Side, target: Side, files: Outcome, state: StateFolder
) -> Iterator["_Planner"]:
    theirs = _folder_of(source.top)
    ours = _folder_of(target.top)
    read = [str(theirs.path), str(ours.path)]
    read += [*needed_to_read(theirs.path, state.root), *needed_to_read(ours.path, state.root)]
    sandbox = strongest_sandbox(state.root, state.folder)
    with (
        tempfile.TemporaryDirectory(prefix="corral-commits-") as scratch,
        running_git(sandbox, state.root, read, [area := Path(scratch).resolve()]) as runner,
    ):
        yield _Planner(base, source, target, files, state, runner, area)


class _Planner:
    def __init__(
        self,
        base: Base,
        source: Side,
        target: Side,
        files: Outcome,
        state: StateFolder,
        runner: Runner,
        area: Path,  # for repositories of our own
    ) -> None:
        self._base = base
        self._source = source
        self._target = target
        self._files = files
        self._state = state
        self.is_merge = source.top == base.copy.top
        self._their_folder = theirs = _folder_of(source.top)
        self._our_folder = ours = _folder_of(target.top)
        self._their_head = f"{_prefix_of(source.top)}HEAD"
        self._prefix = _prefix_of(target.top)
        self._head = f"{self._prefix}HEAD"
        self._theirs = read_state(Git(runner, theirs), state.store, indexes=())
        self._old = read_state(Git(runner, ours), state.store, [self._prefix])
        self._new = dict(self._old)
        self._both = Git(runner, _borrowing(area / "both", ours, theirs))
        self._clean = Git(runner, _borrowing(area / "clean", ours))
        self._commits = Commits()

    def plan(self) -> Commits:
        commits = self._commits
        if self.is_merge:
            self._refuse_unfinished_work()
        self._bring_head()
        if self.is_merge:
            self._bring_other_refs()
        changes = differences(self._old, self._new, [self._prefix])
        if any(change.before != change.after for change in changes):
            store = self._state.store
            vetted = vet(changes, self._old, self._new, self._clean, self._both.folder.path, store)
            commits.step = GitStep(
                1, os.path.relpath(self._our_folder.path, self._state.root), changes
            )
            commits.objects = vetted.objects | self._lfs_files()
            commits.old_objects = vetted.old_objects
        return commits

    def _refuse_unfinished_work(self) -> None:
        """The copy's files would then hold more, or less, than its work."""
        record = self._base.record
        name = self._base.copy.name
        if "operation" in self._theirs:
            raise NotReady(
                f'a merge, rebase or bisection is unfinished in the copy "{name}"',
                "Finish or abort the merge, rebase or bisection",
            )
        head = self._theirs.get("HEAD")
        has_switched = branch_of(head) != record.branch
        if has_switched and not self._leads_to(record.head, commit_at(self._theirs, "HEAD")):
            began = short_name(f"ref: {record.branch}" if record.branch else record.head)
            raise NotReady(
                f'the copy "{name}" is on {short_name(head)}, which lacks commits of {began}',
                f"Commit your work on this branch, and switch back to {began}",
            )

    def _bring_head(self) -> None:
        theirs = commit_at(self._theirs, self._their_head)
        ours = commit_at(self._old, self._head)
        if not theirs or theirs in self._base.tips or self._leads_to(theirs, ours):
            return
        try:
            joined = self._join(ours, theirs)
            if self.is_merge:
                self._mind_uncommitted_work(ours, joined)
        except _CannotJoin as reason:
            if self.is_merge:
                branch = self._spare_branch("", theirs)
                self._commits.warnings.append(
                    f"Its commits get the branch {branch}, and the files come uncommitted, "
                    f"as {reason}."
                )
            return
        self._new[branch_of(self._old[self._head]) or self._head] = joined
        self._update_index(ours, joined)
        self._commits.tips = [theirs, joined] if joined == theirs else [theirs]
        lines = [theirs, *([f"^{ours}"] if ours else [])]
        described = describe_commits(self._both.text(*LOG, lines=lines))
        branch = short_name(self._old[self._head])
        self._commits.summary = described.replace(":", f" for {branch}:", 1)

    def _mind_uncommitted_work(self, ours: str | None, joined: str) -> None:
        """A copy gets the person's uncommitted work too, and a commit may have taken it in."""
        held = [
            path
            for path in changed_entries(self._both, ours or self._empty_tree(), joined)
            if self._was_given_uncommitted(path, ours)
        ]
        # Nobody meant to commit what only came along to have a conflict resolved.
        if unmeant := [path for path in held if path in self._base.caught_up]:
            raise _CannotJoin(f"they hold your uncommitted work in {list_paths(unmeant)}")
        if held:
            self._commits.note = f"Its commits hold your uncommitted work in: {list_paths(held)}."

    def _was_given_uncommitted(self, path: str, ours: str | None) -> bool:
        given = self._base.given(path)
        now = self._target.files.get(path)
        if not (given and now and given.kind == "file") or self._has(ours, path, now.data):
            return False
        return not any(self._has(each, path, given.data) for each in (ours, self._base.record.head))

    def _has(self, commit: str | None, path: str, digest: str) -> bool:
        """Whether the commit has this content there. Of a file of Git LFS it has the digest."""
        if not commit:
            return False
        blob = self._both.run("cat-file", "blob", f"{commit}:{path}", may_fail=True)
        if self._both.complaints:
            return False
        if blob.startswith(_LFS_POINTER):
            return digest.encode() in blob
        spellings = (blob, blob.replace(b"\n", b"\r\n"))
        return digest in (hashlib.sha256(each).hexdigest() for each in spellings)

    def _empty_tree(self) -> str:
        return self._both.text("hash-object", "-w", "-t", "tree", "--stdin").strip()

    def _join(self, ours: str | None, theirs: str) -> str:
        """Returns the commit that has both."""
        start = self._base.record.head
        if f"{self._prefix}operation" in self._old:
            raise _CannotJoin("a merge, rebase or bisection of yours is under way")
        if not self._leads_to(start, ours):
            raise _CannotJoin("your branch lacks the commit that the copy began on")
        if not self._leads_to(start, theirs):
            raise _CannotJoin("they rewrite the commit that the copy began on")
        if ours is None or self._leads_to(ours, theirs):
            return theirs
        words = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs]
        tree, *conflicts = os.fsdecode(self._both.run(*words, may_fail=True)).split("\0")
        if not OBJECT_NAME.fullmatch(tree):
            raise _CannotJoin("they share no history with yours, or your git is older than 2.38")
        if conflicts := list(filter(None, conflicts)):
            tree = self._resolved(tree, conflicts, theirs)
        name = self._base.copy.name
        message = f"Merge {name}" if self.is_merge else f"Merge the project into {name}"
        words = ["commit-tree", "--no-gpg-sign", "-p", ours, "-p", theirs, "-m", message, tree]
        return self._both.run(*words, variables=self._identity()).decode().strip()

    def _resolved(self, tree: str, conflicts: list[str], theirs: str) -> str:
        """A conflict counts as resolved if the copy has committed what the file is about to be."""
        committed = changed_entries(self._both, tree, theirs)
        rows = []
        for path in conflicts:
            stages = stages_in(committed.get(path))
            wanted = self._files.steps.get(path)
            entry = wanted.entry if wanted else self._target.files.get(path)
            if not self.is_merge or entry != self._source.files.get(path):
                is_resolved = False
            elif path not in committed:  # git has kept the copy's version
                continue
            elif stages and entry:
                is_resolved = self._has(theirs, path, entry.data)
            else:
                is_resolved = not (stages or entry)
            if not is_resolved:
                raise _CannotJoin(f"they conflict with yours in {list_names(conflicts)}")
            mode, name = (stages[0].mode, stages[0].name) if stages else (0, "0" * len(tree))
            rows.append(os.fsencode(f"{mode:o} {name}\t{path}\0"))
        self._both.run("read-tree", tree)
        self._both.run("update-index", "-z", "--index-info", given=rows)
        return self._both.text("write-tree").strip()

    def _update_index(self, old: str | None, new: str) -> None:
        old = old or self._empty_tree()
        before = changed_entries(self._both, new, old)
        restaged = []
        for path, value in changed_entries(self._both, old, new).items():
            key = f"{self._prefix}index:{path}"
            staged = stages_in(self._old.get(key))
            known = {stage.name for each in (before[path], value) for stage in stages_in(each)}
            if staged and staged[0].name not in known:
                restaged.append(path)
            if value is None:
                self._new.pop(key, None)
            else:  # a sparse checkout marks the files that it leaves out
                flags = staged[0].flags if staged and staged[0].name in known else 0
                self._new[key] = str(stages_in(value)[0]._replace(flags=flags))
        if restaged and self.is_merge:
            self._commits.warnings.append(
                f"Its commits replace what you had staged. Stage it again: {list_names(restaged)}"
            )

    def _bring_other_refs(self) -> None:
        current = self._base.record.branch
        is_on_it = branch_of(self._theirs.get("HEAD")) == current
        in_use = {branch_of(value) for key, value in self._old.items() if key.endswith("HEAD")}
        for key, value in self._theirs.items():
            ours = self._old.get(key)
            if key.startswith("stash:") and key.removeprefix("stash:") not in self._base.tips:
                self._new[key] = value
            if not key.startswith(("refs/heads/", "refs/tags/")) or (key == current and is_on_it):
                continue
            if value in self._base.tips or value == ours or not OBJECT_NAME.fullmatch(value):
                continue
            is_branch = key.startswith("refs/heads/")
            if is_branch and self._leads_to(value, self._new.get(key)):
                continue
            can_move = is_branch and key not in in_use and self._leads_to(ours or "", value)
            if can_move or (ours is None and not is_branch):
                self._new[key] = value
            elif not self._leads_to(value, commit_at(self._new, self._head)):
                name = key.split("/", 2)[2]
                commit = self._both.text("rev-parse", f"{value}^{{commit}}").strip()
                branch = self._spare_branch(name, commit)
                self._commits.warnings.append(f"You have a {name} too, so the copy's is {branch}.")

    def _spare_branch(self, name: str, commit: str) -> str:
        branch = f"corral/{self._base.copy.name}"
        branch += f"-{name.replace('/', '-')}" if name else ""
        if not self._leads_to(self._new.get(f"refs/heads/{branch}", ""), commit):
            branch += f"-{commit[:7]}"
        self._new[f"refs/heads/{branch}"] = commit
        return branch

    def _leads_to(self, earlier: str, later: str | None) -> bool:
        """Whether `later` has that commit in its history. Every history has the commit ""."""
        if not (earlier and later):
            return not earlier
        return not self._both.text("rev-list", "-1", earlier, f"^{later}")

    def _identity(self) -> dict[str, str]:
        """The person's, as for a merge of their own."""
        settings = git_settings(self._base.copy.project)
        variables = {}
        for role in ("author", "committer"):
            for part, usual in (("name", "Corral"), ("email", "corral@localhost")):
                variable = f"GIT_{role}_{part}".upper()
                named = settings.get(f"{role}.{part}") or settings.get(f"user.{part}")
                variables[variable] = os.environ.get(variable) or named or usual
        return variables

    def _lfs_files(self) -> Objects:
        found = {}
        for path in self._their_folder.path.glob("lfs/objects/*/*/*"):
            name = path.relative_to(self._their_folder.path).as_posix()
            if not (self._our_folder.path / name).exists():
                found[name] = self._state.store.add_file(str(path), durable=True)
        return found


def _folder_of(top: Path) -> GitFolder:
    if (common := common_folder(top)) is None:
        raise GitError(f"{top} has no repository")
    return GitFolder(common.resolve())


def _prefix_of(top: Path) -> str:
    """As in undo/git/state.py."""
    own = (git_folder(top) or top).resolve()
    return "" if own == _folder_of(top).path else f"worktrees/{own.name}/"


def _borrowing(path: Path, *lenders: GitFolder) -> GitFolder:
    """An empty repository with our own settings, in which git finds their objects."""
    path.mkdir()
    folder = GitFolder(path)
    folder.make_folder("refs")
    folder.make_folder("objects/pack")
    folder.write("HEAD", b"ref: refs/heads/none\n")
    folder.write("config", clean_settings(lenders[0]).encode())
    places = "".join(f"{lender.path}/objects\n" for lender in lenders)
    folder.write("objects/info/alternates", os.fsencode(places))
    if shallow := lenders[0].read("shallow"):
        folder.write("shallow", shallow)
    return folder
