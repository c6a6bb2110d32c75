"""A key's requests and tokens in the current minute, and its turns in flight.

A minute begins at the first use after the last one ended. Each process counts for itself, and with Redis
the shared counts decide. While Redis is unavailable the local counts decide, and Redis is skipped until a
ping succeeds, so that requests don't keep waiting for it.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from gateway.config.errors import ConfigError
from gateway.config.grants import Grants
from translators.errors import Failure

log = logging.getLogger("turngate")
WINDOW = 60
SLOT_LEASE = 15  # A dead process's turns stop counting after this many seconds.
_REDIS_TIMEOUT = 1.0

# Each script's KEYS are the counters of requests, tokens and turns. A limit of 0 means no limit.
_ADMIT = """
local now = redis.call('TIME')[1]
redis.call('ZREMRANGEBYSCORE', KEYS[3], 0, now)
local used = {tonumber(redis.call('GET', KEYS[1]) or 0), tonumber(redis.call('GET', KEYS[2]) or 0),
              redis.call('ZCARD', KEYS[3])}
local full = 0
for i = 3, 1, -1 do
  if tonumber(ARGV[i]) > 0 and used[i] >= tonumber(ARGV[i]) then full = i end
end
if full == 0 then
  used[1] = redis.call('INCR', KEYS[1])
  if used[1] == 1 then redis.call('EXPIRE', KEYS[1], ARGV[5]) end
  if ARGV[3] ~= '0' then
    redis.call('ZADD', KEYS[3], now + ARGV[6], ARGV[4])
    redis.call('EXPIRE', KEYS[3], ARGV[6])
  end
end
return {full, used[1], used[2], redis.call('PTTL', KEYS[1]), redis.call('PTTL', KEYS[2])}
"""
_LEAVE = """
redis.call('ZREM', KEYS[3], ARGV[1])
if ARGV[2] ~= '0' and redis.call('INCRBY', KEYS[2], ARGV[2]) == tonumber(ARGV[2]) then
  redis.call('EXPIRE', KEYS[2], ARGV[3])
end
"""
_RENEW = """
for i = 2, #ARGV do redis.call('ZADD', KEYS[3], 'XX', redis.call('TIME')[1] + ARGV[1], ARGV[i]) end
redis.call('EXPIRE', KEYS[3], ARGV[1])
"""
_KINDS = ("", "requests", "tokens", "concurrency")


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

    def left_ms(self) -> float:
        return (self.ends - time.monotonic()) * 1000


@dataclass(slots=True)
class _Counts:
    requests: _Minute = field(default_factory=_Minute)
    tokens: _Minute = field(default_factory=_Minute)
    turns: set[str] = field(default_factory=set)


class RateLimiter:
    def __init__(self, redis_url: str | None) -> None:
        self._local: dict[str, _Counts] = defaultdict(_Counts)
        self._redis: Any = _connect(redis_url) if redis_url else None
        self.shared = self._redis is not None

    async def admit(self, key: str, grants: Grants, turn: str) -> dict[str, str]:
        """Count a request and return its `x-ratelimit` headers, or refuse it. `leave` must follow."""
        granted = (grants.requests_per_minute, grants.tokens_per_minute, grants.concurrent_turns)
        limits = [limit or 0 for limit in granted]
        local = self._local[key]
        result = await self._shared(_ADMIT, key, *limits, turn, WINDOW, SLOT_LEASE)
        used = (local.requests.used(), local.tokens.used(), len(local.turns))
        if result is None:
            full = next((i + 1 for i, limit in enumerate(limits) if limit and used[i] >= limit), 0)
            left = local.requests.left_ms() if used[0] else WINDOW * 1000
            result = (full, used[0] + (not full), used[1], left, local.tokens.left_ms())
        full, resets = result[0], [max(0, math.ceil(ms / 1000)) for ms in result[3:]]

        headers = {}
        for kind, limit, count, reset in zip(_KINDS[1:3], limits, result[1:3], resets, strict=False):
            if limit:
                headers[f"x-ratelimit-limit-{kind}"] = str(limit)
                headers[f"x-ratelimit-remaining-{kind}"] = str(max(0, limit - count))
                headers[f"x-ratelimit-reset-{kind}"] = f"{reset}s"
        if full:
            what = "turns at once" if full == 3 else f"{_KINDS[full]} a minute"
            failure = Failure(
                429, "rate_limit_exceeded", f"This key is at its limit of {limits[full - 1]} {what}."
            )
            if full == 3:
                headers["x-ratelimit-limit-concurrency"] = str(limits[2])
                headers["x-ratelimit-remaining-concurrency"] = "0"
            failure.headers = headers | {"retry-after": str(max(1, [*resets, 1][full - 1]))}
            raise failure
        local.requests.add(1)
        local.turns.add(turn)
        return headers

    async def leave(self, key: str, grants: Grants, turn: str, tokens: int) -> None:
        local = self._local[key]
        local.turns.discard(turn)
        local.tokens.add(tokens)
        if grants.concurrent_turns or (tokens and grants.tokens_per_minute):
            await self._shared(_LEAVE, key, turn, tokens, WINDOW)

    async def renew(self) -> None:
        for key, local in list(self._local.items()):
            if local.turns:
                await self._shared(_RENEW, key, SLOT_LEASE, *local.turns)

    async def ping(self) -> None:
        """Probe Redis with a write, since one that is full or read-only still answers other commands."""
        self.shared = await self._eval("return redis.call('SET', KEYS[1], 1, 'EX', 1)", "") is not None

    async def _shared(self, script: str, key: str, *args: object) -> Any:
        return await self._eval(script, key, *args) if self.shared else None

    async def _eval(self, script: str, key: str, *args: object) -> Any:
        try:
            async with asyncio.timeout(_REDIS_TIMEOUT):
                names = [f"turngate:{{{key}}}:{kind}" for kind in _KINDS[1:]]
                return await self._redis.eval(script, len(names), *names, *args)
        except Exception as error:
            if self.shared:
                cause = type(error).__name__
                log.error("redis is unavailable (%s); each process now limits keys for itself", cause)
            self.shared = False
            return None

    async def aclose(self) -> None:
        if self._redis:
            await self._redis.aclose()


def _connect(url: str) -> Any:
    if not find_spec("redis"):
        raise ConfigError("redis", "shared limits need turngate's 'redis' extra")
    from redis.asyncio import BlockingConnectionPool, Redis

    try:
        return Redis.from_pool(BlockingConnectionPool.from_url(url, max_connections=64))
    except ValueError:
        raise ConfigError("redis", "expected redis://HOST:PORT or rediss://HOST:PORT") from None
