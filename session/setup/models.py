"""Chooses the back end and the model, loads the SDK, and connects to them."""

import atexit
import gc
import importlib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import config
from runs.cost import has_price
from runs.stop import Stop
from session.setup.backends import ModelChoice, backend_kinds, maker_of
from session.setup.keys import GEMINI_KEY, MODEL, SERVER_KEY, Keys
from session.setup.settings import ENVIRONMENT, Settings
from workspace.user_folders import config_folder

if TYPE_CHECKING:
    from backends.protocol import Backend


def model_named(settings: Settings, keys: Keys) -> ModelChoice:
    """The choice that the settings make. It has the name of its key, but not yet the key."""
    backend, url, kinds = settings.backend, settings.base_url, backend_kinds()
    if backend not in kinds:
        raise Stop(f'CORRAL_BACKEND is "{backend}". Set it to one of {", ".join(kinds)}.', "usage")
    if url and backend == "gemini":
        raise Stop(
            "--base-url needs --backend openai, ollama, anthropic or responses. For Gemini, set "
            "GOOGLE_GEMINI_BASE_URL.",
            "usage",
        )
    if backend == "openai" and not url:
        raise Stop("--backend openai needs --base-url, such as https://api.openai.com/v1", "usage")
    usual = keys.get(MODEL)
    named = settings.model or (usual.value if usual else None)
    maker = maker_of(named)
    if maker not in (None, backend) and backend == "gemini" and "backend" not in settings.sources:
        if not settings.model and usual and not _is_users_own(usual.source, settings):
            raise Stop(
                f"{usual.source} names {named}, but a project's .env cannot choose a back end. "
                f"To use that model, pass --model {named}",
                "usage",
            )
        if _has_key(maker, keys) or not os.environ.get("GOOGLE_GEMINI_BASE_URL"):  # a gateway
            return _at_its_maker(maker, named)._replace(context_tokens=settings.context_tokens)
    # CORRAL_MODEL stays set when --backend changes. Only a gateway may serve any maker's models.
    is_gateway = url and (backend != "ollama" or url.startswith("https:"))
    if not settings.model and maker not in (None, backend) and not is_gateway:
        named = named if "backend" not in settings.sources and backend == "gemini" else None
    choice = ModelChoice(backend, named, url, settings.context_tokens)
    return choice._replace(key_name=_key_name(choice, keys))


def choose_model(settings: Settings, keys: Keys) -> ModelChoice:
    return _within_limits(with_key(model_named(settings, keys), keys), settings)


def switch_model(
    words: str, now: ModelChoice, first: ModelChoice, settings: Settings, keys: Keys
) -> ModelChoice:
    """`words` are NAME, BACKEND or BACKEND NAME. `first` is the choice that the settings made.

    --base-url, --context-tokens and CORRAL_API_KEY stay with the back end that they were given for.
    """
    names = words.split()
    backend = names.pop(0) if names[0] in backend_kinds() else None
    if len(names) > 1:
        raise Stop("a model's name has no spaces. Give NAME, or BACKEND NAME.", "usage")
    named = names[0] if names else None
    maker = maker_of(named)
    is_chat_gateway = now.base_url and now.backend in ("openai", "ollama")  # it may serve any model
    if not backend and maker and not is_chat_gateway:
        backend = (
            maker if maker == first.backend or not now.base_url or _has_key(maker, keys) else None
        )
    backend = backend or now.backend
    if backend == first.backend:
        choice = first._replace(named=named or first.named)
    elif backend == "openai":
        raise Stop("openai needs an address. Start with --backend openai --base-url URL.", "usage")
    else:
        choice = _at_its_maker(backend, named)
    return _within_limits(with_key(choice, keys), settings)


def with_key(choice: ModelChoice, keys: Keys) -> ModelChoice:
    named = choice.named
    if choice.backend == "gemini":
        if named and not re.fullmatch(r"(\w+/)?\w+([.-]\w+)*", named, re.ASCII):
            local = "Add --backend ollama for a local model."
            hint = local if ":" in named else f"Try {config.MODEL}."
            raise Stop(f'"{named}" is not the name of a Gemini model. {hint}', "usage")
        offers = [
            f"{kind.key_name} is set: to use it, add --model {kind.model}"
            for name, kind in backend_kinds().items()
            if name != "gemini" and _has_key(name, keys)
        ]
        return choice._replace(key=keys.gemini_key(offers))
    key = keys.get(choice.key_name) if choice.key_name else None
    if not key and choice.key_name not in (SERVER_KEY, ""):
        problem = f"{choice.key_name} environment variable not set"
        advice = f"{choice.model} needs it. Put {choice.key_name}=... in a .env file, or export it."
        raise Stop("\n".join([problem, *keys.problems_with(choice.key_name), advice]), "no_key")
    return choice._replace(key=key)


def _is_users_own(source: str, settings: Settings) -> bool:
    if source == ENVIRONMENT:
        return True
    is_in_project = Path(source).resolve().is_relative_to(Path(settings.workspace).resolve())
    return Path(source).parent == config_folder() and not is_in_project


def _has_key(backend: str | None, keys: Keys) -> bool:
    name = backend_kinds()[backend].key_name if backend else None
    return bool(name and keys.has(name))


def _at_its_maker(backend: str | None, named: str | None) -> ModelChoice:
    """A back end that no setting names gets its maker's key, and no other."""
    assert backend
    return ModelChoice(backend, named, key_name=backend_kinds()[backend].key_name or "")


def _key_name(choice: ModelChoice, keys: Keys) -> str:
    if choice.backend == "gemini":
        return GEMINI_KEY
    for kind in backend_kinds().values():
        is_at_maker = kind.address and _origin(kind.address) == _origin(choice.address or "")
        if is_at_maker and kind.key_name not in (None, GEMINI_KEY) and not keys.has(SERVER_KEY):
            return str(kind.key_name)
    return SERVER_KEY


def _origin(url: str) -> tuple[str, str] | None:
    """Scheme, host and port, to the letter. An address with a user's name in it is no maker's."""
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return None
    return parts.scheme, parts.netloc.removesuffix(":443")


def _within_limits(choice: ModelChoice, settings: Settings) -> ModelChoice:
    if settings.max_cost and (
        choice.backend == "ollama" or not has_price(choice.model, choice.address or "")
    ):
        raise Stop(
            f"the price of {choice.model} is unknown, so --max-cost cannot be kept to. "
            "Use --max-tokens in its place.",
            "usage",
        )
    return choice


def connect(choice: ModelChoice, settings: Settings) -> "Backend":
    load_sdk(for_gemini=choice.backend == "gemini")
    return backend_kinds()[choice.backend].connect(choice, settings.request_seconds)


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


def context_tokens(client: "Backend", choice: ModelChoice) -> int | None:
    """The model's context size, where it is known before the first request."""
    from backends.protocol import KnowsItsContext

    if choice.context_tokens or not isinstance(client, KnowsItsContext):
        return choice.context_tokens
    return client.expected_context()
