"""Confinement by Landlock, for Linux without bubblewrap.

rulesets.py tells the kernel which places are open. Landlock cannot guard .git or a secret file
inside one, so a broker does that: start with broker.py. Where the broker cannot start, restrict.py
applies Landlock alone, and Corral asks before a command that could do harm.
"""

import contextlib
import os
import socket
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path

import config
from sandbox.environment import proxy_variables
from sandbox.interface import Prepared
from sandbox.landlock import rulesets
from sandbox.landlock.broker_filter import broker_filter
from sandbox.landlock.remedy import bubblewrap_remedy
from sandbox.places import real_paths
from sandbox.policy import Gap, Policy
from sandbox.processes import OBSERVER_HELPERS, EntryCode, Launch, run_process
from sandbox.seccomp.syscalls import this_processor
from sandbox.temporary import TemporaryFolder
from sandbox.toolchains import system_folders
from sandbox.without_mounts import mirror_caches, without_mounts
from workspace.secrets.protected import ProtectedFinder

_GAPS_OF_BROKER = frozenset(
    {Gap.UNSEEN_NAMES, Gap.SUBSTITUTES, Gap.THROWAWAY_VIEW, Gap.OWN_NETWORK}
)
_BROKER_PARTS = "restrict lookup guard waiting file_calls own_servers socket_calls broker"
_BROKER_HELPERS = (*OBSERVER_HELPERS, *(f"sandbox/landlock/{n}" for n in _BROKER_PARTS.split()))
# Some shared folders, as on Docker Desktop, stay closed whatever Landlock is told.
_TRIAL = ': < "$1"'
_TRIAL_OF_BROKER = f'{_TRIAL} && : > made && ! read -r line < hidden && test -z "$line"'


class Landlock:
    name = "landlock"

    def __init__(self) -> None:
        self.gaps = frozenset(_GAPS_OF_BROKER)
        self._has_broker = True
        self._works = False
        self._shared_file = -1
        self._mirrored: set[str] = set()

    def works(self, root: Path, cache: Path) -> bool:
        self._works = bool(rulesets.abi()) and self._settle_gaps(root, cache)
        return self._works

    def _settle_gaps(self, root: Path, cache: Path) -> bool:
        """Tries the broker, and then Landlock alone. Returns whether either works."""
        if this_processor() and _can_close_the_network():
            self._shared_file = _new_shared_file()
            weakref.finalize(self, os.close, self._shared_file)
            if self._passes(_TRIAL_OF_BROKER, root, cache):
                return True
        self._has_broker = False
        self.gaps = frozenset(Gap) - {Gap.CONFINEMENT}
        if rulesets.abi() >= rulesets.TRUNCATE_ABI:
            self.gaps -= {Gap.READ_ONLY_WORKSPACE}
        return self._passes(_TRIAL, root, cache)

    @contextlib.contextmanager
    def prepare_launch(self, launch: Launch, policy: Policy) -> Iterator[Prepared]:
        mirror_caches(self, policy, self._mirrored)
        prepare = self._with_broker if self._has_broker else _with_landlock_alone
        with contextlib.ExitStack() as stack:
            yield prepare(launch, policy, stack)

    def reset(self) -> None:
        pass

    def warning(self, root: Path, has_all_network: bool) -> str:
        remedy = bubblewrap_remedy(root) if sys.platform == "linux" else ""
        if not self._works:
            return remedy and f"Landlock does not work here. {remedy}"
        if self._has_broker:
            return remedy and f"Commands are confined by Landlock. {remedy}"
        protected = ProtectedFinder().find(root)
        gaps = ["change .git"] if protected.git else []
        gaps += [f"read {os.path.relpath(path, root)}" for path in protected.secrets[:1]]
        if not has_all_network and rulesets.abi() < rulesets.UDP_ABI:
            gaps.append("send UDP" if rulesets.abi() >= rulesets.TCP_ABI else "use the network")
        if not gaps:
            return remedy
        harm = " and ".join(gaps)
        return f"Corral's broker cannot start here, so commands can still {harm}. {remedy}".strip()

    def _with_broker(self, launch: Launch, policy: Policy, stack: contextlib.ExitStack) -> Prepared:
        proxy = None
        routes: dict[int, int] | None = None if policy.has_all_network else {}
        if policy.hosts and not policy.has_all_network:
            proxy = stack.enter_context(policy.hosts.own_proxy())
            # Commands know the proxy by one port, which on this machine may be taken.
            listener = socket.create_server(("127.0.0.1", 0), backlog=config.MAX_PROXY_CONNECTIONS)
            routes = {port: port for port in proxy.forwarded}
            routes[proxy.port] = listener.getsockname()[1]
            proxy.accept(listener)
            if policy.private:
                policy.private.make_home(launch.environment, False, proxy.port)
        launch, policy = without_mounts(launch, policy)
        variables = launch.environment
        if proxy:
            variables = variables | proxy_variables(proxy.port, variables)
        layers = (
            stack.enter_context(rulesets.policy_ruleset(policy, is_for_broker=True)),
            stack.enter_context(rulesets.commands_ruleset()),
        )
        processor = this_processor()
        assert processor
        places = (
            real_paths(policy.read),
            real_paths([*policy.write, *rulesets.WRITABLE_DEVICES]),
            real_paths(policy.read_only),
            dict(zip(real_paths(policy.hide), policy.hide.values(), strict=True)),
        )
        seccomp = (broker_filter(os.uname().machine, policy.has_all_network), processor.numbers)
        entry = EntryCode(
            "sandbox/landlock/brokered",
            (
                layers,
                seccomp,
                places,
                routes,
                self._shared_file,
            ),
            descriptors=(*layers, self._shared_file),
            imports=_BROKER_HELPERS,
        )
        launch = launch._replace(environment=variables, entry=entry)
        return Prepared(launch, policy, proxy, hides_files=True)

    def _passes(self, trial: str, root: Path, cache: Path) -> bool:
        with TemporaryFolder(cache) as folder:
            (folder / "hidden").write_text("text\n")
            readable = [*system_folders(), str(root)]
            hidden = {str(folder / "hidden"): ""}
            policy = Policy(root, folder, readable, [str(folder)], hide=hidden)
            launch = Launch(["/bin/sh", "-c", trial, "sh", str(root)], str(folder), {})
            with self.prepare_launch(launch, policy) as prepared:
                return run_process(prepared.launch, config.SANDBOX_TRIAL_SECONDS).code == 0


def _with_landlock_alone(launch: Launch, policy: Policy, stack: contextlib.ExitStack) -> Prepared:
    """It gets no proxy. Landlock knows ports alone, and would open that port on every host."""
    launch, policy = without_mounts(launch, policy)
    # Programs need /dev/pts for terminals of their own, but ours is there too.
    terminal = next((os.dup(stream) for stream in (0, 1, 2) if os.isatty(stream)), 0)
    if terminal:
        stack.callback(os.close, terminal)
    ruleset = stack.enter_context(rulesets.policy_ruleset(policy, is_for_broker=False))
    descriptors = (ruleset, terminal) if terminal else (ruleset,)
    entry = EntryCode("sandbox/landlock/restrict", (ruleset, terminal), descriptors)
    return Prepared(launch._replace(entry=entry), policy)


def _can_close_the_network() -> bool:
    """Whether this kernel does the two things that socket_calls.py relies on."""
    from sandbox.landlock.own_servers import listeners_on
    from sandbox.landlock.socket_calls import mute

    try:
        listeners_on(socket.AF_INET, 0)
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.bind(("127.0.0.1", 0))
            mute(own.fileno())
            own.sendto(b"", own.getsockname())
    except OSError as error:
        return isinstance(error, BrokenPipeError)
    return False


def _new_shared_file() -> int:
    import fcntl

    descriptor = os.memfd_create("corral-brokers")
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor
