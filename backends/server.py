"""The connection to a model's server, whichever API it speaks. It follows no redirect."""

import hashlib
import os
import re
import ssl
from typing import Any

import httpx2

import config
from backends.http import client_setup, is_loopback
from backends.watchdog import RequestWatchdog
from runs.stop import Stop

SERVER_QUESTION_SECONDS = 5  # for its models and its context size

Json = dict[str, Any]


def server_url(base_url: str | None) -> str:
    """OLLAMA_HOST is written for the server: it may lack scheme and port, or be 0.0.0.0."""
    given = (base_url or os.environ.get("OLLAMA_HOST") or config.OLLAMA_URL).strip().strip("\"'")
    text = "[::]" if given == "::" else re.sub("^:(?=\\d)", "localhost:", given)
    try:
        url = httpx2.URL(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 2**16:
            raise ValueError
    except (ValueError, httpx2.InvalidURL):
        source = "--base-url" if base_url else "OLLAMA_HOST"
        raise Stop(
            f"{source} is no server's address. Give one like {config.OLLAMA_URL}", "usage"
        ) from None
    if "://" not in text and not re.search(r":\d+(/|$)", text):
        url = url.copy_with(port=httpx2.URL(config.OLLAMA_URL).port)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.host, url.host)
    path = re.sub("/(chat/completions|messages|responses)$", "", url.path.rstrip("/"))
    if not path or (not base_url and not path.endswith("/v1")):
        path += "/v1"
    return str(url.copy_with(host=host, path=path))


class Server:
    def __init__(
        self,
        base_url: str | None,
        api_key: str | None,
        silence_seconds: float | None = None,
        named_ollama: bool = True,  # the person said --backend ollama
        key_name: str = "CORRAL_API_KEY",  # what to call the key when it is refused
    ) -> None:
        self.url, _, self._query = server_url(base_url).partition("?")
        self.api_key, self.key_name = api_key, key_name
        self.list_options: dict[str, str] = {}  # for the query that asks for its models
        self.root = self.url.removesuffix("/v1")  # where Ollama has its own API
        self.name = str(httpx2.URL(self.url).copy_with(userinfo=b""))
        on_loopback, lacks_tls = is_loopback(self.url), self.url.startswith("http:")
        self.may_be_local = may_be_local = named_ollama or on_loopback or lacks_tls
        self._is_ollama = True if not base_url else None if may_be_local else False
        self._named_ollama = named_ollama
        usual = config.OLLAMA_REQUEST_SECONDS if may_be_local else config.REQUEST_SECONDS
        self.watchdog = RequestWatchdog(silence_seconds or usual)
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        if lacks_tls:
            # llama.cpp can drop a connection just after a stream. Without TLS, a new one is cheap.
            headers["Connection"] = "close"
        # Certificates are slow to load, and plain HTTP with no proxy needs none.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if lacks_tls and on_loopback else True
        with client_setup():
            self.client = httpx2.Client(
                headers=headers,
                trust_env=not on_loopback,  # loopback never goes through a proxy
                verify=verify,
                timeout=None,
                event_hooks=self.watchdog.hooks(),
            )

    def at(self, path: str) -> str:
        """An address such as Azure's has a query, which stays last."""
        return f"{self.url}{path}?{self._query}".removesuffix("?")

    def origin(self, model: str) -> str:
        """Marks what this server and model sent. It is a digest, as an address can hold a key."""
        return hashlib.sha256(f"{self.name} {model}".encode(errors="replace")).hexdigest()[:12]

    def is_ollama(self) -> bool:
        if self._is_ollama is None:
            signs = (("/api/ps", "models"), ("/api/version", "version"))
            self._is_ollama = any(field in self.ask(path) for path, field in signs)
        return self._is_ollama

    def how_to_start(self) -> str:
        if self._named_ollama and self._is_ollama is not False:
            return "Start Ollama's app or `ollama serve`, or name another server with --base-url."
        return "Check that it runs, and check --base-url, the network and any proxy."

    def models(self) -> list[str]:
        """Raises if the server does not answer."""
        url = httpx2.URL(self.at("/models"))
        url = url.copy_merge_params(self.list_options) if self.list_options else url
        response = self.client.get(url, timeout=SERVER_QUESTION_SECONDS)
        return [str(model["id"]) for model in response.raise_for_status().json()["data"] or []]

    def listed_facts(self, model: str) -> Json:
        """What a local server's list of models says of this one. A hosted one is not asked."""
        listed = self.ask("/v1/models").get("data") or [] if self.may_be_local else []
        found = [each for each in listed if each.get("id") == model or len(listed) == 1]
        return found[0] | (found[0].get("meta") or {}) if found else {}

    def ask(self, path: str, body: Json | None = None, seconds: float | None = None) -> Json:
        """Ask what only some servers know. The answer of any other is {}."""
        try:
            response = self.client.request(
                "POST" if body else "GET",
                self.root + path,
                json=body,
                timeout=seconds or SERVER_QUESTION_SECONDS,
            )
            answer = response.raise_for_status().json()
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            raise
        except (httpx2.HTTPError, ValueError):
            return {}
        return answer if isinstance(answer, dict) else {}
