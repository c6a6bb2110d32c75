"""What a process does between requests."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from functools import partial

from gateway import store
from gateway.accounts import prices
from gateway.accounts.rates import SLOT_LEASE
from gateway.store.database import Database, StoreFailure
from gateway.turn.background import obituary
from gateway.turn.services import Services

log = logging.getLogger("turngate")
_LAG_PROBE = 0.5
Chore = Callable[[], Awaitable[object]]


def start_housekeeping(services: Services) -> None:
    services.spawn(_watch_lag(services))
    services.spawn(_look_after_store(services))
    if services.config.redis:
        services.spawn(_every(SLOT_LEASE / 3, services.accounts.rates.renew))
        services.spawn(_every(1, partial(_ping_redis, services)))


async def _look_after_store(services: Services) -> None:
    await asyncio.sleep(0.2)  # until the port is open, which this would otherwise hold up
    for slow_import in (prices.bundled, store.preload):
        await _once(partial(asyncio.to_thread, slow_import))
    services.spawn(_every(0.5, services.accounts.books.flush))
    services.spawn(_every(1, partial(_read_keys, services)))
    services.spawn(_every(60, partial(_sweep, services.database)))


async def _every(seconds: float, chore: Chore) -> None:
    while True:
        await _once(chore)
        await asyncio.sleep(seconds * random.uniform(0.8, 1.0))


async def _once(chore: Chore) -> None:
    try:
        await chore()
    except StoreFailure:
        pass  # which is logged where it happens, and stops nothing
    except Exception:
        log.exception("a chore failed")


async def _read_keys(services: Services) -> None:
    directory = services.accounts.directory
    await directory.refresh()
    services.metrics.reachable("store").set(directory.reachable)


async def _ping_redis(services: Services) -> None:
    rates = services.accounts.rates
    await rates.ping()
    services.metrics.reachable("redis").set(rates.shared)


async def _sweep(database: Database) -> None:
    """The first one, at start, is what applies migrations."""
    if database.exists:
        await database.write(store.background.fail_abandoned, obituary)
        await database.write(store.ledger.forget_writers)
        while await database.write(store.upkeep.sweep):
            pass


async def _watch_lag(services: Services) -> None:
    clock = asyncio.get_running_loop().time
    while True:
        due = clock() + _LAG_PROBE
        await asyncio.sleep(_LAG_PROBE)
        services.metrics.loop_lag.observe(max(0.0, clock() - due))
