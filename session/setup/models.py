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
from runs.settings import ENVIRONMENT, Settings
from runs.stop import Stop
from session.setup import gateways
from session.setup.backends import BackendKind, ModelChoice, backend_kinds, maker_of
from session.setup.keys import GEMINI_KEY, MODEL, OPENAI_KEY, SERVER_KEY, Keys
from workspace.user_folders import config_folder

if TYPE_CHECKING:
    from backends.protocol import Backend


def model_named(settings: Settings, keys: Keys) -> ModelChoice:
    """The choice that the settings make. It has the name of its key, but not yet the key."""
    backend = settings.backend
    url = settings.base_url
    kinds = backend_kinds()
    if backend not in kinds:
        raise Stop(f'CORRAL_BACKEND is "{backend}". Set it to one of {", ".join(kinds)}.', "usage")
    if url and backend == "gemini":
        raise Stop(
            "--base-url needs --backend openai, ollama, anthropic or responses. For Gemini, set "
            "GOOGLE_GEMINI_BASE_URL.",
            "usage",
        )
    if backend == "openai" and not (url := url or gateways.address_from(gateways.OPENAI_ADDRESSES)):
        raise Stop("--backend openai needs --base-url, such as https://api.openai.com/v1", "usage")
    usual = None if settings.model else keys.get(MODEL)
    named = usual.value if usual else settings.model
    maker = maker_of(named)
    is_other_makers = maker not in (None, backend)
    if maker and is_other_makers and backend == "gemini" and "backend" not in settings.sources:
        if usual and not _is_users_own(usual.source, settings):
            raise Stop(
                f"{usual.source} names {named}, but a project's .env cannot choose a back end. "
                f"To use that model, pass --model {named}",
                "usage",
            )
        # A gateway that speaks Gemini's API may serve that model too.
        has_gateway = os.environ.get("GOOGLE_GEMINI_BASE_URL") and keys.has(GEMINI_KEY)
        if _has_key(maker, keys) or not has_gateway:
            return _at_its_maker(maker, named)._replace(context_tokens=settings.context_tokens)
    elif usual and is_other_makers:
        # CORRAL_MODEL stays set when --backend changes, and is kept where it may be served.
        # People give Ollama's models such names as gpt-4, for the sake of other programs.
        is_alias = backend == "ollama" and maker != "gemini"
        is_gateway = url and backend != "ollama"
        named = named if is_alias or is_gateway else None
    choice = ModelChoice(backend, named, url, settings.context_tokens)
    return choice._replace(key_name=_key_name(choice, keys))


def choose_model(settings: Settings, keys: Keys) -> ModelChoice:
    return _with_known_price(with_key(model_named(settings, keys), keys), settings)


def switch_model(
    words: str, now: ModelChoice, first: ModelChoice, settings: Settings, keys: Keys
) -> ModelChoice:
    """`words` are NAME, BACKEND or BACKEND NAME. `first` is the choice that the settings made.

    --base-url, --context-tokens and CORRAL_API_KEY stay with the back end that they were given for.
    """
    names = words.split()
    backend = names.pop(0) if names and names[0] in backend_kinds() else None
    if len(names) > 1:
        raise Stop("a model's name has no spaces. Give NAME, or BACKEND NAME.", "usage")
    named = names[0] if names else None
    backend = backend or _backend_for(named, now, keys)
    if backend == first.backend:
        choice = first._replace(named=named or first.named)
    elif backend == "openai":
        raise Stop("openai needs an address. Start with --backend openai --base-url URL.", "usage")
    else:
        choice = _at_its_maker(backend, named)
    return _with_known_price(with_key(choice, keys), settings)


def with_key(choice: ModelChoice, keys: Keys) -> ModelChoice:
    named = choice.named
    if choice.backend == "gemini":
        if named and not re.fullmatch(r"(\w+/)?\w+([.-]\w+)*", named, re.ASCII):
            local = "Add --backend ollama for a local model."
            hint = local if ":" in named else f"Try {config.MODEL}."
            raise Stop(f'"{named}" is not the name of a Gemini model. {hint}', "usage")
        if gateways.uses_vertex():
            return choice._replace(key_name=None)  # the SDK signs in
        offers = [
            f"{kind.key_name} is set: to use it, add --model {kind.model}"
            for kind in other_makers(keys)
        ]
        return choice._replace(key=keys.gemini_key(offers))
    if not choice.base_url:
        gateways.refuse_other_cloud(choice.backend)
    key = keys.get(choice.key_name) if choice.key_name else None
    if not key and choice.key_name and choice.key_name != SERVER_KEY:
        problem = f"{choice.key_name} environment variable not set"
        advice = f"{choice.model} needs it. Put {choice.key_name}=... in a .env file, or export it."
        raise Stop("\n".join([problem, *keys.problems_with(choice.key_name), advice]), "no_key")
    return choice._replace(key=key)


def other_makers(keys: Keys) -> list[BackendKind]:
    """Those besides Gemini's whose key is set."""
    kinds = backend_kinds()
    return [kind for name, kind in kinds.items() if name != "gemini" and _has_key(name, keys)]


def _is_users_own(source: str, settings: Settings) -> bool:
    if source == ENVIRONMENT:
        return True
    is_in_project = Path(source).resolve().is_relative_to(Path(settings.workspace).resolve())
    return Path(source).parent == config_folder() and not is_in_project


def _backend_for(model: str | None, now: ModelChoice, keys: Keys) -> str:
    """A gateway may serve any maker's models. A name alone never leaves a chat server."""
    maker = maker_of(model)
    if not maker or (now.base_url and now.backend in ("openai", "ollama")):
        return now.backend
    may_serve_it = now.base_url or now.backend == "ollama"
    return now.backend if may_serve_it and not _has_key(maker, keys) else maker


def _has_key(backend: str, keys: Keys) -> bool:
    name = backend_kinds()[backend].key_name
    return bool(name and keys.has(name))


def _at_its_maker(backend: str, named: str | None) -> ModelChoice:
    """A back end that no setting names gets its maker's key, and no other."""
    return ModelChoice(backend, named, key_name=backend_kinds()[backend].key_name)


def _key_name(choice: ModelChoice, keys: Keys) -> str:
    """At a maker's address its own key comes first, as CORRAL_API_KEY may be another server's."""
    kind = backend_kinds()[choice.backend]
    if kind.key_name and _origin(kind.address or "") == _origin(choice.address or ""):
        is_replaced = choice.backend != "gemini" and not keys.has(kind.key_name)
        return SERVER_KEY if is_replaced and keys.has(SERVER_KEY) else kind.key_name
    of_openai = backend_kinds()["responses"].address  # it has the chat API too
    is_at_openai = _origin(of_openai or "") == _origin(choice.address or "")
    return OPENAI_KEY if is_at_openai and not keys.has(SERVER_KEY) else SERVER_KEY


def _origin(url: str) -> tuple[str, str] | None:
    """Scheme, host and port, to the letter. An address with a user's name in it is no maker's."""
    try:
        parts = urlsplit(url.lower() if "://" in url else f"http://{url.lower()}")
    except ValueError:
        return None
    return parts.scheme, parts.netloc.removesuffix(":443")


def _with_known_price(choice: ModelChoice, settings: Settings) -> ModelChoice:
    """Only --max-cost needs one."""
    is_local = choice.backend == "ollama"
    if settings.max_cost and (is_local or not has_price(choice.model, choice.address or "")):
        raise Stop(
            f"the price of {choice.model} is unknown, so --max-cost cannot be kept to. "
            "Use --max-tokens in its place.",
            "usage",
        )
    return choice


def connect(choice: ModelChoice, settings: Settings) -> "Backend":
    load_sdk()
    return backend_kinds()[choice.backend].connect(choice, settings)


def load_sdk() -> None:
    """The SDK makes thousands of lasting objects, so it loads faster without garbage collection."""
    if "google.genai" not in sys.modules:
        gc.disable()
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # saves looking for them
        # The SDK loads Pillow if it can, which most runs never need.
        is_hidden = sys.modules.setdefault("PIL", None) is None  # type: ignore[arg-type]
        try:
            importlib.import_module("google.genai")
        finally:
            if is_hidden:
                del sys.modules["PIL"]
        importlib.import_module("agent")
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # skips the collection at exit too


def context_tokens(client: "Backend", choice: ModelChoice) -> int | None:
    """The model's context size, where it is known before the first request."""
    from backends.protocol import KnowsItsContext

    if choice.context_tokens or not isinstance(client, KnowsItsContext):
        return choice.context_tokens
    return client.expected_context()
