"""Fits a request into a model's context, by shortening the oldest tool results first."""

import json
import re

from google.genai import types

import config
from backends.protocol import Request, TooLong
from runs.history import calls_in, responses_in, result_text, text_of
from runs.schemas import json_schema

# Each match counts as one token: a syllable, an indent, or any other character.
_PIECE = re.compile(
    r" ?[A-Z]?[b-df-hj-np-tv-z]{0,2}[aeiouy]{1,2}[a-z]{0,2}| {2,8}| ?[^\d ]|.", re.S
)
_TOKENS_PER_MESSAGE = 24  # what a chat template puts around one
_TOKENS_FOR_TOOLS = 80
_CUT = "\n[...{} characters left out to fit the model's context...]\n"
_LEAST_CHARS = 160

Shortened = dict[tuple[int, int], str]  # a result's place in the history: its shorter text


def tokens_in(text: str) -> int:
    """An estimate that errs high: we have no tokenizer, and a server cuts what is too long."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return _PIECE.subn("", text)[1] + extra_bytes


def estimate(request: Request) -> int:
    tools = [[tool.name, tool.description, json_schema(tool)] for tool in request.tools]
    texts = [request.system_prompt + json.dumps(tools, separators=(",", ":"))]
    for content in request.messages:
        calls = "".join(json.dumps([call.name, call.args]) for call in calls_in(content))
        texts += filter(None, [text_of(content) + calls, *map(result_text, responses_in(content))])
    return _TOKENS_FOR_TOOLS + sum(tokens_in(text) + _TOKENS_PER_MESSAGE for text in texts)


def ensure_fits(request: Request, context_tokens: int, remedy: str, caution: float = 1) -> int:
    """Return the tokens that are left for the reply, or raise TooLong."""
    room = int((context_tokens - min(config.REPLY_TOKENS, context_tokens // 4)) / caution)
    needed = estimate(request)
    if needed > room:
        raise TooLong(room, f"the model's context of {context_tokens} tokens", remedy)
    return context_tokens - int(needed * caution)


def as_sent(messages: list[types.Content], shortened: Shortened) -> list[types.Content]:
    """The history as a request carries it. The history itself is never changed."""
    sent = list(messages)
    for (message, place), text in shortened.items():
        parts, response = list(sent[message].parts or []), responses_in(sent[message])[place]
        shorter = {next(iter(response.response or ["result"])): text}
        parts[place] = types.Part(
            function_response=response.model_copy(update={"response": shorter})
        )
        sent[message] = types.Content(role="user", parts=parts)
    return sent


def shorten(request: Request, history: list[types.Content], room: int) -> Shortened:
    """Return the further results to shorten so that the request fits, or {} if that is no use."""
    excess = estimate(request) - room
    cuts: Shortened = {}
    for message in range(1, len(history)):
        calls, whole = calls_in(history[message - 1]), responses_in(history[message])
        for place, (call, response) in enumerate(zip(calls, whole, strict=False)):
            if excess <= 0:
                return cuts
            text = result_text(response)
            size = tokens_in(result_text(responses_in(request.messages[message])[place]))
            shorter, kept = text, len(text)
            while kept and len(text) > _LEAST_CHARS and (now := tokens_in(shorter)) > size - excess:
                kept = max(0, int(kept * min(0.9, (size - excess) / now)))
                shorter = _cut(text, kept, call)
            if tokens_in(shorter) < size:
                excess -= size - tokens_in(shorter)
                cuts[message, place] = shorter
    return {} if excess > 0 else cuts


def _cut(text: str, kept: int, call: types.FunctionCall) -> str:
    # A program's verdict is at its end. A file is better read on from where it was cut.
    tail = kept // 2 if (call.name or "").startswith("run_") else 0
    args, hint = call.args or {}, ""
    if kept and call.name == "get_file_content" and str(args.get("offset") or 0).isdecimal():
        offset = int(args.get("offset") or 0) + kept
        hint = f"Continue with start_line={args.get('start_line') or 1}, offset={offset}."
    return text[: kept - tail] + _CUT.format(len(text) - kept) + hint + text[len(text) - tail :]
