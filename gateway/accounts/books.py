"""Usage and turn records on their way to the store, and what each key has spent."""

import asyncio
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from gateway.store import ledger
from gateway.store.database import Database, StoreFailure
from gateway.store.tables import Owner
from translators.events import Usage
from translators.items import Json

_MAX_RECORDS = 20_000  # that wait while the store is away; the oldest go first, and usage never does
_BATCH = 1000
_FRESH = 1.0
_RETRY_AFTER = 5.0


@dataclass(slots=True)
class _Spent:
    stored: float = 0.0
    read_at: float = -_FRESH


class Books:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: dict[tuple[str, int, str, str], list[float]] = {}
        self._records: deque[Json] = deque(maxlen=_MAX_RECORDS)
        self._batch: tuple[list[Json], list[Json]] | None = None  # being written, or to be tried again
        self._unstored: dict[str, float] = defaultdict(float)  # dollars, running turns' included
        self._spent: dict[tuple[str, int], _Spent] = defaultdict(_Spent)
        self._lock = asyncio.Lock()  # so that no dollar is seen both in the store and here
        self._retry_at = 0.0

    def charge(self, key: str, dollars: float) -> None:
        """Count spending against a budget at once. `enter` brings it to the ledger later."""
        self._unstored[key] += dollars

    def enter(self, owner: Owner, model: str, usage: Usage, dollars: float, failed: bool) -> None:
        now = int(time.time())
        tokens = (usage.input, usage.output, usage.cache_read, usage.cache_write, usage.reasoning)
        counts = (1, *tokens, int(usage.estimated or failed), int(usage.cost is None), dollars)
        group = (owner.key, now - now % 3600, owner.user, model)
        before = self._totals.get(group)
        self._totals[group] = [*map(sum, zip(before, counts, strict=True))] if before else [*counts]

    def record(self, row: Json) -> None:
        self._records.append(row)

    async def flush(self, last: bool = False) -> None:
        while (self._batch or self._totals or self._records) and (last or time.monotonic() >= self._retry_at):
            async with self._lock:
                self._batch = self._batch or self._take()
                try:
                    await self._database.write(ledger.add, *self._batch)
                except StoreFailure:
                    self._retry_at = time.monotonic() + _RETRY_AFTER
                    return
                for total in self._batch[0]:
                    self._unstored[total["owner"]] -= total["cost"]
                    for (key, since), spent in self._spent.items():
                        spent.stored += (
                            total["cost"] if key == total["owner"] and total["hour"] >= since else 0
                        )
                self._batch = None
            if not last and len(self._records) < _BATCH:
                return

    def _take(self) -> tuple[list[Json], list[Json]]:
        names = (*ledger.GROUP, *ledger.SUMS)
        totals = [dict(zip(names, (*group, *counts), strict=True)) for group, counts in self._totals.items()]
        self._totals = {}
        return totals, [self._records.popleft() for _ in range(min(_BATCH, len(self._records)))]

    async def spent(self, key: str, since: int) -> float:
        """By all processes, as of about a second ago, and by this one as of now."""
        spent, now = self._spent[key, since], time.monotonic()
        known = spent.read_at >= 0
        if now - spent.read_at >= _FRESH and now >= self._retry_at and not (known and self._lock.locked()):
            async with self._lock:
                try:
                    if spent.read_at < now and time.monotonic() >= self._retry_at:
                        spent.stored = await self._database.read(ledger.spent, key, since)
                        spent.read_at = time.monotonic()
                except StoreFailure:
                    self._retry_at = time.monotonic() + _RETRY_AFTER
        return spent.stored + self._unstored[key]
