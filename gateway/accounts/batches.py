"""The money in providers' own batches: their price, what is held of budgets, and charges that must wait."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from gateway.accounts.budgets import Budget
from gateway.accounts.ledger import Ledger
from gateway.accounts.payer import Payer
from gateway.accounts.prices import Pricer, Prices
from gateway.accounts.reservations import Reservation, Reservations
from gateway.providers.catalog import Route
from translators.errors import Failure
from translators.events import Usage

TIER = "batch"


class BatchPrices(Prices):
    def __init__(self, usual: Prices) -> None:
        self._usual = usual

    def of(self, route: Route) -> Pricer | None:
        usual = self._usual.of(route)
        return _BatchPricer(usual) if usual else None


@dataclass(frozen=True, slots=True)
class _BatchPricer:
    """The price of the tier `batch` if there is one, and otherwise half of the standard price."""

    usual: Pricer

    def __call__(self, usage: Usage) -> float | None:
        usage.service_tier = TIER  # Not every provider reports it.
        cost = self.usual(usage)
        return cost if cost is None or self.usual.has_tier(TIER) else cost / 2

    def has_tier(self, tier: str) -> bool:
        return True


class Hold:
    """One reservation for all the lines that a batch has at providers."""

    def __init__(self, reservations: Reservations) -> None:
        self._reservations = reservations
        self._held: Reservation | None = None

    async def admit(self, budgets: list[Budget]) -> None:
        """Refuse one more line if spending and reservations, this one included, fill a budget."""
        probe = Reservation(budgets, 0.0)
        try:
            if budgets:
                await self._reservations.reserve(probe)
        finally:
            await self._reservations.settle(probe)

    async def set(self, budgets: list[Budget], dollars: float) -> None:
        """This is refused only by a budget that lets nothing else in either. Call it again later."""
        before, self._held = self._held, Reservation(budgets, dollars) if budgets and dollars else None
        with suppress(Failure):
            if self._held:
                await self._reservations.reserve(self._held, before)
        if before:
            await self._reservations.settle(before)


class PendingCharges(Ledger):
    """Keeps a line's charges until its result is stored, so that one collected again is billed once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._entries: list[Callable[[], None]] = []

    def charge(self, payer: Payer, dollars: float) -> None:
        self._entries.append(partial(self._ledger.charge, payer, dollars))

    def add_usage(
        self, payer: Payer, model: str, tags: Sequence[str], calls: list[tuple[str, Usage]], failed: bool
    ) -> None:
        self._entries.append(partial(self._ledger.add_usage, payer, model, tags, calls, failed))

    def commit(self) -> None:
        for enter in self._entries:
            enter()
