"""Finds the folders that the user's programs need, without running any of them.

Only the user's environment is trusted: PATH, and variables such as JAVA_HOME. Nothing that a
command can write is followed.
"""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandbox.places import can_be_redirected, is_too_wide, is_within
from sandbox.python import base_of_venv, link_chain
from workspace.files.text import start_of

# Each version manager: the variable that moves it, its usual place, and the parts that are opened.
TOOLCHAIN_MANAGERS = (
    ("RUSTUP_HOME", "~/.rustup", "toolchains settings.toml"),
    ("PYENV_ROOT", "~/.pyenv", "."),
    ("RBENV_ROOT", "~/.rbenv", "."),
    ("NODENV_ROOT", "~/.nodenv", "."),
    ("NVM_DIR", "~/.nvm", "versions alias nvm.sh"),
    ("VOLTA_HOME", "~/.volta", "bin tools"),
    ("ASDF_DATA_DIR", "~/.asdf", "."),
    ("SDKMAN_DIR", "~/.sdkman", "candidates"),
    ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "."),
    ("", "~", ".tool-versions .gem/ruby .local/share/gem/ruby"),
)
# What confined commands can read besides the system and the programs on PATH.
TOOLCHAIN_HOME_VARIABLES = (
    "JAVA_HOME", "GOROOT", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "KOTLIN_HOME", "ANDROID_HOME",
    "DOTNET_ROOT", "CUDA_HOME", "CONDA_PREFIX", "GEM_HOME",
)  # fmt: skip
# Neither all of /etc nor all of /usr: they hold password hashes, keys and other projects.
_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /nix/store
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec
    /usr/local/include /usr/local/share /usr/*-linux-* /usr/*-w64-mingw32
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/services /etc/protocols /etc/mime.types /etc/gitattributes
    /etc/*-release /etc/*_version /etc/python3.*
    /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl*.cnf /etc/crypto-policies
    /etc/pki/tls/certs /etc/pki/tls/openssl*.cnf /etc/pki/ca-trust /etc/pki/java
    /etc/ca-certificates/extracted /etc/java* /etc/maven /etc/m2.conf /etc/php /etc/php.ini
    /etc/php.d /etc/R /etc/mono /etc/dotnet /etc/clang /var/lib/gems
    /etc/host.conf /etc/gai.conf /etc/locale.alias /etc/terminfo /etc/inputrc /etc/shells /etc/magic
    /etc/perl /etc/chromium /etc/chromium.d /etc/ImageMagick-* /etc/papersize /etc/ld.so.conf*
    /etc/gss /etc/gnutls /etc/krb5.conf /etc/ssl/ct_log_list.cnf /etc/vulkan /etc/glvnd /etc/drirc
    /usr/local/ssl/certs /usr/local/ssl/cert.pem /usr/local/ssl/openssl*.cnf
    /etc/postgresql-common/user_clusters /var/cache/fontconfig /sys/devices/system/cpu
"""
# A folder with one of these is a toolchain as a whole: a venv, conda, Java, Go, Node or Maven.
_INSTALLATION_SIGNS = (
    "pyvenv.cfg", "conda-meta", "lib/jrt-fs.jar", "lib/tools.jar", "pkg/tool", "include/node",
    "bin/m2.conf", "lib/rustlib",
)  # fmt: skip
# Of any other folder with a bin/, only these parts are opened.
_PARTS = ("lib", "lib64", "libexec", "include", "Cellar", "opt")


def system_folders() -> list[str]:
    return [path for pattern in _SYSTEM.split() for path in sorted(glob.glob(pattern))]


def toolchain_folders(system: Sequence[str], writable: Sequence[str]) -> list[str]:
    """Folders outside `system`, each under the spelling by which it is reached."""
    found: dict[str, None] = {}
    seen: set[str] = set()

    def is_new(path: str) -> bool:
        if path in seen or not os.path.isabs(path):
            return False
        seen.add(path)
        return os.path.exists(path) and not can_be_redirected(path, writable)

    def add(path: str) -> None:
        if is_new(path) and not is_too_wide(path):
            found[path] = None

    def add_programs(folder: str) -> None:
        add(folder)
        if folder in found and not is_within(real := os.path.realpath(folder), system):
            for path in _installation(Path(real)):
                add(path)
            if home := base_of_venv(Path(real).parent):
                if home not in seen:
                    add_programs(home)
                add(os.path.join(folder, "python"))

    for folder in dict.fromkeys(os.environ.get("PATH", os.defpath).split(os.pathsep)):
        if "/../" in folder:
            add(folder)
        add_programs(folder := os.path.normpath(folder))
        for program in _programs_from_elsewhere(folder, system) if folder in found else ():
            add(program)
            for step in link_chain(program) if program in found else ():
                # The rest of a folder such as ~/Downloads has nothing to do with the program.
                beside = os.path.dirname(step)
                if os.path.basename(beside) in ("bin", "libexec") or "/node_modules/" in step:
                    add_programs(beside)
    for variable, usual, parts in TOOLCHAIN_MANAGERS:
        place = os.environ.get(variable) or os.path.expanduser(usual)
        for part in parts.split():
            add(os.path.normpath(os.path.join(place, part)))
    for name in TOOLCHAIN_HOME_VARIABLES:
        if place := os.environ.get(name, ""):
            add_programs(os.path.join(place, "bin"))
            add(place)
    return list(found)


def _installation(programs: Path) -> Iterator[str]:
    """What the programs in a folder need from around it."""
    for above in programs.parents:
        if above.name == "node_modules":  # a package that npm installed for all projects
            yield str(above)
    prefix = programs.parent
    if programs.name not in ("bin", "sbin", "condabin") or prefix == Path.home().resolve():
        return
    if is_too_wide(prefix):  # such as ~/.local, whose share/ holds every program's private data
        yield from (str(prefix / part) for part in _PARTS)
    elif any(os.path.exists(prefix / sign) for sign in _INSTALLATION_SIGNS):
        yield str(prefix)
    else:
        yield from (str(prefix / part) for part in (*_PARTS, "share"))


def _programs_from_elsewhere(folder: str, system: Sequence[str]) -> Iterator[str]:
    """Links that lead out of a folder on PATH, and the interpreters of its scripts."""
    is_system = is_within(folder, system)
    if is_system and os.path.islink(folder):
        return
    own = [*system, os.path.realpath(folder)]
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                target = os.path.normpath(os.path.join(own[-1], os.readlink(entry.path)))
                if target.startswith("/etc/alternatives/") and os.path.islink(target):
                    target = os.path.normpath(
                        os.path.join("/etc/alternatives", os.readlink(target))
                    )
                if not is_within(target, own) and shutil.which(entry.path):
                    yield entry.path
            elif not is_system or folder.startswith("/usr/local/"):
                interpreter = _interpreter_of(entry.path)
                if interpreter and not is_within(interpreter, own):
                    yield interpreter


def _interpreter_of(script: str) -> str | None:
    try:
        start = start_of(script, 256) or b""
    except OSError:
        return None
    words = start[2:].split() if start.startswith(b"#!/") else []
    return os.fsdecode(words[0]) if words and b"\0" not in words[0] else None
