"""Which Python runs a workspace's scripts, which folders it needs, and how pytest is set up."""

import itertools
import os
import re
import shlex
import sys
from pathlib import Path

import config
from sandbox.places import is_too_wide, is_within
from workspace.files.text import start_of
from workspace.repository import repository_root
from workspace.trusted_programs import find_program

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
    folders = _project_folders(root)
    prefixes = [str(folder / name) for folder in folders for name in (".venv", "venv")]
    prefixes += [os.environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    # Our own environment is active under `uv run`, but it is not the project's.
    active_ours = [each for each in prefixes[-2:] if each and _is_ours(each)]
    found = (python_in(each) for each in prefixes if each and each not in active_ours)
    return next(filter(None, found), None) or _pinned_python(folders) or sys.executable


def search_path(python: str, is_named: bool) -> str:
    """The user's PATH, as it is once the project's environment is active.

    `is_named` is False for a shell line, for which our own Python is only the last resort.
    """
    own = os.path.dirname(sys.executable)
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if "UV" in os.environ and folders[0] == own:  # `uv run` put it there
        folders.pop(0)
    programs = os.path.dirname(python)
    is_environment = os.path.isfile(Path(programs).parent / "pyvenv.cfg")
    if python == sys.executable and not is_named:
        folders += [own] if own not in folders else []
    elif is_environment or programs not in folders:
        folders.insert(0, programs)
    return os.pathsep.join(folders)


def active_environment(python: str) -> dict[str, str]:
    """The variable of the user's active virtual environment, if `python` is that one's."""
    prefix = os.environ.get("VIRTUAL_ENV", "")
    is_chosen = prefix and not _is_ours(prefix) and python_in(prefix) == python
    return {"VIRTUAL_ENV": prefix} if is_chosen else {}


def _is_ours(prefix: str) -> bool:
    return "UV" in os.environ and os.path.realpath(prefix) == os.path.realpath(sys.prefix)


def _project_folders(root: Path) -> list[Path]:
    """The workspace, and the folders above it that belong to the same project."""
    top = repository_root(root)
    above = itertools.takewhile(lambda folder: not is_too_wide(folder), root.parents)
    if top:
        return [root, *(folder for folder in above if folder.is_relative_to(top))]
    return [root, *(folder for folder in above if os.path.isfile(folder / "pyproject.toml"))]


def _pinned_python(folders: list[Path]) -> str | None:
    """The installed Python that a .python-version file asks for."""
    texts = (_start_or_nothing(folder / ".python-version") for folder in folders)
    wanted = re.search(
        rb"(?m)^\s*(?:cpython[-@])?(\d+\.\d+(?:\.\d+)?)", next(filter(None, texts), b"")
    )
    if not wanted:
        return None
    version = wanted[1].decode()
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    uv = os.environ.get("UV_PYTHON_INSTALL_DIR") or os.path.expanduser("~/.local/share/uv/python")
    prefixes = [
        *Path(pyenv).glob(f"versions/{version}"),
        *sorted(Path(pyenv).glob(f"versions/{version}.*"), reverse=True),
        *sorted(Path(uv).glob(f"cpython-{version}[.-]*"), reverse=True),
    ]
    found = next(filter(None, (python_in(str(prefix)) for prefix in prefixes)), None)
    on_path = find_program("python" + ".".join(version.split(".")[:2]), folders[0])
    return found or (on_path if on_path and Path(on_path).parent.name != "shims" else None)


def _start_or_nothing(path: Path) -> bytes:
    try:
        return start_of(path, config.MAX_SETTINGS_BYTES) or b""
    except OSError:
        return b""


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
    """A script can rewrite a .venv, so only what looks like a Python installation is opened."""
    executables = [*link_chain(python), os.path.realpath(python)]
    prefixes = [Path(executable).parent.parent for executable in executables]
    if home := base_of_venv(prefixes[0]):
        prefixes += [Path(home).parent, Path(os.path.realpath(home)).parent]
    # Where `pip install --user` puts packages.
    folders = list(map(str, Path.home().glob(".local/lib/python3*/site-packages")))
    for prefix in dict.fromkeys(prefixes):
        real = Path(os.path.realpath(prefix))
        if real.is_relative_to(root) or not _is_installation(prefix):
            continue
        # A script may have made these links, so those that lead elsewhere are not granted.
        parts = [part for part in _PREFIX_PARTS if _stays_inside(real, part)]
        spellings = [real] if prefix.is_relative_to(root) else [prefix, real]
        folders += [str(spelling / part) for spelling in spellings for part in parts]
    # Each step on the way to the interpreter, if it ends in one of those folders.
    is_installed = is_within(os.path.realpath(python), map(os.path.realpath, folders))
    return list(dict.fromkeys([*folders, *([python] if is_installed else [])]))


def _stays_inside(prefix: Path, part: str) -> bool:
    return os.path.exists(prefix / part) and (prefix / part).resolve().is_relative_to(prefix)


def _is_installation(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/python3*/os.py"))


def base_of_venv(prefix: Path) -> str | None:
    if not os.path.isfile(prefix / "pyvenv.cfg"):
        return None
    with open(prefix / "pyvenv.cfg", encoding="utf-8", errors="replace") as file:
        match = re.search(r"^home\s*=\s*(/[^\0\n]*)", file.read(4096), re.MULTILINE)
    return match[1].strip() if match else None


def pytest_options(root: Path) -> str:
    """For a sandbox that lets pytest see settings in the folders above, but not read them."""
    if not _lies_below_settings(root) or _has_settings(root):
        return ""
    return shlex.join(["-c", os.devnull, "--rootdir", str(root), "--confcutdir", str(root)])


def _lies_below_settings(root: Path) -> bool:
    return any(os.path.isfile(above / name) for above in root.parents for name in _SETTINGS_FILES)


def _has_settings(root: Path) -> bool:
    sections = _SETTINGS_FILES.items()
    present = ((root / name, section) for name, section in sections if (root / name).is_file())
    return any(re.search(section, _start_or_nothing(path)) for path, section in present)
