"""What one command may reach. Nothing here says how a sandbox enforces it."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # every command line loads this file, and most need neither of these
    from sandbox.home import PrivateFolders
    from sandbox.network import Network


class Gap(Enum):
    """Something that a sandbox cannot do. Callers that rely on it must find another way."""

    CONFINEMENT = auto()  # enforce anything at all
    READ_ONLY_WORKSPACE = auto()  # keep the content of every file outside `write` as it is
    FILE_MODES = auto()  # keep the modes and times of those files too
    READ_ONLY_PARTS = auto()  # enforce `read_only`
    HIDDEN_FILES = auto()  # enforce `hide` inside a writable place
    UNSEEN_NAMES = auto()  # keep a command from seeing that a closed file exists
    SUBSTITUTES = auto()  # show `substitutes`, and what is `moved`
    THROWAWAY_VIEW = auto()  # give a `throwaway` view
    OWN_NETWORK = auto()  # give a private localhost, from which only `hosts` can be reached
    CHOSEN_HOSTS = auto()  # let a command reach `hosts`, and no others
    STAND_INS = auto()  # show another file in place of a hidden one


class Substitute(NamedTuple):
    """The command sees the file or folder `source` at `place`."""

    source: str
    place: str
    is_writable: bool = False


class Repository(NamedTuple):
    """Git uses the folder `view` in place of the real git folder."""

    real: Path
    view: Path
    is_writable: bool
    worktrees: Mapping[Path, str]  # the top of each, and where its files lie in the git folder


class ThrowawayView(NamedTuple):
    """The command sees the workspace with some files changed, and its writes never reach it."""

    folder: Path  # the caller makes it, and removes it afterwards
    removed: Sequence[str] = ()  # paths from the workspace that seem not to exist

    @property
    def changes(self) -> Path:
        """The caller puts files here, to be shown in place of the workspace's."""
        return self.folder / "changes"


class Policy(NamedTuple):
    """All paths are absolute."""

    workspace: Path
    folder: Path  # where the command starts
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    read_only: Sequence[str] = ()  # places inside writable ones
    # Places inside open ones. Each maps to the file that is shown instead, or to "" for nothing.
    hide: Mapping[str, str] = MappingProxyType({})
    # Those among the two above that are known by their paths, so no folder above may be renamed.
    pinned: Sequence[str] = ()
    substitutes: Sequence[Substitute] = ()  # these and `repositories` win over `read_only`
    repositories: Sequence[Repository] = ()
    throwaway: ThrowawayView | None = None
    private: "PrivateFolders | None" = None  # its home, temporary folder and package caches
    hosts: "Network | None" = None  # decides which hosts it may reach. None: no host
    has_all_network: bool = False
    is_shared: bool = False  # it shares localhost and the process list with the model's jobs
    keeps_tmp: bool = False  # its private temporary folder is also its /tmp
    # The command sees all that lies in `source` at `place`. The other fields hold the real paths.
    moved: Substitute | None = None

    def as_seen(self, path: str) -> str:
        if self.moved and f"{path}/".startswith(f"{self.moved.source}/"):
            return self.moved.place + path.removeprefix(self.moved.source)
        return path


class Scope(NamedTuple):
    """How a caller wants one command to differ from the usual."""

    read_only: bool = False  # it cannot change the workspace
    folder: Path | None = None  # it starts there
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    variables: Mapping[str, str] = MappingProxyType({})
    throwaway: ThrowawayView | None = None  # not where that is one of the sandbox's gaps
    # It is one of the model's shell lines. Those share a home, /tmp and localhost, may leave
    # jobs running, and give their output as one stream.
    is_shared: bool = False
    is_job: bool = False  # it is meant to go on running, so its input stays open
    scripts: Sequence[str] = ()  # it can read these, even where a rule of the user's hides them
    takes_input: bool = False  # the caller writes to its stdin, and closes that
    own_folder: Path | None = None  # holds its home and /tmp, which then outlast it
    is_server: bool = False  # the caller talks to it through its stdin and stdout
