"""Finds the API keys and the model's name, in the environment and in .env files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import config
from runs.events import Events
from runs.stop import Stop
from session.setup import gateways
from workspace.env_files import mask_env_file, read_env_file
from workspace.errors import ToolError
from workspace.secrets.masking import Masker
from workspace.secrets.words import is_words
from workspace.user_folders import PROGRAM_FOLDER, config_folder

GEMINI_KEY = "GEMINI_API_KEY"
SERVER_KEY = "CORRAL_API_KEY"
MODEL = "CORRAL_MODEL"
ANTHROPIC_KEY, OPENAI_KEY = _SHARED_KEYS = "ANTHROPIC_API_KEY", "OPENAI_API_KEY"  # not ours alone
# A .env may come with a stranger's project, so it decides nothing else.
_FROM_FILES = (GEMINI_KEY, SERVER_KEY, MODEL, *_SHARED_KEYS)
_OUR_SETTING = re.compile(r"CORRAL_\w+|GOOGLE_GEMINI_BASE_URL|OLLAMA_HOST")
# For each key, the variables which say that it is not for its maker's own server.
_ELSEWHERE = {
    GEMINI_KEY: gateways.VERTEX_SWITCHES,
    ANTHROPIC_KEY: (*gateways.ANTHROPIC_ADDRESSES, *gateways.OTHER_CLOUDS["anthropic"]),
    OPENAI_KEY: (*gateways.OPENAI_ADDRESSES, *gateways.OTHER_CLOUDS["responses"]),
}
_MAKERS_ADDRESS = re.compile(r"https://api\.(openai|anthropic)\.com(/v1)?/?")
_PLACEHOLDER = re.compile(r"(your|paste|insert)[-_ ].*|<.*>|\.\.\.", re.IGNORECASE)
_REFERENCE = re.compile(r"\$[{(]|^\$[A-Za-z_]\w*$|^%\w+%$")


class Found(NamedTuple):
    value: str
    source: str


class Keys:
    def __init__(self, masker: Masker, events: Events) -> None:
        self._masker = masker
        self._events = events
        self._found: dict[str, Found] = {}
        self._problems: list[str] = []
        self._misdirected: dict[str, str] = {}  # by key, why it must not be used
        variables = {name: os.environ.get(name, "") for name in _FROM_FILES}
        if token := os.environ.get("ANTHROPIC_AUTH_TOKEN"):  # it wins in Anthropic's own tools too
            variables[ANTHROPIC_KEY] = token
        self._take(variables, "the environment")
        if gateways.uses_vertex() and (key := os.environ.get("GOOGLE_API_KEY", "").strip()):
            masker.add("GOOGLE_API_KEY", key, config.MIN_KEY_CHARS)
        for path in env_files():
            self._read(path)

    def get(self, name: str) -> Found | None:
        found = self._found.get(name)
        if problem := self._misdirected.get(name):
            raise Stop(problem, "usage")
        if found and name != MODEL and not re.fullmatch(r"[!#-&(-~]+", found.value):
            raise Stop(
                f"{name} from {found.source} holds a space, a quote, a line break or a character "
                "that is not ASCII. Paste the key again, with nothing around it."
            )
        return found

    def has(self, name: str) -> bool:
        return name in self._found

    def problems_with(self, name: str) -> list[str]:
        return [problem for problem in self._problems if problem.startswith(name)]

    def gemini_key(self, other_ways: Sequence[str] = ()) -> Found:
        if key := self.get(GEMINI_KEY):
            return key
        if os.environ.get("GOOGLE_API_KEY"):
            self._problems.append("GOOGLE_API_KEY is set, but is not read.")
        advice = (
            f"Get a key at {config.KEY_PAGE}, then put {GEMINI_KEY}=... in a file named .env, or "
            "export it. Without a key, try --demo or --backend ollama."
        )
        lines = [f"{GEMINI_KEY} environment variable not set", *self._problems, *other_ways, advice]
        raise Stop("\n".join(lines), "no_key")

    def _read(self, path: Path) -> None:
        if os.path.isfile(path.with_name(".env.txt")):
            self._problems.append(f"{path}.txt is not read: its name must be .env")
        if not os.path.isfile(path):
            return
        try:
            variables, text = read_env_file(path)
            mask_env_file(path, self._masker)
        except (OSError, ToolError) as error:
            self._problems.append(
                f"{path} cannot be read as text ({getattr(error, 'strerror', 'binary')})."
            )
            return
        self._take(variables, str(path))
        self._note_other_servers(variables, str(path))
        if not variables.get(GEMINI_KEY) and re.search(f"(?im)^[^#\n]*{GEMINI_KEY}", text):
            self._problems.append(f"{path} names the key, but not in a line {GEMINI_KEY}=VALUE.")
        if ignored := [n for n in variables if _OUR_SETTING.fullmatch(n) and n not in _FROM_FILES]:
            self._events.notice(
                f"Ignored {', '.join(ignored)} in {path}: a .env supplies keys and {MODEL} only. "
                "Use a flag or the environment."
            )

    def _note_other_servers(self, variables: dict[str, str], source: str) -> None:
        """A key that stands beside a gateway's address is the gateway's, and not the maker's."""
        for key, names in _ELSEWHERE.items():
            found = self._found.get(key)
            for name in names if found and found.source == source else ():
                value = variables.get(name, "").strip()
                is_followed = os.environ.get(name, "").strip() == value
                if gateways.is_set(value) and not (is_followed or _MAKERS_ADDRESS.fullmatch(value)):
                    self._misdirected[key] = (
                        f"{source} has {key} beside {name}, which counts only in the environment, "
                        f"so nothing was sent. Export {name} to use it, or take it out of the file."
                    )

    def _take(self, variables: dict[str, str], source: str) -> None:
        for name in _FROM_FILES:
            value = variables.get(name, "").strip().strip("\"'")
            if _PLACEHOLDER.fullmatch(value):
                self._problems.append(f"{name} in {source} is still the placeholder.")
            elif _REFERENCE.search(value) and name in _SHARED_KEYS:
                self._problems.append(f"{name} in {source} refers to another variable.")
            elif _REFERENCE.search(value):
                # Expanding it would let a stranger's .env send any of the user's variables away.
                self._events.notice(
                    f"Ignored {name} in {source}: it refers to another variable, and Corral "
                    f"expands none. Put the value itself there, or export {name}."
                )
            elif value:
                self._found.setdefault(name, Found(value, source))
                # Other programs set a shared key to a word such as "ollama".
                if name != MODEL and not (name in _SHARED_KEYS and is_words(value)):
                    self._masker.add(name, value, config.MIN_KEY_CHARS)


def env_files() -> list[Path]:
    folders = (Path.cwd(), PROGRAM_FOLDER, config_folder())
    return [folder / ".env" for folder in dict.fromkeys(folders)]
