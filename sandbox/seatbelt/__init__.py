"""Confinement by Seatbelt, the sandbox of macOS. profile.py writes its rules.

This has never been run on a Mac. So it is used only once it has passed a trial on the user's own.
"""

import contextlib
import glob
import hashlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import config
from sandbox.environment import proxy_variables
from sandbox.helper_programs import OWN_PYTHON
from sandbox.home import PrivateFolders
from sandbox.interface import Prepared
from sandbox.network import Network
from sandbox.policy import Gap, Policy
from sandbox.processes import Launch, run_process
from sandbox.python import installation_folders
from sandbox.seatbelt.local_ports import ports_of_others
from sandbox.seatbelt.profile import Ports, Profile
from sandbox.toolchains import system_folders, toolchain_folders
from sandbox.trial import run_trial
from sandbox.without_mounts import mirror_caches, without_mounts
from workspace.secrets.masking import Masker

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_GAPS = (Gap.SUBSTITUTES, Gap.STAND_INS, Gap.THROWAWAY_VIEW, Gap.OWN_NETWORK)
# Not /System/Volumes/Data, which holds all users' files, nor Homebrew's var, with its databases.
_SYSTEM = """
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /System/iOSSupport
    /Library/Apple /Library/Frameworks /Library/Java /Library/Perl /Library/Python /Library/Ruby
    /Library/Developer/CommandLineTools /Applications/Xcode*.app
    /Library/Preferences/com.apple.dt.Xcode.plist /Library/Preferences/Logging
    /var/db/dyld /var/db/timezone /var/db/xcode_select_link /var/select /etc/ssl /etc/paths*
    /opt/homebrew/share /opt/homebrew/etc/ca-certificates /opt/homebrew/etc/openssl*
    /usr/local/etc/ca-certificates /usr/local/etc/openssl*
"""
_SIGNS_OF_REFUSAL = ("operation not permitted", "eperm", "sandbox_apply", "sandbox-exec")
# Programs on a Mac use these in place of the folders that the private home has.
_LIBRARY = {"Caches": ".cache", "Application Support": ".config"}
# With no template, Apple's mktemp ignores TMPDIR. It would fail, and leave a script with "".
_MKTEMP = """#!/bin/sh
flags=; prefix=tmp
while getopts :dqut: option; do
    case $option in
        t) prefix=$OPTARG ;;
        [dqu]) flags="$flags -$option" ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -gt $# ] || exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "${TMPDIR%/}/$prefix.XXXXXXXXXX"
"""


class Seatbelt:
    name = "seatbelt"

    def __init__(self) -> None:
        self.gaps = frozenset(_GAPS)
        self._failure = ""
        self._running = 0
        self._proxy_port = 0
        self._mirrored: set[str] = set()

    def works(self, root: Path, cache: Path) -> bool:
        if not os.path.exists(SANDBOX_EXEC):
            return False
        passed = cache / f"seatbelt-passed-{_what_a_pass_holds_for()}"
        if not passed.exists():
            self._failure = self._fault_in_trial()
            if self._failure:
                return False
            passed.touch()
        return True

    @contextlib.contextmanager
    def prepare_launch(self, launch: Launch, policy: Policy) -> Iterator[Prepared]:
        mirror_caches(self, policy, self._mirrored)
        with contextlib.ExitStack() as stack:
            proxy = None
            ports = Ports()
            if policy.hosts and not policy.has_all_network:
                proxy = stack.enter_context(policy.hosts.own_proxy())
                proxy.accept(self._listener_for_proxy())
                closed = ports_of_others(has_jobs=self._running > 0)
                ports = Ports([self._proxy_port, *proxy.forwarded], closed)
            if policy.private:
                _furnish(policy.private, launch, self._proxy_port if proxy else None)
            launch, policy = without_mounts(launch, policy)
            variables = dict(launch.environment)
            if policy.private:
                variables["PATH"] = f"{policy.private.programs}:{variables['PATH']}"
            if proxy:
                variables |= proxy_variables(self._proxy_port, variables)
                # Java reaches localhost by an IPv6 form of its address, which no rule can name.
                options = variables.get("JAVA_TOOL_OPTIONS", "")
                variables["JAVA_TOOL_OPTIONS"] = (
                    f"{options} -Djava.net.preferIPv4Stack=true".strip()
                )
            system = [path for pattern in _SYSTEM.split() for path in glob.glob(pattern)]
            policy = policy._replace(read=[*policy.read, *system])
            has_hosts = policy.has_all_network or bool(policy.hosts and policy.hosts.has_hosts)
            profile = Profile(policy, ports, may_check_certificates=has_hosts)
            command = [SANDBOX_EXEC, *profile.arguments(), "--", *launch.command]
            launch = launch._replace(command=command, environment=variables)
            self._running += 1
            try:
                yield Prepared(launch, policy, proxy, signs_of_refusal=_SIGNS_OF_REFUSAL)
            finally:
                self._running -= 1

    def warning(self, root: Path, has_all_network: bool) -> str:
        if not self._failure:
            return ""
        return f"Seatbelt failed its trial on this Mac, so it is not used: {self._failure}."

    def reset(self) -> None:
        pass

    def _listener_for_proxy(self) -> socket.socket:
        """On the same port as before if that is free, as Maven's settings name it."""
        backlog = config.MAX_PROXY_CONNECTIONS
        try:
            listener = socket.create_server(("127.0.0.1", self._proxy_port), backlog=backlog)
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0), backlog=backlog)
        self._proxy_port = listener.getsockname()[1]
        return listener

    def _fault_in_trial(self) -> str:
        """What went wrong, or "" if all that is forbidden failed and all else worked."""
        findings = run_trial(self._run_python)
        if not findings.is_open:
            return f"Python did not start ({' '.join(findings.output.split())[:300]})"
        faults = [
            f"a command could {name}" for name, is_open in findings.is_open.items() if is_open
        ]
        faults += [f"a command could not {name}" for name in findings.broken]
        return "; ".join(faults)

    def _run_python(self, root: Path, script: str) -> str:
        system = system_folders()
        readable = [
            *system,
            *toolchain_folders(system, []),
            *installation_folders(OWN_PYTHON, root),
        ]
        hidden = {str(root / "app/.env"): ""}
        network = Network((), ())
        policy = Policy(root, root, readable, [str(root)], [str(root / ".git")], hidden)
        variables = {"PATH": os.defpath, "HOME": str(root), "TMPDIR": str(root)}
        launch = Launch([OWN_PYTHON, "-I", "-c", script], str(root), variables)
        with self.prepare_launch(launch, policy._replace(hosts=network)) as prepared:
            outcome = run_process(prepared.launch, config.SANDBOX_TRIAL_SECONDS)
        return outcome.report(10_000, Masker({}))


def _what_a_pass_holds_for() -> str:
    """This build of macOS, this Corral, and these rules."""
    rules = Profile(Policy(Path("/"), Path("/")), Ports(), may_check_certificates=False).text
    text = f"{os.uname().version} {config.VERSION} {rules}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _furnish(private: PrivateFolders, launch: Launch, proxy_port: int | None) -> None:
    """Adds what a Mac needs to the private folders, before any command can have changed them."""
    if not private.home.exists():
        private.make_home(launch.environment, False, proxy_port)
        library = private.home / "Library"
        if not library.is_symlink():  # it would lead to the user's own
            library.mkdir(exist_ok=True)
            for name, usual in _LIBRARY.items():
                with contextlib.suppress(FileExistsError):
                    (library / name).symlink_to(private.home / usual)
                (private.home / usual).mkdir(exist_ok=True)
    wrapper = private.programs / "mktemp"
    if not wrapper.exists():
        private.programs.mkdir(exist_ok=True)
        wrapper.write_text(_MKTEMP)
        wrapper.chmod(0o700)
