"""Confinement by bubblewrap: the command gets a file system that holds only what is granted."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import config
from workspace.files.removal import remove_tree
from workspace.sandbox.grants import Grants, Mount, Overlay, follow_links, is_within
from workspace.sandbox.processes import Launch, run_process
from workspace.sandbox.toolchains import system_folders
from workspace.sandbox.trusted_programs import find_program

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
        folder = Path(tempfile.mkdtemp(prefix="trial-", dir=cache)).resolve()
        try:
            overlay = Overlay(*(str(folder / name) for name in Overlay._fields))
            for path in overlay:
                os.mkdir(path)
            plain = Grants(folder, system_folders(), [str(folder)])
            networked = plain._replace(ports=[config.PROXY_PORT])
            # Entering the sandbox from outside needs user namespaces, and an overlay needs more.
            self.can_overlay = self._runs(networked._replace(overlays=[overlay]))
            self.can_filter_hosts = self.can_overlay or self._runs(networked)
            return self.can_filter_hosts or self._runs(plain)
        finally:
            remove_tree(folder)

    @contextlib.contextmanager
    def confine(self, launch: Launch, grants: Grants) -> Iterator[Launch]:
        words = [self._program, "--unshare-all", "--die-with-parent", "--new-session"]
        words += ["--cap-drop", "ALL", *(["--share-net"] if grants.network else [])]
        words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", *_open_places(grants)]
        mounts, late = list(grants.mounts), _covers(grants, launch.scratch)
        # An overlay on the workspace would lie over whatever bubblewrap had mounted there.
        if any(overlay.place == str(grants.root) for overlay in grants.overlays):
            staged = [each._replace(place=f"/run/corral/{n}") for n, each in enumerate(mounts)]
            moves = [m._replace(source=s.place) for m, s in zip(mounts, staged, strict=True)]
            mounts, late = staged, moves + late
        elif not (self.can_filter_hosts and len(late) > _FEW_MOUNTS):
            mounts, late = mounts + late, []
        for source, place, is_writable in mounts:
            words += ["--bind" if is_writable else "--ro-bind", source, place]
        words += ["--remount-ro", "/", "--chdir", str(grants.root), "--"]
        inside = (list(map(tuple, grants.overlays)), list(map(tuple, late)), [*grants.ports])
        yield launch._replace(wrapper=words, inside=inside if any(inside) else None)

    def gaps(self, root: Path, network: bool) -> str:
        return ""

    def _runs(self, grants: Grants) -> bool:
        with self.confine(Launch(["/bin/sh", "-c", ":"], "/", {}), grants) as launch:
            return run_process(launch, config.SANDBOX_TRIAL_SECONDS).code == 0


def _open_places(grants: Grants) -> list[str]:
    places: dict[str, bool] = {}  # real path: whether it is writable
    links: dict[str, str] = {}
    for paths, is_writable in ((grants.readable, False), (grants.writable, True)):
        for path in paths:
            real, on_the_way = follow_links(path)
            if os.path.exists(real):
                places[real] = is_writable
                links |= on_the_way
    words: list[str] = []
    mounted: list[str] = []
    writable: list[str] = []
    for place, is_writable in sorted(places.items()):
        if not is_within(place, writable if is_writable else mounted):
            words += ["--bind" if is_writable else "--ro-bind", place, place]
            mounted.append(place)
            writable += [place] if is_writable else []
    for link, target in links.items():
        if not is_within(link, mounted):
            words += ["--symlink", target, link]
    return words


def _covers(grants: Grants, scratch: str) -> list[Mount]:
    """What is mounted over each place that is read-only or hidden."""
    empty_file, empty_folder = os.path.join(scratch, "empty"), os.path.join(scratch, "nothing")
    replaced = [mount.place for mount in grants.mounts]
    covers = {place: place for place in grants.read_only if not is_within(place, replaced)}
    folders = [place for place in grants.hidden if os.path.isdir(place)]
    for place, shown in grants.hidden.items():
        if os.path.exists(place):
            covers[place] = shown or (empty_folder if place in folders else empty_file)
    if grants.hidden:
        Path(empty_file).touch()  # it reads as empty, so load_dotenv() still works
        os.mkdir(empty_folder)
    outermost = (place for place in covers if not is_within(os.path.dirname(place), folders))
    return [Mount(covers[place], place) for place in sorted(outermost)]
