"""Turns an HTTP error from Gemini into a retry, or into one line with a remedy."""

import json
import re

from google.genai import errors

import config
from backends.context import estimate
from backends.http import BUSY, busy, one_line, retry_after
from backends.protocol import Request, Retry
from runs.stop import Stop

TOKEN_QUOTA_ATTEMPTS = 3
QUOTA_WAIT_SECONDS = 30  # where the server names no time


def input_limit(error: errors.APIError, request: Request) -> str:
    """If the request was too long, the words that say so."""
    message = error.message or ""
    if "exceeds the maximum number of tokens" in message:
        return message
    # No wait helps a request that is larger than a whole minute's quota.
    quota = re.search(r"input_token_count, (limit: ([1-9]\d*))", message)
    is_per_minute = error.code == 429 and "PerDay" not in str(error.details)
    return quota[1] if quota and is_per_minute and estimate(request) > int(quota[2]) else ""


def explain(error: errors.APIError, model: str, key_source: str) -> Exception:
    # Only the message is ever shown: the rest of the body can echo the key.
    code = error.code or 0
    message = one_line(error.message or "")
    body = json.dumps(error.details, default=str)
    said = f"({code} {error.status}: {message})" if message else f"(HTTP {code})"
    if "API_KEY_INVALID" in body or "API key" in message or code == 401:
        return _stop(
            f"Gemini rejected the API key from {key_source} {said}. Get one at {config.KEY_PAGE}"
        )
    if code == 402 or "credits are depleted" in message:
        return Stop(
            f"the key's prepaid credits are depleted. Add credits at {config.KEY_PAGE}", "quota"
        )
    headers = getattr(error.response, "headers", None) or {}
    if code == 429 and re.search(r"spend(ing)? (cap|limit)", message, re.IGNORECASE):
        return Stop(f"Gemini refused {said}. Raise the cap, or use --backend ollama.", "quota")
    if code == 429:
        # The quota's own model is the one that really answers, even on the first request.
        named = re.search(r'\bmodel"?: "?(gemini-[\w.-]*\w)', body)
        return _quota(body, named[1] if named else model, retry_after(headers))
    if error.status == "FAILED_PRECONDITION":
        return _stop(f"Gemini refused {said}. Enable billing, or use --backend ollama.")
    if code == 403:
        return _stop(
            f"Gemini denied the key from {key_source} {said}. Check it at {config.KEY_PAGE}"
        )
    if code == 404:
        remedy = "Name another with --model"
        if model != config.FALLBACK_MODEL:
            remedy += f", such as {config.FALLBACK_MODEL}"
        return _stop(f"model {model} is not available {said}. {remedy}.")
    if code >= 499 or code == 408:
        problem = f"Gemini is unavailable {said}"
        remedy = "Try again later, or another --model."
        if code in BUSY:
            return busy(problem, remedy, headers, "model_error")
        return Retry(problem, remedy, kind="fault")
    return _stop(f"Gemini refused the request {said}. Start a new run, or try another --model.")


def _quota(body: str, model: str, asked_wait: float | None) -> Exception:
    other = f"use --model {config.FALLBACK_MODEL}, whose free quota is larger"
    if model.startswith(config.FALLBACK_MODEL):
        other = "enable billing, or use --backend ollama"
    if re.search(r"limit: 0\b", body):
        return Stop(f"this key has no quota for {model} (limit: 0). Instead, {other}.", "quota")
    if "PerDay" in body:  # its retryDelay may say 35s all the same
        spent = f"the daily quota for {model} is spent. It resets at midnight Pacific time"
        return Stop(f"{spent}; until then, {other}.", "quota")
    delay = re.search(r'(?:"retryDelay": "|retry in )(\d+(?:\.\d+)?)s', body)
    # The delay is rounded down.
    wait = float(delay[1]) + 1 if delay else asked_wait or QUOTA_WAIT_SECONDS
    if wait > config.MAX_QUOTA_WAIT_SECONDS:
        return Stop(
            f"the quota for {model} is spent for {wait / 60:.0f} minutes. Wait, or {other}.",
            "quota",
        )
    if "token" in body.lower():
        problem = f"the per-minute token quota for {model} is spent (429)"
        return Retry(
            problem,
            "The request may be too large: start a new run.",
            TOKEN_QUOTA_ATTEMPTS,
            wait,
            status="quota",
        )
    problem = f"the per-minute quota for {model} is spent (429)"
    return Retry(problem, f"Wait, or {other}.", wait=wait, status="quota")


def _stop(message: str) -> Stop:
    return Stop(message, "model_error")
