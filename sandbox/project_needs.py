"""What a project shows that it needs: its .env, the databases named there, and variables.

A program that lacks its configuration often goes on with a default, and does its work in the wrong
place. So these are found before the first command runs.
"""

import contextlib
import filecmp
import itertools
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from sandbox.denials import Denial, withheld_variable
from sandbox.network import listening_ports
from sandbox.policy import Policy
from workspace.env_files import read_env_file
from workspace.errors import ToolError
from workspace.files.kinds import is_source
from workspace.files.text import start_of
from workspace.gate import Access
from workspace.ignore import walk
from workspace.links import is_link
from workspace.secrets.variables import names_a_secret

MAX_FILES_SEARCHED = 2000  # for the names of variables
MAX_BYTES_SEARCHED = 2**16  # of each
# Files that programs load by themselves. One for production, or a backup, is not offered.
_SETTINGS_FILE = re.compile(r"\.env(\.(dev|development|test|testing))?(\.local)?|\.dev\.vars")
_CORRALS_OWN = re.compile(r"GEMINI_API_KEY|CORRAL_\w+")
_USUAL_PORTS = {
    "postgres": 5432, "pgsql": 5432, "mysql": 3306, "mariadb": 3306, "redis": 6379,
    "valkey": 6379, "mongo": 27017, "amqp": 5672, "memcache": 11211,
}  # fmt: skip
_LOCAL_URL = re.compile(
    r"([\w+]+)://(?:\S*@)?(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?(?![\w.])"
)
_SERVICE_NAME = re.compile(r"(^|_)(DB|DATABASE|PG)|" + "|".join(_USUAL_PORTS).upper())
# A project's own server has such an address too, and a job may want that port.
_WEB_SCHEMES = ("http", "https", "ws", "wss")
_READS_A_VARIABLE = r"(?:(?i:env)[\w.:!]{{0,12}}\W{{1,4}}|\$[{{(]?|^(?:export )?)({})\b"
_OTHER_SETTINGS = re.compile(r"\.env[.-]\w+|Makefile|package\.json|schema\.prisma|database\.yml")


class ProjectNeeds:
    """Remembers what has been looked for, as a search of the project takes time."""

    def __init__(self) -> None:
        self._settings_files: list[str] | None = None  # at the top, when last looked at
        self._variables: list[str] | None = None
        self._withheld_secrets: list[str] = []

    def are_due(self, root: Path) -> bool:
        """For a prompt's first command, and again if a .env has been made since."""
        files = sorted(filter(is_project_settings, os.listdir(root)))
        is_due = files != self._settings_files
        self._settings_files = files
        return is_due

    def variables(self, root: Path, withheld: Collection[str]) -> list[str]:
        """Those that the project reads and commands lack. No credential is among them."""
        if self._variables is None:
            read = variables_read_by(root, withheld)
            self._withheld_secrets = list(filter(names_a_secret, read))
            self._variables = [name for name in read if not names_a_secret(name)]
        return [name for name in self._variables if name in withheld]

    def take_withheld_secrets(self) -> list[Denial]:
        """The credentials that the project reads. Few of its commands need them."""
        names = [name for name in self._withheld_secrets if not _CORRALS_OWN.fullmatch(name)]
        self._withheld_secrets = []
        return list(map(withheld_variable, names))

    def end_prompt(self) -> None:
        self._settings_files = None


def variables_and_servers(names: Collection[str]) -> list[Access]:
    """These variables of the user's, and the servers on this machine that they name."""
    servers = servers_named_in({name: os.environ[name] for name in names})
    return [*(Access("env", name) for name in names), *servers]


def is_project_settings(path: str) -> bool:
    return bool(_SETTINGS_FILE.fullmatch(os.path.basename(path)))


def project_settings(path: str) -> dict[str, str]:
    """The variables in this file, if it is a .env that programs load."""
    try:
        return read_env_file(Path(path))[0] if is_project_settings(path) else {}
    except (OSError, ToolError):
        return {}


def settings_and_servers(policy: Policy) -> list[Access]:
    """The project's hidden .env files, and the servers on this machine that its .env files name."""
    files = []
    servers = []
    for path in sorted([*policy.hide, *policy.read_only], key=len):
        if variables := project_settings(path):
            servers += servers_named_in(variables)
            shown = policy.hide.get(path, path)
            is_withheld = not (shown and filecmp.cmp(path, shown, shallow=False))
            if is_withheld and not all(map(_CORRALS_OWN.fullmatch, variables)):
                files.append(Access("read", path))
    return list(dict.fromkeys([*files, *servers]))


def servers_named_in(variables: Mapping[str, str]) -> list[Access]:
    """Those that are listening now."""
    ports = set()
    for name, value in variables.items():
        for scheme, port in _LOCAL_URL.findall(value):
            if scheme not in _WEB_SCHEMES:
                ports |= {int(port)} if port else _usual_ports(scheme)
        if _SERVICE_NAME.search(name):
            if name.endswith("PORT") and re.fullmatch("[0-9]{1,5}", value):
                ports.add(int(value))
            elif (
                value in ("localhost", "127.0.0.1")
                and name.replace("HOST", "PORT") not in variables
            ):
                ports |= _usual_ports(name.lower().replace("pg", "postgres"))
    listening = ports & listening_ports() if ports else set()
    return [Access("host", f"localhost:{port}") for port in sorted(listening)]


def variables_read_by(root: Path, names: Collection[str]) -> list[str]:
    """Those of `names` that the project's code reads. No kernel sees a program ask for one."""
    if not names:
        return []
    any_name = "|".join(map(re.escape, names))
    use = re.compile(_READS_A_VARIABLE.format(any_name), re.MULTILINE)
    spellings = [os.fsencode(name) for name in names]
    found = set()
    for path, entry in itertools.islice(walk(root, root), MAX_FILES_SEARCHED):
        if (is_source(path) or _OTHER_SETTINGS.fullmatch(entry.name)) and not is_link(entry):
            with contextlib.suppress(OSError):
                data = start_of(entry.path, MAX_BYTES_SEARCHED) or b""
                if any(spelling in data for spelling in spellings):
                    found.update(use.findall(data.decode(errors="replace")))
    return sorted(found)


def variables_in_line(line: str, names: Collection[str]) -> list[str]:
    """Those of `names` that a shell line expands, and does not set itself."""
    used = re.findall(r"(?:\$\{?|printenv )([A-Za-z_]\w*)", line)
    return [name for name in dict.fromkeys(used) if name in names and f"{name}=" not in line]


def _usual_ports(text: str) -> set[int]:
    return {port for word, port in _USUAL_PORTS.items() if word in text}
