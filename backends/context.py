"""Estimates the size of a request, and knows how much a model's context can hold."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.genai import types

import config
from backends.protocol import Request, TooLong
from backends.request_images import images_in
from runs.cost import Usage, price_step
from runs.history import calls_in, responses_in, result_text, server_fields, text_of
from runs.schemas import json_schema
from runs.stop import Stop
from workspace.secrets.masking import OPAQUE_FIELDS

IMAGE_TOKENS = 1600  # our estimate for one image
REPLY_TOKENS = 1024  # kept free for the reply, or a quarter of a smaller context
_WORTH_LOOKING_AT_PRICES = 64_000  # tokens. The prices are slow to load, and no step is this low
# Each match counts as one token: a syllable, an indent, or any other character.
_PIECE = r"(?s) ?[A-Z]?[b-df-hj-np-tv-z]{0,2}[aeiouy]{1,2}[a-z]{0,2}| {2,8}| ?[^\d ]|."
_TOKENS_PER_MESSAGE = 24  # what a chat template puts around one
_TOKENS_FOR_TOOLS = 80
# How servers name their limit when they refuse a request.
_STATED_LIMIT = (
    r"(?i)(?:context (?:length|size|window)|n_ctx|limit|maximum(?: \w+ \w* ?(?:length|tokens))?)"
    r"(?: is| of| only| allowed|[ :=(\"])*(\d[\d,]{2,9})\b"
    r"|\b(\d{3,9}) (?:tokens? )?(?:maximum|limit)"
)
# Some count the room that they keep for the reply as part of the request.
_STATED_REPLY = r"(\d+) (?:in|for) the (?:completion|output)"
_STATED_SUM = r"(\d+) \+ (\d+) > (\d+)"  # request, reply and limit


@lru_cache(maxsize=4096)  # most of a request was in the one before
def tokens_in(text: str) -> int:
    """An estimate that errs high: we have no tokenizer, and a server cuts what is too long."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return re.subn(_PIECE, "", text)[1] + extra_bytes


def size_of(messages: Iterable[types.Content]) -> int:
    texts: list[str] = []
    images = 0
    for content in messages:
        images += len(images_in(content))
        unspoken = [[call.name, call.args] for call in calls_in(content)]
        unspoken += [[_readable(fields)]] if (fields := server_fields(content)) else []
        said = text_of(content) + "".join(json.dumps(each, default=str) for each in unspoken)
        texts += [said] if said else []
        texts += map(result_text, responses_in(content))
    of_texts = sum(tokens_in(text) + _TOKENS_PER_MESSAGE for text in texts)
    return of_texts + images * IMAGE_TOKENS


def _readable(value: Any) -> Any:
    """Without encrypted reasoning and signatures, whose length says little about their tokens."""
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items() if key not in OPAQUE_FIELDS}
    return list(map(_readable, value)) if isinstance(value, list) else value


def overhead(request: Request) -> int:
    """The size of a request without its messages."""
    tools = [[tool.name, tool.description, json_schema(tool)] for tool in request.tools]
    text = request.system_prompt + json.dumps(tools, separators=(",", ":"))
    return _TOKENS_FOR_TOOLS + _TOKENS_PER_MESSAGE + tokens_in(text)


def estimate(request: Request) -> int:
    return overhead(request) + size_of(request.messages)


def room_in(context_tokens: int) -> int:
    """What a request may take. The rest is kept for the reply."""
    for_reply = min(max(REPLY_TOKENS, context_tokens // 8), config.MAX_REPLY_TOKENS)
    return context_tokens - min(for_reply, context_tokens // 4)


def _as_words(stated: re.Match[str]) -> str:
    return f"{stated[3]}, but {int(stated[1]) + int(stated[2])} with {stated[2]} for the output"


class Context:
    """A model's context. What the server reports corrects both its size and our estimate."""

    def __init__(self, tokens: int | None, remedy: str) -> None:
        self.tokens = tokens
        self.remedy = remedy
        self._may_heed_prices = tokens is None  # a size that the person gave stands
        self.counts_reply = False  # the server takes the longest reply for part of the request
        self._token_ratio = 1.0  # real tokens for each one that we estimate

    def ensure_fits(self, request: Request) -> int | None:
        """Return the tokens that are left for the reply, or raise TooLong."""
        if not self.tokens:
            return None
        needed = estimate(request)
        if needed > (too_long := self._too_long(self.tokens)).room:
            raise too_long
        return self.tokens - int(needed * self._token_ratio)

    def counted(self, request: Request, prompt_tokens: int) -> None:
        """Take in the server's own count. Raises TooLong if it has cut the request to fit."""
        if self.tokens and prompt_tokens > self.tokens / 20:  # a small request is a poor sample
            self._token_ratio = max(self._token_ratio, prompt_tokens / estimate(request))
            if prompt_tokens >= self.tokens:
                self._token_ratio *= 1.25
                self.ensure_fits(request)

    def heed_price_step(self, usage: Usage, request: Request) -> None:
        """Past some size, each token of a request costs more. Make room before that."""
        if not self._may_heed_prices or usage.prompt < _WORTH_LOOKING_AT_PRICES:
            return
        self._may_heed_prices = False
        step = price_step(usage)
        if step and step < (self.tokens or step + 1):
            self.tokens = step
            self._token_ratio = max(self._token_ratio, usage.prompt / estimate(request))
            self.remedy = "Past that, each token costs more; --context-tokens allows it."

    def refused(self, request: Request, message: str) -> TooLong:
        """The server found the request too long. Later requests are fitted before they go."""
        message = re.sub(_STATED_SUM, _as_words, message)
        size = estimate(request)
        stated = re.search(_STATED_LIMIT, message)
        limit = int((stated[1] or stated[2]).replace(",", "")) if stated else 0
        if limit and self.tokens and limit < self.tokens:
            self.tokens = limit
        elif limit:
            plain = message.replace(",", "")
            numbers = map(int, re.findall(r"\b\d{3,9}\b", plain))
            real = min((n for n in numbers if n > limit), default=max(size, 1.1 * limit))
            if for_reply := re.search(_STATED_REPLY, plain):
                real = max(real - int(for_reply[1]), size)
                self.counts_reply = True
            self.tokens = min(limit, self.tokens or limit)
            self._token_ratio = real / size
        elif self.tokens:
            self._token_ratio = max(self._token_ratio, room_in(self.tokens) / size) * 1.33
        else:
            self.tokens = size
        return self._too_long(self.tokens)

    def cramped(self, request: Request, truncated: Stop) -> Exception:
        """A reply was cut off. If the request took most of the context, a shorter one may help."""
        if self.tokens and self.tokens - estimate(request) < config.MAX_REPLY_TOKENS:
            too_long = self._too_long(self.tokens)
            too_long.room = too_long.room // 2
            too_long.truncated = truncated
            if estimate(request) > too_long.room:
                return too_long
        return truncated

    def _too_long(self, tokens: int) -> TooLong:
        room = int(room_in(tokens) / self._token_ratio)
        return TooLong(room, f"the model's context of {tokens} tokens", self.remedy, tokens)
