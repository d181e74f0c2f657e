"""The state folder: where each workspace's saved runs and undo data are kept."""

import contextlib
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import config
from runs.stop import Stop
from workspace.files.atomic import open_private
from workspace.undo.store import Store, StoreError

_DIGEST = re.compile(rb"[0-9a-f]{64}")
_MANIFEST = re.compile(rb'"snapshot": ?"([0-9a-f]{64})"')
_POLL_SECONDS = 0.02


def state_home() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    home = os.environ.get("CORRAL_HOME") or os.path.join(base, "corral")
    return Path(os.path.realpath(os.path.expanduser(home)))


def unwritable(cause: object) -> Stop:
    return Stop(
        f"the state folder cannot keep this run, so nothing more will be changed: {cause}. "
        "Free some space, or set CORRAL_HOME to another folder."
    )


class StateFolder:
    """One workspace's part of the state folder."""

    def __init__(self, root: Path, home: Path) -> None:
        self.root, self.home = root, home
        self.folder = home / "workspaces" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.runs = self.folder / "runs"
        self.store = Store(self.folder / "contents")
        self.index = self.folder / "index"  # names the latest snapshot; only a cache

    def journals(self) -> list[Path]:
        """The most recently written comes first."""
        dated = []
        for path in self.runs.glob("*.jsonl"):
            with contextlib.suppress(FileNotFoundError):
                dated.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(dated, reverse=True)]

    def find(self, run: str, anywhere: bool = False) -> Path:
        """Find a run by its name, or by a start or an end of it that fits no other."""
        for journals in (self.runs.glob("*.jsonl"), self.home.glob("workspaces/*/runs/*.jsonl")):
            found = [p for p in journals if p.stem.startswith(run) or p.stem.endswith(run)]
            found = found if len(run) >= config.MIN_RUN_NAME_CHARS else []
            if len(found) > 1:
                raise Stop(f'"{run}" fits {len(found)} runs. Give a whole name from --history.')
            if found and (anywhere or found[0].parent == self.runs):
                return found[0]
            if found:
                raise Stop(f"run {found[0].stem} belongs to another workspace. Name it with -C.")
        raise Stop(f'there is no run "{run}" for {self.root}. --history lists the runs.')

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held while a run is opened or forgotten, so that the two never overlap."""
        try:
            for folder in (
                self.home,
                self.folder.parent,
                self.folder,
                self.runs,
                self.store.folder,
            ):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(self.folder / "lock", "ab", opener=open_private) as file:
                if not lock(file, config.LOCK_SECONDS):
                    raise Stop(f"another command holds {file.name}. Try again when it has ended.")
                yield
        except OSError as error:
            raise unwritable(f"{error.filename or self.home}: {error.strerror}") from None

    def forget(self, journal: Path) -> None:
        with self.locked():
            needed: set[bytes] = set()
            manifests: set[bytes] = set()
            for path in self.journals():
                with path.open("rb") as file:
                    if not lock(file):
                        raise Stop(f"run {path.stem} is still going. Try again when it has ended.")
                    file.seek(0)
                    # Digests are found by pattern, which also works on a damaged or newer journal.
                    data = b"" if path == journal else file.read()
                needed.update(_DIGEST.findall(data))
                manifests.update(_MANIFEST.findall(data))
            for manifest in manifests:
                with contextlib.suppress(StoreError):
                    needed.update(_DIGEST.findall(self.store.read(manifest.decode())))
            self.index.unlink(missing_ok=True)
            journal.unlink()
            self.store.keep_only({digest.decode() for digest in needed})


def lock(file: IO[bytes], wait_seconds: float = 0) -> bool:
    """Take the file's lock, which lasts until it is closed. Returns whether that worked."""
    deadline = time.monotonic() + wait_seconds
    while not _try_lock(file):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**31 - 2)  # far past the end, as Windows keeps readers out of locked bytes
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
