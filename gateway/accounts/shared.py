"""The Redis through which processes share their counts, if one is configured.

While it is unavailable it is skipped until a ping succeeds, so that requests don't keep waiting for it.
"""

import asyncio
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from gateway.config.errors import ConfigError
from gateway.store.rows import Account

log = logging.getLogger("turngate")
_TIMEOUT = 1.0


def prefix(account: Account) -> str:
    """The start of the names of a key's or a team's counts."""
    return f"turngate:{'team:' if account.kind == 'team' else ''}{{{account.name}}}"


class SharedCounts:
    def __init__(self, url: str | None) -> None:
        self._redis: Any = _connect(url) if url else None
        self.available = self._redis is not None

    async def run(self, script: str, names: Sequence[str], *args: object) -> Any:
        """Run a Lua script. Returns None if there is no Redis to answer."""
        return await self._eval(script, names, *args) if self.available else None

    async def ping(self) -> None:
        """Probe Redis with a write, since one that is full or read-only still answers other commands."""
        answer = await self._eval("return redis.call('SET', KEYS[1], 1, 'EX', 1)", ["turngate:{}:requests"])
        self.available = answer is not None

    async def _eval(self, script: str, names: Sequence[str], *args: object) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT):
                return await self._redis.eval(script, len(names), *names, *args)
        except Exception as error:
            if self.available:
                cause = type(error).__name__
                log.error("redis is unavailable (%s); each process now limits keys for itself", cause)
            self.available = False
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
