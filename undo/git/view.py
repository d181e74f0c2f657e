"""A private, writable copy of a git folder. It borrows the real one's history, and copies none."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import prompts
from runs.saved.entries import Difference
from runs.saved.git_steps import GitStep, Objects
from runs.saved.store import Store
from undo.git.folder import Files, GitFolder, is_reflog
from undo.git.merging import merge_steps, rescue_branch
from undo.git.reading import read_state
from undo.git.refreshing import is_racy, refresh_index
from undo.git.runner import Git, Runner
from undo.git.state import (
    ASSUME_UNCHANGED,
    EXTENDED,
    SKIP_WORKTREE,
    State,
    commits_of,
    differences,
    parse_key,
    prefixes_in,
    stages_in,
    summary,
    with_changes,
)
from undo.git.updating import add_objects, write_changes
from undo.git.vetting import Refused, already_staged, vet
from workspace.files.removal import remove_tree
from workspace.files.stamps import Stamp
from workspace.git_index import DAMAGE, hash_name_in
from workspace.repository import worktree_of
from workspace.wording import list_names

_ALTERNATES = "objects/info/alternates"
_SETTINGS = re.compile(r"config|(worktrees/[^/]+/)?config\.worktree")
_HOOK_SETTING = re.compile(rb"(?im)^\s*(?:hookspath|enabled|event|command)\s*=.*")
_BRANCH_SETTING = re.compile(rb"(?m)^(\[branch .*|\t(remote|merge) = .*)\n")
_NEVER_KEPT = re.compile(
    r"config(\.worktree)?|hooks/.*|info/(exclude|attributes|sparse-checkout)|worktrees/[^/]+/gitdir"
)
# With these flags git neither stages a file nor checks out another version of it.
_UNTOUCHABLE = SKIP_WORKTREE | EXTENDED | ASSUME_UNCHANGED
_HIDDEN_FILE_IS_STALE = (
    "{0} is a secret file, which commands cannot change, so it is not the version that git now "
    "has. Once this is applied, `git checkout -- {0}` replaces it with that."
)
_FETCHED = "What was fetched lasts for this run at most. Only branches and tags can be applied."
_SAVED = "What it stashed or committed is kept, as: {}."


class Found(NamedTuple):
    """What a command has done in a view."""

    changes: list[Difference]
    objects: Objects  # those that the changes need
    old_objects: Objects  # those that the changes leave behind, and an undo needs
    has_new_commits: bool = False
    has_lost_work: bool = False  # it did more, which was refused


class Setup(NamedTuple):
    """What a view shows beside the real folder's own files."""

    history: Path  # the folder in which commands find the real objects
    prefixes: dict[str, Path]  # the worktrees that commands can work in, each with its top
    settings: dict[str, bytes]
    excluded: list[str]  # lines for info/exclude
    hidden: list[str]  # the index's keys for the files and folders that commands cannot reach
    attributes: list[str]  # lines for info/attributes


# Starts git for a view. It can also read the given folders.
RunningGit = Callable[["View", Collection[Path]], AbstractContextManager[Runner]]


class View:
    def __init__(
        self,
        real: Path,
        area: Path,
        store: Store,
        tell: Callable[[str], None],
        running_git: RunningGit,
    ) -> None:
        self.real = GitFolder(real)
        self.area = area
        self._store = store
        self._tell = tell
        self._running_git = running_git
        self.folder = GitFolder(area / "view")
        self.clean = GitFolder(area / "clean")  # holds the objects that have been vetted
        self.history = area / "history"  # where the real objects are mounted
        self.lfs = area / "lfs"
        self.steps: list[GitStep] = []  # those that the real repository lacks
        self.objects: Objects = {}
        self._setup: Setup | None = None  # None until it is synced
        self._base: Files = {}  # the real files, as last copied
        self._seen: Files = {}  # the view's files, as last looked at
        self._state: State = {}  # what they held, as far as it has been vetted
        self._shown: list[GitStep] = []  # the steps in it. After an undo, `steps` has others
        self._hooks: dict[str, Stamp | None] = {}  # the view's, as they were copied
        self._complaints = ""  # git's, about refs that the real repository has broken too
        self._has_lost_marks = False
        self.real_commits: set[str] = set()  # those that the real refs name

    def sync(self, setup: Setup) -> None:
        """Make the view show the real repository as it is now, with the steps on top."""
        if self._setup is None or not self.clean.path.exists():
            self._start_afresh()
        is_current = self._setup == setup and self._base == self.real.files()
        if is_current and self._shown == self.steps and not self._has_lost_marks:
            return
        is_fresh = self._setup is None
        try:
            self._sync(setup)
        except (OSError, *DAMAGE):
            self._setup = None
            if is_fresh:
                raise
            self.sync(setup)  # a command may have left a lock, or worse

    def collect(self) -> Found | None:
        """Vet what has happened since the last call."""
        if self._setup is None or not self.clean.path.exists():
            return None
        try:
            return self._collect(self._setup)
        except (Refused, OSError, *DAMAGE) as error:
            cause = error if isinstance(error, Refused) else "its files are damaged"
            self._tell(prompts.GIT_PUT_BACK.format(cause))
            found = self._salvage()
            self._start_afresh()
            return found

    def add(self, step: GitStep, objects: Objects) -> None:
        """Take note of a step that collect() has found."""
        self.steps = [*self.steps, step]
        self._shown = [*self._shown, step]
        self.objects = self.objects | objects

    def has_other_hooks(self) -> bool:
        """Whether a command has changed or removed one of the view's hooks, or their settings."""
        if self._setup is None:
            return False
        for name, text in self._setup.settings.items():
            if _HOOK_SETTING.findall(text) != _HOOK_SETTING.findall(self._seen.get(name, b"")):
                return True
        return any(self.folder.stamps.get(name) != stamp for name, stamp in self._hooks.items())

    @contextlib.contextmanager
    def clean_git(self) -> Iterator[Git]:
        with self._running_git(self, ()) as runner:
            yield Git(runner, self.clean)

    def _sync(self, setup: Setup) -> None:
        real = self.real.files()
        is_fresh = self._setup is None
        new_hooks = [n for n in real if n.startswith("hooks/") and real[n] != self._base.get(n)]
        with self.folder.in_bulk(), self.real.in_bulk():
            self._copy_files(real, setup)
        prefixes = {*setup.prefixes, *(p for s in self.steps for p in prefixes_in(s.differences))}
        with self._running_git(self, ()) as runner:
            view = Git(runner, self.folder)
            add_objects(Git(runner, self.clean), self.objects, self._store)
            shown = read_state(view, self._store, prefixes)
            self._complaints = view.complaints
            base = shown if is_fresh else read_state(Git(runner, self.real), self._store, prefixes)
            merge = merge_steps(base, self.steps, self._store, rescues=True)
            hidden = _hidden_keys(merge.state, setup.hidden)
            marked = merge.state | {key: _marked(merge.state[key]) for key in hidden}
            write_changes(view, differences(shown, marked, prefixes), self._store, "corral")
        self._refresh_racy_indexes(setup)
        for name in merge.rescued:
            if name not in self._state:
                self._tell(prompts.GIT_USER_MOVED.format(name.removeprefix("refs/heads/")))
        self._setup = setup
        self._base = real
        self._seen = self.folder.files()
        self._hooks = {name: stamp for name, stamp in self._hooks.items() if name in real}
        self._hooks |= {name: self.folder.stamps.get(name) for name in new_hooks}
        self._state = merge.state
        self.real_commits = commits_of(base)
        self._shown = self.steps
        self._has_lost_marks = False

    def _refresh_racy_indexes(self, setup: Setup) -> None:
        for prefix, top in setup.prefixes.items():
            if is_racy(self.folder, prefix):
                with self._running_git(self, [top]) as runner:
                    refresh_index(Git(runner, self.folder), top, prefix)

    def _collect(self, setup: Setup) -> Found | None:
        files = self.folder.files()
        if files is self._seen:
            return None
        heads = (f"{prefix}HEAD" for prefix in setup.prefixes)
        if not (self.folder.read(_ALTERNATES) and files.keys() >= {"config", *heads}):
            raise Refused("its files were removed")
        is_never_kept = any(
            _BRANCH_SETTING.sub(b"", files[name])
            != _BRANCH_SETTING.sub(b"", self._seen.get(name, b""))
            for name in filter(_NEVER_KEPT.fullmatch, files)
        )
        old = self._state
        with self._running_git(self, ()) as runner:
            view = Git(runner, self.folder)
            new = read_state(view, self._store, setup.prefixes)
            if view.complaints != self._complaints and "broken" in view.complaints:
                raise Refused("it left a broken ref")
            new = self._without_marks(new, setup)
            for key in _foreign_upstreams(old, new):
                new = with_changes(new, [Difference(key, new[key], old.get(key))])
                is_never_kept = True
            if is_never_kept or any(k.startswith("refs/replace/") for k in new.keys() - old.keys()):
                self._tell(prompts.GIT_NEVER_KEPT)
            if _remote_refs(new) != _remote_refs(old):
                self._tell(_FETCHED)
            self._seen = files
            if not (changes := differences(old, new, setup.prefixes)):
                return None
            clean = Git(runner, self.clean)
            new = with_changes(old, changes)
            vetted = vet(changes, old, new, clean, self.folder.path, self._store)
            changes += already_staged(clean, changes, old, new)
        self._state = new
        objects = vetted.objects | self._new_lfs_files()
        return Found(changes, objects, vetted.old_objects, vetted.has_new_commits)

    def _salvage(self) -> Found:
        """The stashes and commits that pass by themselves. They may hold the person's only copy."""
        changes = []
        objects: Objects = {}
        old = self._state
        with contextlib.suppress(OSError, *DAMAGE), self._running_git(self, ()) as runner:
            clean = Git(runner, self.clean)
            new = read_state(Git(runner, self.folder), self._store, indexes=())
            for key in (key for key in new if new[key] != old.get(key)):
                change = Difference(key, old.get(key), new[key])
                kept = change if parse_key(key).kind == "stash" else rescue_branch(change)
                if kept and not kept.before and kept.key not in old:
                    with contextlib.suppress(Refused):
                        after = with_changes(old, [kept])
                        vetted = vet([kept], old, after, clean, self.folder.path, self._store)
                        if vetted.has_new_commits:
                            objects |= vetted.objects | self._new_lfs_files()
                            changes.append(kept)
        if changes:
            self._tell(_SAVED.format(list_names(summary(changes))))
        return Found(changes, objects, {}, bool(changes), has_lost_work=True)

    def _without_marks(self, state: State, setup: Setup) -> State:
        """The marks on hidden files are ours, and never cross."""
        for key in _hidden_keys(state, setup.hidden):
            known = self._state.get(key)
            self._has_lost_marks |= state[key] != _marked(state[key])
            if known and _marked(known) == _marked(state[key]):
                state[key] = known
            else:
                stages = stages_in(state[key])
                state[key] = ",".join(
                    str(s._replace(flags=s.flags & ~_UNTOUCHABLE)) for s in stages
                )
                self._tell(_HIDDEN_FILE_IS_STALE.format(parse_key(key).path))
        return state

    def _copy_files(self, real: Files, setup: Setup) -> None:
        folder = self.folder
        folder.make_folder("worktrees", 0o700)
        changed = {name for name in real if real[name] != self._base.get(name)}
        # The tables of one reftable only make sense together.
        stacks = tuple(n.removesuffix("tables.list") for n in changed if n.endswith("/tables.list"))
        changed |= {name for name in real if name.startswith(stacks)}
        for name in self._base.keys() - real.keys():
            folder.remove(name)
        for name in sorted(changed, key=lambda name: (name.endswith("/tables.list"), name)):
            stamp = self.real.stamps[name]
            if _SETTINGS.fullmatch(name):
                continue
            if stat.S_ISLNK(stamp.mode):  # hooks are often links into the project
                folder.link(name, os.path.realpath(self.real.path / name))
            else:
                data = self.real.read(name) if is_reflog(name) else real[name]
                folder.write(name, data, like=stamp)
        for name, text in setup.settings.items():
            if self._setup is None or self._setup.settings.get(name) != text:
                folder.write(name, text)
        for name in self.real.listing("worktrees/"):
            prefix = f"worktrees/{name}/"
            folder.make_folder(f"{prefix}refs")
            # Commands cannot see the others, and `git worktree prune` would take them for gone.
            if prefix not in setup.prefixes and worktree_of(self.real.path / prefix).exists():
                folder.write(f"{prefix}locked", b"it is outside the workspace\n")
        folder.make_folder("worktrees", 0o500)  # the user's git could not use a new one
        lines = [real.get("info/exclude", b""), *map(os.fsencode, setup.excluded), b""]
        folder.write("info/exclude", b"\n".join(lines))
        lines = [real.get("info/attributes", b""), *map(os.fsencode, setup.attributes), b""]
        folder.write("info/attributes", b"\n".join(lines))
        borrowed = os.fsencode(f"{setup.history}/objects\n")
        folder.write(_ALTERNATES, borrowed + os.fsencode(f"{self.clean.path}/objects\n"))
        self.clean.write(_ALTERNATES, borrowed)
        if "shallow" in real:
            self.clean.write("shallow", real["shallow"])
        else:
            self.clean.remove("shallow")

    def _start_afresh(self) -> None:
        """The view's own folder stays, as a job may have it mounted."""
        for folder in (self.folder.path, self.lfs):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.path.chmod(0o700)
        for entry in (*self.folder.path.iterdir(), self.clean.path):
            if entry.is_dir() and not entry.is_symlink():
                entry.chmod(0o700)
                remove_tree(entry)
            else:
                entry.unlink(missing_ok=True)
        for folder in (self.history / "objects", self.history / "lfs", self.clean.path / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        for name in ("refs/heads", "refs/tags", "objects/pack"):
            is_a_file = (self.real.path / name).is_file()  # as reftable has it
            self.folder.make_folder("refs" if is_a_file else name)
        self.clean.make_folder("objects/pack")
        self.clean.write("HEAD", b"ref: refs/heads/none\n")
        self.clean.write("config", clean_settings(self.real).encode())
        self._base = {}
        self._setup = None

    def _new_lfs_files(self) -> Objects:
        """Git LFS names a file by its SHA-256, as the store does, so a wrong one is found out."""
        found = {}
        for path in self.lfs.glob("objects/*/*/*"):
            name = f"lfs/objects/{path.name[:2]}/{path.name[2:4]}/{path.name}"
            is_known = name in self.objects or (self.real.path / name).exists()
            if not is_known and path.is_file() and path.resolve() == path:
                found[name] = self._store.add_file(str(path), durable=True)
        return {name: digest for name, digest in found.items() if name.endswith(digest)}


def clean_settings(real: GitFolder) -> str:
    """Those of a repository of ours that borrows this one's objects."""
    text = "[core]\nrepositoryFormatVersion = 1\n"
    if hash_name_in(real.read("config")) == "sha256":
        text += "[extensions]\nobjectFormat = sha256\n"
    if any(name.endswith(".promisor") for name in real.listing("objects/pack/")):
        text += '[remote "origin"]\npromisor = true\n'  # a partial clone may lack objects
    return text


def _foreign_upstreams(old: State, new: State) -> list[str]:
    """Those that name no remote of the user's. `git pull` would take any path or URL there."""
    keys = [k for k in new if k.startswith("upstream:") and new[k] != old.get(k)]
    remotes = {".", *(key.split("/")[2] for key in _remote_refs(old))} if keys else set()
    return [key for key in keys if new[key].partition(" ")[0] not in remotes]


def _remote_refs(state: State) -> State:
    return {key: value for key, value in state.items() if key.startswith("refs/remotes/")}


def _hidden_keys(state: State, hidden: Collection[str]) -> list[str]:
    folders = tuple(f"{key}/" for key in hidden)
    return [key for key in state if f"{key}/".startswith(folders)] if hidden else []


def _marked(value: str) -> str:
    """A conflict is left as it is, since git marks no such entry."""
    first, *others = stages_in(value)
    return value if others or first.stage else str(first._replace(flags=first.flags | _UNTOUCHABLE))
