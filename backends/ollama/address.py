"""Where Ollama is."""

import os
import re

import httpx2

import config
from backends.server import api_url


def ollama_url(base_url: str | None) -> str:
    """OLLAMA_HOST is written for the server: it may lack scheme, host or port, or be 0.0.0.0."""
    given = (base_url or os.environ.get("OLLAMA_HOST") or config.OLLAMA_URL).strip().strip("\"'")
    text = "[::]" if given == "::" else re.sub(r"^:(?=\d)", "localhost:", given)
    url = httpx2.URL(api_url(text, "--base-url" if base_url else "OLLAMA_HOST"))
    if "://" not in text and not re.search(r":\d+(/|$)", text):
        url = url.copy_with(port=httpx2.URL(config.OLLAMA_URL).port)
    return str(url.copy_with(path=url.path.removesuffix("/v1") + "/v1"))
