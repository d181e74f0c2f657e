"""Finds the scripts that a hook runs. Trust in the hook covers what they held at that time."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import config
from hooks.settings_files import PROJECT_VARIABLE
from hooks.shell_lines import simple_commands
from workspace.files.digests import digest_of
from workspace.files.text import start_of
from workspace.user_folders import claude_folder

_ENDINGS = (
    ".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php",
    ".lua", ".go", ".ps1", ".cmd", ".bat", ".jq", ".awk",
)  # fmt: skip
_RUNS_A_SCRIPT = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*|py|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|pwsh|source|\."
    r"|uv|go|\$\{?\w+\}?"
)
_TOP_OF_REPOSITORY = re.compile(r"\$\(git rev-parse --show-toplevel[^)]*\)|\$\(pwd\)|\$\{?PWD\}?")


def digests_of_scripts(command: str, root: Path) -> dict[str, str]:
    """For those in the workspace, by their paths there. One that is missing has ""."""
    digests = {}
    for script in scripts_of(command, root):
        for spelling in (script, Path(os.path.realpath(script))):
            if spelling.is_relative_to(root):
                digests[spelling.relative_to(root).as_posix()] = digest_of(script)
    return dict(sorted(digests.items()))


def scripts_of(command: str, root: Path) -> set[Path]:
    """Those that the line names, and the code beside them that they may load."""
    found: set[Path] = set()
    waiting = list(named_scripts(command, root))
    while waiting:
        script = waiting.pop()
        if script in found:
            continue
        found.add(script)
        if folder := own_folder_of(script, root):
            found.update(_code_in(folder))
        elif script.is_relative_to(root):
            waiting += _neighbours_named_in(script)
    return found


def named_scripts(command: str, root: Path) -> Iterator[Path]:
    """A file that is only worked on, as in `ruff format app.py`, is none."""
    line = _TOP_OF_REPOSITORY.sub("$CLAUDE_PROJECT_DIR", command)
    folder = root
    for program, *arguments in simple_commands(line):
        if program == "cd" and arguments:
            folder = _path(arguments[0], folder, root) or folder
        words = [program] if "/" in program and "=" not in program else []
        if any(
            _RUNS_A_SCRIPT.fullmatch(os.path.basename(word)) for word in [program, *arguments[:2]]
        ):
            words += _first_script(arguments)
        words += [word for word in arguments if ".claude/" in word and word.endswith(_ENDINGS)]
        for word in words:
            path = _path(word, folder, root)
            if path and not (os.path.isdir(path) or _is_installed(path, root)):
                yield path


def own_folder_of(script: Path, root: Path) -> Path | None:
    """The folder, such as .claude/hooks, if it is there for the likes of this script."""
    top = root if script.is_relative_to(root) else claude_folder().parent
    if not script.is_relative_to(top):
        return None
    folders = script.relative_to(top).parts[:-1]
    if folders[:1] in ((".claude",), (claude_folder().name,)) and len(folders) > 1:
        return top.joinpath(*folders[: 3 if folders[1] in ("skills", "plugins") else 2])
    return script.parent if top == root and folders[-1:] in (("hooks",), (".hooks",)) else None


def text_of(script: Path) -> str:
    try:
        return (start_of(script, config.MAX_SETTINGS_BYTES) or b"").decode(errors="replace")
    except OSError:
        return ""


def _first_script(arguments: list[str]) -> list[str]:
    for word in arguments:
        if word in ("-m", "-c", "-e", "--check", "-n"):  # what follows is not run as a script
            break
        if " " not in os.path.basename(word) and word.endswith(_ENDINGS):
            return [word]
        if "/" in word and not word.startswith("-"):
            return [word]
        if word.isalpha() and word != "run" and not _RUNS_A_SCRIPT.fullmatch(word):
            break  # as in `uv run ruff check app.py`
    return []


def _path(word: str, folder: Path, root: Path) -> Path | None:
    """None if only a shell could tell."""
    word = re.sub(r"^\$\{?HOME\}?(?=/)", "~", word)
    if project := PROJECT_VARIABLE.match(word):
        word = f".{word[project.end() :]}"
        folder = root
    if re.search(r"[$`*\n]", word):
        return None
    return Path(os.path.normpath(folder / os.path.expanduser(word)))


def _is_installed(path: Path, root: Path) -> bool:
    inside = path.relative_to(root).parts if path.is_relative_to(root) else ()
    return any(name in (*config.SKIPPED_FOLDERS, "vendor") for name in inside)


def _code_in(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in config.SKIPPED_FOLDERS]
        yield from (Path(folder, name) for name in names if name.endswith(_ENDINGS))


def _neighbours_named_in(script: Path) -> list[Path]:
    """Python also looks beside a script for its standard modules, such as json."""
    text = text_of(script)
    names = set(re.findall(r"[\w.-]+", text))
    modules = set(re.findall(r"(?:import|from|require)\W+([\w-]+)", text))
    if script.suffix == ".py":
        modules |= sys.stdlib_module_names
    try:
        neighbours = list(script.parent.iterdir())
    except OSError:
        return []
    code = [
        path
        for path in neighbours
        if path.suffix in _ENDINGS and (path.name in names or path.stem in modules)
    ]
    packages = (path / "__init__.py" for path in neighbours if path.name in modules)
    return code + list(filter(os.path.isfile, packages))
