"""What requests cost: as billed, or by the list prices in genai-prices. Nothing is fetched."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import config

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


class Usage(NamedTuple):
    """The tokens of one request."""

    prompt: int = 0  # with those that were read from a cache or written to one
    response: int = 0  # with the thinking, as that is billed
    cached: int = 0
    cache_written: int = 0
    models: tuple[str, ...] = ()  # the one that answered, then the one asked for. (): no price
    address: str = ""  # of the server, which may have prices of its own
    billed: float | None = None  # in US dollars, where a gateway says what it charged


def cost_of(usages: Iterable[Usage]) -> float | None:
    """In US dollars. None if a price is unknown, or if the server counted nothing."""
    costs = [_cost(usage) for usage in usages if usage.prompt or usage.response]
    known = [cost for cost in costs if cost is not None]
    return round(sum(known), 8) if costs and known == costs else None


def load_prices() -> Iterator[bool]:
    """A chore, so that the closing lines do not wait for them."""
    yield has_price(config.MODEL, config.GEMINI_URL)


def has_price(model: str, address: str) -> bool:
    return bool(_cost(Usage(1, 1, models=(model,), address=address)))


def price_step(usage: Usage) -> int | None:
    """The size of a request, in tokens, past which its model's price goes up."""
    price = _list_price(usage)
    tiers = getattr(price.model_price.input_mtok, "tiers", ()) if price else ()
    return min((tier.start for tier in tiers), default=None)


def _cost(usage: Usage) -> float | None:
    if usage.billed is not None:
        return usage.billed
    price = _list_price(usage)
    return float(price.total_price) if price and price.total_price else None


@cache
def _list_price(usage: Usage) -> "PriceCalculation | None":
    """At the server's own price, or else at that of the model's maker."""
    if not usage.models:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=max(usage.prompt, usage.cached + usage.cache_written),
        output_tokens=usage.response,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_written,
    )
    for model in usage.models:
        for name, address in ((model, usage.address), (model.rpartition("/")[2], None)):
            with contextlib.suppress(LookupError, ValueError):
                return genai_prices.calc_price(tokens, name, provider_api_url=address)
    return None
