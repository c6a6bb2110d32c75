"""Every key: those in the config, and those in the store, which can change while we run."""

import asyncio
import time
from contextlib import suppress

from gateway.accounts.access import Access
from gateway.config.schema import Config, Grants, hash_secret
from gateway.store import keys
from gateway.store.database import Database, StoreFailure

_MIN_INTERVAL = 0.2  # between reads, however many unknown keys are tried
_PATIENCE = 1.0


class Directory:
    def __init__(self, config: Config, database: Database) -> None:
        self._database = database
        self._configured = {key.digest: Access(name, key) for name, key in config.keys.items()}
        self._keys = self._configured
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self.has_keys = bool(config.keys)  # revoked ones count, so that revoking the last opens nothing

    def find(self, secret: bytes) -> Access | None:
        return self._keys.get(hash_secret(secret))

    async def refresh(self) -> None:
        """While the store is away, the keys that were last read stay in force."""
        if self._reading is None or self._reading.done():
            if time.monotonic() - self._read_at < _MIN_INTERVAL or not self._database.exists:
                return
            self._reading = asyncio.create_task(self._read())
        await asyncio.wait([self._reading], timeout=_PATIENCE)

    async def load(self) -> None:
        """At start, wait for as long as it takes: a gateway with keys must not open without them."""
        if self._database.exists and not self.has_keys:
            await self._read()

    async def _read(self) -> None:
        with suppress(StoreFailure):
            rows = await self._database.read(keys.every)
            taken = {access.name for access in self._configured.values()}
            self._keys = self._configured | {
                row.hash: Access(row.name, Grants.model_validate_json(row.grants))
                for row in rows
                if row.revoked_at is None and row.name not in taken
            }
            self.has_keys |= bool(rows)
        self._read_at = time.monotonic()
