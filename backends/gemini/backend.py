"""The Gemini back end, on the google-genai SDK."""

import logging
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import closing

import httpx2
from google import genai
from google.genai import errors, types

import config
from backends.certificates import tls_context
from backends.context import Context
from backends.gemini.errors import explain, input_limit
from backends.gemini.replies import Collected
from backends.http import FAILURES, client_setup, is_loopback, network_failure, one_line
from backends.omissions import Omissions
from backends.protocol import Reply, Request, Retry, too_deep
from backends.watchdog import RequestWatchdog
from runs.history import replace_signatures, without_server_fields
from runs.stop import Stop


def make_client(api_key: str, watchdog: RequestWatchdog) -> genai.Client:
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
            client_args={"verify": tls, "mounts": direct, "event_hooks": watchdog.hooks()},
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
        watchdog: RequestWatchdog | None = None,  # the one that the client was made with
    ) -> None:
        self._client, self._key_source = client, key_source
        self._watchdog = watchdog or RequestWatchdog(config.REQUEST_SECONDS)
        advice = "Raise --context-tokens." if context_tokens else "Give it less to read."
        self._context = Context(context_tokens, advice)
        self._omissions, self._has_thoughts = Omissions(), True
        self._model = self._answering = model or config.MODEL
        self._may_fall_back = model is None and self._model != config.FALLBACK_MODEL

    def reply(self, request: Request) -> Reply:
        request = self._omissions.applied_to(request)
        self._context.ensure_fits(request)
        collected = Collected(request)
        try:
            with closing(self._watchdog.listen(lambda: self._send(request), request)) as responses:
                for response in responses:
                    collected.add(response)
        except errors.APIError as error:
            raise self._recover(error, request) from None
        except RecursionError:
            raise too_deep() from None
        except FAILURES as error:
            raise network_failure("Gemini", error, self._watchdog.was_reached) from None
        finally:
            request.count(collected.prompt_tokens, collected.response_tokens)
        self._note_who_answers(collected.model or self._answering, request)
        return Reply(collected.usable_content(), self._answering, self._context.tokens)

    def expected_context(self) -> int | None:
        """Requests are not held to this, as a model may have more. Gemini says if it has less."""
        is_gemini = self._model.removeprefix("models/").startswith("gemini-")  # not Gemma
        return config.GEMINI_CONTEXT_TOKENS if is_gemini else None

    def _send(self, request: Request) -> Iterable[types.GenerateContentResponse]:
        takes_temperature = all(map(_takes_temperature, (self._model, self._answering)))
        settings = types.GenerateContentConfig(
            system_instruction=request.system_prompt,
            tools=[types.Tool(function_declarations=request.tools)] if request.tools else None,
            temperature=0 if takes_temperature else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # it could send any number of requests
        )
        # A stream that carries no thinking is as silent as a whole reply.
        is_wanted = self._watchdog.has_timed_out or (request.on_thought and request.is_long_task)
        if is_wanted and self._has_thoughts:
            settings.thinking_config = types.ThinkingConfig(include_thoughts=True)
        models, history = self._client.models, list(map(without_server_fields, request.messages))
        if self._key_source and len(history) > 1:
            # The SDK's conversion of the history is slow, so we send pydantic's as extra_body.
            # Not with a caller's own client, which may be using extra_body already.
            wire = [
                each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in history
            ]
            settings.http_options = types.HttpOptions(extra_body={"contents": wire})
            history = history[-1:]
        if request.on_text or self._watchdog.has_timed_out:
            return models.generate_content_stream(
                model=self._model, contents=history, config=settings
            )
        return [models.generate_content(model=self._model, contents=history, config=settings)]

    def _note_who_answers(self, model: str, request: Request) -> None:
        """Google reroutes a retired model's requests, and only the reply's model shows it."""
        asked, answers = (name.removeprefix("models/") for name in (self._model, model))
        is_same = re.fullmatch(rf"{re.escape(asked)}(-(preview|exp|\d+))*", answers)
        if model != self._answering and not is_same and not asked.endswith("-latest"):
            request.notice(f"Google answers requests for {asked} with {one_line(answers)}.")
        self._answering = model

    def _recover(self, error: errors.APIError, request: Request) -> Exception:
        if error.code == 404 and self._may_fall_back:
            retired, self._may_fall_back = self._model, False
            self._model = self._answering = config.FALLBACK_MODEL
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
        if limit := input_limit(error, request):
            return self._context.refused(request, limit)
        complaint = (error.message or "") if error.code == 400 else ""
        if retry := self._omissions.learn(complaint, request):
            return retry
        if self._has_thoughts and re.search("(?i)thinking|include_?thoughts", complaint):
            self._has_thoughts = False
            return Retry(f"{self._answering} has no thinking to show", mended=True)
        model = self._answering if error.code == 429 else self._model
        return explain(error, model, self._key_source or "the client")


def _takes_temperature(model: str) -> bool:
    """Later models ignore a low temperature, loop on it, or refuse it."""
    return model.removeprefix("models/").startswith("gemini-2.")
