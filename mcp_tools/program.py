"""Finds a server's program, and the places that it needs in order to start."""

import itertools
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp_tools.failures import ServerError
from sandbox.places import is_too_wide, is_within
from sandbox.python import installation_folders
from workspace.files.text import start_of
from workspace.wording import printable

_SCRIPT_ENDINGS = (
    ".py",
    ".pyz",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".jar",
    ".dll",
    ".rb",
    ".php",
    ".sh",
)
_PROJECT_SIGNS = ("package.json", "pyproject.toml", "requirements.txt", "include/node")
_PROJECT_DEPTH = 3  # as in dist/src/index.js
_NAME_A_PROJECT = ("--directory", "--project", "--prefix")  # uv's and npm's
_NAME_CODE = ("PYTHONPATH", "NODE_PATH")


def find_server_program(word: str, folder: Path, search_path: str) -> str:
    is_path = os.path.dirname(word)
    found = shutil.which(str(folder / word) if is_path else word, path=search_path)
    if found is None:
        problem = "is missing, or cannot be run" if is_path else "is not on PATH"
        raise ServerError(f"its program {printable(word)} {problem}")
    return os.path.abspath(found)


def places_of_program(
    words: Sequence[str], env: Mapping[str, str], folder: Path, root: Path
) -> dict[str, bool]:
    """The program and its script, each with what it was installed with. No data is among them.

    Each place maps to whether it holds only installed packages, and so none of the user's secrets.
    """
    files = [words[0], *(word for word in words[1:] if word.endswith(_SCRIPT_ENDINGS))]
    options = [*itertools.pairwise(words), *(word.partition("=")[::2] for word in words)]
    named = ["", *(value for option, value in options if option in _NAME_A_PROJECT)]
    named += [each for name in _NAME_CODE for each in env.get(name, "").split(os.pathsep)]
    places = {os.path.normpath(folder / each): False for each in named}
    for file in filter(os.path.isfile, (os.path.normpath(folder / word) for word in files)):
        real = Path(os.path.realpath(file))
        packages = [str(above) for above in real.parents if above.name == "node_modules"][-1:]
        for python in filter(None, (file, _python_of(real))):
            packages += installation_folders(python, root)
        if not is_within(real, packages) and (project := _project_of(real)):
            places[project] = False
        places |= dict.fromkeys(packages, True) | {file: False}
    return {place: is_installed for place, is_installed in places.items() if os.path.exists(place)}


def _python_of(script: Path) -> str | None:
    start = start_of(script, 256) if os.access(script, os.R_OK) else None
    found = re.match(rb"#!(/[^\s\0]*python[^\s\0]*)", start or b"")
    return os.fsdecode(found[1]) if found else None


def _project_of(script: Path) -> str | None:
    for above in script.parents[:_PROJECT_DEPTH]:
        if not is_too_wide(above) and any(os.path.exists(above / sign) for sign in _PROJECT_SIGNS):
            return str(above)
    return None
