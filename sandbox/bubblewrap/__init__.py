"""Confinement by bubblewrap: the command gets a file system that holds only what is open to it.

This file decides on a command's Layout, and layout.py turns that into bubblewrap's options.
namespaces.py does what bubblewrap cannot. shared_space.py holds what the model's commands share.
"""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import config
from sandbox.bubblewrap.layout import Layout, Overlay, confined, open_places
from sandbox.bubblewrap.shared_space import SharedSpace
from sandbox.environment import TEMPORARY_VARIABLES, proxy_variables
from sandbox.home import PrivateFolders, cache_place
from sandbox.interface import Prepared
from sandbox.places import is_within
from sandbox.policy import Gap, Policy, Substitute, ThrowawayView
from sandbox.processes import Launch, run_process
from sandbox.temporary import TemporaryFolder, remove_later
from sandbox.toolchains import system_folders
from sandbox.without_mounts import mirror_caches
from workspace.trusted_programs import find_program


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        self.gaps: frozenset[Gap] = frozenset()
        self._program = ""
        self._space: SharedSpace | None = None
        self._has_tried_space = False
        self._layers: TemporaryFolder | None = None
        self._tool_layers: TemporaryFolder | None = None
        self._mirrored: set[str] = set()

    def works(self, root: Path, cache: Path) -> bool:
        """It is tried, since AppArmor and most containers refuse it even where it is installed."""
        self._program = find_program("bwrap", root) or ""
        if not self._program or sys.platform != "linux":
            return False
        with TemporaryFolder(cache) as folder:
            overlay = Overlay(*(str(folder / name) for name in Overlay._fields))
            for path in overlay:
                os.mkdir(path)
            plain = Layout(Policy(folder, folder, system_folders(), [str(folder)]))
            networked = plain._replace(ports=[config.PROXY_PORT])
            if self._runs(networked._replace(overlays=[overlay])):
                return True
            # Entering the sandbox from outside needs user namespaces, and an overlay needs more.
            self.gaps = frozenset({Gap.THROWAWAY_VIEW})
            if self._runs(networked):
                return True
            self.gaps |= {Gap.OWN_NETWORK, Gap.CHOSEN_HOSTS}
            return self._runs(plain)

    @contextlib.contextmanager
    def prepare_launch(self, launch: Launch, policy: Policy) -> Iterator[Prepared]:
        private = policy.private
        layout = Layout(policy, can_enter=self._can_enter)
        variables = launch.environment
        space = self._space_for(policy)
        inodes = _inodes_of_guarded(policy) if space else {}
        if space:
            # An overlay gives a file another inode, and lets no folder be renamed.
            layout = layout._replace(
                shared=space.namespaces, inodes={} if policy.throwaway else inodes
            )
        with contextlib.ExitStack() as stack:
            proxy = None
            if policy.hosts and self._can_enter and not policy.has_all_network:
                if space:
                    proxy = stack.enter_context(policy.hosts.shared_proxy(space))
                else:
                    proxy = stack.enter_context(policy.hosts.own_proxy())
                    layout = layout._replace(ports=[proxy.port, *proxy.forwarded], proxy=proxy)
            if private:
                port = proxy.port if proxy else None
                layout, variables = self._with_private_folders(layout, private, variables, port)
                if self._can_overlay:
                    self._layers = self._layers or TemporaryFolder(private.cache_folder)
                    work = self._layers.path / Path(launch.scratch).name
                    stack.callback(remove_later, work)
                    layout = _with_cache_overlays(layout, private, work)
                    layout = self._with_tool_overlays(layout, private, work.name, stack)
                else:
                    mirror_caches(self, policy, self._mirrored)
            if policy.throwaway:
                work = policy.throwaway.folder / f"work-{Path(launch.scratch).name}"
                stack.callback(remove_later, work)
                layout = _with_throwaway_view(layout, policy.throwaway, work)
            if proxy:
                variables = variables | proxy_variables(proxy.port, variables)
            # Outside a shared space, all of a command's processes end when it does.
            launch = launch._replace(environment=variables, may_stay=bool(space))
            yield Prepared(
                confined(self._program, launch, layout),
                layout.policy,
                proxy,
                neighbours="jobs" if space else "none",
                hides_files=True,
                private_folders=layout.private,
                guarded_inodes=frozenset(inodes.values()),
            )

    def warning(self, root: Path, has_all_network: bool) -> str:
        return ""

    def reset(self) -> None:
        if self._space:
            self._space.close()
        for layers in filter(None, (self._layers, self._tool_layers)):
            layers.remove()
        self._tool_layers = None
        self._space = None
        self._layers = None
        self._has_tried_space = False

    def shared_space(self, has_own_network: bool) -> SharedSpace | None:
        """None where this machine does not allow one."""
        plain = Layout(Policy(Path("/"), Path("/"), system_folders()))
        words = [self._program, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]
        words += [] if has_own_network else ["--share-net"]
        words += ["--die-with-parent", "--cap-drop", "ALL", "--as-pid-1", "--info-fd", "2"]
        words += open_places(plain)
        # As the first process, the shell collects all orphans, and no command can signal it.
        words += ["/bin/sh", "-c", "echo; until cat; do :; done"]
        try:
            idle = Launch(words, "/", {"PATH": os.defpath}, is_server=True)
            space = SharedSpace(idle, has_own_network)
        except OSError:
            return None
        if self._runs(plain._replace(shared=space.namespaces)):
            return space
        space.close()
        return None

    @property
    def _can_enter(self) -> bool:
        """Whether namespaces.py can enter a sandbox from outside."""
        return Gap.OWN_NETWORK not in self.gaps

    @property
    def _can_overlay(self) -> bool:
        return Gap.THROWAWAY_VIEW not in self.gaps

    def _space_for(self, policy: Policy) -> SharedSpace | None:
        if not (policy.is_shared and self._can_enter):
            return None
        if not self._has_tried_space:
            self._has_tried_space = True
            self._space = self.shared_space(has_own_network=not policy.has_all_network)
        return self._space

    def _with_private_folders(
        self,
        layout: Layout,
        private: PrivateFolders,
        variables: dict[str, str],
        proxy_port: int | None,
    ) -> tuple[Layout, dict[str, str]]:
        """Mounts them over $HOME and /tmp where that is possible. Else they keep their paths."""
        policy = layout.policy
        opened = [*policy.read, *policy.write]
        users_home = os.path.expanduser("~")
        covers_home = (
            self._can_overlay
            and private.wants_usual_home
            and not is_within(os.path.realpath(users_home), opened)
            and not is_within("/tmp", [users_home])
        )
        variables = private.make_home(variables, covers_home, proxy_port)
        mounts = []
        write = list(policy.write)
        if covers_home:
            mounts.append(Substitute(str(private.home), os.path.realpath(users_home), True))
        else:
            write.append(str(private.home))
        if policy.keeps_tmp and self._can_enter and not is_within("/tmp", opened):
            mounts.append(Substitute(str(private.temporary), "/tmp", True))
            variables |= dict.fromkeys(TEMPORARY_VARIABLES, "/tmp")
        else:
            write.append(str(private.temporary))
        return layout._replace(policy=policy._replace(write=write), private=mounts), variables

    def _with_tool_overlays(
        self, layout: Layout, private: PrivateFolders, name: str, stack: contextlib.ExitStack
    ) -> Layout:
        """Lets a command write in toolchains and tools' folders, and leaves the real ones alone."""
        places = _overlaid_places(layout, private)
        if not places:
            return layout
        self._tool_layers = self._tool_layers or TemporaryFolder(private.cache_folder.parent)
        layers = self._tool_layers.path
        own = layers / name
        stack.callback(remove_later, own)
        uppers = layers / "shared" if layout.policy.is_shared else own / "upper"
        overlays = [
            Overlay(place, place, str(uppers / place.lstrip("/")), str(own / str(number)))
            for number, place in enumerate(places)
        ]
        policy = _with_hidden_layers(layout.policy, layers)
        return layout._replace(policy=policy, overlays=[*overlays, *layout.overlays])

    def _runs(self, layout: Layout) -> bool:
        launch = confined(self._program, Launch(["/bin/sh", "-c", ":"], "/", {}), layout)
        return run_process(launch, config.SANDBOX_TRIAL_SECONDS).code == 0


def _overlaid_places(layout: Layout, private: PrivateFolders) -> list[str]:
    policy = layout.policy
    homes = [mount.place for mount in layout.private if mount.place != "/tmp"]
    toolchains = map(os.path.realpath, private.toolchains if policy.is_shared else ())
    places = {each for each in toolchains if is_within(each, homes)}
    places |= {os.path.realpath(tool.place) for tool in private.tool_folders}
    real_ones = [str(policy.workspace), *map(os.path.realpath, policy.write)]
    return [
        place
        for place in sorted(places)
        if os.path.isdir(place)
        and not is_within(os.path.dirname(place), [*places, *real_ones])
        and not any(is_within(each, [place]) for each in real_ones)
    ]


def _with_hidden_layers(policy: Policy, layers: Path) -> Policy:
    """They are needed to mount the overlays. A command that changed them could uncover a secret."""
    return policy._replace(
        write=[*policy.write, str(layers)], hide={**policy.hide, str(layers): ""}
    )


def _with_cache_overlays(layout: Layout, private: PrivateFolders, work: Path) -> Layout:
    """Lets a command write in the user's caches, without changing the real ones."""
    policy = layout.policy
    overlays: list[Overlay] = []
    aliases = []
    homes = [mount.place for mount in layout.private if mount.place != "/tmp"]
    for cache in private.caches:
        own = str(cache_place(private.cache_folder, cache.name))
        users = os.path.realpath(cache.users)
        overlays.insert(0, Overlay(own, users, own, str(work / str(len(overlays)))))
        if homes and not is_within(users, policy.write):
            aliases.append(Substitute(own, users, True))
    return layout._replace(overlays=overlays, aliases=aliases)


def _with_throwaway_view(layout: Layout, view: ThrowawayView, work: Path) -> Layout:
    for path in view.removed:
        if not os.path.lexists(view.changes / path):
            os.mknod(view.changes / path, stat.S_IFCHR, 0)  # how an overlay marks a deleted file
    workspace = str(layout.policy.workspace)
    overlay = Overlay(workspace, workspace, str(view.changes), str(work))
    if layout.policy.is_shared:
        policy = _with_hidden_layers(layout.policy, view.folder)
    else:
        policy = layout.policy._replace(write=[*layout.policy.write, str(view.folder)])
    return layout._replace(policy=policy, overlays=[*layout.overlays, overlay])


def _inodes_of_guarded(policy: Policy) -> dict[str, int]:
    """For the hidden and read-only places that a job could move, by renaming a folder above."""
    inodes = {}
    for place in (*policy.hide, *policy.read_only):
        with contextlib.suppress(OSError):
            if is_within(place, [policy.folder, *policy.write]):
                inodes[place] = os.lstat(place).st_ino
    return inodes
