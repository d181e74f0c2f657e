"""The back end for every server but Gemini's. An Api translates; all the rest is shared."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace

import httpx2

import config
from backends.chat import ollama
from backends.chat.api import ChatApi
from backends.chat.replies import DONE, ChatReply
from backends.context import Context
from backends.http import FAILURES, network_failure, not_listed
from backends.omissions import Omissions
from backends.protocol import Reply, Request, Retry, too_deep
from backends.refusals import Refusal, explain
from backends.server import Json, Server
from backends.translation import Api
from runs.stop import Stop
from workspace.paths import list_names

OLLAMA_CONTEXT_TOKENS = 4096  # for an Ollama that will not say
SMALL_MODEL_PARAMETERS = 10e9  # a smaller model is also nudged when it only describes a change


class ServerBackend:
    def __init__(self, server: Server, api: Api, model: str, context_tokens: int | None) -> None:
        self._server, self._api = server, api
        self._model, self._given_tokens = model, context_tokens
        advice = "Raise --context-tokens if it has more." if context_tokens else ""
        self._context = Context(context_tokens, advice or "Ask for less at a time.")
        self._omissions = Omissions()
        self._ollama: ollama.Model | None = None  # None: the server is no Ollama
        self._parameters = 0  # the model's size, where the server tells it
        self._is_prepared = False

    def reply(self, request: Request) -> Reply:
        server, reply = self._server, ChatReply(request)
        body: Json = {}
        try:
            if not self._is_prepared:
                for notice in server.watchdog.listen(self._prepare, request):
                    request.notice(notice)
            request.wants_call |= request.is_for_change and self._needs_single_steps()
            request = self._adapted(request)
            body, origin = self._api.body(request, self._reply_tokens(request))
            chunks = server.watchdog.listen(lambda: self._send(body), request)
            with contextlib.closing(chunks):
                for chunk in chunks:
                    reply.add(chunk)
        except Refusal as refusal:
            raise self._recover(refusal, body, request) from None
        except RecursionError:
            raise too_deep() from None
        except FAILURES as error:
            reached, remedy = server.watchdog.was_reached, server.how_to_start()
            raise network_failure(server.name, error, reached, remedy) from None
        finally:
            # Ollama has no price list, whatever a model's maker asks elsewhere.
            priced = () if self._ollama else (reply.model or self._model, self._model)
            request.count(reply.usage._replace(models=priced, address=server.name))
        self._context.counted(request, reply.usage.prompt)
        try:
            content = reply.usable_content(origin, self._context.remedy, bool(self._ollama))
        except Stop as stop:
            is_cut = stop.status == "truncated"
            raise (self._context.cramped(request, stop) if is_cut else stop) from None
        return Reply(content, reply.model or self._model, self._context.tokens, self._is_small())

    def expected_context(self) -> int | None:
        """A quick answer, which does not wait for Ollama to load the model."""
        with contextlib.suppress(*FAILURES):  # the first request will meet it again, and report it
            return self._ask_context(may_load=False)
        return None

    def models(self) -> list[str]:
        try:
            return self._server.models()
        except FAILURES as error:
            raise not_listed(self._server.name, error) from None

    def describe(self) -> str:
        server, model = self._server, self._model
        try:
            names = server.models()
            is_listed = {model, f"{model}:latest", f"models/{model}"} & set(names)
            if not is_listed and not self._api.context_tokens():  # an alias is not listed
                if server.is_ollama():
                    return f"{server.name} lacks {model}. Get it with `ollama pull {model}`."
                if len(names) != 1:
                    return f"{server.name} does not list {model}. It has: {list_names(names)}"
                model = names[0]
            tokens = self._ask_context(may_load=True)
        except httpx2.TransportError as error:
            return f"{server.name} does not answer ({error}). {server.how_to_start()}"
        except FAILURES as error:
            return str(not_listed(server.name, error))
        return f"{server.name} has {model}; context: {f'{tokens} tokens' if tokens else 'not told'}"

    def _is_small(self) -> bool:
        return 0 < self._parameters < SMALL_MODEL_PARAMETERS

    def _needs_single_steps(self) -> bool:
        """Left free, a small model talks, or sends a whole plan of calls whose results it guesses.

        One that can think is left free, because forcing a call switches thinking off.
        """
        model = self._ollama
        return bool(model and model.has_own_api and not model.can_think and self._is_small())

    def _ask_context(self, may_load: bool) -> int | None:
        server, name, given = self._server, self._model, self._given_tokens
        if not server.is_ollama():
            facts = server.listed_facts(name)  # the names are llama.cpp's and vLLM's
            self._parameters = int(facts.get("n_params") or 0)
            sizes = (
                given,
                facts.get("n_ctx"),
                facts.get("max_model_len"),
                self._api.context_tokens(),
            )
            return min(map(int, filter(None, sizes)), default=None)
        self._ollama = self._ollama or ollama.look_up(server, name, isinstance(self._api, ChatApi))
        self._parameters = self._ollama.parameters
        return ollama.context_size(server, name, self._ollama, given, may_load)

    def _prepare(self) -> Iterator[str]:
        """Settle the context size. Yields what the person should know of it."""
        tokens, given, model = self._ask_context(may_load=True), self._given_tokens, self._ollama
        self._is_prepared = True
        self._omissions.can_see &= not model or model.can_see
        if model and not model.is_remote:
            tokens = tokens or OLLAMA_CONTEXT_TOKENS
            self._context.remedy = ollama.how_to_raise(model, tokens, bool(given))
        self._context.tokens = tokens
        if given and tokens and given > tokens:
            yield f"--context-tokens is {given}, but the server gives {self._model} only {tokens}."

    def _adapted(self, request: Request) -> Request:
        """As this model takes it. Only Ollama is known to let us switch thinking off."""
        if self._ollama and isinstance(self._api, ChatApi) and not request.may_think:
            request = replace(request, effort="none")
        return self._omissions.applied_to(request)

    def _reply_tokens(self, request: Request) -> int | None:
        """On a local server, a reply that outgrew the context would push the task out of it."""
        left = self._context.ensure_fits(request)
        if left and self._is_small() and request.may_think:
            return min(left, config.MAX_REPLY_TOKENS)
        return left if self._server.may_be_local or self._context.counts_reply else None

    def _send(self, body: Json) -> Iterator[Json]:
        server, model = self._server, self._ollama
        url = server.at(self._api.path)
        if is_own_api := model is not None and model.has_own_api:
            tokens = None if model and model.is_remote else self._context.tokens
            url, body = f"{server.root}/api/chat", ollama.own_request(body, tokens)
        data, headers = json.dumps(body), {"Content-Type": "application/json"}
        with server.client.stream("POST", url, content=data, headers=headers) as response:
            if not response.is_success:
                text = response.read().decode(errors="replace")
                raise Refusal(response.status_code, text, response.headers)
            events = ollama.compatible_chunks(response) if is_own_api else _events(response)
            yield from self._api.chunks(_without_errors(events))

    def _recover(self, refusal: Refusal, body: Json, request: Request) -> Exception:
        if refusal.is_overflow:
            return self._context.refused(request, refusal.complaint)
        is_unknown_path = refusal.code in (404, 405, 501) and "model" not in refusal.complaint
        if is_unknown_path and self._ollama and self._ollama.has_own_api:
            self._ollama, self._is_prepared = self._ollama._replace(has_own_api=False), False
            return Retry(f"{self._server.name} has only the compatible API", mended=True)
        tokens = self._context.tokens or 0
        is_our_choice = self._ollama and self._ollama.has_own_api and not self._given_tokens
        if refusal.lacks_memory and is_our_choice and tokens > OLLAMA_CONTEXT_TOKENS:
            self._context.tokens = tokens = max(tokens // 2, OLLAMA_CONTEXT_TOKENS)
            self._context.remedy = "Memory is too short for more."
            return Retry(f"Ollama is short of memory, so the context is now {tokens}", mended=True)
        if refusal.is_about_the_request:
            if retry := self._omissions.learn(refusal.complaint, request):
                return retry
            if change := self._api.learn(refusal.complaint, body):
                return Retry(f"As {self._server.name} asks, requests now go {change}", mended=True)
        return explain(refusal, self._server, self._model)


def _events(response: httpx2.Response) -> Iterator[Json]:
    if "event-stream" not in response.headers.get("Content-Type", ""):
        whole = json.loads(response.read())
        yield {"error": whole} if isinstance(whole, list) else whole
        return
    for event in httpx2.EventSource(response, max_event_size=config.MAX_REPLY_BYTES):
        if event.event == "error":
            raise Refusal(200, event.data)
        if data := event.data.strip():
            yield DONE if data == "[DONE]" else json.loads(data)


def _without_errors(events: Iterator[Json]) -> Iterator[Json]:
    for event in events:
        for holder in (event, *(event.get("choices") or [])):
            if holder.get("error") or holder.get("type") == "error":
                raise Refusal(200, holder)
        yield event
