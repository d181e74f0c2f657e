"""Chooses the back end and the model, loads the SDK, and connects to them."""

import atexit
import gc
import importlib
import re
import sys
from typing import TYPE_CHECKING, NamedTuple

import config
from cli.keys import MODEL, SERVER_KEY, Found, Keys
from runs.settings import Settings
from runs.stop import Stop

if TYPE_CHECKING:
    from backends.protocol import Backend


class ModelChoice(NamedTuple):
    backend: str
    named: str | None  # None: the default
    key: Found | None

    @property
    def model(self) -> str:
        return self.named or (config.MODEL if self.backend == "gemini" else config.OLLAMA_MODEL)


def model_named(settings: Settings, keys: Keys) -> ModelChoice:
    """The choice without its key."""
    if settings.backend not in ("gemini", "ollama"):
        raise Stop(f'CORRAL_BACKEND is "{settings.backend}". Set it to gemini or ollama.', "usage")
    if settings.base_url and settings.backend == "gemini":
        raise Stop(
            "--base-url needs --backend ollama. For Gemini, set GOOGLE_GEMINI_BASE_URL.", "usage"
        )
    found = keys.get(MODEL)
    return ModelChoice(settings.backend, settings.model or (found.value if found else None), None)


def choose_model(settings: Settings, keys: Keys) -> ModelChoice:
    backend, named, _ = model_named(settings, keys)
    if backend == "ollama":
        return ModelChoice(backend, named, keys.get(SERVER_KEY))
    if named and not re.fullmatch(r"(\w+/)?\w+([.-]\w+)*", named, re.ASCII):
        hint = "Add --backend ollama for a local model." if ":" in named else f"Try {config.MODEL}."
        raise Stop(f'"{named}" is not the name of a Gemini model. {hint}', "usage")
    return ModelChoice(backend, named, keys.gemini_key())


def connect(choice: ModelChoice, settings: Settings) -> "Backend":
    load_sdk(for_gemini=choice.backend == "gemini")
    if choice.backend == "gemini":
        from backends.gemini.backend import GeminiBackend, make_client

        assert choice.key
        client = make_client(choice.key.value)
        return GeminiBackend(client, choice.named, choice.key.source, settings.context_tokens)
    from backends.chat.backend import ChatBackend
    from backends.chat.server import Server

    server = Server(settings.base_url, choice.key.value if choice.key else None)
    return ChatBackend(server, choice.model, settings.context_tokens)


def load_sdk(for_gemini: bool = False) -> None:
    """The SDK makes thousands of lasting objects, so it loads faster without garbage collection."""
    if "google.genai" not in sys.modules:
        gc.disable()
        if for_gemini:
            from backends import certificates

            certificates.start_loading()
        for module in ("google.genai", "agent"):
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # skips the collection at exit too


def context_tokens(client: "Backend", settings: Settings) -> int | None:
    """The model's context size, where it is known before the first request."""
    return settings.context_tokens


def describe_server(settings: Settings, model: str, key: str | None) -> str:
    load_sdk()
    import httpx2

    from backends.chat.server import Server

    server = Server(settings.base_url, key)
    try:
        if not {model, f"{model}:latest"} & set(server.models()):
            return f"{server.name} lacks {model}. Get it with `ollama pull {model}`."
        tokens = settings.context_tokens or server.context_tokens(model)
    except httpx2.TransportError:
        return f"{server.name} does not answer. Start it with `ollama serve`."
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        return f"{server.name} answers, but would not list its models. Check the address and key."
    return f"{server.name} has {model}; context: {f'{tokens} tokens' if tokens else 'not told'}"
