"""Names what confinement kept from a failed command, and the flag that opens it.

An error message alone is no proof, as a test may print any. So each hint is checked against the
machine: the path exists and is closed, the variable is set, or a server listens on the port.
"""

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

import config
from sandbox.interface import Prepared
from sandbox.network import listening_ports
from sandbox.output import Outcome
from sandbox.places import is_too_wide, is_within
from sandbox.policy import Policy
from sandbox.python import editable_folders
from sandbox.without_mounts import REFUSED_COMMIT
from workspace.gate import Access
from workspace.secrets.masking import Masker
from workspace.wording import list_names

GIT_IS_READ_ONLY = "that part of .git is read-only; the user can change it"
_FILE_ERROR = re.compile(
    "(?i)No such file|not found|not exist|Permission denied|not permitted|Read-only file system"
    "|ENOENT|EACCES|EROFS|annot (?:find|open|access)|nable to|ailed to (?:read|open|load|create)"
    "|resource busy|EBUSY"
)
_WRITE_ERROR = re.compile("(?i)Read-only file system|EROFS")
_FAILED_LOOKUP = re.compile("failure in name resolution|EAI_AGAIN|Could not resolve host")
_REFUSED_SERVER = re.compile(r"(?i)\b(?:bind|listen)\b(?:.*\n){0,2}.*denied|denied.*\bbind\b")
_MISSING_MODULE = re.compile(r"(?:No module named|Cannot find \w+) '?((?:@[\w-]+/)?[\w-]+)")
_SHELL_PREFIX = re.compile(r"^\S+: (?:line )?\d+: ")  # as in "/bin/bash: line 1: "
_WORD = re.compile(r"""['"`‘]([^'"`’\n\0]{1,300})['"`’]|([\w.~/@+-]{1,300})""")  # noqa: RUF001
_LOCAL_PORT = re.compile(
    r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:\(127\.0\.0\.1\), )?(?:port\W)?(\d{2,5})"
)


class Openable(str):
    """A hint about something that the person can open on the spot."""

    access: Access


def _openable(hint: str, kind: str, name: str) -> Openable:
    denial = Openable(hint)
    denial.access = Access(kind, name)
    return denial


def error_output(line: str, outcome: Outcome) -> str:
    """The output that may tell of a failure. A line such as `make | tail` exits 0 on one."""
    is_compound = bool(outcome.job or re.search(r"[|;\n]", line.strip()))
    if outcome.code or outcome.has_timed_out or is_compound:
        return outcome.report(config.MAX_CHARS, Masker({}))
    return ""


def file_errors(output: str) -> list[str]:
    return [line for line in output.splitlines() if _FILE_ERROR.search(line)]


def denials_in(output: str, prepared: Prepared, python: str) -> list[str]:
    policy = prepared.policy
    if policy is None:
        return []
    variables = prepared.launch.environment
    # A command has a home folder of its own, but what it misses there lies in the user's.
    output = output.replace(f"{variables['HOME']}/", os.path.expanduser("~/"))
    found = list(_closed_places(output, policy, bool(prepared.private_folders), python))
    # No lookup can succeed in a closed network.
    if not policy.has_all_network and _FAILED_LOOKUP.search(output):
        found.append("the network is closed to this program; --allow-network opens all of it")
    has_no_localhost = prepared.neighbours == "machine" and not policy.has_all_network
    if has_no_localhost and _REFUSED_SERVER.search(output):
        found.append("in this sandbox, a server can only listen with --allow-network")
    return list(dict.fromkeys(found))[: config.MAX_NAMES_IN_A_NOTICE]


def lost_files(prepared: Prepared, line: str) -> Iterator[str]:
    """What lies in the commands' own copy of a real folder, which a model may take for the real."""
    start = Path(prepared.launch.folder)
    waiting = [(Path(each.source), Path(each.place)) for each in prepared.private_folders]
    for own, real in waiting:
        # /tmp is for scratch files, so only a folder there counts, and only if the line names it.
        counts = real.is_relative_to(Path.home().resolve()) or (
            real != Path("/tmp") and (str(real) in line or start.is_relative_to(real))
        )
        with contextlib.suppress(OSError):
            for entry in own.iterdir():
                path = real / entry.name
                status = entry.lstat()
                is_cache = entry.name[0] == "." or entry.name == "go" or entry.is_symlink()
                if is_cache and not start.is_relative_to(path):
                    continue
                if stat.S_ISDIR(status.st_mode) and path.is_dir():
                    waiting.append((entry, path))
                elif counts and status.st_size:  # a mount point is empty
                    yield f"{path} is only the commands' own, and is gone when the run ends"


def hidden_files(policy: Policy, named_in: str | None = None) -> str:
    """A hint that lists the workspace's hidden files, or only those that a text names."""
    words = set(re.findall(r"[\w.~@+-]+", named_in or ""))
    names = [
        os.path.relpath(path, policy.folder)
        for path, shown in sorted(policy.hide.items(), key=lambda each: len(each[0]))
        if not shown and is_within(path, [policy.folder])
        if named_in is None or os.path.basename(path) in words
    ]
    listed = list_names(names, config.MAX_NAMES_IN_A_NOTICE)
    hint = f"secret files read as empty ({listed}), and cannot be changed, moved or removed"
    hint += "; --allow-read FILE opens one"
    return _openable(hint, "read", str(policy.folder / names[0])) if names else ""


def missing_variables(text: str, given: Mapping[str, str]) -> Iterator[str]:
    for name in dict.fromkeys(re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", text)):
        if name in os.environ and name not in (*given, "PWD", "OLDPWD", "SHLVL"):
            hint = f"the variable {name} is not passed on; --pass-env {name} passes it"
            yield _openable(hint, "env", name)


def wanted_local_port(text: str) -> int | None:
    """A port that the command failed to reach, and on which this machine has a server."""
    if not re.search("(?i)refused|denied|ailed to connect", text):
        return None
    listening = listening_ports()
    return next((int(port) for port in _LOCAL_PORT.findall(text) if int(port) in listening), None)


def _closed_places(output: str, policy: Policy, has_own_tmp: bool, python: str) -> Iterator[str]:
    open_places = [os.path.realpath(path) for path in (*policy.read, *policy.write)]
    never_named = [str(policy.folder), "/proc", "/dev", "/sys"]  # no flag changes these
    hidden_outside = [path for path in policy.hide if not is_within(path, [policy.folder])]

    def is_closed(path: str) -> bool:
        return not is_within(path, open_places) or is_within(path, hidden_outside)

    for line in file_errors(output):
        is_write = bool(_WRITE_ERROR.search(line))
        is_refused = is_write or "Permission denied" in line
        if (is_refused and ".git/" in line) or "insufficient permission" in line:
            yield GIT_IS_READ_ONLY
            continue
        if is_write and not is_within(policy.folder, policy.write):
            yield "this run is read-only"
            continue
        for quoted, bare in _WORD.findall(_SHELL_PREFIX.sub("", line))[:50]:
            try:
                path = os.path.realpath(policy.folder / os.path.expanduser(quoted or bare))
            except OSError:  # such as a link in /proc
                continue
            place = path if os.path.exists(path) else os.path.dirname(path)
            if place == "/tmp" and is_refused and not has_own_tmp:
                yield "/tmp cannot be written here, but $TMPDIR can"
            if not os.path.exists(place) or is_within(path, never_named):
                continue
            is_personal = Path(place).parent == Path.home() and Path(place).name[0] != "."
            if is_too_wide(place) and not is_personal:  # ~/Desktop can be offered, ~/.config not
                continue
            if place == path and is_closed(path) and not is_write:
                hint = f"{path} is not open; --allow-read {shlex.quote(path)} opens it"
                yield _openable(hint, "read", path)
            elif is_closed(place) or (is_refused and not is_within(place, policy.write)):
                hint = f"{place} cannot be written; --allow-write {shlex.quote(place)} allows that"
                yield _openable(hint, "write", place)
    if REFUSED_COMMIT in output:
        yield GIT_IS_READ_ONLY
    for name in _MISSING_MODULE.findall(output)[:1]:
        for path in _places_of_package(name, policy.folder, python):
            if is_closed(path) and not is_too_wide(path):
                hint = f"a package lies in {path}; --allow-read {shlex.quote(path)} opens it"
                yield _openable(hint, "read", path)


def _places_of_package(name: str, root: Path, python: str) -> Iterator[str]:
    """Where a package that was linked, or installed as editable, really is."""
    links = (root / name, root / "node_modules" / name)
    yield from (os.path.realpath(link) for link in links if os.path.exists(link))
    for folder in map(Path, editable_folders(python)):
        if folder.stem == name or any(map(os.path.exists, (folder / name, folder / f"{name}.py"))):
            yield str(folder)
