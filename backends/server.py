"""The connection to a model's server, whichever API it speaks. It follows no redirect."""

import hashlib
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


def api_url(given: str, source: str = "--base-url") -> str:
    """The base of an API, from an address as people write it. `source` is where they wrote it."""
    text = given.strip().strip("\"'")
    try:
        url = httpx2.URL(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 2**16:
            raise ValueError
    except (ValueError, httpx2.InvalidURL):
        raise Stop(
            f"{source} is no server's address. Give one like {config.OLLAMA_URL}", "usage"
        ) from None
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.host, url.host)
    path = re.sub("/(chat/completions|messages|responses)$", "", url.path.rstrip("/"))
    return str(url.copy_with(host=host, path=path or "/v1"))


class Server:
    def __init__(
        self,
        address: str,
        api_key: str | None,
        silence_seconds: float | None = None,
        key_name: str = "CORRAL_API_KEY",  # what to call the key when it is refused
        is_local: bool = False,  # it runs on the user's own hardware, whatever its address
    ) -> None:
        self.url, _, self._query = api_url(address).partition("?")
        self.api_key = api_key
        self.key_name = key_name
        self.list_options: dict[str, str] = {}  # for the query that asks for its models
        self.root = self.url.removesuffix("/v1")
        self.name = str(httpx2.URL(self.url).copy_with(userinfo=b""))
        on_loopback = is_loopback(self.url)
        lacks_tls = self.url.startswith("http:")
        self.may_be_local = is_local or on_loopback or lacks_tls
        usual = config.OLLAMA_REQUEST_SECONDS if self.may_be_local else config.REQUEST_SECONDS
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

    def models(self) -> list[str]:
        """Raises if the server does not answer."""
        url = httpx2.URL(self.at("/models"))
        url = url.copy_merge_params(self.list_options) if self.list_options else url
        response = self.client.get(url, timeout=SERVER_QUESTION_SECONDS)
        return [str(model["id"]) for model in response.raise_for_status().json()["data"] or []]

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
