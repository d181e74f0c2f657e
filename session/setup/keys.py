"""Finds the API keys and the model's name, in the environment and in .env files."""

import contextlib
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

import config
from runs.events import Events
from runs.stop import Stop
from session.setup.project_words import words_of_project
from workspace.errors import ToolError
from workspace.files.text import decode, normalise, plain_punctuation
from workspace.secrets.masking import Masker
from workspace.secrets.protected import is_secret_file
from workspace.secrets.variables import secret_values
from workspace.secrets.words import is_words
from workspace.user_folders import PROGRAM_FOLDER, config_folder

GEMINI_KEY, SERVER_KEY, MODEL = "GEMINI_API_KEY", "CORRAL_API_KEY", "CORRAL_MODEL"
# A .env may come with a stranger's project, so it decides nothing else.
_FROM_FILES = (GEMINI_KEY, SERVER_KEY, MODEL)
_OUR_SETTING = re.compile(r"CORRAL_\w+|GOOGLE_GEMINI_BASE_URL|OLLAMA_HOST")
_PLACEHOLDER = re.compile(r"(your|paste|insert)[-_ ].*|<.*>|\.\.\.", re.IGNORECASE)
_REFERENCE = re.compile(r"\$[{(]|^\$[A-Za-z_]\w*$|^%\w+%$")
_QUOTED_LINE = re.compile(r"""^[ \t]*(["'])((?:export )?\w+ *=.*)\1[ \t]*$""", re.MULTILINE)
_SHELL_PREFIX = re.compile(r"^[ \t]*(?:set[ \t]+|\$env:)", re.MULTILINE | re.IGNORECASE)


class Found(NamedTuple):
    value: str
    source: str


class Keys:
    def __init__(self, masker: Masker, events: Events) -> None:
        self._masker, self._events = masker, events
        self._found: dict[str, Found] = {}
        self._problems: list[str] = []
        self._take({name: os.environ.get(name, "") for name in _FROM_FILES}, "the environment")
        for path in env_files():
            self._read(path)

    def get(self, name: str) -> Found | None:
        found = self._found.get(name)
        if found and name != MODEL and not re.fullmatch(r"[!#-&(-~]+", found.value):
            raise Stop(
                f"{name} from {found.source} holds a space, a quote, a line break or a character "
                "that is not ASCII. Paste the key again, with nothing around it."
            )
        return found

    def gemini_key(self) -> Found:
        if key := self.get(GEMINI_KEY):
            return key
        if os.environ.get("GOOGLE_API_KEY"):
            self._problems.append("GOOGLE_API_KEY is set, but is not read.")
        advice = (
            f"Get a key at {config.KEY_PAGE}, then put {GEMINI_KEY}=... in a file named .env, or "
            "export it. Without a key, try --demo or --backend ollama."
        )
        lines = [f"{GEMINI_KEY} environment variable not set", *self._problems, advice]
        raise Stop("\n".join(lines), "no_key")

    def _read(self, path: Path) -> None:
        if os.path.isfile(path.with_name(".env.txt")):
            self._problems.append(f"{path}.txt is not read: its name must be .env")
        if not os.path.isfile(path):
            return
        try:
            variables, text = read_env_file(path)
        except (OSError, ToolError) as error:
            self._problems.append(
                f"{path} cannot be read as text ({getattr(error, 'strerror', 'binary')})."
            )
            return
        self._take(variables, str(path))
        _mask_values(variables, path.parent, self._masker)
        if not variables.get(GEMINI_KEY) and re.search(f"(?im)^[^#\n]*{GEMINI_KEY}", text):
            self._problems.append(f"{path} names the key, but not in a line {GEMINI_KEY}=VALUE.")
        if ignored := [n for n in variables if _OUR_SETTING.fullmatch(n) and n not in _FROM_FILES]:
            self._events.notice(
                f"Ignored {', '.join(ignored)} in {path}: a .env supplies keys and {MODEL} only. "
                "Use a flag or the environment."
            )

    def _take(self, variables: dict[str, str], source: str) -> None:
        for name in _FROM_FILES:
            value = variables.get(name, "").strip().strip("\"'")
            if _PLACEHOLDER.fullmatch(value):
                self._problems.append(f"{name} in {source} is still the placeholder.")
            elif _REFERENCE.search(value):
                # Expanding it would let a stranger's .env send any of the user's variables away.
                self._events.notice(
                    f"Ignored {name} in {source}: it refers to another variable, and Corral "
                    f"expands none. Put the value itself there, or export {name}."
                )
            elif value:
                self._found.setdefault(name, Found(value, source))
                if name != MODEL:
                    self._masker.add(name, value, config.MIN_KEY_CHARS)


def env_files() -> list[Path]:
    folders = (Path.cwd(), PROGRAM_FOLDER, config_folder())
    return [folder / ".env" for folder in dict.fromkeys(folders)]


def mask_workspace_secrets(root: Path, masker: Masker) -> None:
    """A script that can read the workspace's .env files may well print from them."""
    for path in sorted(root.glob(".env*")):
        if os.path.isfile(path) and is_secret_file(str(path)):
            with contextlib.suppress(OSError, ToolError):
                _mask_values(read_env_file(path)[0], root, masker)


def _mask_values(variables: dict[str, str], project: Path, masker: Masker) -> None:
    # Masking "postgres", or the project's own name, would garble its code and the prompt.
    secrets = [
        each for each in secret_values(variables) if not re.fullmatch("[a-z]{0,10}", each[1])
    ]
    doubtful = {value for _, value in secrets if is_words(value) and not re.search(r"\d| ", value)}
    ordinary = words_of_project(project, doubtful)
    for name, value in secrets:
        if value not in ordinary:
            masker.add(name, value)


def read_env_file(path: Path) -> tuple[dict[str, str], str]:
    with path.open("rb") as file:
        return parse_env(decode(file.read(config.MAX_SETTINGS_BYTES))[0])


def parse_env(text: str) -> tuple[dict[str, str], str]:
    """Read it as people really save it. Returns the variables and the tidied text."""
    from dotenv.parser import parse_stream  # only a run that has such a file pays for it

    text = plain_punctuation(normalise(text))
    text = _QUOTED_LINE.sub(r"\2", _SHELL_PREFIX.sub("", text))  # cmd.exe's echo keeps the quotes
    bindings = parse_stream(io.StringIO(text))
    return {
        each.key: each.value.strip() for each in bindings if each.key and each.value is not None
    }, text
