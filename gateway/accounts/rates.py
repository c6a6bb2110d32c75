"""A key's or a team's requests and tokens in the current minute, and its turns in flight.

A minute begins at the first use after the last one ended. Each process counts for itself, and with Redis
the shared counts decide. While Redis is unavailable the local counts decide.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.accounts.access import Access
from gateway.accounts.payer import accounts_of
from gateway.accounts.shared import SharedCounts, prefix
from gateway.store.rows import Account
from translators.errors import Failure

WINDOW = 60
SLOT_LEASE = 15  # A dead process's turns and reservations stop counting after this many seconds.
_KINDS = ("requests", "tokens", "concurrency")
_UNITS = {"requests": "requests a minute", "tokens": "tokens a minute", "concurrency": "turns at once"}

# Each script's KEYS are three counters for each account, in the order of `_KINDS`.
# This one counts the request for every account or for none. It returns each counter as it was before, and
# the milliseconds that it had left. Its limits follow the first three arguments, and 0 means no limit.
# Without a turn's id it only reads.
_ADMIT = """
local now, found, full = redis.call('TIME')[1], {}, false
for i, name in ipairs(KEYS) do
  if i % 3 == 0 then
    redis.call('ZREMRANGEBYSCORE', name, 0, now)
    found[i] = {redis.call('ZCARD', name), 0}
  else
    found[i] = {tonumber(redis.call('GET', name) or 0), redis.call('PTTL', name)}
  end
  local limit = tonumber(ARGV[3 + i])
  full = full or (limit > 0 and found[i][1] >= limit)
end
if full or ARGV[1] == '' then return found end
for i = 1, #KEYS, 3 do
  if redis.call('INCR', KEYS[i]) == 1 then redis.call('EXPIRE', KEYS[i], ARGV[2]) end
  if ARGV[5 + i] ~= '0' then
    redis.call('ZADD', KEYS[i + 2], now + ARGV[3], ARGV[1])
    redis.call('EXPIRE', KEYS[i + 2], ARGV[3])
  end
end
return found
"""
_LEAVE = """
for i = 1, #KEYS, 3 do
  redis.call('ZREM', KEYS[i + 2], ARGV[1])
  if ARGV[2] ~= '0' and redis.call('INCRBY', KEYS[i + 1], ARGV[2]) == tonumber(ARGV[2]) then
    redis.call('EXPIRE', KEYS[i + 1], ARGV[3])
  end
end
"""
_RENEW = """
for i = 2, #ARGV do redis.call('ZADD', KEYS[3], 'XX', redis.call('TIME')[1] + ARGV[1], ARGV[i]) end
redis.call('EXPIRE', KEYS[3], ARGV[1])
"""


class Occupied(Failure):
    """Running turns hold what the request needs, so it can be admitted as soon as one of them ends."""


class Limits(NamedTuple):
    """One account's limits. 0 means no limit."""

    requests: int
    tokens: int
    concurrency: int


RateLimits = dict[Account, Limits]


def rate_limits_of(access: Access) -> RateLimits:
    return {
        account: Limits(
            grants.requests_per_minute or 0, grants.tokens_per_minute or 0, grants.concurrent_turns or 0
        )
        for account, grants in accounts_of(access)
        if grants.requests_per_minute or grants.tokens_per_minute or grants.concurrent_turns
    }


@dataclass(slots=True)
class _Minute:
    count: int = 0
    ends: float = 0.0

    def used(self) -> int:
        return self.count if time.monotonic() < self.ends else 0

    def add(self, amount: int) -> None:
        if amount and not self.used():
            self.count, self.ends = 0, time.monotonic() + WINDOW
        self.count += amount

    def read(self) -> tuple[int, float]:
        return self.used(), (self.ends - time.monotonic()) * 1000


@dataclass(slots=True)
class _Counts:
    requests: _Minute = field(default_factory=_Minute)
    tokens: _Minute = field(default_factory=_Minute)
    turns: set[str] = field(default_factory=set)

    def read(self) -> list[tuple[int, float]]:
        """The counters as `_ADMIT` returns them."""
        return [self.requests.read(), self.tokens.read(), (len(self.turns), 0)]


@dataclass(slots=True)
class _Reading:
    """How much is left of one limit, and the seconds until it resets."""

    account: Account
    kind: str
    limit: int
    remaining: int
    reset: int


class RateLimiter:
    def __init__(self, shared: SharedCounts) -> None:
        self._local: dict[Account, _Counts] = defaultdict(_Counts)
        self._shared = shared

    async def admit(self, limits: RateLimits, turn: str) -> dict[str, str]:
        """Count a request and return its `x-ratelimit` headers, or refuse it. `leave` must follow."""
        readings = await self._read(limits, turn)
        for reading in readings:
            if reading.kind == "requests":
                reading.remaining, reading.reset = reading.remaining - 1, reading.reset or WINDOW
        for account in limits:
            self._local[account].requests.add(1)
            self._local[account].turns.add(turn)
        return _headers(readings)

    async def check(self, limits: RateLimits) -> None:
        """Refuse a request that `admit` would refuse now, and count nothing."""
        await self._read(limits, turn="")

    async def _read(self, limits: RateLimits, turn: str) -> list[_Reading]:
        """Raises if a limit is reached. If none is, Redis counts the turn."""
        each_limit = [limit for own in limits.values() for limit in own]
        found = await self._shared.run(_ADMIT, _names(limits), turn, WINDOW, SLOT_LEASE, *each_limit)
        found = found or [counter for account in limits for counter in self._local[account].read()]
        counters = [(account, kind) for account in limits for kind in _KINDS]
        readings = [
            _Reading(account, kind, limit, max(0, limit - used), max(0, math.ceil(left_ms / 1000)))
            for (account, kind), limit, (used, left_ms) in zip(counters, each_limit, found, strict=True)
            if limit
        ]
        if full := [reading for reading in readings if not reading.remaining]:
            raise _refusal(max(full, key=lambda reading: reading.reset), _headers(readings))
        return readings

    async def leave(self, limits: RateLimits, turn: str, tokens: int) -> None:
        for account in limits:
            self._local[account].turns.discard(turn)
            self._local[account].tokens.add(tokens)
        if any(own.concurrency or (tokens and own.tokens) for own in limits.values()):
            await self._shared.run(_LEAVE, _names(limits), turn, tokens, WINDOW)

    async def renew(self) -> None:
        for account, local in list(self._local.items()):
            if local.turns:
                await self._shared.run(_RENEW, _names([account]), SLOT_LEASE, *local.turns)


def _names(accounts: Iterable[Account]) -> list[str]:
    return [f"{prefix(account)}:{kind}" for account in accounts for kind in _KINDS]


def _headers(readings: list[_Reading]) -> dict[str, str]:
    """Where a key and its team both have a limit, the one with less left comes last, and so is shown."""
    headers = {}
    for reading in sorted(readings, key=lambda reading: (-reading.remaining, reading.reset)):
        if reading.kind != "concurrency":
            headers[f"x-ratelimit-limit-{reading.kind}"] = str(reading.limit)
            headers[f"x-ratelimit-remaining-{reading.kind}"] = str(reading.remaining)
            headers[f"x-ratelimit-reset-{reading.kind}"] = f"{reading.reset}s"
    return headers


def _refusal(full: _Reading, headers: dict[str, str]) -> Failure:
    message = f"{full.account.subject} is at its limit of {full.limit} {_UNITS[full.kind]}."
    failure = (Occupied if full.kind == "concurrency" else Failure)(429, "rate_limit_exceeded", message)
    failure.headers = headers | {
        f"x-ratelimit-limit-{full.kind}": str(full.limit),
        f"x-ratelimit-remaining-{full.kind}": "0",
        "retry-after": str(max(1, full.reset)),
    }
    return failure
