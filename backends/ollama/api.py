"""Ollama's own API. Unlike its compatible one, it can set the context size and refuse to cut."""

import re
from collections.abc import Iterator

import httpx2

import config
import prompts
from backends.api import Api, ModelFacts
from backends.chat.requests import chat_tools
from backends.context import Context
from backends.local_servers import is_in_ollama_cloud, loaded_context
from backends.ollama.replies import chat_chunks
from backends.ollama.requests import messages_of
from backends.protocol import Request, Retry, mistake
from backends.refusals import Refusal
from backends.server import Json, Server
from runs.stop import Stop

SMALLEST_CONTEXT_TOKENS = 4096  # that is asked for while memory is short
# Ollama passes on the bare errors of Go's XML and JSON readers, with which it parses calls.
_GO_PARSER = (
    r"(?i)XML syntax|failed to parse|expected element|element <|end of JSON|invalid character"
    r"|cannot unmarshal|^(unexpected )?EOF\b|tool.?call|function name|tool '.*' not found"
)


class OllamaApi(Api):
    how_to_start = "Start Ollama's app or `ollama serve`, or name its address with --base-url."

    def __init__(self, server: Server, model: str) -> None:
        self.url = f"{server.root}/api/chat"
        self._server = server
        self._model = model
        self._is_in_cloud = is_in_ollama_cloud(model)
        self._how_to_get = f"Get it with `ollama pull {model}`, or name another with --model."
        self._context_tokens: int | None = None  # asked for in each request
        self._is_context_given = False

    def look_up(self, given_tokens: int | None, may_load: bool) -> ModelFacts:
        if may_load:
            self._refuse_other_servers()
        shown = self._server.ask("/api/show", {"model": self._model})
        capabilities = shown.get("capabilities") or ["vision"]  # an old Ollama does not say
        facts = ModelFacts(
            how_to_get=self._how_to_get, can_see="vision" in capabilities, has_list_price=False
        )
        largest = _largest_context(shown)
        if self._is_in_cloud or shown.get("remote_host"):  # it always has its largest context
            return facts._replace(context_tokens=largest)
        tokens = given_tokens or _modelfile_context(shown)
        if not tokens:
            servers_own = loaded_context(self._server, self._model, may_load) or 0
            tokens = max(servers_own, config.OLLAMA_WANTED_CONTEXT_TOKENS)
        tokens = min(tokens, largest or tokens)
        self._context_tokens = tokens
        self._is_context_given = bool(given_tokens)
        remedy = _how_to_raise(tokens, largest)
        return facts._replace(context_tokens=tokens, how_to_raise_context=remedy)

    def body(self, request: Request, reply_tokens: int | None) -> tuple[Json, str]:
        origin = self._server.origin(self._model)
        options = {"num_ctx": self._context_tokens, "num_predict": reply_tokens}
        body: Json = {
            "model": self._model,
            "messages": messages_of(request, origin),
            "tools": chat_tools(request),
            "stream": True,
            "truncate": False,  # otherwise Ollama silently drops old messages
            "options": {name: value for name, value in options.items() if value},
        }
        if not request.may_think:
            body["think"] = False
        elif request.effort:
            body["think"] = request.effort
        return body, origin

    def chunks(self, response: httpx2.Response) -> Iterator[Json]:
        return chat_chunks(response)

    def explain(self, refusal: Refusal, context: Context) -> Exception | None:
        code = refusal.code
        complaint = refusal.complaint
        tokens = self._context_tokens or 0
        if refusal.lacks_memory and tokens > SMALLEST_CONTEXT_TOKENS and not self._is_context_given:
            tokens = max(tokens // 2, SMALLEST_CONTEXT_TOKENS)
            self._context_tokens = context.tokens = tokens
            context.remedy = "Memory is too short for more."
            return Retry(f"Ollama is short of memory, so the context is now {tokens}", mended=True)
        if code in (200, 500) and not refusal.lacks_memory and re.search(_GO_PARSER, complaint):
            return mistake("the model's call could not be parsed", prompts.BAD_CALL)
        if "does not support tools" in complaint:
            problem = f"model {self._model} does not support tools"
            usual = config.OLLAMA_MODEL
            remedy = f"Use one that does: `ollama pull {usual}`, then --model {usual}"
        elif code in (401, 403) and self._is_in_cloud:
            problem = f"{self._server.name} answered {code}: {refusal.message}"
            remedy = "A cloud model needs `ollama signin`, and perhaps a paid plan."
        elif code == 404 and "model" in complaint.lower():
            problem = f"model {self._model} is not on {self._server.name}"
            remedy = self._how_to_get
        else:
            return None
        return Stop(f"{problem}. {remedy}", "model_error")

    def _refuse_other_servers(self) -> None:
        server = self._server
        seconds = server.watchdog.silence_seconds
        for path, field in (("/api/version", "version"), ("/api/tags", "models")):
            if field in server.ask(path, seconds=seconds):
                return
        raise Stop(
            f"{server.name} does not answer as Ollama does. For a gateway or any other "
            f"OpenAI-compatible server, use --backend openai --base-url {server.name}. For an "
            f"Ollama behind a proxy, check {server.key_name}, and that the proxy passes on /api.",
            "usage",
        )


def _largest_context(shown: Json) -> int | None:
    facts = shown.get("model_info") or {}
    names = [name for name in facts if re.fullmatch(r"[^.]*\.context_length", name)]
    return max((int(facts[name]) for name in names), default=None)


def _modelfile_context(shown: Json) -> int | None:
    line = re.search(r"(?m)^num_ctx\s+(\d+)", str(shown.get("parameters")))
    return int(line[1]) if line else None


def _how_to_raise(tokens: int, largest: int | None) -> str:
    if tokens == largest:
        return "That is all it has: ask for less at a time."
    larger = max(config.OLLAMA_WANTED_CONTEXT_TOKENS, 2 * tokens)
    return f"To raise it, pass --context-tokens {min(larger, largest or larger)}."
