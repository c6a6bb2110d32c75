"""What a process does between requests."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from functools import partial

from gateway import store
from gateway.accounts import prices
from gateway.accounts.rates import SLOT_LEASE
from gateway.runtime.process import Process
from gateway.store.database import Database, StoreFailure
from gateway.store.file_streams import sweep_all
from gateway.store.rows import LEASE

log = logging.getLogger("turngate")
_jitter = random.Random()  # Timers must not draw from the shared generator, which tests of routing seed.
_LAG_PROBE = 0.5
_STORE_PROBE = 5  # A failed write shows at once, so these seconds matter only while nothing is written.
Job = Callable[[], Awaitable[object]]


def start_housekeeping(process: Process) -> None:
    process.spawn(_watch_lag(process))
    process.spawn(_start_store_jobs(process))
    process.spawn(_every(10, process.budget_gauge.clear_stale))
    process.spawn(_every(LEASE / 4, process.responses.renew))
    if process.snapshot.config.redis:
        process.spawn(_every(SLOT_LEASE / 3, process.rates.renew))
        process.spawn(_every(SLOT_LEASE / 3, process.reservations.renew))
        process.spawn(_every(1, partial(_ping_redis, process)))


async def _start_store_jobs(process: Process) -> None:
    await asyncio.sleep(0.2)  # The imports below would delay the opening of the port.
    for slow_import in (prices.bundled, store.preload):
        await _once(partial(asyncio.to_thread, slow_import))
    process.spawn(_every(0.5, process.ledger.flush))
    process.spawn(_every(1, partial(_read_keys, process)))
    process.spawn(_probe_store(process.database))
    process.spawn(_every(60, partial(_sweep, process.database)))


async def _every(seconds: float, job: Job) -> None:
    while True:
        await _once(job)
        await asyncio.sleep(seconds * _jitter.uniform(0.8, 1.0))


async def _once(job: Job) -> None:
    try:
        await job()
    except StoreFailure:
        pass  # The store has logged it, and the job will run again.
    except Exception:
        log.exception("a housekeeping job failed")


async def _read_keys(process: Process) -> None:
    await process.stored_keys.refresh()
    process.cache.follow_erasure(process.stored_keys.last_erasure)
    process.metrics.reachable("store").set(process.stored_keys.reachable and process.database.writable)


async def _probe_store(database: Database) -> None:
    """A store that has refused a write is tried every second, so that its recovery shows soon."""
    while True:
        await _once(database.probe)
        for _ in range(_STORE_PROBE):
            await asyncio.sleep(1)
            if not database.writable:
                break


async def _ping_redis(process: Process) -> None:
    await process.shared.ping()
    process.metrics.reachable("redis").set(process.shared.available)


async def _sweep(database: Database) -> None:
    """Delete what has expired. The first sweep, at start-up, also applies migrations."""
    if database.exists:
        await database.write(store.background.fail_abandoned)
        await database.write(store.ledger.forget_writers)
        await sweep_all(database, store.cleanup.sweep)


async def _watch_lag(process: Process) -> None:
    clock = asyncio.get_running_loop().time
    while True:
        due = clock() + _LAG_PROBE
        await asyncio.sleep(_LAG_PROBE)
        process.metrics.loop_lag.observe(max(0.0, clock() - due))
