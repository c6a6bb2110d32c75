"""What tokens cost: the operator's prices, or else those that come with genai-prices."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from gateway.config.schema import PriceConfig
from gateway.providers.catalog import Route
from translators.events import Usage

Pricer = Callable[[Usage], float]
_PROVIDER_IDS = {"gemini": "google", "vertex": "google", "bedrock": "aws", "xai": "x-ai"}
_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


class Prices:
    def __init__(self, overrides: Mapping[str, PriceConfig]) -> None:
        self._overrides = overrides
        self._pricer = lru_cache(1024)(self._find)

    def of(self, route: Route) -> Pricer | None:
        """None is unknown, which is not free."""
        return self._pricer(route.name, route.target.model, route.provider.endpoint.preset)

    def _find(self, name: str, model: str, preset: str) -> Pricer | None:
        for pattern, price in reversed(list(self._overrides.items())):
            if fnmatchcase(name, pattern) or fnmatchcase(model, pattern):
                rates = (price.input, price.output, price.cache_read, price.cache_write, price.cache_write_1h)
                return lambda usage: _cost(usage, *rates)
        try:
            return _Listed(
                bundled().find_provider_model(model, None, _PROVIDER_IDS.get(preset, preset) or None, None)[1]
            )
        except LookupError:
            return None


def bundled() -> Any:
    """Slow the first time. It never uses the network."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


class _Listed:
    """The library's own arithmetic takes a quarter of a millisecond, so only its rates are used."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._rates: dict[int, list[Any]] = {}
        if all(getattr(model.get_prices(datetime.now(UTC)), name) is None for name in _FIELDS):
            raise LookupError("it is not priced by the token")

    def __call__(self, usage: Usage) -> float:
        price = self._model.get_prices(datetime.now(UTC))  # some change by date or time of day
        if (rates := self._rates.get(id(price))) is None:
            rates = self._rates[id(price)] = [_tiers(getattr(price, name)) for name in _FIELDS]
        return _cost(
            usage, *[next((rate for start, rate in tiers if usage.input > start), None) for tiers in rates]
        )


def _tiers(price: Any) -> list[tuple[int, float]]:
    """Each rate with the prompt size above which it applies, largest first."""
    if price is None:
        return []
    tiers = [(tier.start, float(tier.price)) for tier in reversed(getattr(price, "tiers", ()))]
    return [*tiers, (-1, float(getattr(price, "base", price)))]


def _cost(usage: Usage, *rates: float | None) -> float:
    """A kind of token with no price of its own costs what the kind that includes it does."""
    plain, output, read, write, hour = rates
    plain = plain or 0.0
    write = plain if write is None else write
    total = (
        (usage.input - usage.cache_read - usage.cache_write) * plain
        + usage.cache_read * (plain if read is None else read)
        + (usage.cache_write - usage.cache_write_1h) * write
        + usage.cache_write_1h * (write if hour is None else hour)
        + usage.output * (output or 0.0)
    )
    return total / 1_000_000
