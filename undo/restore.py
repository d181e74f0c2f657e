"""Carries out a plan. Each file is looked at again just before it is replaced or removed."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from runs.saved.entries import Change, Entry, in_stages, kind_of, permissions
from runs.saved.store import FOLDER, PLAIN, SALT_BYTES, Store, StoreError
from undo.plan import CHANGED_SINCE, Plan, look
from undo.unlocking import TO_READ, TO_WRITE, OpenFolders
from workspace.files.atomic import remove_leftovers, replacing, write_atomically
from workspace.files.removal import remove_tree
from workspace.files.stamps import stamp_of
from workspace.generated import BYTECODE
from workspace.links import is_link

OCCUPIED = "it holds other files"


class _LeftAlone(Exception):
    pass


def apply(root: Path, plan: Plan, store: Store) -> list[Change]:
    """Carry the steps out, and return those that worked. The others are added to `plan.left`."""
    stages = [stage for step in plan.steps for stage in in_stages(step)]
    removals = [stage for stage in reversed(stages) if stage.after is None]
    failed: dict[str, str] = {}
    with OpenFolders(root, TO_WRITE) as opened:
        restorer = _Restorer(root, plan, store, opened)
        for path, before, after in [*removals, *(stage for stage in stages if stage.after)]:
            try:
                if path in failed:
                    continue
                if not opened.reaches(path):
                    raise _LeftAlone("its folder is gone")
                if after:
                    restorer.put(path, before, after)
                elif before:
                    restorer.remove(path, before)
            except (_LeftAlone, StoreError) as reason:
                failed[path] = str(reason)
            except OSError as error:
                occupied = after is None and kind_of(before) == "folder"
                failed[path] = OCCUPIED if occupied else str(error.strerror)
    plan.left.update(failed)
    return [step for step in plan.steps if step.path not in failed]


def sweep(root: Path, changes: list[Change]) -> None:
    """Remove what a killed write has left beside these paths."""
    by_folder = {change.path.rpartition("/")[0]: change.path for change in changes}
    with OpenFolders(root, TO_READ) as opened:
        for folder, path in by_folder.items():
            if opened.reaches(path):
                remove_leftovers(f"{root}/{folder}")


class _Restorer:
    def __init__(self, root: Path, plan: Plan, store: Store, opened: OpenFolders) -> None:
        self._root = root
        self._plan = plan
        self._store = store
        self._opened = opened

    def remove(self, path: str, entry: Entry) -> None:
        place = f"{self._root}/{path}"
        if entry.kind == "folder":  # the system refuses unless it is empty
            self._opened.reaches(f"{path}/")
            _remove_bytecode(place)
            os.rmdir(place)
            self._opened.forget(path)
        elif entry.kind == "generated":
            kept = self._store.folder / (entry.data + FOLDER)
            remove_tree(kept)  # an earlier one of this name has the same files
            self._check(path, entry)
            os.rename(place, kept)
        else:
            self._release(path, entry)
            os.unlink(place)

    def put(self, path: str, before: Entry | None, entry: Entry) -> None:
        place = f"{self._root}/{path}"
        check = partial(self._release, path, before)
        if entry.kind == "folder":
            if before is None and not _is_real_folder(place):
                os.mkdir(place, entry.mode | TO_WRITE)
                os.chmod(place, entry.mode | TO_WRITE)
            self._opened.modes[path] = entry.mode
        elif entry.kind == "generated":
            check()
            os.rename(self._store.folder / (entry.data + FOLDER), place)
        elif entry.kind == "link":
            with replacing(Path(place), check) as temporary:
                os.symlink(entry.data, temporary)
        elif before and before._replace(mode=entry.mode) == entry:
            check()
            os.chmod(place, entry.mode)
        elif link := self._store.link_to(entry.data):
            if before is None:
                _link(link, place, entry.mode)
            else:
                with replacing(Path(place), check) as temporary:
                    _link(link, str(temporary), entry.mode)
        else:
            write_atomically(Path(place), self._content(entry), entry.mode, bool(before), check)
            if plain := self._store.find(entry.data + PLAIN):
                # With a new time, stale build output would seem newer than its sources.
                status = os.stat(plain)
                os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _content(self, entry: Entry) -> Iterator[bytes]:
        if entry.kind == "secret":
            yield self._store.read(entry.data)[SALT_BYTES:]
        else:
            yield from self._store.blocks(entry.data)

    def _release(self, path: str, planned: Entry | None) -> None:
        """The last step before a path is replaced or removed."""
        self._check(path, planned)
        is_read_only = planned and planned.kind in ("file", "secret") and not planned.mode & 0o200
        if os.name == "nt" and is_read_only:  # Windows would refuse
            os.chmod(f"{self._root}/{path}", 0o666)

    def _check(self, path: str, planned: Entry | None) -> None:
        """Raise if someone has changed the path since the plan was made."""
        with contextlib.suppress(OSError, KeyError):
            if planned and self._plan.stamps[path] == stamp_of(os.lstat(f"{self._root}/{path}")):
                return
        if look(self._root, path, [planned] if planned else [], self._store, {}) != planned:
            raise _LeftAlone(CHANGED_SINCE)


def _link(kept: str, place: str, mode: int) -> None:
    try:
        os.link(kept, place)
    except FileExistsError:
        raise _LeftAlone(CHANGED_SINCE) from None
    if permissions(os.lstat(place).st_mode) != mode:
        os.chmod(place, mode)


def _is_real_folder(place: str) -> bool:
    return os.path.isdir(place) and not is_link(place)


def _remove_bytecode(folder: str) -> None:
    """Otherwise a new folder could not be removed once the person had run its code."""
    if _is_real_folder(f"{folder}/{BYTECODE}") and os.listdir(folder) == [BYTECODE]:
        for compiled in Path(folder, BYTECODE).glob("*.pyc"):
            compiled.unlink()
        os.rmdir(f"{folder}/{BYTECODE}")
