"""Gathers a Gemini reply, streamed or whole, and judges whether it can be used."""

from google.genai import types

import config
from backends.http import one_line
from backends.protocol import Request, Retry
from backends.watchdog import endless
from runs.cost import Usage
from runs.history import calls_in, text_of
from runs.stop import Stop

MALFORMED_REPLY_ATTEMPTS = 4
_REWORD = "Reword the task, or try another --model."
_REMEDIES = {
    "RECITATION": "It came too close to published text: reword the task.",
    "MISSING_THOUGHT_SIGNATURE": "The history lacks a signature: start a new run.",
    "PUP_LIMITED_DISABLED": "Check the standing of your Google account.",
}


class Collected:
    def __init__(self, request: Request) -> None:
        self.model: str | None = None
        self.usage = Usage()
        self._chars = 0
        self._token: bytes | None = None
        self._on_text = request.on_text
        self._on_thought = request.on_thought
        self._parts: list[types.Part] = []
        self._blocked = self._reason = self._detail = ""

    @property
    def is_to_be_continued(self) -> bool:
        return self._reason == "CONTINUATION" and bool(self._token)

    def start_request(self) -> bytes | None:
        """Returns the token with which to ask for the rest, if the reply has begun."""
        token = self._token
        self._token = None
        self._reason = ""
        self.usage = Usage()
        return token

    def add(self, response: types.GenerateContentResponse) -> None:
        self.model = response.model_version or self.model
        if usage := response.usage_metadata:  # a running total
            written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
            cached = usage.cached_content_token_count or 0
            self.usage = Usage(usage.prompt_token_count or 0, written, cached)
        if response.prompt_feedback and response.prompt_feedback.block_reason:
            self._blocked = response.prompt_feedback.block_reason.value
        for candidate in (response.candidates or [])[:1]:
            self._reason = (
                candidate.finish_reason.value if candidate.finish_reason else self._reason
            )
            self._token = candidate.continuation_token or self._token
            self._detail = candidate.finish_message or self._detail
            for part in (candidate.content.parts if candidate.content else None) or []:
                self._add_part(part)

    def usable_content(self) -> types.Content:
        content = types.Content(role="model", parts=self._parts)
        reason = self._reason
        text = text_of(content)
        calls = calls_in(content)
        detail = f": {one_line(self._detail)}" if self._detail else ""
        if self._blocked:
            raise Stop(f"Gemini blocked the prompt ({self._blocked}). {_REWORD}", "blocked")
        if any(not call.name for call in calls):
            reason = "MALFORMED_FUNCTION_CALL"
        if (reason == "STOP" and text.strip()) or (
            calls and reason in ("STOP", "UNEXPECTED_TOOL_CALL")
        ):
            return content
        if reason == "STOP" or not (reason or self._parts):
            problem = "Gemini sent an empty reply"
            raise Retry(problem, _REWORD, config.BAD_REPLY_ATTEMPTS, wait=0, kind="empty")
        if reason in ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"):
            raise Retry(
                f"Gemini's reply was unusable ({reason}){detail}",
                _REWORD,
                attempts=MALFORMED_REPLY_ATTEMPTS,
                wait=0,
                kind="malformed",
            )
        if reason in ("", "OTHER", "FINISH_REASON_UNSPECIFIED"):
            problem = f"Gemini's reply ended early ({reason or 'no finish reason'}){detail}"
            raise Retry(problem, attempts=config.UNFINISHED_REPLY_ATTEMPTS, wait=0)
        if reason in ("MAX_TOKENS", "CONTINUATION"):
            problem = f"the reply was truncated at the model's output limit ({reason})."
            raise Stop(f"{problem} Ask for less at a time.", "truncated", partial_answer=text)
        remedy = _REMEDIES.get(reason, _REWORD)
        raise Stop(f"Gemini stopped its reply ({one_line(reason)}){detail}. {remedy}", "blocked")

    def _add_part(self, part: types.Part) -> None:
        # An empty part, or one of a kind that the SDK does not know, would be refused if sent back.
        if not any(getattr(part, name) for name in part.model_fields_set - {"thought"}):
            return
        self._chars += len(part.text or "")
        if self._chars > config.MAX_REPLY_CHARS:
            raise endless(f"{config.MAX_REPLY_CHARS} characters")
        if part.text and part.thought and self._on_thought:
            self._on_thought(part.text)
        if part.text and not part.thought:
            if self._on_text:
                self._on_text(part.text)
            # Joined, so that a secret split over two chunks is masked. A signed part stays whole.
            if self._parts and _is_plain_text(self._parts[-1]) and _is_plain_text(part):
                part = types.Part(text=f"{self._parts.pop().text}{part.text}")
        self._parts.append(part)


def _is_plain_text(part: types.Part) -> bool:
    return part.model_fields_set == {"text"}
