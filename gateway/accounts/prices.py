"""What tokens cost: the operator's prices, or else those that come with genai-prices."""

import time
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from gateway.config.schema import PriceConfig, TokenPrices
from gateway.providers.catalog import Route
from translators.events import Usage

# These are the providers' names for the tier that their list prices are for.
STANDARD_TIERS = frozenset(
    ("", "auto", "default", "standard", "on_demand", "unspecified", "traffic_type_unspecified")
)
_PROVIDER_IDS = {"gemini": "google", "vertex": "google", "bedrock": "aws", "xai": "x-ai"}
_KINDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "output_reasoning")
_FIELDS = (*(f"{kind}_mtok" for kind in _KINDS), "requests_kcount")
# genai-prices has no field for a 12-hour cache write. OpenAI's prompt caching guide prices it as this
# multiple of the input rate, on every model that charges for writes.
_OPENAI_12H_WRITE = 2.5


class Pricer(Protocol):
    def __call__(self, usage: Usage) -> float | None:
        """The cost in dollars, if known. A service tier with no price of its own gets the standard one."""

    def has_tier(self, tier: str) -> bool: ...


class Prices:
    section = "prices"  # The operator adds a missing price to this part of the config.

    def __init__(self, overrides: dict[str, PriceConfig]) -> None:
        self._overrides = overrides
        self._pricer = lru_cache(1024)(self._find)

    def of(self, route: Route) -> Pricer | None:
        """Returns None if the price is unknown, which is not the same as free."""
        return self._pricer(route.name, route.target.model, route.provider.endpoint.preset, route.base_model)

    def _find(self, name: str, model: str, preset: str, base_model: str = "") -> Pricer | None:
        for pattern, price in reversed(self._overrides.items()):
            if fnmatchcase(name, pattern) or fnmatchcase(model, pattern):
                return _OperatorsPricer(price)
        if base_model:
            return self._find(name.removesuffix(model) + base_model, base_model, preset)
        listed, provider = find_listed(model, preset)
        if not listed:
            return None
        prices = listed.get_prices(datetime.now(UTC))
        # An entry with no token price is free only if it says so. Others are sold by the page or the hour.
        by_token = any(getattr(prices, name) is not None for name in _FIELDS)
        return _BundledPricer(listed, provider) if by_token or listed.id.endswith(":free") else None


def find_listed(model: str, preset: str) -> tuple[Any, Any]:
    """A model's entry in genai-prices and its provider's. Either may be None."""
    provider = _provider_of(model.lower(), _PROVIDER_IDS.get(preset, preset))
    return provider and provider.find_model(model.lower(), all_providers=bundled().providers), provider


def _provider_of(model: str, provider_id: str) -> Any:
    """Avoids genai-prices' own lookup, which caches without bound the names that clients choose."""
    for provider in bundled().providers:
        by_name = not provider_id and provider.model_match and provider.model_match.is_match(model)
        if by_name or provider.id == provider_id:
            return provider
    return None


def bundled() -> Any:
    """The prices that come with genai-prices. The first call is slow, and none uses the network."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


class _Rates(NamedTuple):
    """Dollars for a million tokens, in the order of `_FIELDS`."""

    input: float | None
    output: float | None
    cache_read: float | None
    cache_write: float | None
    cache_write_1h: float | None
    reasoning: float | None = None
    thousand_calls: float | None = None
    cache_write_12h: float | None = None

    def cost(self, usage: Usage) -> float:
        """A kind of token with no price of its own costs what the kind that includes it does."""
        plain, output = self.input or 0.0, self.output or 0.0
        write = _own_or(self.cache_write, plain)
        total = (
            (usage.input - usage.cache_read - usage.cache_write) * plain
            + usage.cache_read * _own_or(self.cache_read, plain)
            + (usage.cache_write - usage.cache_write_1h - usage.cache_write_12h) * write
            + usage.cache_write_1h * _own_or(self.cache_write_1h, write)
            + usage.cache_write_12h * _own_or(self.cache_write_12h, write)
            + (usage.output - usage.reasoning) * output
            + usage.reasoning * _own_or(self.reasoning, output)
        )
        return total / 1_000_000 + (self.thousand_calls or 0.0) / 1000


def _own_or(rate: float | None, inherited: float) -> float:
    return inherited if rate is None else rate


class _OperatorsPricer:
    def __init__(self, price: PriceConfig) -> None:
        self._standard = _configured(price)
        self._by_tier = {tier.lower(): _configured(own) for tier, own in price.service_tiers.items()}

    def __call__(self, usage: Usage) -> float:
        return self._by_tier.get(usage.service_tier, self._standard).cost(usage)

    def has_tier(self, tier: str) -> bool:
        return tier in self._by_tier


def _configured(price: TokenPrices) -> _Rates:
    return _Rates(**price.model_dump(include=set(TokenPrices.model_fields)))


class _BundledPricer:
    """Prices usage at genai-prices' rates. Its own arithmetic would take a quarter of a millisecond."""

    def __init__(self, model: Any, provider: Any) -> None:
        self._model = model
        # A cloud that resells a model has the vendor's list price, but not the vendor's service tiers.
        own = any(model is each for each in provider.models)
        self._variants = (own and model.price_variants) or ()
        self._sold_as_openai = provider.id in ("openai", "azure")
        self._rates_at = lru_cache(8)(self._find_rates)

    def __call__(self, usage: Usage) -> float:
        tier, minute = usage.service_tier, int(time.time() // 60)
        for start, rates in self._rates_at("" if tier in STANDARD_TIERS else tier, minute):  # noqa: B007
            if usage.input > start:
                break
        if usage.cache_write_12h and self._sold_as_openai and rates.cache_write and rates.input:
            rates = rates._replace(cache_write_12h=rates.input * _OPENAI_12H_WRITE)
        return rates.cost(usage)

    def _find_rates(self, tier: str, minute: int) -> list[tuple[int, _Rates]]:
        """Some prices change by date or time of day, always as a minute begins."""
        now = datetime.fromtimestamp(minute * 60, UTC)
        has_own = tier and self._variants_for(tier, now)
        return _rates_by_size(self._model.get_prices(now, _context(tier) if has_own else None))

    def has_tier(self, tier: str) -> bool:
        return bool(self._variants_for(tier, datetime.now(UTC)))

    def _variants_for(self, tier: str, now: datetime) -> list[Any]:
        context = _context(tier).items()
        named = [variant for variant in self._variants if variant.when.items() <= context]
        return [variant for variant in named if variant.constraint is None or variant.constraint.active(now)]


def _context(tier: str) -> dict[str, str]:
    """genai-prices files Claude's fast mode under `speed`."""
    return {"service_tier": tier, "speed": tier}


def _rates_by_size(price: Any) -> list[tuple[int, _Rates]]:
    """All the rates, for each prompt size above which any of them changes, largest first."""
    fields = [_by_size(getattr(price, name)) for name in _FIELDS]

    def above(size: int) -> _Rates:
        return _Rates(*[next((rate for start, rate in each if size >= start), None) for each in fields])

    sizes = {-1, *(start for each in fields for start, _ in each)}
    return [(size, above(size)) for size in sorted(sizes, reverse=True)]


def _by_size(price: Any) -> list[tuple[int, float]]:
    """Each rate with the prompt size above which it applies, largest first."""
    if price is None:
        return []
    tiers = [(tier.start, float(tier.price)) for tier in reversed(getattr(price, "tiers", ()))]
    return [*tiers, (-1, float(getattr(price, "base", price)))]
