"""Context windows and prices: from the config, or else from the data bundled with genai-prices."""

from contextlib import suppress
from functools import lru_cache

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider

from outlast import config
from outlast.contracts.result import Usage

DEFAULT_CONTEXT_WINDOW = 128_000


def load() -> None:
    """The first look-up blocks for most of a second, so a worker makes it before it takes work."""
    get_snapshot()


def context_window(provider: str, settings: config.Provider, model: str) -> int:
    if (own := settings.models.get(model)) and own.context_window:
        return own.context_window
    # A model has the same window behind a gateway, though not the same price.
    entries = _listed(provider, settings.base_url, model), _at_its_maker(model)
    windows = (entry[1].context_window for entry in entries if entry)
    return next(filter(None, windows), DEFAULT_CONTEXT_WINDOW)


def cost(provider: str, settings: config.Provider, model: str, usage: Usage) -> float | None:
    """In US dollars. None when no price is known."""
    if (own := settings.models.get(model)) and (price := own.price):
        rates = {name: price.input if rate is None else rate for name, rate in price}
        return float(sum(count * rates[name] for name, count in usage)) / 1e6
    if not (entry := _listed(provider, settings.base_url, model)):
        return None
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    seller, listing = entry
    return float(listing.calc_price(counts, seller).total_price)


@lru_cache(maxsize=1024)
def _listed(provider: str, base_url: str, model: str) -> tuple[Provider, ModelInfo] | None:
    for id, url in ((None, base_url), (provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, id, url)
    return None


@lru_cache(maxsize=1024)
def _at_its_maker(model: str) -> tuple[Provider, ModelInfo] | None:
    with suppress(LookupError):
        return get_snapshot().find_provider_model(model.rpartition("/")[2], None, None, None)
    return None
