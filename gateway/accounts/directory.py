"""Every key: those in the config, and those in the store, which can change while we run."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import ValidationError

from gateway import store
from gateway.accounts.access import Access
from gateway.config.schema import Config, Grants, hash_secret
from gateway.store.database import Database, StoreFailure

if TYPE_CHECKING:
    from gateway.store.sql import AnyRow

log = logging.getLogger("turngate")
MIN_INTERVAL = 0.2  # between reads, however many unknown keys are tried
_PATIENCE = 1.0


class Directory:
    def __init__(self, config: Config, database: Database) -> None:
        self._database = database
        self._configured = {key.digest: Access(name, key) for name, key in config.keys.items()}
        self._keys = self._configured
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self._rows: Sequence[AnyRow] | None = None
        self._failed = False
        self.has_keys = bool(config.keys)  # revoked ones count, so that revoking the last opens nothing

    @property
    def reachable(self) -> bool:
        """Whether the store answered the last read, and in good time."""
        waiting = self._reading and not self._reading.done()
        return not (self._failed or (waiting and time.monotonic() - self._read_at > _PATIENCE / 2))

    @property
    def incomplete(self) -> bool:
        """The store may hold keys that this process has never seen."""
        return self._rows is None and self._database.exists

    def find(self, secret: bytes) -> Access | None:
        return self._keys.get(hash_secret(secret))

    async def refresh(self) -> None:
        """While the store is away, the keys that were last read stay in force."""
        if self._reading is None or self._reading.done():
            if time.monotonic() - self._read_at < MIN_INTERVAL or not self._database.exists:
                return
            self._read_at = time.monotonic()
            self._reading = asyncio.create_task(self._read())
        await asyncio.wait([self._reading], timeout=_PATIENCE)

    async def load(self) -> None:
        """Before the first request, so that a gateway whose keys are all in the store is never open."""
        if self._database.exists and not self.has_keys:
            await self._read()

    async def _read(self) -> None:
        try:
            rows = await self._database.read(store.keys.every)
        except StoreFailure:
            self._failed = True
            return
        if rows != self._rows:
            self._keys = self._stored(rows) | self._configured
        self._rows, self._failed = rows, False
        self.has_keys |= bool(rows)

    def _stored(self, rows: Sequence[AnyRow]) -> dict[str, Access]:
        found, taken = {}, {access.name for access in self._configured.values()}
        for row in rows:
            if row.revoked_at is None and row.name not in taken:
                try:
                    found[row.hash] = Access(row.name, Grants.model_validate_json(row.grants))
                except ValidationError:  # which must not keep other keys from being made or revoked
                    log.error("the key '%s' has grants that this version can't read; it is refused", row.name)
        return found
