"""A confined command's own home folder: the user's settings without credentials, and caches.

The model's commands share one. A check or a script gets a new one, so no settings are left for it.
"""

import contextlib
import hashlib
import itertools
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import config
from sandbox.credentials import without_credentials
from sandbox.git_settings import global_settings
from sandbox.places import can_be_redirected, is_within
from sandbox.tool_folders import COMMON_TOOL_FOLDERS, ToolFolder, imitate
from sandbox.toolchains import TOOLCHAIN_MANAGERS
from workspace.errors import ToolError
from workspace.files.text import decode, start_of

_PLAIN_SETTINGS = (
    ".bundle/config", ".gemrc", ".rspec", ".inputrc", ".psqlrc", ".sqliterc", ".editorconfig",
    ".pylintrc", ".pdbrc", ".config/ruff/ruff.toml", ".config/fontconfig/fonts.conf",
    ".config/user-dirs.dirs",
)  # fmt: skip
# Its place in a home folder, the variable that moves it, and its place below that variable's.
# Commands get copies of these, without credentials.
USER_SETTINGS = (
    (".config/pip/pip.conf", "PIP_CONFIG_FILE", "."),
    (".pip/pip.conf", "", ""),
    (".config/uv/uv.toml", "UV_CONFIG_FILE", "."),
    (".npmrc", "NPM_CONFIG_USERCONFIG", "."),
    (".config/pnpm/rc", "", ""),
    (".config/pnpm/config.yaml", "", ""),
    (".yarnrc", "", ""),
    (".yarnrc.yml", "", ""),
    (".config/pypoetry/config.toml", "", ""),
    (".config/composer/config.json", "COMPOSER_HOME", "config.json"),
    (".cargo/config.toml", "CARGO_HOME", "config.toml"),
    (".config/go/env", "GOENV", "."),
    (".m2/settings.xml", "", ""),
    (".m2/toolchains.xml", "", ""),
    (".condarc", "CONDARC", "."),
    (".mambarc", "MAMBARC", "."),
    *((name, "", "") for name in _PLAIN_SETTINGS),
)
# The same three columns, and then the files or programs that show that a project uses the cache.
# Each workspace has a lasting cache of its own. The user's is read only if one of these is found.
PACKAGE_CACHES = (
    (".cargo/registry", "CARGO_HOME", "registry", "Cargo.toml cargo"),
    (".cargo/git", "CARGO_HOME", "git", "Cargo.toml cargo"),
    (".m2/repository", "", "", "pom.xml mvn mvnw"),
    (".m2/wrapper", "", "", "mvnw"),
    (".gradle/caches", "GRADLE_USER_HOME", "caches", "gradle gradlew"),
    (".gradle/wrapper", "GRADLE_USER_HOME", "wrapper", "gradlew"),
    ("go/pkg/mod", "GOPATH", "pkg/mod", "go.mod go"),
    (".npm/_cacache", "NPM_CONFIG_CACHE", "_cacache", "package.json npm npx"),
    (".npm/_npx", "NPM_CONFIG_CACHE", "_npx", "npx"),
    (".cache/node/corepack", "COREPACK_HOME", ".", "pnpm yarn pnpm-lock.yaml yarn.lock"),
    (".cache/yarn", "YARN_CACHE_FOLDER", ".", "yarn"),
    (".yarn/berry/cache", "", "", "yarn .pnp.cjs"),
    (".local/share/pnpm/store", "PNPM_HOME", "store", "pnpm pnpm-lock.yaml"),
    (".cache/uv", "UV_CACHE_DIR", ".", "uv.lock uv uvx"),
    (".cache/pip", "PIP_CACHE_DIR", ".", "pip pip3"),
    (".cache/pypoetry", "POETRY_CACHE_DIR", ".", "poetry poetry.lock"),
    (".cache/composer", "", "", "composer"),
    (".nuget/packages", "", "", "dotnet"),
    (".cache/go-build", "GOCACHE", ".", ""),
    (".cache/ccache", "", "", ""),
    (".cache/gems", "", "", ""),
)
_SYSTEM_SETTINGS = (
    "/etc/gitconfig", "/etc/npmrc", "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml",
    "/etc/maven/settings.xml", "/usr/etc/npmrc", "/usr/local/etc/npmrc",
)  # fmt: skip
_TOOLCHAIN_SETTINGS = ("etc/npmrc", "conf/settings.xml", "pip.conf", ".condarc", "conda-meta/state")
# Certificates, local indexes and pip's constraints.
_NAMED_PLACE = re.compile(
    r"(?:cert\w*|ca_?(?:file|info|bundle|certs)|find.links|constraints?)\W*?[=:][\s\[\"']*(/[^\s\"',]+)"
    r"|file://(/[^\s\"',<]+)",
    re.IGNORECASE,
)
_MAC_FOLDERS = {
    ".cache/": "Library/Caches",
    ".config/": "Library/Application Support",
    ".local/share/": "Library",
}
_XDG = {
    ".cache/": "XDG_CACHE_HOME",
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
}
_GIT = ".gitconfig"
_PNPM = ".config/pnpm/rc"
_PNPM_YAML = ".config/pnpm/config.yaml"
_PNPM_STORE = ".local/share/pnpm/store"
_STORE_SETTING = re.compile(r"(?im)^(?:p?npm_config_)?store.?dir *[=:] *[\"']?([~/].*[^\s\"'])")
_MAVEN = ".m2/settings.xml"
_MAVEN_PROXY = "<proxy><protocol>{}</protocol><host>127.0.0.1</host><port>{}</port>{}</proxy>"


class Cache(NamedTuple):
    name: str  # its path in a home folder
    users: str  # the user's own, which is read and never changed
    signs: list[str]  # files of a project that uses it, and programs that do


class Home:
    def __init__(self, variables: Mapping[str, str], writable: list[str]) -> None:
        """`writable` holds the places that commands can change, the workspace first."""
        self._users = os.path.expanduser("~")
        self._settings: dict[str, str] = {}
        for name, variable, below in USER_SETTINGS:
            path = self._users_place(name, variable, below)
            if (text := read_settings(path, writable)) is not None:
                self._settings[name] = without_credentials(text, name)
        self._settings[_GIT], self.git_places = global_settings(writable)
        self.caches = [
            Cache(name, self._users_place(name, variable, below), signs.split())
            for name, variable, below, signs in PACKAGE_CACHES
        ]
        self.tool_folders = [
            ToolFolder(name, self._users_place(name, variable, "."), signs.split())
            for name, variable, signs in COMMON_TOOL_FOLDERS
        ]
        if found := re.search(r"<localRepository>(/[^<]+)<", self._settings.get(_MAVEN, "")):
            self._settings[_MAVEN] = re.sub(
                r"<localRepository>.*?</localRepository>", "", self._settings[_MAVEN]
            )
            self.caches = [
                each._replace(users=found[1]) if each.name == ".m2/repository" else each
                for each in self.caches
            ]
        self._name_pnpm_store(writable[0], variables)
        self.system_settings = [path for path in _SYSTEM_SETTINGS if os.path.isfile(path)]
        texts = [*self._settings.values(), *(f"{k}={v}" for k, v in variables.items())]
        texts += [read_settings(path, writable) or "" for path in self.system_settings]
        self.named_places = [a or b for text in texts for a, b in _NAMED_PLACE.findall(text)]

    def cleaned_copies(
        self, toolchains: Iterable[str], others: Iterable[str], folder: Path
    ) -> dict[str, str]:
        """For each open settings file that holds credentials, a copy in `folder` without them."""
        inside = [os.path.join(each, name) for each in toolchains for name in _TOOLCHAIN_SETTINGS]
        copies: dict[str, str] = {}
        for path in (*self.system_settings, *inside, *others):
            text = read_settings(path, []) or ""
            if (cleaned := without_credentials(text, path)) != text:
                copy = folder / f"settings-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
                copy.write_text(cleaned, encoding="utf-8")
                copies[os.path.realpath(path)] = str(copy)
        return copies

    def make(self, home: Path, cache: Path, opened: Iterable[str], proxy_port: int | None) -> None:
        home.mkdir()
        settings = dict(self._settings)
        if proxy_port:
            settings[_MAVEN] = _with_maven_proxy(settings.get(_MAVEN, ""), proxy_port)
        for name, text in settings.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, encoding="utf-8", errors="surrogateescape")
        links = {each.name: str(cache_place(cache, each.name)) for each in self.caches}
        for place in links.values():
            with contextlib.suppress(FileExistsError):
                os.mkdir(place)
        links |= {os.path.relpath(p, self._users): p for p in opened if is_within(p, [self._users])}
        for tool in self.tool_folders:
            if tool.place != os.path.join(self._users, tool.name) and os.path.isdir(tool.place):
                links[tool.name] = tool.place
        made: list[str] = []
        for name in sorted(links):
            if not is_within(name, made):  # or the link would be made in the user's own folder
                with contextlib.suppress(OSError):
                    (home / name).parent.mkdir(parents=True, exist_ok=True)
                    (home / name).symlink_to(links[name])
                    made.append(name)

    def variables(self, home: Path, given: Mapping[str, str]) -> dict[str, str]:
        """`given`, with this home in place of the user's."""
        moved = {row[1] for row in (*USER_SETTINGS, *PACKAGE_CACHES)} | {"GIT_CONFIG_GLOBAL"}
        variables = {name: value for name, value in given.items() if name.upper() not in moved}
        for variable, usual, _ in TOOLCHAIN_MANAGERS:
            if variable and os.path.isdir(place := os.path.expanduser(usual)):
                variables.setdefault(variable, place)
        if str(home) != _home_of_account():  # Java looks there, and ignores HOME
            variables["MAVEN_OPTS"] = f"{given.get('MAVEN_OPTS', '')} -Duser.home={home}".strip()
        if str(home) != self._users:
            variables.setdefault("PYTHONUSERBASE", os.path.join(self._users, ".local"))
        users_gems = [given[name] for name in ("GEM_HOME", "GEM_PATH") if name in given]
        return variables | {
            "HOME": str(home),
            "pnpm_config_store_dir": self._pnpm_store,
            # New gems would go into Ruby itself, where neither the check nor a later run sees them.
            "GEM_HOME": str(home / ".cache/gems"),
            "GEM_PATH": ":".join([*users_gems, str(home / ".cache/gems"), ""]),  # "": Ruby's own
            "GRADLE_USER_HOME": str(home / ".gradle"),
            "UV_LINK_MODE": "copy",  # a hard link would let a later command change the cache
        }

    def _users_place(self, name: str, variable: str, below: str) -> str:
        if variable == "GOPATH" and os.environ.get("GOMODCACHE"):
            variable = "GOMODCACHE"
            below = "."
        moved = os.environ.get(variable) or os.environ.get(variable.lower())
        if moved and os.path.isabs(moved):
            return os.path.normpath(os.path.join(moved.split(os.pathsep)[0], below))
        for usual, base in _XDG.items():
            if name.startswith(usual) and os.environ.get(base):
                return os.path.join(os.environ[base], name.removeprefix(usual))
        for usual, on_a_mac in _MAC_FOLDERS.items():
            place = os.path.join(self._users, on_a_mac, name.removeprefix(usual))
            if name.startswith(usual) and sys.platform == "darwin" and os.path.exists(place):
                return place
        return os.path.join(self._users, name)

    def _name_pnpm_store(self, root: str, variables: Mapping[str, str]) -> None:
        """pnpm writes its store's path into node_modules, and refuses to go on with another.

        Left to itself it would choose a new one, as it cannot link files from here to the usual.
        """
        settings = [f"{name}={value}" for name, value in variables.items()]
        settings += [self._settings.get(name, "") for name in (_PNPM_YAML, _PNPM, ".npmrc")]
        store = next(each.users for each in self.caches if each.name == _PNPM_STORE)
        device = os.stat(root).st_dev
        if named := _STORE_SETTING.search("\n".join(settings)):
            store = os.path.expanduser(named[1])
        elif os.path.isdir(self._users) and os.stat(self._users).st_dev != device:
            above = (each for each in Path(root).parents[::-1] if each.stat().st_dev == device)
            top = next((each for each in above if os.access(each, os.W_OK)), Path(root))
            store = str(top / ".pnpm-store")
        self.caches = [c._replace(users=store) if c.name == _PNPM_STORE else c for c in self.caches]
        self._settings[_PNPM] = f"{self._settings.get(_PNPM, '')}\nstore-dir={store}\n"
        self._pnpm_store = store


class PrivateFolders(NamedTuple):
    """What one command gets in place of the user's home, temporary folder and package caches."""

    home: Path
    temporary: Path
    wants_usual_home: bool  # at the path of the user's own, if the sandbox can do that
    template: Home
    cache_folder: Path  # holds the workspace's own package caches, which last
    caches: Sequence[Cache]  # those of the user's that this command may need
    toolchains: Sequence[str]
    tool_folders: Sequence[ToolFolder]  # what it writes in these stays private
    hidden: Mapping[str, str]  # the logins in those, as in Policy.hide
    named: Sequence[str]  # the places that the user has opened by name
    programs: Path  # for a sandbox's own wrappers. Commands can read it, and cannot change it

    def make_home(
        self, variables: Mapping[str, str], is_at_usual_path: bool, proxy_port: int | None
    ) -> dict[str, str]:
        """Make the home folder unless it exists. Returns the variables, changed to lead there."""
        if not self.home.exists():
            linked = [] if is_at_usual_path else [*self.toolchains, *self.named]
            linked = [each for each in linked if not is_within(each, self._tool_places)]
            self.template.make(self.home, self.cache_folder, linked, proxy_port)
        for tool in () if is_at_usual_path else self.tool_folders:
            # A command may have left a link on the way, which must not lead this write elsewhere.
            own = self.home / tool.name
            if not os.path.lexists(own) and own.resolve() == own:
                with contextlib.suppress(OSError):
                    imitate(tool.place, own, self.hidden)
        seen_at = Path(os.path.expanduser("~")) if is_at_usual_path else self.home
        return self.template.variables(seen_at, variables)

    @property
    def _tool_places(self) -> list[str]:
        return [tool.place for tool in self.tool_folders]

    def saved_files(self, skipped: Collection[str]) -> Iterator[Path]:
        """The files that commands have added to the home folder, as paths from there."""
        settings = {Path(_GIT), *(Path(name) for name, _, _ in USER_SETTINGS)}
        walk = itertools.islice(os.walk(self.home), config.MAX_LISTING_ENTRIES)
        for folder, folders, files in walk:
            folders[:] = [name for name in folders if name not in skipped]
            for path in (Path(folder, name) for name in files):
                # A link leads to a place that lasts.
                if not path.is_symlink() and path.relative_to(self.home) not in settings:
                    yield path.relative_to(self.home)


def _home_of_account() -> str:
    if sys.platform == "win32":
        return ""
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # as in a container that runs under any number
        return ""


def cache_place(cache: Path, name: str) -> Path:
    return cache / name.lstrip(".").replace("/", "-")


def read_settings(path: str, writable: list[str]) -> str | None:
    try:
        if os.path.isfile(path) and os.path.isabs(path) and not can_be_redirected(path, writable):
            return decode(start_of(path, config.MAX_SETTINGS_BYTES) or b"")[0]
    except (OSError, ToolError):
        pass
    return None


def _with_maven_proxy(settings: str, port: int) -> str:
    """Maven ignores the proxy variables."""
    own = "<nonProxyHosts>localhost|127.0.0.1</nonProxyHosts>"
    proxies = "".join(
        _MAVEN_PROXY.format(scheme, port, f"<id>{scheme}</id>{own}") for scheme in ("http", "https")
    )
    settings = re.sub(r"(?s)<!--.*?-->|<proxies>.*?</proxies>|<proxies\s*/>", "", settings)
    if "</settings>" not in settings:
        settings = "<settings></settings>"
    return settings.replace("</settings>", f"<proxies>{proxies}</proxies></settings>")
