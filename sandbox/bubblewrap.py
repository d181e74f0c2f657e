"""Confinement by bubblewrap: the command gets a file system that holds only what is granted."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import config
from sandbox.grants import Grants, Mount, Overlay, follow_links, is_within
from sandbox.processes import Launch, run_process
from sandbox.shared_space import SharedSpace
from sandbox.temporary import TemporaryFolder
from sandbox.toolchains import system_folders
from workspace.trusted_programs import find_program

# bubblewrap slows down with each mount. More than this many are left to namespaces.py.
_FEW_MOUNTS = 8


class Bubblewrap:
    name = "bubblewrap"
    can_mount = can_keep_read_only = True

    def __init__(self) -> None:
        self._program = ""
        self.can_overlay = self.can_filter_hosts = False

    def works(self, root: Path, cache: Path) -> bool:
        """It is tried, since AppArmor and most containers refuse it even where it is installed."""
        self._program = find_program("bwrap", root) or ""
        if not self._program:
            return False
        with TemporaryFolder(cache) as folder:
            overlay = Overlay(*(str(folder / name) for name in Overlay._fields))
            for path in overlay:
                os.mkdir(path)
            plain = Grants(folder, system_folders(), [str(folder)])
            networked = plain._replace(ports=[config.PROXY_PORT])
            # Entering the sandbox from outside needs user namespaces, and an overlay needs more.
            self.can_overlay = self._runs(networked._replace(overlays=[overlay]))
            self.can_filter_hosts = self.can_overlay or self._runs(networked)
            return self.can_filter_hosts or self._runs(plain)

    @contextlib.contextmanager
    def confine(self, launch: Launch, grants: Grants) -> Iterator[Launch]:
        words = [self._program, "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        if grants.shared:
            words += ["--unshare-uts", "--unshare-cgroup-try"]
        else:
            words += ["--unshare-all", *(["--share-net"] if grants.network else [])]
        words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", *_open_places(grants)]

        def staged(mount: Mount) -> Mount:
            """namespaces.py sees only what is in the sandbox, so the source is put there first."""
            place = f"/run/corral/{len(words)}"
            words.extend(_bind(mount._replace(place=place)))
            return mount._replace(source=place)

        covers = _covers(grants, launch.scratch)
        binds: list[tuple[object, ...]] = []
        # An overlay would lie over bubblewrap's own mounts, and a job could plant links for them.
        if (
            grants.shared
            or grants.overlays
            or (self.can_filter_hosts and len(covers) > _FEW_MOUNTS)
        ):
            late = (*grants.aliases, *map(staged, grants.mounts), *covers)
            binds = [(*mount, grants.inodes.get(mount.place, 0)) for mount in late]
        else:
            words += [word for mount in (*grants.mounts, *covers) for word in _bind(mount)]
        inside = (
            list(map(tuple, grants.overlays)),
            binds,
            [staged(mount)[:2] for mount in grants.private],
            list(grants.ports),
        )
        words += ["--remount-ro", "/", "--chdir", str(grants.root), "--"]
        needs_finishing = any(inside) or grants.shared
        yield launch._replace(
            wrapper=words, inside=inside if needs_finishing else None, shared=grants.shared
        )

    def shared_space(self, has_own_network: bool) -> SharedSpace | None:
        """None where this machine does not allow one."""
        words = [self._program, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]
        words += [] if has_own_network else ["--share-net"]
        words += ["--die-with-parent", "--cap-drop", "ALL", "--as-pid-1", "--info-fd", "2"]
        plain = Grants(Path("/"), system_folders(), [])
        # As the first process, the shell collects all orphans, and no command can signal it.
        idle = ["/bin/sh", "-c", "echo; until cat; do :; done"]
        try:
            launch = Launch(idle, "/", {"PATH": os.defpath}, wrapper=words + _open_places(plain))
            space = SharedSpace(launch, has_own_network)
        except OSError:
            return None
        if self._runs(plain._replace(shared=space.namespaces)):
            return space
        space.close()
        return None

    def gaps(self, root: Path, network: bool) -> str:
        return ""

    def _runs(self, grants: Grants) -> bool:
        with self.confine(Launch(["/bin/sh", "-c", ":"], "/", {}), grants) as launch:
            return run_process(launch, config.SANDBOX_TRIAL_SECONDS).code == 0


def _bind(mount: Mount) -> list[str]:
    return ["--bind" if mount.is_writable else "--ro-bind", mount.source, mount.place]


def _open_places(grants: Grants) -> list[str]:
    places: dict[str, bool] = {}  # real path: whether it is writable
    links: dict[str, str] = {}
    for paths, is_writable in ((grants.readable, False), (grants.writable, True)):
        for path in paths:
            real, on_the_way = follow_links(path)
            if os.path.exists(real):
                places[real] = is_writable
                links |= on_the_way
    words = [word for mount in grants.private for word in ("--dir", mount.place)]
    if grants.private:
        links |= follow_links(os.path.expanduser("~"))[1]
    mounted: list[str] = []
    writable: list[str] = []
    for place, is_writable in sorted(places.items()):
        if not is_within(place, writable if is_writable else mounted):
            words += _bind(Mount(place, place, is_writable))
            mounted.append(place)
            writable += [place] if is_writable else []
    for link, target in links.items():
        if not is_within(link, mounted):
            words += ["--symlink", target, link]
    for path in grants.readable:  # a/../b leads nowhere unless a is there too
        for before in re.finditer(r"/\.\./", path):
            if not is_within(passed := os.path.realpath(path[: before.start()]), mounted):
                words += ["--dir", passed]
    return words


def _covers(grants: Grants, scratch: str) -> list[Mount]:
    """What is mounted over each place that is read-only or hidden."""
    empty_file, empty_folder = os.path.join(scratch, "empty"), os.path.join(scratch, "nothing")
    replaced = [mount.place for mount in grants.mounts]
    covers = {place: place for place in grants.read_only if not is_within(place, replaced)}
    folders = [place for place in grants.hidden if os.path.isdir(place)]
    for place, shown in grants.hidden.items():
        if place in grants.inodes or os.path.exists(place):
            covers[place] = shown or (empty_folder if place in folders else empty_file)
    if grants.hidden:
        Path(empty_file).touch()  # it reads as empty, so load_dotenv() still works
        os.mkdir(empty_folder)
    outermost = (place for place in covers if not is_within(os.path.dirname(place), folders))
    return [Mount(covers[place], place) for place in sorted(outermost)]
