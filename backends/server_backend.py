"""The back end for every server but Gemini's. An Api translates; all the rest is shared."""

import contextlib
import json
from collections.abc import Iterator

import httpx2

from backends.api import Api, ModelFacts
from backends.chat.replies import ChatReply
from backends.context import Context
from backends.http import FAILURES, network_failure, not_listed
from backends.omissions import Omissions
from backends.protocol import Reply, Request, Retry, too_deep
from backends.refusals import Refusal, explain
from backends.server import Json, Server
from backends.translation import with_short_ids
from runs.stop import Stop
from workspace.wording import list_names


class ServerBackend:
    def __init__(self, server: Server, api: Api, model: str, context_tokens: int | None) -> None:
        self._server = server
        self._api = api
        self._model = model
        self._given_tokens = context_tokens
        advice = "Raise --context-tokens if it has more." if context_tokens else ""
        self._context = Context(context_tokens, advice or "Ask for less at a time.")
        self._omissions = Omissions()
        self._longest_id: int | None = None  # once the server has refused a longer one
        self._facts: ModelFacts | None = None  # looked up before the first request

    def reply(self, request: Request) -> Reply:
        server = self._server
        reply = ChatReply(request)
        body: Json = {}
        try:
            if self._facts is None:
                for notice in server.watchdog.listen(self._prepare, request):
                    request.notice(notice)
            request = self._omissions.applied_to(request)
            body, origin = self._api.body(request, self._reply_tokens(request))
            if self._longest_id:
                body = with_short_ids(body, self._longest_id)
            chunks = server.watchdog.listen(lambda: self._send(body), request)
            with contextlib.closing(chunks):
                for chunk in chunks:
                    reply.add(chunk)
        except Refusal as refusal:
            raise self._recover(refusal, body, request) from None
        except RecursionError:
            raise too_deep() from None
        except FAILURES as error:
            was_reached = server.watchdog.was_reached
            raise network_failure(server.name, error, was_reached, self._api.how_to_start) from None
        finally:
            has_price = self._facts is None or self._facts.has_list_price
            models = (reply.model or self._model, self._model) if has_price else ()
            reply.usage = reply.usage._replace(models=models, address=server.name)
            request.count(reply.usage)
        self._omissions.note_success(request)
        self._context.counted(request, reply.usage.prompt)
        self._context.heed_price_step(reply.usage, request)
        try:
            content = reply.usable_content(origin, self._context.remedy)
        except Stop as stop:
            is_cut = stop.status == "truncated"
            raise (self._context.cramped(request, stop) if is_cut else stop) from None
        return Reply(content, reply.model or self._model, self._context.tokens)

    def expected_context(self) -> int | None:
        """A quick answer, which does not wait for the server to load the model."""
        with contextlib.suppress(*FAILURES):  # the first request will meet it again, and report it
            return self._look_up(may_load=False).context_tokens
        return None

    def models(self) -> list[str]:
        try:
            return self._server.models()
        except FAILURES as error:
            raise not_listed(self._server.name, error) from None

    def describe(self) -> str:
        server = self._server
        model = self._model
        try:
            facts = self._look_up(may_load=True)
            names = server.models()
        except Stop as stop:
            return str(stop)
        except httpx2.TransportError as error:
            return f"{server.name} does not answer ({error}). {self._api.how_to_start}"
        except FAILURES as error:
            return str(not_listed(server.name, error))
        is_listed = {model, f"{model}:latest", f"models/{model}"} & set(names)
        if not is_listed and not facts.is_confirmed:
            if facts.how_to_get:
                return f"{server.name} lacks {model}. {facts.how_to_get}"
            if len(names) != 1:
                return f"{server.name} does not list {model}. It has: {list_names(names)}"
            model = names[0]  # a server with one model takes any name
        context = f"{facts.context_tokens} tokens" if facts.context_tokens else "not told"
        return f"{server.name} has {model}; context: {context}"

    def _look_up(self, may_load: bool) -> ModelFacts:
        """The context is the smaller of what the person gave and what the server tells."""
        facts = self._api.look_up(self._given_tokens, may_load)
        sizes = filter(None, (self._given_tokens, facts.context_tokens))
        return facts._replace(context_tokens=min(sizes, default=None))

    def _prepare(self) -> Iterator[str]:
        """Settle the context size. Yields what the person should know of it."""
        facts = self._facts = self._look_up(may_load=True)
        self._omissions.can_see = facts.can_see
        self._context.remedy = facts.how_to_raise_context or self._context.remedy
        tokens = self._context.tokens = facts.context_tokens
        given = self._given_tokens
        if given and tokens and given > tokens:
            yield f"--context-tokens is {given}, but the server gives {self._model} only {tokens}."

    def _reply_tokens(self, request: Request) -> int | None:
        """On a local server, a reply that outgrew the context would push the task out of it."""
        left = self._context.ensure_fits(request)
        return left if self._server.may_be_local or self._context.counts_reply else None

    def _send(self, body: Json) -> Iterator[Json]:
        data = json.dumps(body)
        headers = {"Content-Type": "application/json"}
        client = self._server.client
        with client.stream("POST", self._api.url, content=data, headers=headers) as response:
            if not response.is_success:
                text = response.read().decode(errors="replace")
                raise Refusal(response.status_code, text, response.headers)
            yield from self._api.chunks(response)

    def _recover(self, refusal: Refusal, body: Json, request: Request) -> Exception:
        if refusal.is_overflow:
            return self._context.refused(request, refusal.complaint)
        if refusal.is_about_the_request:
            if retry := self._omissions.learn(refusal.complaint, request):
                return retry
            if (longest := refusal.longest_id) and with_short_ids(body, longest) != body:
                self._longest_id = longest
                problem = f"As {self._server.name} asks, ids now have at most {longest} characters"
                return Retry(problem, mended=True)
            if change := self._api.learn(refusal.complaint, body):
                return Retry(f"As {self._server.name} asks, requests now go {change}", mended=True)
        particular = self._api.explain(refusal, self._context)
        return particular or explain(refusal, self._server, self._model)
