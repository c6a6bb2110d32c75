"""What sound, pictures and moderations cost. They are sold by several units, and not only by the token."""

from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from gateway.accounts.prices import Pricer, Prices, find_listed
from gateway.config.schema import MediaPriceConfig, PriceConfig
from translators.events import Usage
from translators.relayed.usage import MediaUsage

# Each of our units has a name in genai-prices, and a divisor that converts its price.
_LISTED_UNITS = {
    "input": ("input_mtok", 1),
    "output": ("output_mtok", 1),
    "input_audio": ("input_audio_mtok", 1),
    "input_image": ("input_image_mtok", 1),
    "output_image": ("output_image_mtok", 1),
    "minute": ("audio_hours", 60),
    "characters": ("input_mchars", 1),
    "request": ("requests_kcount", 1000),
}
# Any other entry that has no price in those units is unknown, and not free.
_FREE = (":free", "moderation")


class MediaPrices(Prices):
    section = "media_prices"

    def __init__(self, overrides: dict[str, PriceConfig], media: dict[str, MediaPriceConfig]) -> None:
        super().__init__(overrides)
        by_token = {
            name: MediaPriceConfig(input=own.input, output=own.output) for name, own in overrides.items()
        }
        self._media = [*by_token.items(), *media.items()]

    def _find(self, name: str, model: str, preset: str, base_model: str = "") -> Pricer | None:
        for pattern, price in reversed(self._media):
            if fnmatchcase(name, pattern) or fnmatchcase(model, pattern):
                return _MediaPricer(price)
        if base_model:
            return self._find(name.removesuffix(model) + base_model, base_model, preset)
        listed, _ = find_listed(model, preset)
        return _from_list(listed) if listed else None


def _from_list(listed: Any) -> Pricer | None:
    prices = listed.get_prices(datetime.now(UTC))
    rates = {
        unit: float(getattr(price, "base", price)) / divisor
        for unit, (name, divisor) in _LISTED_UNITS.items()
        if (price := getattr(prices, name, None)) is not None
    }
    return _MediaPricer(MediaPriceConfig(**rates)) if rates or listed.id.endswith(_FREE) else None


class _MediaPricer:
    def __init__(self, price: MediaPriceConfig) -> None:
        self._price = price

    def __call__(self, usage: Usage) -> float | None:
        """The cost is unknown if any quantity that has a price is."""
        assert isinstance(usage, MediaUsage)
        price = self._price
        audio = min(usage.input_audio, usage.input)
        seen, drawn = min(usage.input_image, usage.input - audio), min(usage.output_image, usage.output)
        tokens = (
            (usage.input - audio - seen, price.input),
            (audio, price.input if price.input_audio is None else price.input_audio),
            (seen, price.input if price.input_image is None else price.input_image),
            (usage.output - drawn, price.output),
            (drawn, price.output if price.output_image is None else price.output_image),
        )
        charges: list[tuple[float | None, float]] = [
            *((count if usage.has_tokens else None, rate / 1_000_000) for count, rate in tokens),
            (usage.seconds, price.minute / 60),
            (usage.characters, price.characters / 1_000_000),
            (usage.images, price.image),
            (1, price.request),
        ]
        if any(rate and quantity is None for quantity, rate in charges):
            return None
        return sum((quantity or 0) * rate for quantity, rate in charges)

    def has_tier(self, tier: str) -> bool:
        return False
