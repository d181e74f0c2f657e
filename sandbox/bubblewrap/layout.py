"""Turns the mounts and namespaces that a command is to have into bubblewrap's options."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from sandbox.places import follow_links, is_within
from sandbox.policy import Policy, Substitute
from sandbox.processes import EntryCode, Launch
from sandbox.proxy import Proxy

# bubblewrap slows down with each mount. More than this many are left to namespaces.py.
_FEW_MOUNTS = 8


class Overlay(NamedTuple):
    """At `place` the command sees `lower` with `upper` on top. All its writes go to `upper`."""

    place: str
    lower: str
    upper: str
    work: str  # an empty folder on the same mount as `upper`, which the kernel needs


class Layout(NamedTuple):
    policy: Policy
    can_enter: bool = False  # namespaces.py can enter the sandbox from outside
    overlays: Sequence[Overlay] = ()
    aliases: Sequence[Substitute] = ()  # each shows an overlay at a second place
    # Private folders mounted over /tmp and $HOME. What is open below those still shows there.
    private: Sequence[Substitute] = ()
    shared: tuple[int, ...] = ()  # the namespaces of a SharedSpace, which the command joins
    inodes: Mapping[str, int] = MappingProxyType({})  # those that guarded places must still have
    ports: Sequence[int] = ()  # on the command's own loopback
    proxy: Proxy | None = None  # listens on those ports


def confined(program: str, launch: Launch, layout: Layout) -> Launch:
    policy = layout.policy
    words = [program, "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if layout.shared:
        words += ["--unshare-uts", "--unshare-cgroup-try"]
    else:
        words += ["--unshare-all", *(["--share-net"] if policy.has_all_network else [])]
    words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", *open_places(layout)]
    words += _pins(policy)

    def staged(mount: Substitute) -> Substitute:
        """namespaces.py sees only what is in the sandbox, so the source is put there first."""
        place = f"/run/corral/{len(words)}"
        words.extend(_bind(mount._replace(place=place)))
        return mount._replace(source=place)

    seen = policy.as_seen
    mounts = _substitutes(policy)
    covers = _covers(layout, mounts, launch.scratch)
    binds: list[tuple[object, ...]] = []
    # namespaces.py mounts these where bubblewrap cannot: an overlay would lie over bubblewrap's
    # mounts, and in a shared space a job could plant links for bubblewrap to follow.
    if layout.shared or layout.overlays or (layout.can_enter and len(covers) > _FEW_MOUNTS):
        late = (*layout.aliases, *map(staged, mounts), *covers)
        binds = [
            (seen(source), seen(place), is_writable, layout.inodes.get(place, 0))
            for source, place, is_writable in late
        ]
    else:
        for mount in (*mounts, *covers):
            words += _bind(mount._replace(place=seen(mount.place)))
    overlays = [tuple(map(seen, overlay)) for overlay in layout.overlays]
    private = [(staged(mount).source, mount.place) for mount in layout.private]
    words += ["--remount-ro", "/", "--chdir", seen(str(policy.folder)), "--"]
    finishing = (overlays, binds, private, list(layout.ports))
    entry = EntryCode(
        "sandbox/bubblewrap/namespaces",
        arguments=(words, layout.shared, finishing),
        descriptors=layout.shared,
        receive=layout.proxy.serve if layout.proxy else None,
        mounted_ahead=_sources_in(words) if layout.shared else (),
    )
    return launch._replace(entry=entry)


def open_places(layout: Layout) -> list[str]:
    policy = layout.policy
    places: dict[str, bool] = {}  # real path: whether it is writable
    links: dict[str, str] = {}
    for paths, is_writable in ((policy.read, False), (policy.write, True)):
        for path in paths:
            real, on_the_way = follow_links(path)
            if os.path.exists(real):
                places[real] = is_writable
                links |= on_the_way
    words = [word for mount in layout.private for word in ("--dir", mount.place)]
    if layout.private:
        links |= follow_links(os.path.expanduser("~"))[1]
    mounted: list[str] = []
    writable: list[str] = []
    for real in sorted(places, key=policy.as_seen):
        is_writable = places[real]
        # By the real paths, as a mount that holds the project does not hold its copy.
        if not is_within(real, writable if is_writable else mounted):
            words += _bind(Substitute(real, policy.as_seen(real), is_writable))
            mounted.append(real)
            if is_writable:
                writable.append(real)
    mounted = list(map(policy.as_seen, mounted))
    links = {policy.as_seen(link): target for link, target in links.items()}
    if policy.moved:  # so that the real path leads to the same files
        links[policy.moved.source] = policy.moved.place
    for link, target in links.items():
        if not is_within(link, mounted):
            words += ["--symlink", target, link]
    for path in policy.read:  # a/../b leads nowhere unless a is there too
        for before in re.finditer(r"/\.\./", path):
            if not is_within(passed := os.path.realpath(path[: before.start()]), mounted):
                words += ["--dir", passed]
    return words


def _pins(policy: Policy) -> list[str]:
    """Keeps the folders above each pinned place from being renamed.

    The kernel refuses to rename a folder on which anything is mounted, in whatever view of it.
    Mounts in a second view, which is then covered, do not keep files from moving between folders.
    """
    words = []
    tops = dict.fromkeys(map(os.path.realpath, policy.write if policy.pinned else ()))
    for number, top in enumerate(tops):
        inside = (
            Path(place).relative_to(top) for place in policy.pinned if is_within(place, [top])
        )
        folders = {folder for place in inside for folder in place.parents}
        if len(folders) > 1:
            view = Path(f"/run/corral/pins-{number}")
            words += ["--ro-bind", top, str(view)]
            for folder in sorted(folders, reverse=True):  # the last is the view itself
                words += ["--tmpfs", str(view / folder)]
    return words


def _bind(mount: Substitute) -> list[str]:
    return ["--bind" if mount.is_writable else "--ro-bind", mount.source, mount.place]


def _sources_in(words: list[str]) -> list[str]:
    return [source for option, source in pairwise(words) if option in ("--bind", "--ro-bind")]


def _substitutes(policy: Policy) -> list[Substitute]:
    """Outer places come first, so that their mounts do not cover those of inner ones."""
    views = [Substitute(str(r.view), str(r.real), r.is_writable) for r in policy.repositories]
    return sorted([*policy.substitutes, *views], key=lambda mount: mount.place)


def _covers(layout: Layout, mounts: list[Substitute], scratch: str) -> list[Substitute]:
    """What is mounted over each place that is read-only or hidden."""
    policy = layout.policy
    empty_file = os.path.join(scratch, "empty")
    empty_folder = os.path.join(scratch, "nothing")
    replaced = [mount.place for mount in mounts]
    covers = {place: place for place in policy.read_only if not is_within(place, replaced)}
    folders = [place for place in policy.hide if os.path.isdir(place)]
    for place, shown in policy.hide.items():
        if place in layout.inodes or os.path.exists(place):
            covers[place] = shown or (empty_folder if place in folders else empty_file)
    if policy.hide:
        Path(empty_file).touch()  # it reads as empty, so load_dotenv() still works
        os.mkdir(empty_folder)
    outermost = (place for place in covers if not is_within(os.path.dirname(place), folders))
    return [Substitute(covers[place], place) for place in sorted(outermost)]
