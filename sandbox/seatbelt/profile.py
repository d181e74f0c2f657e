"""Turns a policy into a Seatbelt profile.

Apple does not document the language. What other sandboxes have found, and this file relies on:
the last rule that matches wins, but a rule on one operation beats a wildcard for its family; and
rules see a path with all links resolved.
"""

from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import NamedTuple

from sandbox.places import follow_links, is_within, real_paths
from sandbox.policy import Policy

_SYSCTLS = """
    kern.argmax kern.boottime kern.hostname kern.maxfiles kern.maxfilesperproc kern.maxproc
    kern.maxprocperuid kern.ngroups kern.bootargs kern.secure_kernel kern.tcsm_available
    kern.tcsm_enable kern.usrstack64 kern.version kern.hv_vmm_present kern.iossupportversion
    kern.sysv.semmns kern.ipc.somaxconn security.mac.lockdown_mode_state vm.loadavg vm.pagesize
    sysctl.proc_cputype sysctl.proc_native sysctl.proc_translated
"""
# Not kern.procargs or kern.procargs2, which show any process's environment.
_SYSCTL_FAMILIES = "hw. machdep.cpu. kern.os kern.proc.pid. net.routetable."
# Not Launch Services, Apple Events or launchd, which start programs unconfined. Not the keychain,
# the pasteboard or Spotlight, which hold the user's data.
_SERVICES = """
    com.apple.system.opendirectoryd.libinfo com.apple.system.opendirectoryd.membership
    com.apple.bsd.dirhelper com.apple.system.notification_center com.apple.logd
    com.apple.system.logger com.apple.PowerManagement.control com.apple.FSEvents
    com.apple.SystemConfiguration.configd
"""
_CERTIFICATE_SERVICE = "com.apple.trustd.agent"  # it fetches what a certificate names, unconfined
_RESOLVER = "/private/var/run/mDNSResponder"
_READING = "file-read* file-test-existence"
_BASE = """\
(version 1)
(deny default)
(deny file-test-existence file-link process-info*)
(allow process-exec process-fork)
(allow process-info* signal mach-priv-task-port (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (socket-domain AF_UNIX) (socket-domain AF_ROUTE))
(allow file-read* file-test-existence
  (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read-metadata file-test-existence (subpath "/dev"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
# These two commands change a file through a descriptor that is only for reading.
_LAST_RULE = "(deny system-fcntl (fcntl-command 80 110))"


class Ports(NamedTuple):
    """On localhost. A rule cannot tell a command's own server from the user's, but by its port."""

    allowed: Collection[int] = ()
    closed: Collection[int] | None = None  # all others are open. None: all others are closed


class Profile:
    """Paths are passed as parameters, so no name can be taken for a rule."""

    def __init__(self, policy: Policy, ports: Ports, may_check_certificates: bool) -> None:
        self.parameters: dict[str, str] = {}  # the name of each, by its path
        self._rules = [_BASE]
        self._allow_system(may_check_certificates)
        self._allow_files(policy)
        self._allow_network(policy, ports)
        self._deny_guarded(policy)
        self.text = "\n".join([*self._rules, _LAST_RULE])

    def arguments(self) -> list[str]:
        """For sandbox-exec."""
        return ["-p", self.text, *(f"-D{name}={path}" for path, name in self.parameters.items())]

    def _allow_system(self, may_check_certificates: bool) -> None:
        self._add("allow sysctl-read", _named("sysctl-name", _SYSCTLS))
        self._add("allow sysctl-read", _named("sysctl-name-prefix", _SYSCTL_FAMILIES))
        self._add("allow mach-lookup", _named("global-name", _SERVICES))
        if may_check_certificates:
            self._add("allow mach-lookup", _named("global-name", _CERTIFICATE_SERVICE))

    def _allow_files(self, policy: Policy) -> None:
        opened = [*policy.read, *policy.write]
        # Without the folders and links on the way, realpath() and getcwd() fail.
        links = [link for path in opened for link in follow_links(path)[1]]
        on_the_way = [*links, *_folders_above([*links, *real_paths(opened)])]
        self._add("allow file-read-metadata file-test-existence", self._each("literal", on_the_way))
        self._add(f"allow {_READING}", self._each("subpath", real_paths(opened)))
        self._add("allow file-write* file-link", self._each("subpath", real_paths(policy.write)))

    def _allow_network(self, policy: Policy, ports: Ports) -> None:
        places = self._each("subpath", real_paths(policy.write))
        self._add(
            "allow network-bind network-inbound", [f"(local unix-socket {p})" for p in places]
        )
        self._add("allow network-outbound", [f"(remote unix-socket {p})" for p in places])
        if policy.has_all_network:
            self._add("allow network-bind network-inbound", ['(local ip "*:*")'])
            resolver = f'(remote unix-socket (literal "{_RESOLVER}"))'
            self._add("allow network-outbound", ['(remote ip "*:*")', resolver])
            return
        # Outbound rules name the remote address. One on the local address would admit every host.
        self._add("allow network-bind network-inbound", ['(local tcp "*:*")'])
        self._add("allow network-outbound", _on_localhost(sorted(ports.allowed)))
        if ports.closed is not None:
            self._add("allow network-outbound", _on_localhost(["*"]))
            closed = sorted(set(ports.closed) - set(ports.allowed))
            self._add("deny network-outbound", _on_localhost(closed))

    def _deny_guarded(self, policy: Policy) -> None:
        hidden = real_paths(policy.hide)
        guarded = [*real_paths(policy.read_only), *hidden]
        self._add("deny file-write* file-link", self._each("subpath", guarded))
        # A guarded place could be carried off by renaming a folder above it.
        writable = real_paths(policy.write)
        above = [folder for folder in _folders_above(guarded) if is_within(folder, writable)]
        self._add("deny file-write-unlink file-write-create", self._each("literal", above))
        # A file cannot be shown as empty. Loaders of .env files cope with a missing one.
        reading = f"deny {_READING} file-read-metadata file-clone (with errno ENOENT)"
        self._add(reading, self._each("subpath", hidden))

    def _add(self, action: str, filters: list[str]) -> None:
        if filters:  # a rule with none would cover everything
            self._rules.append("\n  ".join([f"({action}", *filters]) + ")")

    def _each(self, kind: str, paths: Iterable[str]) -> list[str]:
        filters = []
        for path in dict.fromkeys(paths):
            name = self.parameters.setdefault(path, f"P{len(self.parameters)}")
            filters.append(f'({kind} (param "{name}"))')
        return filters


def _named(kind: str, names: str) -> list[str]:
    return [f'({kind} "{name}")' for name in names.split()]


def _on_localhost(ports: Iterable[int | str]) -> list[str]:
    return [f'(remote tcp "localhost:{port}")' for port in ports]


def _folders_above(paths: Iterable[str]) -> list[str]:
    return sorted({str(folder) for path in paths for folder in PurePath(path).parents})
