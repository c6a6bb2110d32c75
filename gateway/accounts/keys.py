"""The keys and teams in the store, which can change while the process runs."""

from __future__ import annotations

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from gateway import store
from gateway.accounts.access import Access, Team
from gateway.config.grants import Grants, TeamGrants
from gateway.config.schema import Config
from gateway.store.database import Database, StoreFailure
from gateway.store.key_file import KeyRows, read_keys

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger("turngate")
G = TypeVar("G", bound=TeamGrants)
_MIN_INTERVAL = 0.02  # The least seconds between reads, however many unknown keys are tried.
_READ_TIMEOUT = 1.0


@dataclass(slots=True)
class _Contents:
    version: str | None = None
    has_keys: bool = False
    last_erasure: str = ""
    by_hash: dict[str, Access] = field(default_factory=dict)
    # The secrets that a rotation has replaced, each with the time at which it stops working.
    retiring: dict[str, tuple[Access, float]] = field(default_factory=dict)
    teams: dict[str, Team] = field(default_factory=dict)
    # Grants by their stored JSON, so that a change to one key does not parse the others again.
    parsed: dict[bytes, Grants | None] = field(default_factory=dict)


class StoredKeys:
    def __init__(self, database: Database) -> None:
        self.exist = False  # Revoked keys count too, so that revoking the last does not open the gateway.
        self._existed_at_start = database.exists
        self._database = database
        self._contents = _Contents()
        self._reading = asyncio.Lock()  # Reads take turns, so that an older one can't undo a newer.
        self._next_read: asyncio.Task[None] | None = None
        self._read_at = 0.0
        self._failed = False

    @property
    def by_hash(self) -> dict[str, Access]:
        return self._contents.by_hash

    @property
    def teams(self) -> dict[str, Team]:
        return self._contents.teams

    @property
    def last_erasure(self) -> str:
        """This changes with each `turngate erase`. It comes with the keys, so it needs no poll of its own."""
        return self._contents.last_erasure

    @property
    def reachable(self) -> bool:
        """Whether the store answered the last read, and in good time."""
        slow = self._reading.locked() and time.monotonic() - self._read_at > _READ_TIMEOUT / 2
        return not (self._failed or slow)

    @property
    def incomplete(self) -> bool:
        """Whether the store may hold keys that this process has never read."""
        return self._contents.version is None and self._database.exists

    @property
    def unread_since_start(self) -> bool:
        """Whether the store was there before this process, and has never said if it holds keys."""
        return self._existed_at_start and self._contents.version is None

    def find(self, digest: str) -> Access | None:
        if access := self._contents.by_hash.get(digest):
            return access
        access, until = self._contents.retiring.get(digest, (None, 0.0))
        return access if time.time() < until else None

    def team(self, name: str, config: Config) -> Team | None:
        """A team in the config hides one of the same name in the store."""
        return Team(name, config.teams[name]) if name in config.teams else self.teams.get(name)

    def keys_without_a_team(self, config: Config) -> set[tuple[str, str]]:
        """Each active key, here or in the config, whose team is unknown, with that team's name."""
        keys = {access.name or "": access.grants for access in self.by_hash.values()} | config.keys
        return {
            (name, grants.team)
            for name, grants in keys.items()
            if grants and grants.team is not None and not (self.team(grants.team, config) or grants.expired)
        }

    async def refresh(self) -> None:
        """Wait briefly for a read that begins after this call, and that other callers share."""
        if self._database.exists:
            self._next_read = self._next_read or asyncio.create_task(self._read_next())
            await asyncio.wait([self._next_read], timeout=_READ_TIMEOUT)

    async def load(self) -> None:
        """Read now, for as long as it takes."""
        if self._database.exists:
            async with self._reading:
                await self._read()

    async def load_at_start(self) -> None:
        if rows := read_keys(self._database.file):
            self._contents = _index(rows, self._contents)
            self.exist = self._contents.has_keys
        else:
            await self.load()

    async def _read_next(self) -> None:
        await asyncio.sleep(self._read_at + _MIN_INTERVAL - time.monotonic())
        async with self._reading:
            self._next_read = None
            await self._read()

    async def _read(self) -> None:
        """While the store is unavailable, the keys last read stay in force."""
        self._read_at = time.monotonic()
        try:
            self._contents = await self._database.read(_read_changes, self._contents)
        except StoreFailure:
            self._failed = True
        else:
            self._failed = False
            self.exist |= self._contents.has_keys


def _read_changes(connection: Connection, known: _Contents) -> _Contents:
    """Unless something has changed, this reads one row, however many keys there are."""
    if (version := store.keys.version(connection)) == known.version:
        return known
    keys, teams = store.keys.list_all(connection), store.teams.list_all(connection)
    return _index(KeyRows(version, store.keys.last_erasure(connection), keys, teams), known)


def _index(rows: KeyRows, known: _Contents) -> _Contents:
    found = _Contents(rows.version, has_keys=bool(rows.keys), last_erasure=rows.last_erasure)
    parsed = known.parsed.copy()
    for row in rows.keys:
        if row.revoked_at is not None:
            continue
        if row.grants not in parsed:
            parsed[row.grants] = _parse(Grants, row.grants, f"the key '{row.name}'")
        grants = found.parsed[row.grants] = parsed[row.grants]
        if grants:
            access = found.by_hash[row.hash] = Access(row.name, grants)
            if row.old_hash:
                found.retiring[row.old_hash] = access, row.old_until
    for row in rows.teams:
        if shared := _parse(TeamGrants, row.grants, f"the team '{row.name}'"):
            found.teams[row.name] = Team(row.name, shared)
    return found


def _parse(kind: type[G], stored: bytes, owner: str) -> G | None:
    try:
        return kind.model_validate_json(stored)
    except ValidationError:  # One unreadable row must not keep other keys from being made or revoked.
        log.error("%s has grants that this version can't read; it is refused", owner)
        return None
