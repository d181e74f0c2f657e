"""A private, writable copy of a git folder. It borrows the real one's history, and copies none."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import prompts
from runs.saved.entries import Difference
from runs.saved.store import Store
from sandbox.credentials import without_url_credentials
from undo.git.applying import Objects, add_objects, write_changes
from undo.git.folder import Files, GitFolder
from undo.git.state import (
    State,
    differences,
    hash_name_of,
    merged,
    rescue_branches,
    state_of,
)
from undo.git.vetting import Refused, RunGit, vet
from workspace.files.removal import remove_tree
from workspace.git_index import DAMAGE

_ALTERNATES = "objects/info/alternates"
_NEVER_KEPT = re.compile(
    r"config|hooks/.*|refs/replace/.*|info/(exclude|attributes|sparse-checkout)"
)
_DROPPED_SETTING = re.compile(r"(?im)^\s*(pushurl|[\w-]*(header|pass|password|token|secret))\s*=.*")
# No key for signing is at hand, and upkeep would outlive its command. Every push goes to the alias.
_SETTINGS = """
[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false
[core]\nfsmonitor = false\n[lfs]\nstorage = "{lfs}"\n[url "corral::"]\npushInsteadOf = ""
[alias]\nremote-corral = "!echo '{refusal}' >&2; false"
"""


class Work(NamedTuple):
    """What commands have done in a view."""

    changes: list[Difference]  # all that is not yet in the real repository
    objects: Objects  # those that the changes need
    old_objects: Objects  # those that the changes leave behind, and an undo needs


class View:
    def __init__(self, real: Path, area: Path, store: Store, tell: Callable[[str], None]) -> None:
        self.real = GitFolder(real)
        self._store = store
        self._tell = tell
        self.folder = GitFolder(area / "view", takes_locks=False)
        self.clean = area / "clean"  # holds the objects that have been vetted
        self.history = area / "history"  # where the real objects are mounted
        self.lfs = area / "lfs"
        self.prefixes: set[str] = set()
        self.work = Work([], {}, {})
        self._base: Files = {}  # the real files, as last copied
        self._seen: Files = {}  # the view's files, as last looked at
        self._shown: list[Difference] = []  # the changes in it. After an undo, `work` has others
        self._synced_with: object = None

    def sync(self, history: Path, excluded: list[str]) -> None:
        """Make the view show the real repository as it is now, with the work on top."""
        if not self.clean.exists():
            self._start_afresh()
        real = self.real.files()
        if (
            self._synced_with == (real, self.prefixes, excluded)
            and self._shown == self.work.changes
        ):
            return
        for name in self._base.keys() - real.keys():
            self.folder.remove(name)
        for name in (name for name in real if real[name] != self._base.get(name)):
            self._copy(name, real[name])
        exclude = b"\n".join([real.get("info/exclude", b""), *map(os.fsencode, excluded), b""])
        self.folder.write("info/exclude", exclude)
        borrowed = os.fsencode(f"{history}/objects\n")
        self.folder.write(_ALTERNATES, borrowed + os.fsencode(f"{self.clean}/objects\n"))
        clean = GitFolder(self.clean, takes_locks=False)
        clean.write(_ALTERNATES, borrowed)
        clean.write("shallow", real.get("shallow", b""))
        add_objects(clean, self.work.objects, self._store)
        if self._base or self.work.changes:
            wanted, left = merged(self._state(real), self.work.changes)
            wanted |= (rescued := rescue_branches(left))
            now = self._state(self.folder.files())
            write_changes(self.folder, now, differences(now, wanted), self._store)
            self.work = self.work._replace(changes=differences(self._state(real), wanted))
            for name in rescued:
                self._tell(prompts.GIT_USER_MOVED.format(name.removeprefix("refs/heads/")))
        self._base, self._seen = real, self.folder.files()
        self._synced_with = (real, set(self.prefixes), excluded)
        self._shown = self.work.changes

    def collect(self, run: RunGit) -> Work | None:
        """Vet what has happened since the last call. The objects returned are only the new ones."""
        if self._synced_with is None or not self.clean.exists():
            return None
        try:
            return self._collect(run)
        except (Refused, OSError, *DAMAGE) as error:
            cause = error if isinstance(error, Refused) else "its files are damaged"
            self._tell(prompts.GIT_PUT_BACK.format(cause))
            self._start_afresh()
            return None

    def _collect(self, run: RunGit) -> Work | None:
        files = self.folder.files()
        if files is self._seen:
            return None
        heads = (f"{prefix}HEAD" for prefix in self.prefixes)
        if not (self.folder.read(_ALTERNATES) and files.keys() >= {"config", *heads}):
            raise Refused("its files were removed")
        if any(files.get(n) != self._seen.get(n) for n in filter(_NEVER_KEPT.fullmatch, files)):
            self._tell(prompts.GIT_NEVER_KEPT)
        # Not the state of `_seen`: a job may have written to the view while it was being synced.
        real = self._state(self._base)
        new = self._state(files)
        old = merged(real, self._shown)[0]
        if not (step := differences(old, new)):
            self._seen = files
            return None
        vet(step, old, new, self.clean, self._store, run)
        objects = self._new_packs("objects/pack") | self._new_lfs_files()
        found = Work(differences(real, new), objects, self._new_packs("dropped"))
        remove_tree(self.clean / "dropped")
        self.work = Work(found.changes, self.work.objects | objects, {})
        self._seen = files
        self._shown = found.changes
        return found

    def _state(self, files: Files) -> State:
        return state_of(files, self.prefixes, self._store)

    def _copy(self, name: str, data: bytes) -> None:
        stamp = self.real.stamps[name]
        if stat.S_ISLNK(stamp.mode):  # hooks are often links into the project
            self.folder.remove(name)
            with self.folder.place(name, creates=True) as place:
                os.symlink(os.path.realpath(self.real.path / name), place)
            return
        if name == "config":
            text = _DROPPED_SETTING.sub("", without_url_credentials(os.fsdecode(data)))
            lfs = str(self.lfs).replace("\\", "\\\\").replace('"', '\\"')
            data = os.fsencode(text + _SETTINGS.format(lfs=lfs, refusal=prompts.GIT_NO_PUSH))
        self.folder.write(name, data, like=stamp)

    def _start_afresh(self) -> None:
        """The view's own folder stays, as a job may have it mounted."""
        for folder in (self.folder.path, self.lfs):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.path.chmod(0o700)
        for entry in (*self.folder.path.iterdir(), self.clean):
            is_folder = entry.is_dir() and not entry.is_symlink()
            remove_tree(entry) if is_folder else entry.unlink(missing_ok=True)
        for folder in (self.history / "objects", self.history / "lfs", self.clean / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        for name in ("refs/heads/", "refs/tags/", "objects/pack/"):
            with self.folder.place(name, creates=True):
                pass
        (self.clean / "HEAD").write_text("ref: refs/heads/none\n")
        if hash_name_of(self.real.files()) == "sha256":
            settings = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
            (self.clean / "config").write_text(settings)
        self._base = {}
        self._synced_with = None

    def _new_packs(self, folder: str) -> Objects:
        found = {}
        for pack in (self.clean / folder).glob("*.pack"):
            with pack.open("rb") as file:
                is_empty = file.read(12)[8:] == bytes(4)
            for each in () if is_empty else (pack, pack.with_suffix(".idx")):
                if folder == "dropped" or f"{folder}/{each.name}" not in self.work.objects:
                    found[f"objects/pack/{each.name}"] = self._store.add_file(str(each), True)
        return found

    def _new_lfs_files(self) -> Objects:
        """Git LFS names a file by its SHA-256, as the store does, so a wrong one is found out."""
        found = {}
        for path in self.lfs.glob("objects/*/*/*"):
            name = f"lfs/objects/{path.name[:2]}/{path.name[2:4]}/{path.name}"
            is_known = name in self.work.objects or (self.real.path / name).exists()
            if not is_known and path.is_file() and path.resolve() == path:
                found[name] = self._store.add_file(str(path), durable=True)
        return {name: digest for name, digest in found.items() if name.endswith(digest)}
