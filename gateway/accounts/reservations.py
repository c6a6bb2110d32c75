"""Admit a step while spending plus the other steps' reservations is under each of its budgets.

A step must pass on what this process knows, and then on what Redis knows, if Redis answers.

The store shows a cost to other processes only after its turn has ended, so Redis keeps a total of its own.
One script frees a reservation and adds the step's cost to that total, which leaves no moment when neither
counts. A cost reaches Redis before the store, so the store's total is never ahead unless Redis has missed
something. Each reservation raises Redis's total to the store's, which both starts it and mends it.
"""

from dataclasses import dataclass, field
from hashlib import sha256

from gateway.accounts.budgets import Budget
from gateway.accounts.gauge import BudgetGauge
from gateway.accounts.ledger import Ledger
from gateway.accounts.rates import SLOT_LEASE
from gateway.accounts.shared import SharedCounts, prefix
from gateway.store.rows import Account, new_token

_IDLE_TOTAL = 3600  # Redis forgets a total that has gone unused for this many seconds.

# Each script's KEYS are two for each budget: its reservations, scored by when they lapse, and its total.
# A reservation is named "ID DOLLARS". Each script's first arguments are `SLOT_LEASE` and `_IDLE_TOTAL`.
# This one takes the new reservation, the one that it replaces, and each budget's ceiling and stored total.
# It returns the number of a budget that is spent, the negative of one that is reserved, or 0.
_RESERVE = """
local now, full = redis.call('TIME')[1], 0
for i = 1, #KEYS, 2 do
  local ceiling, used = tonumber(ARGV[4 + i]), tonumber(redis.call('GET', KEYS[i + 1]) or -1)
  if used < tonumber(ARGV[5 + i]) then
    used = tonumber(ARGV[5 + i])
    redis.call('SET', KEYS[i + 1], ARGV[5 + i], 'EX', ARGV[2])
  end
  if used >= ceiling then return (i + 1) / 2 end
  redis.call('ZREMRANGEBYSCORE', KEYS[i], 0, now)
  redis.call('ZREM', KEYS[i], ARGV[4])
  for _, other in ipairs(redis.call('ZRANGE', KEYS[i], 0, -1)) do
    used = used + tonumber(string.match(other, ' (.+)'))
  end
  if used >= ceiling then full = -(i + 1) / 2 end
end
if full ~= 0 then return full end
for i = 1, #KEYS, 2 do
  redis.call('ZADD', KEYS[i], now + ARGV[1], ARGV[3])
  redis.call('EXPIRE', KEYS[i], ARGV[1])
  redis.call('EXPIRE', KEYS[i + 1], ARGV[2])
end
return 0
"""
# The cost is added only while the reservation is there, so this can be repeated.
_SETTLE = """
for i = 1, #KEYS, 2 do
  if redis.call('ZREM', KEYS[i], ARGV[3]) == 1 then
    redis.call('INCRBYFLOAT', KEYS[i + 1], ARGV[4])
    redis.call('EXPIRE', KEYS[i + 1], ARGV[2])
  end
end
"""
_RENEW = """
for i = 1, #KEYS, 2 do
  for j = 3, #ARGV do redis.call('ZADD', KEYS[i], 'XX', redis.call('TIME')[1] + ARGV[1], ARGV[j]) end
  redis.call('EXPIRE', KEYS[i], ARGV[1])
  redis.call('EXPIRE', KEYS[i + 1], ARGV[2])
end
"""


@dataclass(slots=True)
class Reservation:
    budgets: list[Budget]
    dollars: float
    token: str = field(default_factory=new_token)
    cost: float = 0.0  # This is what the step has been charged so far.

    @property
    def name(self) -> str:
        return f"{self.token} {self.dollars!r}"


class Reservations:
    def __init__(self, ledger: Ledger, shared: SharedCounts, gauge: BudgetGauge) -> None:
        self._ledger = ledger
        self._shared = shared
        self._gauge = gauge
        self._held: dict[Account, dict[str, float]] = {}  # This process's dollars, by reservation.
        self._running: dict[str, Reservation] = {}

    async def check(self, budgets: list[Budget]) -> None:
        """Refuse if a budget is spent. Nothing is reserved, and no reservation counts."""
        await self._ledger.refresh([(budget.account, budget.start) for budget in budgets])
        self._show(budgets)
        for budget in budgets:
            if self._spent(budget) >= budget.ceiling:
                raise budget.spent_failure()

    async def reserve(self, new: Reservation, instead_of: Reservation | None = None) -> None:
        """Admit a step or refuse it. Either way, `settle` must follow for both reservations."""
        await self.check(new.budgets)
        if instead_of:
            self._free(instead_of)
        for budget in new.budgets:
            if self._spent(budget) + sum(self._held.get(budget.account, {}).values()) >= budget.ceiling:
                raise budget.reserved_failure()
        self._running[new.token] = new
        for budget in new.budgets:
            self._held.setdefault(budget.account, {})[new.token] = new.dollars
        if self._shared.available:
            await self._reserve_shared(new, instead_of.name if instead_of else "")

    async def _reserve_shared(self, new: Reservation, instead_of: str) -> None:
        totals: list[float] = []
        for budget in new.budgets:
            totals += (budget.ceiling, self._ledger.stored(budget.account, budget.start))
        if full := await self._run(_RESERVE, new.budgets, new.name, instead_of, *totals):
            self._free(new)
            budget = new.budgets[abs(full) - 1]
            raise budget.spent_failure() if full > 0 else budget.reserved_failure()

    async def settle(self, reservation: Reservation) -> None:
        """Put a step's cost in the place of its reservation. Doing so again changes nothing."""
        self._free(reservation)
        self._show(reservation.budgets)
        if self._shared.available:
            await self._run(_SETTLE, reservation.budgets, reservation.name, reservation.cost)

    async def renew(self) -> None:
        by_budgets: dict[tuple[Budget, ...], list[str]] = {}
        for reservation in self._running.values():
            by_budgets.setdefault(tuple(reservation.budgets), []).append(reservation.name)
        for budgets, names in by_budgets.items():
            await self._run(_RENEW, list(budgets), *names)

    def _free(self, reservation: Reservation) -> None:
        if self._running.pop(reservation.token, None):
            for account in {budget.account for budget in reservation.budgets}:
                del self._held[account][reservation.token]
                if not self._held[account]:
                    del self._held[account]

    def _spent(self, budget: Budget) -> float:
        return self._ledger.spent(budget.account, budget.start)

    def _show(self, budgets: list[Budget]) -> None:
        """A `single_user` key can have two budgets in one series, so the tighter is shown last."""
        for budget in sorted(budgets, key=lambda budget: -budget.limit):
            self._gauge.show(budget, self._spent(budget))

    async def _run(self, script: str, budgets: list[Budget], *args: object) -> int | None:
        names = [name for budget in budgets for name in _names(budget)]
        answer: int | None = await self._shared.run(script, names, SLOT_LEASE, _IDLE_TOTAL, *args)
        return answer


def _names(budget: Budget) -> tuple[str, str]:
    """An end user's name is hashed, since erasure does not reach Redis."""
    user = budget.account.user and f":user:{sha256(budget.account.user.encode()).hexdigest()[:32]}"
    stem = f"{prefix(budget.account)}{user}:{budget.period}:{budget.start}"
    return f"{stem}:reserved", f"{stem}:spent"
