"""Chooses the back end and the model, and connects to them."""

import re
from typing import TYPE_CHECKING, NamedTuple

import config
from cli.flags import Options
from cli.keys import MODEL, SERVER_KEY, Keys, Setting
from cli.settings import backend_name
from runs.stop import Stop

if TYPE_CHECKING:
    from backends.protocol import Backend


class ModelChoice(NamedTuple):
    backend: str
    named: str | None  # None: the default
    key: Setting | None

    @property
    def model(self) -> str:
        return self.named or (config.MODEL if self.backend == "gemini" else config.OLLAMA_MODEL)


def named_model(options: Options, keys: Keys) -> str | None:
    setting = keys.get(MODEL)
    return options.model or (setting.value if setting else None)


def choose_model(options: Options, keys: Keys) -> ModelChoice:
    backend, named = backend_name(options), named_model(options, keys)
    if backend == "ollama":
        return ModelChoice(backend, named, keys.get(SERVER_KEY))
    if named and not re.fullmatch(r"(\w+/)?\w+([.-]\w+)*", named, re.ASCII):
        hint = "Add --backend ollama for a local model." if ":" in named else f"Try {config.MODEL}."
        raise Stop(f'"{named}" is not the name of a Gemini model. {hint}', "usage")
    return ModelChoice(backend, named, keys.gemini_key())


def connect(choice: ModelChoice, options: Options) -> "Backend":
    if choice.backend == "gemini":
        from backends import gemini

        assert choice.key
        client = gemini.connect(choice.key.value)
        return gemini.GeminiBackend(client, choice.named, choice.key.source, options.context_tokens)
    from backends.ollama import OllamaBackend
    from backends.ollama_server import Server

    server = Server(options.base_url, choice.key.value if choice.key else None)
    return OllamaBackend(server, choice.model, options.context_tokens)
