"""Works out from a command's output what confinement kept from it, and which flag helps."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import config
from workspace.paths import list_names
from workspace.patterns import lazy_pattern
from workspace.repository import repository_root
from workspace.sandbox.git_access import REFUSED_COMMIT
from workspace.sandbox.grants import Grants, is_too_wide, is_within
from workspace.sandbox.output import Outcome
from workspace.sandbox.python import editable_folders
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_folder

_ABOUT_A_FILE = lazy_pattern(
    "No such file|not found|not exist|Permission denied|not permitted|Read-only file system"
    "|ENOENT|EACCES|EROFS|annot (?:find|open|access)|nable to|ailed to (?:read|open|load|create)",
    re.IGNORECASE,
)
_ABOUT_A_WRITE = lazy_pattern("Read-only file system|EROFS", re.IGNORECASE)
_ABOUT_THE_NETWORK = lazy_pattern(
    "Network is unreachable|name resolution|Name or service not known|ould not resolve"
    "|EAI_AGAIN|ENETUNREACH|\\bENOTFOUND|UnknownHost|Connection refused|ECONNREFUSED"
    "|ailed to connect"
    "|(?:connect|listen|socket|urlopen|connection)[^\n]{0,80}(?:Permission denied|EACCES)"
    "|(?:connect|bind)\\([^\n]*\n[^\n]*\n?[^\n]*Permission denied",
    re.IGNORECASE,
)
GIT_IS_READ_ONLY = (
    ".git is read-only, as the person commits; mv, rm and `git show HEAD:FILE > FILE` do work"
)
_NOT_WRITABLE = "only the workspace and $TMPDIR can be written"
_NO_STASH = "git stash does nothing, as .git is read-only; `git show HEAD:FILE` gives the old text"
_COMMAND_START = r"(?:^|[;&|(\n])\s*"
_STASHES = lazy_pattern(_COMMAND_START + r"git (?:-[Cc] \S+ )*stash(?![\w-]| +(?:list|show))")
_WRITES_TO_TMP = lazy_pattern(
    r"""(?:>|\s-o|\b(?:tee|touch|cd|mkdir)(?: -\w+)?)\s*['"]?(/tmp\b[\w./-]*)"""
)
_SHOWS_FILES = lazy_pattern(
    r"(grep|rg|cat|sed|head|tail|git(?= (?:log|show|diff|grep))) [^;&]*2>&1"
)
_SPEAKER = lazy_pattern(r"^\S+: (?:line )?\d+: ")  # as in "/bin/bash: line 1: "
_NAME_PART = lazy_pattern(r"[\w.~@+-]+")
_WORD = lazy_pattern(r"""['"`‘]([^'"`’\n]{1,300})['"`’]|([\w.~/@+-]{1,300})""")  # noqa: RUF001
_LOCAL_PORT = lazy_pattern(
    r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:\(127\.0\.0\.1\), )?(?:port\W)?(\d{2,5})"
)
_URL_HOST = lazy_pattern(r"https?://([a-z][\w.-]+)|host[=:]? ?['\"]?([a-z][\w-]*\.[\w.-]+)")


def complaints(line: str, outcome: Outcome) -> str:
    """The output that may tell of a failure. A line such as `make 2>&1 | tail` exits 0 on one."""
    if outcome.code != 0:
        return outcome.report(config.MAX_CHARS, Masker({}))
    if not re.search(r"[|;\n]", line.strip()):
        return ""
    if not re.search(r"2>&1|\|&", line):
        return outcome.stderr.text(config.MAX_CHARS, Masker({}))
    output = outcome.report(config.MAX_CHARS, Masker({}))
    if viewer := _SHOWS_FILES.match(line):  # the errors in a file that it shows are not its own
        return "\n".join(re.findall(rf"(?m)^{viewer[1]}: .*", output))
    return output


def obstacles(
    command: str,
    output: str,
    grants: Grants,
    variables: Mapping[str, str],
    python: str,
    has_failed: bool = True,
) -> list[str]:
    output = _with_users_home(output, variables)
    found = list(_closed_places(output, grants, python))
    found += _missing_variables(command, output, variables) if has_failed else ()
    if not grants.network and _ABOUT_THE_NETWORK.search(output):
        found.append(_closed_network(f"{output}\n{command}", bool(grants.ports)))
    return list(dict.fromkeys(found))[: config.MAX_NAMES_IN_A_NOTICE]


def surprises(command: str, grants: Grants) -> Iterator[str]:
    """What a shell line may take for granted, though no error will say that it does not hold."""
    if _STASHES.search(command) and repository_root(grants.root):
        yield _NO_STASH
    lasting = [os.path.realpath(path) for path in (*grants.readable, *grants.writable)]
    if any(not is_within(path, lasting) for path in _WRITES_TO_TMP.findall(command)):
        yield "/tmp keeps nothing for a later command; use $TMPDIR, which does"


def hidden_files(text: str, grants: Grants, opened_one: bool, only_named: bool = False) -> str:
    """`text` is a command and its complaints. Nothing tells us which file it opened, so those
    that it names come first.
    """
    is_busy, refusals = "resource busy" in text, filter(_ABOUT_A_WRITE.search, text.splitlines())
    refused = "\n".join(refusals) if is_within(grants.root, grants.writable) else ""
    if not (opened_one or is_busy or refused):
        return ""
    names = [
        os.path.relpath(path, grants.root)
        for path, shown in grants.hidden.items()
        if not shown and is_within(path, [grants.root])
    ]
    mentioned, effect, flag = _named_in(text, names), "read as empty", "--allow-read"
    if unwritten := _named_in(refused, names):
        names, effect, flag = list(unwritten), "cannot be changed", "--allow-write"
    elif is_busy and mentioned:
        names, effect = list(mentioned), "cannot be moved or removed"
    elif not opened_one:
        return ""
    elif only_named:
        names = list(mentioned)
    names = [
        n for n in names if n in mentioned or not set(n.split("/")) & {*config.SKIPPED_FOLDERS}
    ]
    names.sort(key=lambda name: (name not in mentioned, name.count("/"), name))
    listed = list_names(names, config.MAX_NAMES_IN_A_NOTICE)
    return f"secret files {effect} ({listed}); {flag} FILE opens one" if names else ""


def _named_in(text: str, paths: list[str]) -> set[str]:
    """By whole words, so that .env.example does not count for .env."""
    words = set(_NAME_PART.findall(text))
    return {path for path in paths if words >= set(_NAME_PART.findall(os.path.basename(path)))}


def wanted_local_port(output: str) -> int | None:
    """A port that the command failed to reach, and on which this machine has a server."""
    if not _ABOUT_THE_NETWORK.search(output):
        return None
    listening = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError):
            ports = re.findall(r":(\w{4}) \w+:0000 0A ", Path(table).read_text())
            listening |= {int(port, 16) for port in ports}
    return next((int(port) for port in _LOCAL_PORT.findall(output) if int(port) in listening), None)


def _with_users_home(output: str, variables: Mapping[str, str]) -> str:
    """A command has a home folder of its own, but what it misses there lies in the user's."""
    own = variables.get("HOME")
    return output.replace(f"{own}/", os.path.expanduser("~/")) if own else output


def _closed_places(output: str, grants: Grants, python: str) -> Iterator[str]:
    open_places = [os.path.realpath(path) for path in (*grants.readable, *grants.writable)]
    open_places += ["/proc", "/dev", "/sys"]
    hidden_outside = [path for path in grants.hidden if not is_within(path, [grants.root])]

    def is_closed(path: str) -> bool:
        return not is_within(path, open_places) or is_within(path, hidden_outside)

    is_read_only = not is_within(grants.root, grants.writable)
    for line in filter(_ABOUT_A_FILE.search, output.splitlines()):
        is_write = bool(_ABOUT_A_WRITE.search(line))
        is_refused = is_write or "Permission denied" in line
        if (is_refused and ".git/" in line) or "insufficient permission" in line:
            yield GIT_IS_READ_ONLY
            continue
        if is_write and is_read_only:
            yield "this run is read-only"
            continue
        for quoted, bare in _WORD.findall(_SPEAKER.sub("", line))[:50]:
            path = os.path.realpath(
                grants.root / os.path.expanduser((quoted or bare).replace("\0", ""))
            )
            exists = os.path.exists(path)
            place = path if exists else os.path.dirname(path)
            if not os.path.exists(place) or is_within(path, [grants.root]):
                continue
            if is_too_wide(place):
                yield from [_NOT_WRITABLE] if is_write else ()
            elif exists and is_closed(path) and not is_write:
                yield f"{path} is not open; --allow-read {shlex.quote(path)} opens it"
            elif (is_write or "denied" in line) and not is_within(place, grants.writable):
                yield f"{place} cannot be written; --allow-write {shlex.quote(place)} opens it"
            elif is_closed(place) and not is_secret_folder(os.path.basename(place)):
                # To make a file in a folder that it cannot see fails as if that were missing.
                yield f"{place} is not open; --allow-write {shlex.quote(place)} allows writes there"
    if REFUSED_COMMIT in output:
        yield GIT_IS_READ_ONLY
    if re.search("No module named|ImportError|Cannot find (module|package)", output):
        for path in [*editable_folders(python), *_linked_packages(grants.root)]:
            if is_closed(path) and not is_too_wide(path):
                yield f"a package lies in {path}; --allow-read {shlex.quote(path)} opens it"


def _linked_packages(root: Path) -> list[str]:
    places = [*root.glob("*"), *root.glob("node_modules/*"), *root.glob("node_modules/@*/*")]
    return [os.path.realpath(path) for path in places if path.is_symlink() and path.is_dir()]


def _missing_variables(command: str, output: str, given: Mapping[str, str]) -> Iterator[str]:
    names = re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", f"{output}\n{command}")
    for name in dict.fromkeys(names):
        if name in os.environ and name not in (*given, "PWD", "OLDPWD", "SHLVL"):
            yield f"the variable {name} is not passed on; --pass-env {name} passes it"


def _closed_network(text: str, filters_hosts: bool) -> str:
    named = next(filter(None, (a or b for a, b in _URL_HOST.findall(text))), "")
    if not filters_hosts:
        place = f", {named} too" if named else ""
        return f"the network is closed{place}; --allow-network opens all of it"
    if port := _LOCAL_PORT.search(text):
        host = f"localhost:{port[1]}"
        return f"commands have their own localhost; --allow-host {host} leads to the user's"
    return (
        f"{named or 'the network'} can be reached only through the proxy variables, with "
        f"--allow-host {named or 'NAME'}; --allow-network opens all of the network"
    )
