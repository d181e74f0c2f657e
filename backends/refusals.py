"""Reads a server's error, whatever its shape, and turns it into a retry or one clear line."""

import json
import re
from collections.abc import Mapping
from typing import Any

import prompts
from backends.http import BUSY, busy, one_line
from backends.protocol import Retry, mistake
from backends.server import Server
from runs.stop import Stop

_TOO_LONG = re.compile(
    r"context[ _-]?(length|size|window|limit|overflow)|exceed_context|n_ctx|max_model_len"
    r"|too many (input )?tokens|(prompt|input|request|messages?)[ _](\w+ ){0,2}too[ _](long|large)"
    r"|max(imum)? (allowed )?(prompt|input|model|sequence) (length|tokens)|token limit"
    r"|(prompt|input) exceeds"
    r"|exceeds? (the )?(maximum number of tokens|limit of \d+|available context)"
    r"|reduce the length|range of input length|tokens? \+ .max_new_tokens",
    re.IGNORECASE,
)
_SHORTEST_ID = 16
_USUAL_LONGEST_ID = 40
_REPLY_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_NO_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credit)|spend(ing)? (cap|limit)|credits are depleted"
    r"|balance is too low|spend_limit|API usage limit",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per[ _-]?day", re.IGNORECASE)
_LASTS_HOURS = r"(?i)usage[ _]limit|(hour|dai|week|month)ly|\b(\d+|five)[ _-]?hours?\b|in \d+h"
_FORBIDDEN = r"invalid_prompt|_policy\b|policy_violation|content_filter"
# An error in the midst of a reply has no status of its own.
_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429}
_STATUSES |= {"invalid_request_error": 400, "server_is_overloaded": 503, "slow_down": 429}
_BAD_KEY = re.compile(r"(valid|incorrect|missing)[ _]api[ _]key", re.IGNORECASE)
_BAD_CALL = re.compile(
    r"pars(e|ing) tool call|tool_use_failed|Failed to parse input", re.IGNORECASE
)


class Refusal(Exception):
    """An error from the server, with a status or in the midst of a reply."""

    def __init__(self, code: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        body = _parsed(body)
        self.headers = headers or {}
        self.error = _innermost(body)
        inner_code = str(self.error.get("code"))
        if code == 200 and re.fullmatch(r"[45]\d\d", inner_code):
            code = int(inner_code)
        elif code == 200:
            code = _STATUSES.get(inner_code) or _STATUSES.get(str(self.error.get("type")), 200)
        self.code = code
        self.message = one_line(_words(body))
        # All that may name the cause. The rest of a body can echo the request, or the key.
        labels = (self.error.get(name) for name in ("code", "type", "param"))
        self.complaint = " ".join([_words(body), *map(str, filter(None, labels))])

    @property
    def is_overflow(self) -> bool:
        if self.code == 429:  # it passes, unless this one request is over the whole quota
            return "request too large" in self.complaint.lower()
        words = set(re.findall(r"\w+", self.complaint.lower()))
        if words & _REPLY_LIMITS and not words & {"input", "inputs", "prompt", "messages"}:
            return False  # we allowed too long a reply
        return self.code == 413 or bool(_TOO_LONG.search(self.complaint))

    @property
    def is_about_the_request(self) -> bool:
        """Some servers refuse a request with a 500, but most 500s are their own faults."""
        if self.code == 500:
            return bool(
                re.search(r"support|cannot use|must |image|schema", self.complaint, re.IGNORECASE)
            )
        is_about_images = self.code in (200, 404) and "image" in self.complaint
        return self.code in (400, 415, 422) or is_about_images

    @property
    def longest_id(self) -> int | None:
        """The limit, if the complaint is that an id in the request is too long."""
        if not re.search(r"(?is)(?:\b|_)id\b.*(?:too long|length|characters)", self.complaint):
            return None
        stated = re.search(r"(?i)(?:maximum|at most|<=)\D{0,20}(\d+)", self.complaint)
        return max(int(stated[1]), _SHORTEST_ID) if stated else _USUAL_LONGEST_ID

    @property
    def lacks_memory(self) -> bool:
        return bool(
            re.search(r"(?i)more system memory|out of memory|unable to allocate", self.complaint)
        )


def explain(refusal: Refusal, server: Server, model: str) -> Exception:
    code = refusal.code
    complaint = refusal.complaint
    verb = "broke off its reply" if code == 200 else f"answered {code}"
    said = f"{server.name} {verb}: {refusal.message}"
    if re.search(r"does not support tools|support tool use", complaint):
        return _stop(f"model {model} does not support tools. Name one that does with --model.")
    if "v1/responses" in complaint:
        return _stop(f"{said}. Use --backend responses for this model.")
    if refusal.lacks_memory:
        return _stop(
            f"{said}. Close other programs, lower --context-tokens, or use a smaller model."
        )
    if 300 <= code < 400:
        return _stop(f"{said}. No redirect is followed, to keep the key safe. Check --base-url.")
    if re.search(_FORBIDDEN, complaint):
        return Stop(f"{said}. Reword the task.", "blocked")
    if code == 402 or _NO_CREDIT.search(complaint):
        return Stop(
            f"{said}. Add credit or raise that account's limit, or use another server.", "quota"
        )
    if "anthropic-workspace-id" in complaint:
        return _stop(f"{said}. Set {server.key_name} to a key that is scoped to one workspace.")
    if code in (401, 403) or _BAD_KEY.search(complaint):
        return _stop(f"{said}. Set {server.key_name} to that server's key.")
    if _BAD_CALL.search(complaint):
        written = str(refusal.error.get("failed_generation") or "")
        return mistake("the model's call could not be parsed", prompts.BAD_CALL, written)
    if code == 429 and "Retry-After" not in refusal.headers and _DAILY.search(str(refusal.error)):
        return Stop(f"{said}. That quota is daily: wait, or use another --model.", "quota")
    if code == 429 and "Retry-After" not in refusal.headers and re.search(_LASTS_HOURS, complaint):
        return Stop(f"{said}. That limit lasts for hours: wait, or use another server.", "quota")
    if code in BUSY:
        status = "quota" if code == 429 else "model_error"
        return busy(said, "Try again later, or another --model.", refusal.headers, status)
    if code >= 500 or code in (200, 408):
        return Retry(said, "Try again, or see the server's log.")
    return _stop(f"{said}. Check --base-url and --model.")


def _parsed(body: Any) -> Any:
    try:
        return json.loads(body)
    except (ValueError, TypeError):
        return body


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini's
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {}
    return _innermost(body["error"]) if isinstance(body.get("error"), dict) else body


def _words(body: Any) -> str:
    """The message for people. A router has the real one in metadata.raw, often as JSON again."""
    body = _parsed(body)
    if isinstance(body, list):
        return "; ".join(map(_words, body))
    if not isinstance(body, dict):
        return str(body)
    metadata = body.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    said = next(filter(None, map(body.get, ("error", "message", "detail", "msg"))), "no message")
    place = ".".join(map(str, body["loc"])) if isinstance(body.get("loc"), list) else None
    return ": ".join(map(_words, filter(None, [said, raw, place])))


def _stop(message: str) -> Stop:
    return Stop(message, "model_error")
