"""The Gemini back end, on the google-genai SDK."""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from google import genai
from google.auth.exceptions import GoogleAuthError
from google.genai import errors, types

import config
from backends.context import Context
from backends.gemini.http_errors import explain, input_limit
from backends.gemini.replies import Collected
from backends.gemini.reroutes import Reroutes
from backends.http import FAILURES, network_failure, not_listed, one_line
from backends.omissions import Omissions
from backends.protocol import Reply, Request, Retry, too_deep
from backends.watchdog import RequestWatchdog
from runs.history import replace_signatures, without_server_fields
from runs.stop import Stop

GEMINI_CONTEXT_TOKENS = 1_048_576  # to show how full the context is
MAX_CONTINUATIONS = 8  # further requests for the rest of one long Gemini reply


class GeminiBackend:
    def __init__(
        self,
        client: genai.Client,
        model: str | None = None,  # None: the default. Only that is swapped for the fallback
        key_source: str | None = None,  # None: the client is a caller's own
        context_tokens: int | None = None,
        watchdog: RequestWatchdog | None = None,  # the one that the client was made with
        reroutes: Reroutes | None = None,
    ) -> None:
        self._client = client
        self._key_source = key_source
        self._watchdog = watchdog or RequestWatchdog(config.REQUEST_SECONDS)
        advice = "Raise --context-tokens." if context_tokens else "Give it less to read."
        self._context = Context(context_tokens, advice)
        self._omissions = Omissions()
        self._has_thoughts = True
        self._reroutes = reroutes
        self._model = model or config.MODEL
        self._answering = reroutes.answerer_of(self._model) if reroutes else self._model
        self._announced = self._model  # the person knows that this one answers
        self._may_fall_back = model is None and self._model != config.FALLBACK_MODEL

    def reply(self, request: Request) -> Reply:
        if request.is_long_task and not request.effort and "flash-lite" in self._answering:
            request = replace(request, effort="medium")  # by itself it hardly thinks
        request = self._omissions.applied_to(request)
        self._context.ensure_fits(request)
        collected = Collected(request)
        self._receive(request, collected)
        for _ in range(MAX_CONTINUATIONS):
            if not collected.is_to_be_continued:
                break
            request.go_on()
            self._receive(request, collected)
        self._note_who_answers(collected.model or self._answering, request)
        self._omissions.note_success(request)
        self._context.heed_price_step(collected.usage, request)
        return Reply(collected.usable_content(), self._answering, self._context.tokens)

    def models(self) -> list[str]:
        limit = types.HttpOptions(timeout=config.CONNECT_SECONDS * 1000)
        options = types.ListModelsConfig(page_size=1000, http_options=limit)
        try:
            listed = list(self._client.models.list(config=options))
        except (errors.APIError, GoogleAuthError, *FAILURES) as error:
            raise not_listed("Gemini", error) from None
        usable = (each for each in listed if "generateContent" in (each.supported_actions or ()))
        return [(each.name or "").removeprefix("models/") for each in usable]

    def expected_context(self) -> int | None:
        """Requests are not held to this, as a model may have more. Gemini says if it has less."""
        is_gemini = self._model.removeprefix("models/").startswith("gemini-")  # not Gemma
        return GEMINI_CONTEXT_TOKENS if is_gemini else None

    def _receive(self, request: Request, collected: Collected) -> None:
        """Send one request, for the reply or for the rest of it."""
        token = collected.start_request()
        try:
            responses = self._watchdog.listen(lambda: self._send(request, token), request)
            with closing(responses):
                for response in responses:
                    collected.add(response)
        except errors.APIError as error:
            raise self._recover(error, request) from None
        except GoogleAuthError as error:
            raise _not_signed_in(str(error)) from None
        except RecursionError:
            raise too_deep() from None
        except FAILURES as error:
            raise network_failure("Gemini", error, self._watchdog.was_reached) from None
        finally:
            models = (collected.model or self._answering, self._model)
            collected.usage = collected.usage._replace(models=models, address=config.GEMINI_URL)
            request.count(collected.usage)

    def _send(
        self, request: Request, token: bytes | None
    ) -> Iterable[types.GenerateContentResponse]:
        # Later models ignore a low temperature, loop on it, or refuse it.
        takes_temperature = all(map(_is_gemini_2, (self._model, self._answering)))
        settings = types.GenerateContentConfig(
            system_instruction=request.system_prompt,
            tools=[types.Tool(function_declarations=request.tools)] if request.tools else None,
            temperature=0 if takes_temperature else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # it could send any number of requests
            continuation_token=token,
        )
        thinking = _thinking(self._answering, request.effort)
        # A stream that carries no thinking is as silent as a whole reply.
        is_wanted = self._watchdog.has_timed_out or (request.on_thought and request.is_long_task)
        if is_wanted and self._has_thoughts:
            thinking.include_thoughts = True
        settings.thinking_config = thinking if thinking.model_fields_set else None
        models = self._client.models
        history = list(map(without_server_fields, request.messages))
        if self._key_source and len(history) > 1:
            # The SDK's conversion of the history is slow, so we send pydantic's as extra_body.
            # Not with a caller's own client, which may be using extra_body already.
            wire = [
                each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in history
            ]
            settings.http_options = types.HttpOptions(extra_body={"contents": wire})
            history = history[-1:]
        if request.may_stream and (request.on_text or self._watchdog.has_timed_out):
            return models.generate_content_stream(
                model=self._model, contents=history, config=settings
            )
        return [models.generate_content(model=self._model, contents=history, config=settings)]

    def _note_who_answers(self, model: str, request: Request) -> None:
        """Google reroutes a retired model's requests, and only the reply's model shows it."""
        asked, answers = (name.removeprefix("models/") for name in (self._model, model))
        is_same = re.fullmatch(rf"{re.escape(asked)}(-(preview|exp|\d+))*", answers)
        if model != self._announced and not is_same and not asked.endswith("-latest"):
            request.notice(f"Google answers requests for {asked} with {one_line(answers)}.")
        self._answering = self._announced = model
        if self._reroutes:
            self._reroutes.note(self._model, model)

    def _recover(self, error: errors.APIError, request: Request) -> Exception:
        if self._client.vertexai and error.code in (401, 403):
            return _not_signed_in(error.message or "")
        if error.code == 404 and self._may_fall_back:
            retired = self._model
            self._may_fall_back = False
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


def _not_signed_in(cause: str) -> Stop:
    remedy = "Run `gcloud auth application-default login`, and check GOOGLE_CLOUD_PROJECT."
    return Stop(f"Vertex AI does not let you in ({one_line(cause)}). {remedy}", "model_error")


def _thinking(model: str, effort: str | None) -> types.ThinkingConfig:
    """Gemini 2 takes a budget. Later models take a level."""
    if not effort:
        return types.ThinkingConfig()
    if _is_gemini_2(model):
        return types.ThinkingConfig(thinking_budget=config.THINKING_TOKENS[effort])
    return types.ThinkingConfig(thinking_level=types.ThinkingLevel(effort.upper()))


def _is_gemini_2(model: str) -> bool:
    return model.removeprefix("models/").startswith("gemini-2.")
