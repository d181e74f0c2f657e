"""The Gemini back end, on the google-genai SDK."""

import logging
import os
import re
import warnings
from collections.abc import Iterable

import httpx2
from google import genai
from google.genai import errors, types

import config
from backends.certificates import tls_context
from backends.context import ensure_fits
from backends.gemini.errors import explain
from backends.gemini.replies import Collected
from backends.http import client_setup, is_loopback, network_failure, within
from backends.protocol import Reply, Request, Retry
from runs.history import replace_signatures
from runs.stop import Stop

_SHORTEST_SERVER_TIMEOUT = 10  # the API refuses less


def make_client(api_key: str) -> genai.Client:
    # The SDK's remarks would reach stderr raw; we word each case ourselves.
    logging.getLogger("google_genai").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"google\.genai")
    address = os.environ.get("GOOGLE_GEMINI_BASE_URL")
    if address and not re.fullmatch(r"https?://[^\s/]+\S*", address):
        raise Stop("GOOGLE_GEMINI_BASE_URL is no http:// or https:// address. Correct or unset it.")
    with client_setup():
        tls = tls_context()  # made once here; the SDK would make three
        direct: dict[str, None] = {}
        if address and is_loopback(address):
            direct[f"all://{httpx2.URL(address).netloc.decode()}"] = None
        options = types.HttpOptions(
            api_version="v1beta",  # the "-latest" model names exist only there
            timeout=int(max(config.REQUEST_SECONDS, _SHORTEST_SERVER_TIMEOUT) * 1000),
            client_args={"verify": tls, "mounts": direct},
            async_client_args={"verify": tls, "ssl": tls},
        )
        return genai.Client(api_key=api_key, vertexai=False, http_options=options)


class GeminiBackend:
    def __init__(
        self,
        client: genai.Client,
        model: str | None = None,  # None: the default. Only that is swapped for the fallback
        key_source: str | None = None,  # None: the client is a caller's own
        context_tokens: int | None = None,
    ) -> None:
        self._client, self._key_source, self._context_tokens = client, key_source, context_tokens
        self._model = model or config.MODEL
        self._may_fall_back = model is None and self._model != config.FALLBACK_MODEL
        self._rerouted = False

    def reply(self, request: Request) -> Reply:
        if self._context_tokens:
            ensure_fits(request, self._context_tokens, "Raise --context-tokens.")
        collected = Collected(request.on_text)
        seconds = request.allow(config.REQUEST_SECONDS)
        try:
            for response in within(seconds, lambda: self._send(request), request.check):
                collected.add(response)
        except errors.APIError as error:
            raise self._recover(error, request) from None
        except (httpx2.HTTPError, TimeoutError, ValueError, TypeError, AttributeError) as error:
            # The last three are how the SDK fails on a body that is not Gemini's.
            raise network_failure("Gemini", error, seconds) from None
        finally:
            request.count(collected.prompt_tokens, collected.response_tokens)
        answered_by = collected.model or self._model
        self._rerouted |= not _takes_temperature(answered_by)
        return Reply(collected.usable_content(), answered_by)

    def _send(self, request: Request) -> Iterable[types.GenerateContentResponse]:
        settings = types.GenerateContentConfig(
            system_instruction=request.system_prompt,
            tools=[types.Tool(function_declarations=request.tools)],
            temperature=0 if _takes_temperature(self._model) and not self._rerouted else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # it could send any number of requests
        )
        models, history = self._client.models, list(request.messages)
        if self._key_source and len(history) > 1:
            # The SDK's conversion of the history is slow, so we send pydantic's as extra_body.
            # Not with a caller's own client, which may be using extra_body already.
            wire = [
                each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in history
            ]
            settings.http_options = types.HttpOptions(extra_body={"contents": wire})
            history = history[-1:]
        if request.on_text:
            return models.generate_content_stream(
                model=self._model, contents=history, config=settings
            )
        return [models.generate_content(model=self._model, contents=history, config=settings)]

    def _recover(self, error: errors.APIError, request: Request) -> Exception:
        if error.code == 404 and self._may_fall_back:
            retired, self._model, self._may_fall_back = self._model, config.FALLBACK_MODEL, False
            replace_signatures(request.messages)
            return Retry(
                f"Model {retired} is not available, so {self._model} takes over", mended=True
            )
        about_signature = error.code == 400 and "signature" in str(error.message).lower()
        if about_signature and replace_signatures(request.messages):
            return Retry(
                "Gemini refused the history's thought signatures; retrying without them",
                mended=True,
            )
        return explain(error, self._model, self._key_source or "the client", request)


def _takes_temperature(model: str) -> bool:
    """Later models ignore a low temperature, loop on it, or refuse it."""
    return model.removeprefix("models/").startswith("gemini-2.")
