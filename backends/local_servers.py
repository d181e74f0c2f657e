"""Asks a local server for a model's context size, which the makers' APIs have no way to tell.

Some local servers cut a request that is too long, and say nothing.
"""

import re

import config
from backends.api import ModelFacts
from backends.server import Json, Server

OLLAMA_CONTEXT_TOKENS = 4096  # its smallest default


def local_facts(server: Server, model: str, given_tokens: int | None, may_load: bool) -> ModelFacts:
    """A hosted server is not asked."""
    if not server.may_be_local:
        return ModelFacts()
    if "models" in server.ask("/api/ps"):
        return _ollama_facts(server, model, given_tokens, may_load)
    listed = _entry_in_list(server, model)
    sizes = (listed.get("n_ctx"), listed.get("max_model_len"))  # llama.cpp's and vLLM's
    return ModelFacts(min(map(int, filter(None, sizes)), default=None))


def loaded_context(server: Server, model: str, may_load: bool) -> int | None:
    """Ollama tells the context that it gives a model only while that model is loaded."""
    for loaded in server.ask("/api/ps").get("models") or []:
        names = {str(loaded.get(key)).lower() for key in ("name", "model")}
        if names & {model.lower(), f"{model.lower()}:latest"}:
            return int(loaded.get("context_length") or 0) or None
    if not may_load:
        return None
    server.ask("/api/generate", {"model": model, "stream": False}, server.watchdog.silence_seconds)
    return loaded_context(server, model, may_load=False)


def is_in_ollama_cloud(model: str) -> bool:
    return bool(re.search(r"[:-]cloud$", model))


def _ollama_facts(
    server: Server, model: str, given_tokens: int | None, may_load: bool
) -> ModelFacts:
    """For an Ollama that is spoken to through another maker's API."""
    if is_in_ollama_cloud(model):
        return ModelFacts(has_list_price=False)
    # Models that share their weights are listed under one name, so ours may not be found.
    tokens = loaded_context(server, model, may_load) or given_tokens
    if not tokens and may_load:
        tokens = OLLAMA_CONTEXT_TOKENS
    larger = max(config.OLLAMA_WANTED_CONTEXT_TOKENS, 2 * (tokens or 0))
    also = ", and raise --context-tokens" if given_tokens else ""
    remedy = f"To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH={larger}{also}."
    return ModelFacts(tokens, remedy, has_list_price=False)


def _entry_in_list(server: Server, model: str) -> Json:
    entries = server.ask("/v1/models").get("data") or []
    for entry in entries:
        if entry.get("id") == model or len(entries) == 1:
            return dict(entry | (entry.get("meta") or {}))
    return {}
