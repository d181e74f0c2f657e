"""The back end for Ollama and any other server that speaks the OpenAI-compatible chat API."""

import json
import re
from collections.abc import Iterator
from typing import Any

import httpx2

import config
import prompts
from backends.chat.replies import ChatReply, mistake
from backends.chat.requests import chat_messages, chat_tools
from backends.chat.server import Server
from backends.context import ensure_fits, estimate
from backends.http import network_failure, one_line, within
from backends.protocol import Reply, Request, Retry, TooLong
from runs.stop import Stop

_TOO_LONG = re.compile(r"context (length|size|window)|too many tokens", re.IGNORECASE)


class ChatBackend:
    def __init__(self, server: Server, model: str, context_tokens: int | None = None) -> None:
        self._server, self._model = server, model
        self._context_tokens, self._context_is_given = context_tokens, bool(context_tokens)
        self._context_is_known = self._context_is_given
        self._caution = 1.0  # grows if our estimate of tokens proves too low

    def reply(self, request: Request) -> Reply:
        reply = ChatReply(request)
        seconds = request.allow(config.OLLAMA_REQUEST_SECONDS)
        try:
            if not self._context_is_known:
                list(within(seconds, self._learn_context, request.check))
            body = self._body(request)
            for chunk in within(
                request.allow(seconds), lambda: self._send(body, request), request.check
            ):
                if chunk.get("error"):
                    raise self._explain(500, chunk, request)
                reply.add(chunk)
        except httpx2.ConnectError as error:
            raise Stop(
                f"cannot connect to {self._server.name} ({error}). Start it with `ollama serve`, "
                "or name another with --base-url.",
                "model_error",
            ) from None
        except (
            httpx2.HTTPError,
            httpx2.SSEError,
            TimeoutError,
            ValueError,
            TypeError,
            AttributeError,
        ) as error:
            raise network_failure(self._server.name, error, seconds) from None
        finally:
            request.count(reply.prompt_tokens, reply.response_tokens)
        if self._context_tokens and reply.prompt_tokens:
            self._caution = max(self._caution, reply.prompt_tokens / estimate(request))
            if reply.prompt_tokens >= self._context_tokens:  # the front was cut off after all
                self._caution *= 1.25
                ensure_fits(request, self._context_tokens, self._remedy(), self._caution)
        return Reply(reply.usable_content(self._remedy()), reply.model or self._model)

    def _learn_context(self) -> list[None]:
        told = self._server.context_tokens(self._model)
        is_ollama = self._server.is_ollama()
        self._context_tokens = told or (config.OLLAMA_CONTEXT_TOKENS if is_ollama else None)
        self._context_is_known = bool(told) or not is_ollama
        return []

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "messages": chat_messages(request),
            "tools": chat_tools(request),
            "stream": bool(request.on_text),
        }
        if self._server.is_ollama():  # some hosted models refuse any temperature
            # At temperature 0, a model that has made a mistake tends to make it again.
            body["temperature"] = (
                config.CORRECTION_TEMPERATURE
                if request.is_correction
                else config.OLLAMA_TEMPERATURE
            )
        if request.on_text:
            body["stream_options"] = {"include_usage": True}
        if self._context_tokens:
            # A reply that outgrew the context would push the task out of it too.
            left = ensure_fits(request, self._context_tokens, self._remedy(), self._caution)
            body["max_tokens"] = min(left, config.MAX_REPLY_TOKENS)
        return body

    def _send(self, body: dict[str, Any], request: Request) -> Iterator[dict[str, Any]]:
        with self._server.client.stream(
            "POST",
            f"{self._server.url}/chat/completions",
            content=json.dumps(body),
            headers={"Content-Type": "application/json"},
        ) as response:
            if not response.is_success:
                try:
                    details = json.loads(response.read())
                except ValueError:
                    details = {"error": response.text}
                raise self._explain(response.status_code, details, request)
            if "event-stream" not in response.headers.get("Content-Type", ""):
                yield json.loads(response.read())
                return
            for event in httpx2.EventSource(response):
                if event.data.strip() not in ("", "[DONE]"):
                    yield json.loads(event.data)

    def _explain(self, code: int, details: Any, request: Request) -> Exception:
        error = details.get("error", details) if isinstance(details, dict) else details
        message = one_line(error.get("message", error) if isinstance(error, dict) else error)
        said = f"{self._server.name} answered {code}: {message}"
        if "does not support tools" in message:
            problem = f"model {self._model} does not support tools. Use one that does"
            fix = f"`ollama pull {config.OLLAMA_MODEL}`, then --model {config.OLLAMA_MODEL}"
            return Stop(f"{problem}: {fix}", "model_error")
        if code == 404 and "model" in message.lower():
            fix = f"Get it with `ollama pull {self._model}`, or name another with --model."
            return Stop(f"model {self._model} is not on {self._server.name}. {fix}", "model_error")
        if code in (401, 403):
            return Stop(f"{said}. Set CORRAL_API_KEY to that server's key.", "model_error")
        if "parsing tool call" in message:
            return mistake("the model's call could not be parsed", prompts.BAD_CALL)
        if code in (400, 413) and _TOO_LONG.search(message):
            return TooLong(
                estimate(request) * 2 // 3, "the model's context", "Set --context-tokens."
            )
        if code >= 500 or code in (408, 429):
            return Retry(said, "See the server's log.")
        return Stop(f"{said}. Check --base-url and --model.", "model_error")

    def _remedy(self) -> str:
        if not self._context_tokens:
            return "Ask for less at a time."
        larger = max(16384, 2 * self._context_tokens)
        also = ", and raise --context-tokens" if self._context_is_given else ""
        return f"To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH={larger}{also}."
