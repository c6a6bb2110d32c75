"""Hold one request to the limits and budgets of its key, team and end user, and account for what it uses."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from gateway.accounts.access import Access
from gateway.accounts.budgets import budgets_of, caps_end_users, has_budget
from gateway.accounts.ledger import Ledger
from gateway.accounts.payer import Payer
from gateway.accounts.prices import STANDARD_TIERS, Prices
from gateway.accounts.rates import RateLimiter, rate_limits_of
from gateway.accounts.reservations import Reservation, Reservations
from gateway.providers.catalog import Route
from gateway.telemetry.metrics import OTHER
from translators.errors import Failure
from translators.events import Usage
from translators.items import Request
from translators.surfaces.request import ClientRequest
from translators.transcript.rounds import request_size

RESERVED_OUTPUT = 4096  # A step reserves at most this many tokens of output.
_MAX_TOKENS = 2**32  # No call uses this many, and sums of smaller counts fit the store's columns.
_COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "cache_write_12h", "reasoning")
_counts_of = attrgetter(*_COUNTS)
# This gives the tokens to reserve for a step at a target. It is called only if there is a budget.
Estimate = Callable[[Route], Usage]


def estimated_input(request: Request) -> int:
    return request_size(request) // 4 + 1


def estimate_step(request: Request, route: Route) -> Usage:
    asked, defaults = request.max_tokens, request.defaults.get(route.name)
    if asked is None and defaults:
        asked = defaults.max_tokens
    limits = (asked or route.default_limit, route.target.profile.max_output, RESERVED_OUTPUT)
    return Usage(estimated_input(request), min(filter(None, limits)))


class Meter:
    def __init__(
        self,
        access: Access,
        request: ClientRequest,
        request_id: str,
        prices: Prices,
        rates: RateLimiter,
        ledger: Ledger,
        reservations: Reservations,
    ) -> None:
        self.dollars = 0.0  # This is the cost of the steps that have a price.
        self._access = access
        self._request = request
        self._id = request_id
        self._prices = prices
        self._rates = rates
        self._ledger = ledger
        self._reservations = reservations
        self._warnings = request.warnings
        self._payer = Payer(access.name or "", access.team_name or "", request.user or "")
        self._rate_limits = rate_limits_of(access)
        self._has_budget = has_budget(access)
        self._overflow_routes: list[Route] = []
        self._admitted = False
        self._first_step: float | None = None  # These are the dollars that `enter` is to reserve.
        self._unsettled: list[Reservation] = []  # The last is the current step's.
        self._calls: list[tuple[str, Usage]] = []  # Each model call's target and usage.

    def affordable(self, routes: list[Route]) -> list[Route]:
        """The routes that the request may use. It is refused if there is none."""
        if priced := self._priced_routes(routes):
            return priced
        section = self._prices.section
        message = f"This key has a budget, and {routes[0].name} has no price. Add one under `{section}`."
        raise Failure(403, "price_unknown", message, "model")

    def allow_overflow(self, routes: list[Route]) -> list[Route]:
        """Have every step reserve for the context fallbacks too, and return those that it may use.

        One with no price must not refuse a request that may never need it.
        """
        self._overflow_routes = self._priced_routes(routes)
        return self._overflow_routes

    def _priced_routes(self, routes: list[Route]) -> list[Route]:
        """A key with a budget gets only the priced routes, since unknown costs can't count against it."""
        if not self._has_budget:
            return routes
        priced = []
        for route in routes:
            if self._prices.of(route):
                priced.append(route)
            else:
                self._warnings.note(
                    f"model: this key has a budget, and {route.name} has no price; it was skipped"
                )
        return priced

    def expect(self, routes: Sequence[Route], estimate: Estimate) -> None:
        """Have `enter` reserve for the first step, so that a request with no room is never begun."""
        if not self._has_budget:
            return
        self._first_step = self._dearest(routes, estimate)
        grants = self._access.grants
        if grants and caps_end_users(self._access) and not (self._payer.user or grants.single_user):
            self._warnings.note("user: the request names no end user, so no end user's budget applies")

    async def enter(self) -> dict[str, str]:
        """Admit the request and return headers for its reply. `leave` or `release` must follow either way."""
        if self._first_step is None:
            await self.check()
        else:
            await self._reserve(self._first_step)
        headers = await self._rates.admit(self._rate_limits, self._id) if self._rate_limits else {}
        self._admitted = True
        return headers

    async def check(self) -> None:
        """Refuse to go on if a budget is spent."""
        if self._has_budget:
            await self._reservations.check(budgets_of(self._access, self._payer.user))

    async def begin_step(self, routes: Sequence[Route], estimate: Estimate) -> None:
        """Reserve for a step or refuse it. The first keeps what `enter` reserved, unless it has grown."""
        if self._has_budget:
            dollars = self._dearest(routes, estimate)
            if not self._unsettled or dollars > self._unsettled[-1].dollars:
                await self._reserve(dollars)

    async def end_step(self) -> None:
        """Settle what is reserved. If this is cancelled, `release` finishes it."""
        while self._unsettled:
            await self._reservations.settle(self._unsettled[-1])
            self._unsettled.pop()

    async def _reserve(self, dollars: float) -> None:
        if budgets := budgets_of(self._access, self._payer.user):
            smaller = self._unsettled[-1] if self._unsettled else None
            self._unsettled.append(Reservation(budgets, dollars))
            await self._reservations.reserve(self._unsettled[-1], smaller)

    def _dearest(self, routes: Sequence[Route], estimate: Estimate) -> float:
        """Any of the routes, or a context fallback, may end up serving the step."""
        possible = (*routes, *self._overflow_routes)
        costs = [pricer(estimate(route)) for route in possible if (pricer := self._prices.of(route))]
        return max(filter(None, costs), default=0.0)

    def priced(self, route: Route, usage: Usage) -> Usage:
        """Fill in one model call's cost, which counts against the budgets from now."""
        self._drop_impossible_counts(route, usage)
        pricer, tier = self._prices.of(route), usage.service_tier
        if pricer and tier not in STANDARD_TIERS and not pricer.has_tier(tier):
            self._warnings.note(
                f"service_tier: {route.name} has no price for '{tier}'; its standard one was used"
            )
        if cost := pricer(usage) if pricer else None:
            self.dollars += cost
            self._ledger.charge(self._payer, cost)
            if self._unsettled:
                self._unsettled[-1].cost += cost
        usage.cost = cost
        self._calls.append((route.name, usage))
        return usage

    def _drop_impossible_counts(self, route: Route, usage: Usage) -> None:
        """One such count would use up a whole team's budget, and overflow every sum that it joined."""
        if min(counts := _counts_of(usage)) >= 0 and max(counts) < _MAX_TOKENS:
            return
        for kind in _COUNTS:
            if not 0 <= getattr(usage, kind) < _MAX_TOKENS:
                setattr(usage, kind, 0)
                usage.cache_read = usage.cache_write = usage.cache_write_1h = usage.cache_write_12h = 0
                usage.reasoning, usage.estimated = 0, True
                self._warnings.note(f"usage: {route.name} gave an impossible count of {kind}; 0 was used")

    async def leave(self, model: str, usage: Usage, failed: bool) -> None:
        """`model` is the name for the ledger. If the client's is not fit for it, nor are the targets'."""
        calls = [("", each) for _, each in self._calls] if model == OTHER else self._calls
        try:
            await self.release(usage.input + usage.output)
        finally:  # Redis must have the cost before the store does.
            self._ledger.add_usage(self._payer, model, self._request.tags, calls, failed)

    async def release(self, tokens: int = 0) -> None:
        """Free what the request has reserved, and its slots under `concurrent_turns`."""
        try:
            await self.end_step()
        finally:
            if self._rate_limits and self._admitted:
                await self._rates.leave(self._rate_limits, self._id, tokens)
