"""Which Python runs a workspace's scripts, which folders it needs, and how pytest is set up."""

import glob
import os
import re
import shlex
import sys
from pathlib import Path

import config
from workspace.files.text import start_of

_EXECUTABLES = ("bin/python", "Scripts/python.exe", "python.exe")
# Parts of a prefix, never the whole: a prefix such as ~/.local holds much else.
_PREFIX_PARTS = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg", "share/zoneinfo")
# The files that pytest takes its settings from, with the section that each must have.
_SETTINGS_FILES = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": rb"\[tool\.pytest\b",
    "tox.ini": rb"\[pytest\]",
    "setup.cfg": rb"\[tool:pytest\]",
}


def choose_python(root: Path) -> str:
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    for prefix in (str(root / ".venv"), str(root / "venv"), *active):
        if prefix and (found := python_in(prefix)):
            return found
    return sys.executable


def python_in(prefix: str) -> str | None:
    candidates = (os.path.abspath(os.path.join(prefix, name)) for name in _EXECUTABLES)
    return next(filter(os.path.isfile, candidates), None)


def link_chain(python: str) -> list[str]:
    chain = [python]
    while os.path.islink(chain[-1]) and len(chain) < config.MAX_LINKS_FOLLOWED:
        link = chain[-1]
        chain.append(os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link))))
    return chain


def installation_folders(python: str, root: Path) -> list[str]:
    """A script can rewrite a .venv, so only what looks like a Python installation is believed."""
    executables = [*link_chain(python), os.path.realpath(python)]
    prefixes = [Path(executable).parent.parent for executable in executables]
    if home := _base_of_venv(prefixes[0]):
        prefixes += [Path(home).parent, Path(os.path.realpath(home)).parent]
    folders = glob.glob(os.path.join(glob.escape(user_base()), "lib/python3*/site-packages"))
    for prefix in dict.fromkeys(prefixes):
        real = Path(os.path.realpath(prefix))
        if real.is_relative_to(root) or not _is_installation(prefix):
            continue
        # A script may have made these links, so those that lead elsewhere are not granted.
        parts = [part for part in _PREFIX_PARTS if _stays_inside(real, part)]
        spellings = [real] if prefix.is_relative_to(root) else [prefix, real]
        folders += [str(spelling / part) for spelling in spellings for part in parts]
    return list(dict.fromkeys(folders))


def user_base() -> str:
    """Where `pip install --user` puts packages."""
    return os.path.expanduser("~/.local")


def _stays_inside(prefix: Path, part: str) -> bool:
    return os.path.exists(prefix / part) and (prefix / part).resolve().is_relative_to(prefix)


def _is_installation(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/python3*/os.py"))


def _base_of_venv(prefix: Path) -> str | None:
    if not os.path.isfile(prefix / "pyvenv.cfg"):
        return None
    with open(prefix / "pyvenv.cfg", encoding="utf-8", errors="replace") as file:
        match = re.search(r"^home\s*=\s*(/[^\0\n]*)", file.read(4096), re.MULTILINE)
    return match[1].strip() if match else None


def pytest_options(root: Path, scratch: str, level: str) -> str:
    options = ["-o", f"cache_dir={scratch}/pytest"]
    # Pytest looks for settings in the folders above too. Landlock lets it see them, not read them.
    if level == "landlock" and _lies_below_settings(root) and not _has_settings(root):
        options += ["-c", os.devnull, "--rootdir", str(root), "--confcutdir", str(root)]
    return shlex.join(options)


def _lies_below_settings(root: Path) -> bool:
    return any(os.path.isfile(above / name) for above in root.parents for name in _SETTINGS_FILES)


def _has_settings(root: Path) -> bool:
    return any(_holds(root / name, section) for name, section in _SETTINGS_FILES.items())


def _holds(path: Path, section: bytes) -> bool:
    try:
        data = start_of(path, config.MAX_SETTINGS_BYTES)
    except OSError:
        return False
    return data is not None and bool(re.search(section, data))
