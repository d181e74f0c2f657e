"""Asks a local server for a model's context size, which the makers' APIs have no way to tell.

Some local servers cut a request that is too long, and say nothing.
"""

import config
from backends.api import ModelFacts
from backends.server import Json, Server


def local_facts(server: Server, model: str, may_load: bool) -> ModelFacts:
    """A hosted server is not asked."""
    if not server.may_be_local:
        return ModelFacts()
    if tokens := loaded_context(server, model, may_load):
        larger = max(config.OLLAMA_WANTED_CONTEXT_TOKENS, 2 * tokens)
        remedy = f"To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH={larger}."
        return ModelFacts(tokens, remedy, has_list_price=False)
    listed = _entry_in_list(server, model)
    sizes = (listed.get("n_ctx"), listed.get("max_model_len"))  # llama.cpp's and vLLM's
    return ModelFacts(min(map(int, filter(None, sizes)), default=None))


def loaded_context(server: Server, model: str, may_load: bool) -> int | None:
    """Ollama tells the context that it gives a model only while that model is loaded."""
    answer = server.ask("/api/ps")
    for loaded in answer.get("models") or []:
        names = {str(loaded.get(key)).lower() for key in ("name", "model")}
        if names & {model.lower(), f"{model.lower()}:latest"}:
            return int(loaded.get("context_length") or 0) or None
    if "models" not in answer or not may_load:
        return None
    server.ask("/api/generate", {"model": model, "stream": False}, server.watchdog.silence_seconds)
    return loaded_context(server, model, may_load=False)


def _entry_in_list(server: Server, model: str) -> Json:
    entries = server.ask("/v1/models").get("data") or []
    for entry in entries:
        if entry.get("id") == model or len(entries) == 1:
            return dict(entry | (entry.get("meta") or {}))
    return {}
