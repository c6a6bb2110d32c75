"""The keys in the store, which can change while the process runs."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import ValidationError

from gateway import store
from gateway.accounts.access import Access
from gateway.config.grants import Grants
from gateway.store.database import Database, StoreFailure

if TYPE_CHECKING:
    from gateway.store.sql import AnyRow

log = logging.getLogger("turngate")
MIN_INTERVAL = 0.2  # The least seconds between reads, however many unknown keys are tried.
_READ_TIMEOUT = 1.0


class StoredKeys:
    def __init__(self, database: Database) -> None:
        self.by_hash: dict[str, Access] = {}
        self.exist = False  # Revoked keys count too, so that revoking the last does not open the gateway.
        self._database = database
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self._rows: Sequence[AnyRow] | None = None
        self._failed = False

    @property
    def reachable(self) -> bool:
        """Whether the store answered the last read, and in good time."""
        waiting = self._reading and not self._reading.done()
        return not (self._failed or (waiting and time.monotonic() - self._read_at > _READ_TIMEOUT / 2))

    @property
    def incomplete(self) -> bool:
        """Whether the store may hold keys that this process has never read."""
        return self._rows is None and self._database.exists

    async def refresh(self) -> None:
        """Read the keys again. While the store is unavailable, those last read stay in force."""
        if self._reading is None or self._reading.done():
            if time.monotonic() - self._read_at < MIN_INTERVAL or not self._database.exists:
                return
            self._read_at = time.monotonic()
            self._reading = asyncio.create_task(self.load())
        await asyncio.wait([self._reading], timeout=_READ_TIMEOUT)

    async def load(self) -> None:
        try:
            rows = await self._database.read(store.keys.list_all)
        except StoreFailure:
            self._failed = True
            return
        if rows != self._rows:
            self.by_hash = _active(rows)
        self._rows, self._failed = rows, False
        self.exist |= bool(rows)


def _active(rows: Sequence[AnyRow]) -> dict[str, Access]:
    found = {}
    for row in rows:
        if row.revoked_at is None:
            try:
                found[row.hash] = Access(row.name, Grants.model_validate_json(row.grants))
            except ValidationError:  # One unreadable key must not keep others from being made or revoked.
                log.error("the key '%s' has grants that this version can't read; it is refused", row.name)
    return found
