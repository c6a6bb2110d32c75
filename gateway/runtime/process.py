"""What lives as long as the process: connections, the store, counters, tool sessions and running requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine

from gateway.accounts.admin.audit import Author
from gateway.accounts.gauge import BudgetGauge
from gateway.accounts.keys import StoredKeys
from gateway.accounts.ledger import Ledger
from gateway.accounts.rates import RateLimiter
from gateway.accounts.reservations import Reservations
from gateway.accounts.shared import SharedCounts
from gateway.config.load import Setup
from gateway.providers.pool import Pool
from gateway.providers.routing import Affinity, Health
from gateway.providers.signatures import RefusedSignatures
from gateway.runtime.grace import Grace
from gateway.runtime.reload.orders import Result
from gateway.runtime.response_cache import MemoryCache, RedisCache, ResponseCache
from gateway.runtime.running_responses import RunningResponses
from gateway.runtime.snapshot import Snapshot, build_snapshot
from gateway.store.database import Database
from gateway.store.seal import Keyring
from gateway.telemetry.log import TurnLog
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.tracing import Tracer
from gateway.tools.servers import ToolServers
from translators.errors import Failure

log = logging.getLogger("turngate")
CLOSE_TIMEOUT = 10  # Seconds for the last usage, spans and log lines to leave, and for tool servers to stop.


def shutting_down() -> Failure:
    return Failure(503, "shutting_down", "The gateway is shutting down.")


class Process:
    reload: Callable[[Author], Awaitable[Result]]  # `App` sets this when it starts.

    def __init__(self, setup: Setup, pool: Pool | None = None) -> None:
        """Connects to nothing."""
        config = setup.config
        self.pool = pool or Pool(config.ca_bundle)
        self.tools = ToolServers(self.pool.ssl_context)
        self.database = Database(config)
        self.keyring = Keyring(self.database)
        self.stored_keys = StoredKeys(self.database)
        self.ledger = Ledger(self.database)
        self.shared = SharedCounts(config.redis.get_secret_value() if config.redis else None)
        self.rates = RateLimiter(self.shared)
        self.cache: ResponseCache = RedisCache(self.shared) if config.redis else MemoryCache()
        self.metrics = Metrics()
        self.budget_gauge = BudgetGauge(self.metrics)
        self.reservations = Reservations(self.ledger, self.shared, self.budget_gauge)
        self.tracer = Tracer(config.telemetry.otlp_endpoint)
        self.log = TurnLog()
        self.health = Health(self.metrics)
        self.affinity = Affinity()
        self.refused_signatures = RefusedSignatures()
        self.running: set[Callable[[Failure], None]] = set()  # Each of these stops one admitted request.
        self.grace = Grace()
        self.responses = RunningResponses(self.database, self.spawn)
        self.batches_changed = asyncio.Event()  # A batch has been made or cancelled here.
        self.draining = False  # The process has been asked to stop.
        self.closing = False  # The drain has timed out, so running turns are being ended.
        self._tasks: set[asyncio.Task[None]] = set()
        self.snapshot = build_snapshot(setup, self.pool, self.tools)
        self.adopt(self.snapshot)

    def configure(self, setup: Setup) -> None:
        self.adopt(self.build(setup))

    def build(self, setup: Setup) -> Snapshot:
        """Changes nothing that serves, so it can run in a thread. Raises ConfigError."""
        return build_snapshot(setup, self.pool, self.tools, self.snapshot)

    def adopt(self, snapshot: Snapshot) -> None:
        """Serve new requests from this snapshot. The resources above keep their first settings."""
        self.snapshot = snapshot
        self.tools.adopt(snapshot.tools)
        self.health.watch(snapshot.catalog, snapshot.config.cooldown)
        self.budget_gauge.may_name_keys = bool(snapshot.config.telemetry.metrics_token)

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        """Run work that no request waits for. `aclose` cancels it and waits for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        """Close the resources concurrently, so that a dead store or collector delays none of the others."""
        for task in self._tasks:
            task.cancel()
        if self._tasks:  # A background turn needs the resources below in order to settle.
            await asyncio.wait(self._tasks, timeout=1)
        closing = [
            self._close_store(),
            self.tools.aclose(),
            self.shared.aclose(),
            self.pool.aclose(),
            asyncio.to_thread(self.log.close),
            asyncio.to_thread(self.tracer.close),
        ]
        done, late = await asyncio.wait([*map(asyncio.create_task, closing)], timeout=CLOSE_TIMEOUT - 1)
        for error in filter(None, (task.exception() for task in done)):
            log.error("closing failed", exc_info=error)
        for task in late:
            task.cancel()

    async def _close_store(self) -> None:
        await self.ledger.close()
        self.database.close()
