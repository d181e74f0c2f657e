"""What requests cost, by the list prices that come with genai-prices. Nothing is fetched."""

import contextlib
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple


class Usage(NamedTuple):
    """The tokens of one request."""

    prompt: int = 0  # with those that were read from a cache or written to one
    response: int = 0  # with the thinking, as that is billed
    cached: int = 0
    cache_written: int = 0
    models: tuple[str, ...] = ()  # the one that answered, then the one asked for. (): no price
    address: str = ""  # of the server, which may have prices of its own


def cost_of(usages: Iterable[Usage]) -> float | None:
    """In US dollars. None if a price is unknown, or if the server counted nothing."""
    costs = [_cost(usage) for usage in usages if usage.prompt or usage.response]
    return round(sum(costs), 8) if costs and all(costs) else None


def has_price(model: str, address: str) -> bool:
    return bool(_cost(Usage(1, 1, models=(model,), address=address)))


@cache
def _cost(usage: Usage) -> float:
    """At the server's own price, or else at that of the model's maker. 0 if neither is known."""
    if not usage.models:
        return 0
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
                price = genai_prices.calc_price(tokens, name, provider_api_url=address)
                return float(price.total_price)
    return 0
