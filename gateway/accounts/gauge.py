"""Show in a metric how much of each key's and team's budget is spent."""

import time
from dataclasses import dataclass

from gateway.accounts.budgets import Budget
from gateway.telemetry.metrics import OTHER, Metrics

_MAX_SERIES = 1000
# A budget that no request has met for this many seconds may have been raised or removed since.
_IDLE = 3600


@dataclass(slots=True)
class _Shown:
    ratio: float
    until: float


class BudgetGauge:
    def __init__(self, metrics: Metrics) -> None:
        # A key's name can be a person's, so it must stay off a page of metrics that anyone can read.
        self.may_name_keys = False
        self._gauge = metrics.budget_used
        self._shown: dict[tuple[str, str, str], _Shown] = {}

    def show(self, budget: Budget, spent: float) -> None:
        """End users have no series. Budgets that go unnamed share one, which shows the fullest."""
        if budget.account.user:
            return
        labels = (budget.account.kind, budget.account.name, budget.period)
        ratio = spent / budget.limit if budget.limit else 1.0
        is_private = budget.account.kind == "key" and not self.may_name_keys
        if is_private or (labels not in self._shown and len(self._shown) >= _MAX_SERIES):
            labels = (budget.account.kind, OTHER, budget.period)
            if labels in self._shown and ratio < self._shown[labels].ratio:
                return
        self._shown[labels] = _Shown(ratio, min(budget.end, time.time() + _IDLE))
        self._gauge(*labels).set(ratio)

    async def clear_stale(self) -> None:
        """Zero the budgets that have reset or gone unused, so that their alerts end."""
        for labels, shown in self._shown.items():
            if shown.ratio and shown.until <= time.time():
                shown.ratio = 0.0
                self._gauge(*labels).set(0)
