"""What is kept about a copy, and the lock under which that changes."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from runs.saved.state_folder import LOCK_SECONDS, StateFolder, lock
from runs.stop import Stop
from workspace.copies import PROJECT_FILE, Copy
from workspace.files.atomic import open_private, write_atomically
from workspace.files.removal import remove_tree
from workspace.user_folders import state_home
from workspace.wording import printable

FORMAT = 1
MAX_NAME_CHARS = 64
_NAME = re.compile(r"\w[\w.+-]*(?<!\.)")

Purpose = Literal["new", "merged", "old"]


@dataclass
class Transfer:
    """A merge or a catching up. It moves the base on, for as long as it is not undone."""

    journal: str  # of the run that can undo it, or "" if it changed nothing
    prefix: str  # leads from the top to the workspace of that run
    files: dict[str, list[Any] | None]  # the new base of each path
    tips: list[str]  # the commits that both sides have from now on
    conflicts: list[str] = field(default_factory=list)  # left in the copy, to be resolved
    is_merge: bool = True


@dataclass
class Record:
    # By folder of dependencies or build output: the time after which a change in it is new.
    generated: dict[str, int] = field(default_factory=dict)
    branch: str = ""  # the ref that the copy began on
    head: str = ""  # and its commit
    tips: dict[str, list[str]] = field(default_factory=dict)  # by each repository's top, at first
    transfers: list[Transfer] = field(default_factory=list)
    merged_at: int = 0  # in nanoseconds, as the times above
    merging: str = ""  # the journal of a merge that has begun and not ended
    catching_up: str = ""  # likewise
    has_conflicts: bool = False  # why the latest merge that failed did. Else it was the check
    must_catch_up: bool = False  # a merge has failed, and the model is to mend that

    @classmethod
    def of(cls, copy: Copy) -> "Record":
        with reading(copy):
            fields = json.loads((copy.notes / "record.json").read_bytes())
            if fields.pop("format") > FORMAT:
                raise Stop(f'a newer Corral made the copy "{copy.name}". Upgrade Corral to use it.')
            record = cls(**fields)
            record.transfers = [Transfer(**each) for each in fields["transfers"]]
            return record

    def save(self, copy: Copy, durable: bool = True) -> None:
        data = json.dumps({"format": FORMAT, **asdict(self)}).encode()
        write_atomically(copy.notes / "record.json", [data], 0o600, durable)


@contextlib.contextmanager
def reading(copy: Copy) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise Stop(
            f'the record of the copy "{copy.name}" is damaged, so it cannot be merged. '
            f"Take what you need from {copy.top}, and then --discard it."
        ) from None


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name) or len(name.encode()) > MAX_NAME_CHARS:
        raise Stop(
            f'"{printable(name[: MAX_NAME_CHARS + 1])}" cannot name a copy. Use up to '
            f"{MAX_NAME_CHARS} letters, digits, - and _, as in fix-login.",
            "usage",
        )
    return name


def scratch_copy(copy: Copy, purpose: Purpose) -> Copy:
    """A place beside the copy that no listing shows. Use it only while the copy is locked."""
    return copy._replace(folder=copy.folder.with_name(f".{copy.name}.{purpose}"))


def remove_scratch(copy: Copy) -> None:
    """What a kill has left beside the copy, which must be locked."""
    for purpose in get_args(Purpose):
        remove_tree(scratch_copy(copy, purpose).folder)


@contextlib.contextmanager
def locked(copy: Copy) -> Iterator[None]:
    """Held while the copy is made, merged, brought up to date or removed."""
    of_project = copy.folder.parent
    for folder in (state_home(), of_project.parent, of_project):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (of_project / PROJECT_FILE).exists():
        write_atomically(of_project / PROJECT_FILE, [bytes(copy.project)], 0o600)
    with open(of_project / f".{copy.name}.lock", "ab", opener=open_private) as file:
        if not lock(file, LOCK_SECONDS):
            raise Stop(f'another command is busy with the copy "{copy.name}". Let it end first.')
        yield


@contextlib.contextmanager
def one_merge_at_a_time(copy: Copy, notice: Callable[[str], None]) -> Iterator[None]:
    """Two at once would each pass the check without the other's work."""
    with open(copy.folder.parent / ".merges", "ab", opener=open_private) as file:
        if not lock(file):
            notice("Waiting for another merge into this project.")
            lock(file, math.inf)
        yield


def states_of(copy: Copy) -> list[StateFolder]:
    """Where the runs that worked in the copy are saved. Each may have had another folder of it."""
    states = StateFolder.all_in(state_home())
    return [state for state in states if Path(state.root).is_relative_to(copy.top)]
