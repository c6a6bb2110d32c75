"""Where cached replies are kept, as opaque bytes: in Redis if there is one, and else in this process."""

import time
from collections import OrderedDict
from hashlib import sha256
from math import ceil
from typing import Protocol

from gateway.accounts.shared import SharedCounts

_OVERHEAD = 400  # This is about the size of an entry's name and its place in an index, in bytes.
_PREFIX = "turngate:{:cache}:"
_GET = "return redis.call('GET', KEYS[1])"
# Redis also holds the rate limits and reservations, so the cache can't be left to its eviction policy.
_PUT = """
local entry, expiries, sizes = KEYS[1], KEYS[2], KEYS[3]
local ttl, size, limit = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function drop(name)
    redis.call('HINCRBY', sizes, 'total', 0 - (redis.call('HGET', sizes, name) or 0))
    redis.call('HDEL', sizes, name)
    redis.call('ZREM', expiries, name)
    redis.call('DEL', name)
end

if redis.call('EXISTS', expiries) == 0 then redis.call('DEL', sizes) end
if redis.call('HEXISTS', sizes, entry) == 1 then drop(entry) end
for _ = 1, 1000 do
    local first = redis.call('ZRANGE', expiries, 0, 0, 'WITHSCORES')
    local fits = (redis.call('HGET', sizes, 'total') or 0) + size <= limit
    if not first[1] or (fits and tonumber(first[2]) > now) then break end
    drop(first[1])
end
if (redis.call('HGET', sizes, 'total') or 0) + size > limit then return 0 end

redis.call('SET', entry, ARGV[1], 'PX', ARGV[2])
redis.call('ZADD', expiries, now + ttl, entry)
redis.call('HSET', sizes, entry, size)
redis.call('HINCRBY', sizes, 'total', size)
for _, index in ipairs({expiries, sizes}) do
    if redis.call('PTTL', index) < ttl then redis.call('PEXPIRE', index, ARGV[2]) end
end
return 1
"""


def key_prefix(key: str) -> str:
    """The start of the names of a key's entries."""
    return f"{_PREFIX}{sha256(key.encode()).hexdigest()[:16]}:"


class ResponseCache(Protocol):
    async def get(self, name: str) -> bytes | None: ...

    async def put(self, name: str, data: bytes, ttl: float, limit: int) -> None:
        """Keep `data` for `ttl` seconds. Other entries go if all would come to over `limit` bytes."""

    def follow_erasure(self, latest: str) -> None:
        """`latest` names the last run of `turngate erase`, which can't reach into this process."""


class MemoryCache:
    """The least recently used entries go first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[bytes, float]] = OrderedDict()  # Each has its expiry.
        self._size = 0
        self._erasure = ""

    async def get(self, name: str) -> bytes | None:
        data, expiry = self._entries.get(name, (None, 0.0))
        if expiry <= time.monotonic():
            self._drop(name)
            return None
        self._entries.move_to_end(name)
        return data

    async def put(self, name: str, data: bytes, ttl: float, limit: int) -> None:
        if (size := len(data) + _OVERHEAD) > limit:
            return
        self._drop(name)
        while self._size + size > limit:
            self._drop(next(iter(self._entries)))
        self._entries[name] = data, time.monotonic() + ttl
        self._size += size

    def follow_erasure(self, latest: str) -> None:
        if latest != self._erasure:
            self._entries.clear()
            self._size, self._erasure = 0, latest

    def _drop(self, name: str) -> None:
        if entry := self._entries.pop(name, None):
            self._size -= len(entry[0]) + _OVERHEAD


class RedisCache:
    """The entries that would expire soonest go first. While Redis is unavailable, nothing is found."""

    def __init__(self, redis: SharedCounts) -> None:
        self._redis = redis

    async def get(self, name: str) -> bytes | None:
        data: bytes | None = await self._redis.run(_GET, [name])
        return data

    async def put(self, name: str, data: bytes, ttl: float, limit: int) -> None:
        if (size := len(data) + _OVERHEAD) <= limit:
            names = [name, f"{_PREFIX}expiries", f"{_PREFIX}sizes"]
            await self._redis.run(_PUT, names, data, ceil(ttl * 1000), size, limit)

    def follow_erasure(self, latest: str) -> None:
        """The command deletes entries from Redis by itself."""


def erase_from_redis(url: str, key: str, dry_run: bool) -> int | None:
    """Delete a key's entries. Returns how many there were, or None if Redis did not answer."""
    from redis import Redis, RedisError

    try:
        with Redis.from_url(url, socket_timeout=10, socket_connect_timeout=10) as redis:
            names = set(redis.scan_iter(f"{key_prefix(key)}*", count=1000))
            if names and not dry_run:
                redis.unlink(*names)
    except RedisError:
        return None
    return len(names)
