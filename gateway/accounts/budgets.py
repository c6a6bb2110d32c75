"""The budgets that apply to a request, what is left of them, and how a refusal is worded."""

import math
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gateway.accounts.access import Access
from gateway.accounts.ledger import Ledger
from gateway.accounts.payer import accounts_of
from gateway.accounts.rates import Occupied
from gateway.store.rows import Account
from translators.errors import Failure
from translators.items import Json

# Some clients obey any Retry-After, and would hang for days where they should show the message.
_MAX_RETRY_AFTER = 60


class Budget(NamedTuple):
    """An account's limit in dollars for the current UTC day or month."""

    account: Account
    period: str
    limit: float
    start: int
    end: int

    @property
    def ceiling(self) -> float:
        """Spending of this much uses the budget up. It allows for the rounding in a sum of costs."""
        return self.limit - 1e-12

    @property
    def resets_at(self) -> str:
        return f"{datetime.fromtimestamp(self.end, UTC):%Y-%m-%dT%H:%M:%SZ}"

    def spent_failure(self) -> Failure:
        wait = min(_MAX_RETRY_AFTER, max(1, math.ceil(self.end - time.time())))
        problem = f"has spent its ${self.limit:g} for the {self.period}."
        return self._failure(problem, {"retry-after": str(wait), "x-should-retry": "false"})

    def reserved_failure(self) -> Failure:
        """Steps mostly cost less than they reserve, so this refusal, unlike the other, invites a retry."""
        problem = (
            f"has nearly spent its ${self.limit:g} for the {self.period}, and requests that are running have "
            "reserved the rest. Try again in a few seconds."
        )
        return self._failure(problem, {"retry-after": "2"}, Occupied)

    def _failure(self, problem: str, headers: dict[str, str], kind: type[Failure] = Failure) -> Failure:
        message = f"{self.account.subject} {problem} The budget resets at {self.resets_at}."
        failure = kind(429, "insufficient_quota", message)
        failure.headers = headers | {
            "x-ratelimit-limit-budget": f"{self.limit:g}",
            "x-ratelimit-remaining-budget": "0",
        }
        return failure


def caps_end_users(access: Access) -> bool:
    grants = access.grants
    return bool(grants and (grants.user_daily_budget is not None or grants.user_monthly_budget is not None))


def has_budget(access: Access) -> bool:
    for grants in access.all_grants:
        if grants.daily_budget is not None or grants.monthly_budget is not None:
            return True
    return caps_end_users(access)


def budgets_of(access: Access, user: str | None) -> list[Budget]:
    """The key's, its team's and the end user's. A `single_user` key is its own end user."""
    limits = [
        (account, grants.daily_budget, grants.monthly_budget) for account, grants in accounts_of(access)
    ]
    if (key := access.grants) and (user or key.single_user):
        account = Account("key", access.name or "", "" if key.single_user else user or "")
        limits.append((account, key.user_daily_budget, key.user_monthly_budget))
    return [
        Budget(account, period, limit, *_bounds(period))
        for account, daily, monthly in limits
        for period, limit in (("month", monthly), ("day", daily))  # A refusal names the later reset.
        if limit is not None
    ]


async def balances(ledger: Ledger, access: Access, user: str | None = None) -> list[Json]:
    """Each budget that applies, in dollars. Reservations are not spending, so they are left out."""
    budgets = budgets_of(access, user)
    await ledger.refresh([(budget.account, budget.start) for budget in budgets])
    return [_balance(budget, round(ledger.spent(budget.account, budget.start), 9)) for budget in budgets]


def _balance(budget: Budget, spent: float) -> Json:
    return {
        "scope": budget.account.scope,
        "period": budget.period,
        "limit": budget.limit,
        "spent": spent,
        "remaining": round(max(0.0, budget.limit - spent), 9),
        "resets_at": budget.resets_at,
    }


def _bounds(period: str) -> tuple[int, int]:
    """The start and end of the current UTC day or month."""
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    end = start + timedelta(days=1)
    if period == "month":
        start = start.replace(day=1)
        end = (start + timedelta(days=32)).replace(day=1)
    return int(start.timestamp()), int(end.timestamp())
