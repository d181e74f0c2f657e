"""The table of back ends: each one's default model, key, address and constructor."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import config
from runs.settings import Settings
from session.setup import gateways
from session.setup.keys import ANTHROPIC_KEY, GEMINI_KEY, OPENAI_KEY, SERVER_KEY, Found

if TYPE_CHECKING:
    from backends.api import Api
    from backends.protocol import Backend
    from backends.server import Server


class ModelChoice(NamedTuple):
    backend: str
    named: str | None  # None: the default
    base_url: str | None = None  # None: the back end's own address
    context_tokens: int | None = None
    key_name: str | None = None  # None: it gets no key
    key: Found | None = None

    @property
    def model(self) -> str:
        return self.named or backend_kinds()[self.backend].model

    @property
    def address(self) -> str | None:
        return self.base_url or backend_kinds()[self.backend].address


class BackendKind(NamedTuple):
    connect: Callable[[ModelChoice, Settings], "Backend"]
    model: str
    address: str | None = None  # its maker's, or the gateway that the environment puts in its place
    key_name: str | None = None  # of its maker's key, which goes to that address alone
    model_names: str | None = None  # a pattern that fits its maker's models


def backend_kinds() -> dict[str, BackendKind]:
    return {
        "gemini": BackendKind(
            _gemini, config.MODEL, config.GEMINI_URL, GEMINI_KEY, r"(models/)?gemini-[^:]*"
        ),
        "ollama": BackendKind(_ollama, config.OLLAMA_MODEL),
        "openai": BackendKind(_chat, "default"),  # a server with one model takes any name
        "anthropic": BackendKind(
            _anthropic,
            config.ANTHROPIC_MODEL,
            gateways.address_from(gateways.ANTHROPIC_ADDRESSES) or config.ANTHROPIC_URL,
            ANTHROPIC_KEY,
            r"claude-[^:]*",
        ),
        "responses": BackendKind(
            _responses,
            config.OPENAI_MODEL,
            gateways.address_from(gateways.OPENAI_ADDRESSES) or config.OPENAI_URL,
            OPENAI_KEY,
            r"(gpt-(?!oss)|o\d)[^:]*",
        ),
    }


def maker_of(model: str | None) -> str | None:
    """The back end of that model's maker, if its name tells."""
    patterns = ((name, kind.model_names) for name, kind in backend_kinds().items())
    return next((name for name, it in patterns if it and re.fullmatch(it, model or "")), None)


def _gemini(choice: ModelChoice, settings: Settings) -> "Backend":
    from backends.gemini.backend import GeminiBackend
    from backends.gemini.connecting import make_client
    from backends.gemini.reroutes import Reroutes
    from backends.watchdog import RequestWatchdog

    watchdog = RequestWatchdog(settings.request_seconds or config.REQUEST_SECONDS)
    client = make_client(choice.key.value if choice.key else None, watchdog)
    source = choice.key.source if choice.key else "your Google Cloud login"
    # The classic set sends what the card's agent sends, whichever model answers.
    reroutes = (
        Reroutes(settings.state_home / "reroutes.json") if settings.traits.has_long_tasks else None
    )
    return GeminiBackend(client, choice.named, source, choice.context_tokens, watchdog, reroutes)


def _chat(choice: ModelChoice, settings: Settings) -> "Backend":
    from backends.chat.api import ChatApi

    return _over_http(ChatApi, choice, settings)


def _ollama(choice: ModelChoice, settings: Settings) -> "Backend":
    from backends.ollama.address import ollama_url
    from backends.ollama.api import OllamaApi

    located = choice._replace(base_url=ollama_url(choice.base_url))
    return _over_http(OllamaApi, located, settings, is_local=True)


def _anthropic(choice: ModelChoice, settings: Settings) -> "Backend":
    from backends.anthropic.api import MessagesApi, with_version

    def api(server: "Server", model: str) -> MessagesApi:
        if not choice.base_url:
            server.client.headers.update(gateways.anthropic_headers())
        return MessagesApi(server, model)

    return _over_http(api, choice._replace(base_url=with_version(choice.address or "")), settings)


def _responses(choice: ModelChoice, settings: Settings) -> "Backend":
    from backends.responses.api import ResponsesApi

    return _over_http(ResponsesApi, choice, settings)


def _over_http(
    api: Callable[["Server", str], "Api"],
    choice: ModelChoice,
    settings: Settings,
    is_local: bool = False,
) -> "Backend":
    from backends.server import Server
    from backends.server_backend import ServerBackend

    key = choice.key.value if choice.key else None
    key_name = choice.key_name or SERVER_KEY
    assert choice.address
    server = Server(choice.address, key, settings.request_seconds, key_name, is_local)
    return ServerBackend(server, api(server, choice.model), choice.model, choice.context_tokens)
