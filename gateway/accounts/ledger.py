"""Buffer usage and turn records for the store, and track what each account has spent."""

import asyncio
import logging
import math
import secrets
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

from gateway import store
from gateway.accounts.payer import Payer
from gateway.store.database import Database, StoreFailure
from gateway.store.derived import Tally, tally_attempts, turn_row
from gateway.store.rows import Account
from translators.events import Usage
from translators.items import Json

log = logging.getLogger("turngate")
# While the store is unavailable, the oldest records beyond this are dropped. Usage is never dropped.
_MAX_RECORDS = 20_000
_BATCH = 1000
_DERIVED_TOGETHER = 32  # Code that runs many times in a row takes a third of the CPU, since it stays cached.
_REFRESH_AGE = 1.0  # An account's spending is read again when it is this many seconds old.
_STALE_AGE = 1.5  # A request waits for that read if the spending is this many seconds old.
_READ_TIMEOUT = 1.0  # A request waits at most this many seconds for the read.
_MAX_TOTALS = 20_000  # Past this many, the total that was asked for longest ago is forgotten.
_RETRY_AFTER = 5.0
_DAY = 86400
Period = tuple[Account, int]  # An account, and the first second of a UTC day from which its spending counts.


@dataclass(slots=True)
class _Spent:
    stored: float = 0.0
    read_at: float = -math.inf
    reading: asyncio.Task[None] | None = None
    wait_until: float = 0.0


@dataclass(frozen=True, slots=True)
class _Batch:
    taken_at: float
    tried_at: float  # This is on the monotonic clock.
    totals: list[Json]
    spend: dict[Period, float]  # By account and day.
    records: list[Json]
    attempts: list[Json]


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: dict[tuple[str | int, ...], list[float]] = {}
        self._new_records: list[tuple[Json, bytes, float | None]] = []
        self._records: deque[Json] = deque(maxlen=_MAX_RECORDS)
        self._attempts: Tally = {}
        self._attempts_expire_at: float | None = None
        self._writer = secrets.token_hex(8)
        self._batch: _Batch | None = None  # The batch that is being written, or must be retried.
        # The dollars that each account has spent and the store lacks, including those of running turns.
        self._unstored: dict[Account, float] = defaultdict(float)
        self._spent: OrderedDict[Period, _Spent] = OrderedDict()
        self._starts: set[int] = set()  # The days on which the periods in `_spent` may start.
        self._due: dict[Period, _Spent] = {}  # These wait for `_next_read`, which reads them together.
        self._next_read: asyncio.Task[None] | None = None
        # Reads and writes take turns, so that no dollar counts as both stored and unstored.
        self._lock = asyncio.Lock()
        self._retry_at = 0.0

    def charge(self, payer: Payer, dollars: float) -> None:
        """Count spending against budgets at once. `add_usage` queues it for the store later."""
        for account in payer.accounts():
            self._unstored[account] += dollars

    def add_usage(
        self, payer: Payer, model: str, tags: Sequence[str], calls: list[tuple[str, Usage]], failed: bool
    ) -> None:
        """Add each of a turn's model calls to its own target's row.

        The turn counts once, at its last target. So do its being estimated and its being unpriced, at the
        last target that made it so.
        """
        now, joined = int(time.time()), ",".join(tags)
        turn, was_estimated, was_unpriced = True, False, False
        for target, usage in reversed(calls or [("", Usage())]):
            estimated = (usage.estimated or failed) and not was_estimated
            unpriced = usage.cost is None and not was_unpriced
            tokens = (usage.input, usage.output, usage.cache_read, usage.cache_write, usage.reasoning)
            counts = (int(turn), *tokens, int(estimated), int(unpriced), usage.cost or 0.0)
            group = (payer.key, now - now % 3600, payer.user, model, target, payer.team, joined)
            before = self._totals.get(group)
            self._totals[group] = [*map(add, before, counts)] if before else [*counts]
            turn, was_estimated, was_unpriced = False, was_estimated or estimated, was_unpriced or unpriced

    def add_record(self, record: Json, data: bytes, expires_at: float | None) -> None:
        """`data` is the record as it is to be stored."""
        self._new_records.append((record, data, expires_at))
        if len(self._new_records) >= _DERIVED_TOGETHER:
            self._derive_rows()

    def _derive_rows(self) -> None:
        new, self._new_records = self._new_records, []
        for record, data, expires_at in new:
            self._records.append(turn_row(record, data, expires_at))
            tally_attempts(record, self._attempts)
            self._attempts_expire_at = expires_at

    async def flush(self) -> None:
        """Write what is buffered, and keep writing while there is a full batch."""
        while self._pending and time.monotonic() >= self._retry_at and await self._write():
            if len(self._records) < _BATCH:
                return

    async def close(self) -> None:
        while self._pending:
            if not await self._write():
                lost = sum(dollars for account, dollars in self._unstored.items() if account.scope == "key")
                log.error("the store is unavailable, so the latest usage is lost ($%.6f)", lost)
                return

    @property
    def _pending(self) -> bool:
        return bool(self._batch or self._totals or self._records or self._new_records)

    async def _write(self) -> bool:
        async with self._lock:
            batch = self._batch = self._batch or self._take()
            try:
                rows = (batch.totals, batch.spend, batch.records, batch.attempts)
                added = await self._database.write(store.ledger.add_once, self._writer, batch.taken_at, *rows)
            except StoreFailure:
                self._retry_at = time.monotonic() + _RETRY_AFTER
                return False
            self._count_as_stored(batch, added)
            self._batch = None
            return True

    def _take(self) -> _Batch:
        self._derive_rows()
        names = (*store.ledger.GROUP, *store.ledger.SUMS)
        totals: list[Json] = [
            dict(zip(names, (*group, *counts), strict=True)) for group, counts in self._totals.items()
        ]
        self._totals = {}
        spend: dict[Period, float] = defaultdict(float)
        for row in totals:
            if row["cost"]:
                for account in Payer(row["owner"], row["team"], row["end_user"]).accounts():
                    spend[account, row["hour"] - row["hour"] % _DAY] += row["cost"]
        records = [self._records.popleft() for _ in range(min(_BATCH, len(self._records)))]
        attempts, self._attempts = store.attempts.rows(self._attempts, self._attempts_expire_at), {}
        return _Batch(time.time(), time.monotonic(), totals, spend, records, attempts)

    def _count_as_stored(self, batch: _Batch, added: bool) -> None:
        """Unless this try `added` the batch, an earlier one did, and totals read since then include it."""
        for (account, day), dollars in batch.spend.items():
            self._unstored[account] -= dollars
            if abs(self._unstored[account]) < 1e-9:  # Only rounding is left.
                del self._unstored[account]
            for since in self._starts:
                spent = self._spent.get((account, since))
                if spent and since <= day and (added or spent.read_at < batch.tried_at):
                    spent.stored += dollars

    def stored(self, account: Account, since: int) -> float:
        """The part of `spent` that the store has."""
        spent = self._spent.get((account, since))
        return spent.stored if spent else 0.0

    def spent(self, account: Account, since: int) -> float:
        """After `refresh`, other processes' spending as of a second or two ago, and this one's as of now."""
        return self.stored(account, since) + self._unstored.get(account, 0.0)

    async def refresh(self, periods: list[Period]) -> None:
        """Read these totals again if they are old, and wait briefly for any that is stale."""
        now, reads, wait_until = time.monotonic(), set(), 0.0
        for period in periods:
            spent = self._total(period)
            if now - spent.read_at >= _REFRESH_AGE and now >= self._retry_at and not spent.reading:
                self._due[period] = spent
                spent.reading = self._next_read = self._next_read or asyncio.create_task(self._read())
                spent.wait_until = now + _READ_TIMEOUT
            if spent.reading and now - spent.read_at >= _STALE_AGE and now < spent.wait_until:
                reads.add(spent.reading)
                wait_until = max(wait_until, spent.wait_until)
        if reads:
            await asyncio.wait(reads, timeout=wait_until - now)

    def _total(self, period: Period) -> _Spent:
        if period not in self._spent:
            self._spent[period], since = _Spent(), period[1]
            self._starts = {start for start in self._starts if start > since - 32 * _DAY} | {since}
            if len(self._spent) > _MAX_TOTALS:
                self._spent.popitem(last=False)
        self._spent.move_to_end(period)
        return self._spent[period]

    async def _read(self) -> None:
        async with self._lock:
            due, self._due, self._next_read = self._due, {}, None
            try:
                if time.monotonic() >= self._retry_at:
                    found = await self._database.read(store.ledger.spent, list(due))
                    for spent, dollars in zip(due.values(), found, strict=True):
                        spent.stored, spent.read_at = dollars, time.monotonic()
            except StoreFailure:
                self._retry_at = time.monotonic() + _RETRY_AFTER
            finally:
                for spent in due.values():
                    spent.reading = None
