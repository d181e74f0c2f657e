"""Chooses the back end and the model, loads the SDK, and connects to them."""

import atexit
import gc
import importlib
import re
import sys
from typing import TYPE_CHECKING, NamedTuple

import config
from runs.stop import Stop
from session.setup.keys import MODEL, SERVER_KEY, Found, Keys
from session.setup.settings import Settings

if TYPE_CHECKING:
    from backends.chat.backend import ChatBackend
    from backends.protocol import Backend


class ModelChoice(NamedTuple):
    backend: str
    named: str | None  # None: the default
    key: Found | None

    @property
    def model(self) -> str:
        # A server with one model, such as llama.cpp's, takes any name.
        defaults = {"gemini": config.MODEL, "ollama": config.OLLAMA_MODEL, "openai": "default"}
        return self.named or defaults[self.backend]


def model_named(settings: Settings, keys: Keys) -> ModelChoice:
    """The choice without its key."""
    backend, url = settings.backend, settings.base_url
    if backend not in ("gemini", "ollama", "openai"):
        raise Stop(f'CORRAL_BACKEND is "{backend}". Set it to gemini, ollama or openai.', "usage")
    if url and backend == "gemini":
        raise Stop(
            "--base-url needs --backend openai or --backend ollama. For Gemini, set "
            "GOOGLE_GEMINI_BASE_URL.",
            "usage",
        )
    if backend == "openai" and not url:
        raise Stop("--backend openai needs --base-url, such as https://api.openai.com/v1", "usage")
    found = keys.get(MODEL)
    usual = found.value if found else None
    # CORRAL_MODEL stays set when --backend changes. Ollama's own Gemini names have a tag.
    is_for_gemini = usual and re.fullmatch(r"(models/)?gemini-[^:]*", usual)
    if is_for_gemini and backend == "ollama" and not (url or "").startswith("https:"):
        usual = None
    return ModelChoice(backend, settings.model or usual, None)


def choose_model(settings: Settings, keys: Keys) -> ModelChoice:
    backend, named, _ = model_named(settings, keys)
    if backend != "gemini":
        return ModelChoice(backend, named, keys.get(SERVER_KEY))
    if named and not re.fullmatch(r"(\w+/)?\w+([.-]\w+)*", named, re.ASCII):
        hint = "Add --backend ollama for a local model." if ":" in named else f"Try {config.MODEL}."
        raise Stop(f'"{named}" is not the name of a Gemini model. {hint}', "usage")
    return ModelChoice(backend, named, keys.gemini_key())


def connect(choice: ModelChoice, settings: Settings) -> "Backend":
    load_sdk(for_gemini=choice.backend == "gemini")
    if choice.backend != "gemini":
        return _chat_backend(settings, choice.model, choice.key.value if choice.key else None)
    from backends.gemini.backend import GeminiBackend, make_client
    from backends.watchdog import RequestWatchdog

    assert choice.key
    watchdog = RequestWatchdog(settings.request_seconds or config.REQUEST_SECONDS)
    client = make_client(choice.key.value, watchdog)
    return GeminiBackend(client, choice.named, choice.key.source, settings.context_tokens, watchdog)


def _chat_backend(settings: Settings, model: str, key: str | None) -> "ChatBackend":
    from backends.chat.backend import ChatBackend
    from backends.chat.server import Server

    server = Server(settings.base_url, key, settings.request_seconds, settings.backend == "ollama")
    return ChatBackend(server, model, settings.context_tokens)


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
    from backends.protocol import KnowsItsContext

    if settings.context_tokens or not isinstance(client, KnowsItsContext):
        return settings.context_tokens
    return client.expected_context()


def describe_server(settings: Settings, model: str, key: str | None) -> str:
    load_sdk()
    return _chat_backend(settings, model, key).describe()
