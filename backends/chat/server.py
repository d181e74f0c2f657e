"""The connection to Ollama or another OpenAI-compatible server, and what it can tell of itself."""

import os
import re
from typing import Any

import httpx2

import config
from backends.http import client_setup, is_loopback
from runs.stop import Stop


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
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    if not path or (not base_url and not path.endswith("/v1")):
        path += "/v1"
    return str(url.copy_with(host=host, path=path))


class Server:
    def __init__(self, base_url: str | None, api_key: str | None) -> None:
        self.url = server_url(base_url)
        self.name = str(httpx2.URL(self.url).copy_with(userinfo=b""))
        self._is_ollama = None if base_url else True
        with client_setup():
            self.client = httpx2.Client(
                headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
                trust_env=not is_loopback(self.url),  # loopback never goes through a proxy
                timeout=httpx2.Timeout(
                    config.OLLAMA_REQUEST_SECONDS, connect=config.CONNECT_SECONDS
                ),
            )

    def is_ollama(self) -> bool:
        if self._is_ollama is None:
            signs = (("/api/ps", "models"), ("/api/version", "version"))
            self._is_ollama = any(field in self._ask(path) for path, field in signs)
        return self._is_ollama

    def context_tokens(self, model: str) -> int | None:
        """Ollama tells the context of a loaded model only, so this may have to load it."""
        if not self.is_ollama():
            return None
        if not (tokens := self._loaded_context(model)):
            self._ask("/api/generate", {"model": model, "stream": False})
        return tokens or self._loaded_context(model)

    def models(self) -> list[str]:
        """Raises if the server does not answer."""
        response = self.client.get(f"{self.url}/models", timeout=config.SERVER_QUESTION_SECONDS)
        return [str(model["id"]) for model in response.raise_for_status().json()["data"] or []]

    def _loaded_context(self, model: str) -> int | None:
        for loaded in self._ask("/api/ps").get("models") or []:
            names = (str(loaded.get(key)).lower() for key in ("name", "model"))
            if {model.lower(), f"{model.lower()}:latest"} & set(names):
                return int(loaded.get("context_length") or 0) or None
        return None

    def _ask(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Ask Ollama's own API. Another server will not know it, and the answer is then {}."""
        url = self.url.removesuffix("/v1") + path
        try:
            response = (
                self.client.post(url, json=body)
                if body
                else self.client.get(url, timeout=config.SERVER_QUESTION_SECONDS)
            )
            answer = response.raise_for_status().json()
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise
        except (httpx2.HTTPError, ValueError):
            return {}
        return answer if isinstance(answer, dict) else {}
