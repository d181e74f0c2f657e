"""Finds a server's program, and the places that it needs in order to start."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from runs.mcp.wording import ServerError
from workspace.files.text import start_of
from workspace.paths import printable
from workspace.sandbox.grants import is_too_wide
from workspace.sandbox.python import installation_folders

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


def find_program(word: str, folder: Path, search_path: str) -> str:
    is_path = os.path.dirname(word)
    found = shutil.which(str(folder / word) if is_path else word, path=search_path)
    if found is None:
        problem = "is missing, or cannot be run" if is_path else "is not on PATH"
        raise ServerError(f"its program {printable(word)} {problem}")
    return os.path.abspath(found)


def places_of_program(words: Sequence[str], folder: Path, root: Path) -> list[str]:
    """The program and its script, each with what it was installed with. No data is among them."""
    files = [words[0], *(word for word in words[1:] if word.endswith(_SCRIPT_ENDINGS))]
    places = [str(folder)]
    places += [b for a, b in itertools.pairwise(words) if a in _NAME_A_PROJECT]
    for file in (os.path.normpath(folder / word) for word in files):
        if os.path.isfile(file):
            places += [*_installed_with(Path(os.path.realpath(file)), root), file]
            places += installation_folders(file, root)
    full = (os.path.normpath(folder / place) for place in places)
    return [place for place in dict.fromkeys(full) if os.path.exists(place)]


def _installed_with(file: Path, root: Path) -> Iterator[str]:
    first_line = (
        (start_of(file, 256) or b"").partition(b"\n")[0] if os.access(file, os.R_OK) else b""
    )
    if first_line.startswith(b"#!/") and b"python" in first_line and b"\0" not in first_line:
        yield from installation_folders(os.fsdecode(first_line[2:].split()[0]), root)
    if packages := [above for above in file.parents if above.name == "node_modules"]:
        yield str(packages[-1])
        return
    for above in file.parents[:_PROJECT_DEPTH]:
        if not is_too_wide(above) and any(os.path.exists(above / s) for s in _PROJECT_SIGNS):
            yield str(above)
            return
