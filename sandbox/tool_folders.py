"""A tool's own folder in the user's home, such as pre-commit's cache or a conda installation.

Commands get a private view of one: they can write there, and the real folder never changes.
The logins in it stay hidden. The common ones are open from the start, and any other after a yes.
"""

import contextlib
import glob
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sandbox.credentials import holds_credentials
from sandbox.places import is_too_wide, is_within
from workspace.files.text import start_of
from workspace.secrets.protected import is_secret

MAX_SETTINGS_FILE_BYTES = 2**16
MAX_ENTRIES_SEARCHED = 2000  # in one tool's folder, for logins
_CONDA = "conda mamba micromamba environment.yml environment.yaml conda-lock.yml"
_PRE_COMMIT = "pre-commit prek .pre-commit-config.yaml"
_BROWSERS = "package.json npm npx node"
# Its place in a home folder, the variable that moves it, and the files or programs that show
# that it is needed. With none of those, it is always open.
COMMON_TOOL_FOLDERS = (
    (".cache/pre-commit", "PRE_COMMIT_HOME", _PRE_COMMIT),
    (".cache/prek", "PREK_HOME", _PRE_COMMIT),
    (".config/mise", "MISE_CONFIG_DIR", ""),
    (".local/state/mise", "MISE_STATE_DIR", ""),
    (".cache/mise", "MISE_CACHE_DIR", ""),
    (".local/share/mise", "MISE_DATA_DIR", ""),
    (".rustup", "RUSTUP_HOME", "Cargo.toml cargo rustc rustup"),
    (".config/go/telemetry", "", "go.mod go"),
    (".cache/puppeteer", "PUPPETEER_CACHE_DIR", _BROWSERS),
    (".cache/Cypress", "CYPRESS_CACHE_FOLDER", _BROWSERS),
    (".cache/node-gyp", "", _BROWSERS),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", ""),
    (".cache/selenium", "SE_CACHE_PATH", ""),
    (".local/share/virtualenvs", "WORKON_HOME", "Pipfile pipenv"),
    (".local/share/gem", "", "Gemfile gem bundle"),
    (".config/composer", "", "composer.json composer"),
    (".local/share/composer", "", "composer.json composer"),
    (".local/share/hatch", "HATCH_DATA_DIR", "hatch"),
    (".local/share/mamba", "MAMBA_ROOT_PREFIX", _CONDA),
    *((name, "", _CONDA) for name in ("micromamba", "miniforge3", "miniconda3", "anaconda3")),
    (".conda", "", _CONDA),
    (".mamba", "", _CONDA),
)
_INSTALLATION_SIGNS = ("conda-meta", "pyvenv.cfg", "envs", "toolchains", "installs")
_SYSTEM_PARENTS = ("/etc", "/opt", "/usr/local")
_CACHE = re.compile(r"(?i)/[._]?(caches?|logs?)(/|$)|/\.local/state/")
_SETTINGS_FILE = re.compile(r"(?i).*(\.(json|ya?ml|toml|ini|conf|cfg|xml|properties)|rc|config)")
_LOGIN_FILE = re.compile(
    r"(?i)(.*[-._ ])?(o?auth|token|credential|cred|secret|passw\w+|cookie|login|keyring)s?"
    r"([-_ ][\w -]*)?(\.(json|ya?ml|toml|txt|db|sqlite|dat))?"
)
# Where conda keeps the variables of an environment.
_CONDA_VARIABLES = ("envs/*/conda-meta/state", "conda-meta/state", "envs/*/etc/conda/*.d/env*.sh")


class ToolFolder(NamedTuple):
    name: str  # its usual path in a home folder
    place: str
    signs: Collection[str] = ()

    def is_needed(self, names: Collection[str]) -> bool:
        """`names` are the words of a command, and the names of the project's files."""
        return not self.signs or any(sign in names for sign in self.signs)


def tool_folder_of(path: str) -> str | None:
    """The folder of the one tool that this real path belongs to, if it looks like a tool's."""
    home = os.path.realpath(os.path.expanduser("~"))
    outermost_first = [*map(str, reversed(Path(path).parents)), path]
    folders = [each for each in outermost_first if os.path.isdir(each) and not is_too_wide(each)]
    is_in_dot_folder = path.startswith(os.path.join(home, "."))
    if is_in_dot_folder or (is_within(path, _SYSTEM_PARENTS) and not is_within(path, [home])):
        return next(iter(folders), None)
    return next(filter(_is_installation, folders), None) if is_within(path, [home]) else None


def named_tool_folders(paths: Iterable[str]) -> list[ToolFolder]:
    """Those of these places that are a tool's own folder in the home folder."""
    home = os.path.realpath(os.path.expanduser("~"))
    return [
        ToolFolder(os.path.relpath(real, home), real)
        for real in map(os.path.realpath, paths)
        if is_within(real, [home])
        and tool_folder_of(real) == real
        and not is_secret(Path(home), Path(real))
    ]


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(_from_home(path)))


def holds_login(path: str) -> bool:
    """Whether this file outside the workspace is a secret, or is settings with a credential."""
    if is_secret(Path(Path(path).anchor), Path(path)):
        return True
    if not (_from_home(path).startswith("/.") or is_within(path, ["/etc"])):
        return False
    return bool(_LOGIN_FILE.fullmatch(os.path.basename(path))) or _has_credentials(path)


def logins_in(folder: str) -> tuple[list[str], list[str]]:
    """The files to hide whole, and the settings files to show without their credentials."""
    # What a tool has downloaded is public, and its own files lie at the top.
    holds_downloads = is_cache(folder) or _is_installation(folder)
    entries = _entries(folder, levels=1 if holds_downloads else 3)
    whole = []
    settings = []
    for path in itertools.islice(entries, MAX_ENTRIES_SEARCHED):
        if is_secret(Path(folder), Path(path)) or _LOGIN_FILE.fullmatch(os.path.basename(path)):
            whole.append(path)
        elif _has_credentials(path):
            settings.append(path)
    for pattern in _CONDA_VARIABLES:
        settings += glob.glob(os.path.join(glob.escape(folder), pattern))
    return whole, settings


def imitate(folder: str, own: Path, hidden: Mapping[str, str]) -> None:
    """For a sandbox with no overlays. Only the top of this view can be written."""
    own.mkdir(parents=True)
    for entry in os.scandir(folder):
        source = hidden.get(os.path.realpath(entry), entry.path)
        if source and entry.is_file(follow_symlinks=False) and entry.stat().st_size < 2**20:
            shutil.copy(source, own / entry.name)
        elif source:
            (own / entry.name).symlink_to(entry.path)


def _is_installation(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, sign)) for sign in _INSTALLATION_SIGNS)


def _from_home(path: str) -> str:
    return path.removeprefix(os.path.realpath(os.path.expanduser("~")))


def _has_credentials(path: str) -> bool:
    if not (_SETTINGS_FILE.fullmatch(os.path.basename(path)) and os.path.isfile(path)):
        return False
    try:
        start = start_of(path, MAX_SETTINGS_FILE_BYTES) or b""
    except OSError:
        return False
    text = start.decode(errors="replace")
    return b"\0" not in start and holds_credentials(re.sub(r"(?m)^\s*[#;].*", "", text))


def _entries(folder: str, levels: int) -> Iterator[str]:
    """The upper levels come first."""
    folders = [folder]
    for _ in range(levels):
        below = []
        for each in folders:
            with contextlib.suppress(OSError), os.scandir(each) as entries:
                for entry in entries:
                    if not entry.is_symlink():
                        yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        below.append(entry.path)
        folders = below
