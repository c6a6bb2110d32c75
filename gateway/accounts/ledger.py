"""Buffer usage and turn records for the store, and track what each key has spent."""

import asyncio
import logging
import math
import secrets
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from operator import add

from gateway import store
from gateway.store.database import Database, StoreFailure
from gateway.store.rows import Owner
from translators.events import Usage
from translators.items import Json

log = logging.getLogger("turngate")
# While the store is unavailable, the oldest records beyond this are dropped. Usage is never dropped.
_MAX_RECORDS = 20_000
_BATCH = 1000
_REFRESH_AGE = 1.0  # A key's spending is read again when it is this many seconds old.
_STALE_AGE = 1.5  # A request waits for that read if the spending is this many seconds old.
_READ_TIMEOUT = 1.0  # A request waits at most this many seconds for the read.
_LONGEST_PERIOD = 32 * 86400
_RETRY_AFTER = 5.0


@dataclass(slots=True)
class _Spent:
    stored: float = 0.0
    read_at: float = -math.inf
    reading: asyncio.Task[None] | None = None
    wait_until: float = 0.0


@dataclass(frozen=True, slots=True)
class _Batch:
    taken_at: float
    totals: list[Json]
    records: list[Json]


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: dict[tuple[str | int, ...], list[float]] = {}
        self._records: deque[Json] = deque(maxlen=_MAX_RECORDS)
        self._writer = secrets.token_hex(8)
        self._batch: _Batch | None = None  # The batch that is being written, or must be retried.
        # The dollars that each key has spent and the store lacks, including those of running turns.
        self._unstored: dict[str, float] = defaultdict(float)
        self._spent: dict[str, dict[int, _Spent]] = defaultdict(dict)  # By key, then by period start.
        # Reads and writes take turns, so that no dollar counts as both stored and unstored.
        self._lock = asyncio.Lock()
        self._retry_at = 0.0

    def charge(self, key: str, dollars: float) -> None:
        """Count spending against a budget at once. `add_usage` queues it for the store later."""
        self._unstored[key] += dollars

    def add_usage(self, owner: Owner, model: str, usage: Usage, dollars: float, failed: bool) -> None:
        now = int(time.time())
        tokens = (usage.input, usage.output, usage.cache_read, usage.cache_write, usage.reasoning)
        counts = (1, *tokens, int(usage.estimated or failed), int(usage.cost is None), dollars)
        group = (owner.key, now - now % 3600, owner.user, model, "", "", "")
        before = self._totals.get(group)
        self._totals[group] = [*map(add, before, counts)] if before else [*counts]

    def add_record(self, row: Json) -> None:
        self._records.append(row)

    async def flush(self) -> None:
        """Write what is buffered, and keep writing while there is a full batch."""
        while self._pending and time.monotonic() >= self._retry_at and await self._write():
            if len(self._records) < _BATCH:
                return

    async def close(self) -> None:
        while self._pending:
            if not await self._write():
                lost = sum(self._unstored.values())
                log.error("the store is unavailable, so the latest usage is lost ($%.6f)", lost)
                return

    @property
    def _pending(self) -> bool:
        return bool(self._batch or self._totals or self._records)

    async def _write(self) -> bool:
        async with self._lock:
            batch = self._batch = self._batch or self._take()
            try:
                await self._database.write(
                    store.ledger.add_once, self._writer, batch.taken_at, batch.totals, batch.records
                )
            except StoreFailure:
                self._retry_at = time.monotonic() + _RETRY_AFTER
                return False
            for total in batch.totals:
                self._unstored[total["owner"]] -= total["cost"]
                for since, spent in self._spent[total["owner"]].items():
                    spent.stored += total["cost"] if total["hour"] >= since else 0
            self._batch = None
            return True

    def _take(self) -> _Batch:
        names = (*store.ledger.GROUP, *store.ledger.SUMS)
        totals = [dict(zip(names, (*group, *counts), strict=True)) for group, counts in self._totals.items()]
        self._totals = {}
        records = [self._records.popleft() for _ in range(min(_BATCH, len(self._records)))]
        return _Batch(time.time(), totals, records)

    async def spent(self, key: str, since: int) -> float:
        """The key's spending: other processes' as of a second or two ago, and this one's as of now."""
        periods, now = self._spent[key], time.monotonic()
        if since not in periods:
            periods = {start: each for start, each in periods.items() if start > since - _LONGEST_PERIOD}
            periods = self._spent[key] = periods | {since: _Spent()}
        spent = periods[since]
        if now - spent.read_at >= _REFRESH_AGE and now >= self._retry_at and not spent.reading:
            spent.reading = asyncio.create_task(self._read(key, since, spent))
            spent.wait_until = now + _READ_TIMEOUT
        if spent.reading and now - spent.read_at >= _STALE_AGE and now < spent.wait_until:
            await asyncio.wait([spent.reading], timeout=spent.wait_until - now)
        return spent.stored + self._unstored[key]

    async def _read(self, key: str, since: int, spent: _Spent) -> None:
        try:
            async with self._lock:
                if time.monotonic() >= self._retry_at:
                    spent.stored = await self._database.read(store.ledger.spent, key, since)
                    spent.read_at = time.monotonic()
        except StoreFailure:
            self._retry_at = time.monotonic() + _RETRY_AFTER
        finally:
            spent.reading = None
