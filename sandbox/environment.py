"""The variables that a command gets: those that toolchains need, and no secret."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Mapping

import config
from sandbox.credentials import holds_credentials, without_url_credentials
from sandbox.hosts import parse_host

# Passed on too, unless they hold a credential. These are shell patterns, matched in upper case.
TOOLCHAIN_VARIABLES = tuple("""
    LC_* LANGUAGE TERM COLORTERM NO_COLOR FORCE_COLOR SHELL CI SOURCE_DATE_EPOCH
    PYTHON* PYTEST_* PIP_* UV_* PYENV_* CONDA_* POETRY_* NODE_* NPM_CONFIG_* NVM_* YARN_* PNPM_*
    COREPACK_* VOLTA_HOME BUN_INSTALL DENO_* CARGO_* RUST* GOROOT GOPATH GOFLAGS GOPROXY GOSUMDB
    GONOSUMDB GONOPROXY GOPRIVATE GOINSECURE GOTOOLCHAIN GOOS GOARCH GOWORK GODEBUG GOEXPERIMENT
    GO111MODULE CGO_* JAVA_* JDK_* _JAVA_OPTIONS CLASSPATH MAVEN_* M2_HOME GRADLE_* KOTLIN_HOME
    ANDROID_HOME SDKMAN_DIR DOTNET_* GEM_* RUBY* RBENV_* PERL5LIB ASDF_* MISE_* CC CXX CPP FC AR LD
    CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS CMAKE_* CTEST_* CPATH C_INCLUDE_PATH
    CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH *SAN_OPTIONS SDKROOT
    DEVELOPER_DIR OMP_* OPENBLAS_* CUDA_HOME SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO NIX_SSL_CERT_FILE
    PROGRAMFILES* PROGRAMDATA SYSTEMDRIVE HOMEDRIVE HOMEPATH PROCESSOR_ARCHITECTURE INCLUDE LIB
    MAMBA_* PRE_COMMIT_* PUPPETEER_* PLAYWRIGHT_* CHROME_BIN CHROME_PATH BUNDLE_* RAILS_ENV RACK_ENV
    DJANGO_SETTINGS_MODULE FLASK_APP FLASK_DEBUG PGHOST PGPORT PGDATABASE PGUSER
""".split())  # noqa: SIM905  # fmt: skip
SEARCH_PATH_VARIABLES = (
    "PYTHONPATH", "NODE_PATH", "CLASSPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PERL5LIB",
    "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "RUBYLIB",
)  # fmt: skip
# All that every command gets besides. docs/commands.md says why none changes what a tool does.
UNATTENDED = {
    "EDITOR": "false",  # nobody is there to close one
    "VIMINIT": "autocmd VimEnter * cquit",  # unlike other editors, vi waits even with no input
    "GIT_EDITOR": "true",  # so that `git rebase --continue` keeps the message as it is
    "GIT_OPTIONAL_LOCKS": "0",  # so that `git status` does not try to write
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",  # looking for updates would raise a question
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PYTHONUNBUFFERED": "1",  # as on a terminal, a line shows as soon as it is printed
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONPYCACHEPREFIX": "",  # the file tools clear stale bytecode only from __pycache__
}
if os.name == "nt":  # there Python writes UTF-8 to a terminal, but not to a pipe
    UNATTENDED["PYTHONIOENCODING"] = "utf-8:backslashreplace"
# These describe the user's terminal and desktop, or Corral. No command misses them.
_OF_THE_SESSION = re.compile(
    r"(?i)_|(OLD)?PWD|SHLVL|HOSTNAME|COLUMNS|LINES|PS\d|VISUAL|BROWSER|VIRTUAL_ENV|\w*_PROXY"
    r"|\w*(PAGER|DISPLAY)|(SSH|XDG|DBUS|TERM|TMUX|LESS|LS|GPG|VSCODE|CORRAL|PYDANTIC)(_\w+)?"
)
TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def named_variables(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def withheld_variables(given: Collection[str]) -> list[str]:
    """The names of the user's variables that a command does not get, and could miss."""
    missing = (name for name in os.environ if name not in given and name not in UNATTENDED)
    return [
        name
        for name in missing
        if name not in TEMPORARY_VARIABLES and not _OF_THE_SESSION.fullmatch(name)
    ]


def toolchain_variables(with_proxies: bool) -> dict[str, str]:
    wanted = re.compile("|".join(map(fnmatch.translate, TOOLCHAIN_VARIABLES)))
    variables = {}
    for name, value in os.environ.items():
        if with_proxies if name.lower().endswith(_PROXIES) else wanted.match(name.upper()):
            value = without_url_credentials(value)
            if not holds_credentials(f"{name}={value}"):
                variables[name] = value
    return variables | named_variables(config.SCRIPT_VARIABLES)


def proxy_variables(port: int, variables_so_far: Mapping[str, str]) -> dict[str, str]:
    """Sends all requests to our own proxy, but for those to the command's own loopback."""
    variables = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{port}")
    variables["no_proxy"] = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
    for_java = (f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https"))
    gradle = " ".join([variables_so_far.get("GRADLE_OPTS", ""), *for_java]).strip()
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"GRADLE_OPTS": gradle}


def node_proxy_variables(allowed_hosts: Iterable[str]) -> dict[str, str]:
    """Node's fetch follows http_proxy only with this. Node 22 then warns at each start."""
    is_needed = any(not parse_host(host).is_loopback for host in allowed_hosts)
    return {"NODE_USE_ENV_PROXY": "1"} if is_needed else {}


def places_in(variables: Mapping[str, str]) -> list[str]:
    """The folders that variables such as PYTHONPATH add to a search."""
    values = (variables.get(name, "") for name in SEARCH_PATH_VARIABLES)
    parts = (part.removesuffix("*") for value in values for part in value.split(os.pathsep))
    return [part for part in parts if part]
