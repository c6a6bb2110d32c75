"""What all the turns of a process share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field

from gateway.accounts.books import Books
from gateway.accounts.directory import Directory
from gateway.accounts.meter import Accounts
from gateway.accounts.prices import Prices
from gateway.accounts.rates import Rates
from gateway.config.load import Setup
from gateway.config.mistakes import ConfigError
from gateway.config.schema import Config
from gateway.providers.caller import Upstream
from gateway.providers.catalog import Catalog
from gateway.providers.fetch import Fetcher
from gateway.providers.listing import Listing
from gateway.providers.pool import Pool
from gateway.providers.routing import Affinity, Health
from gateway.store.database import Database
from gateway.store.seal import Keyring
from gateway.telemetry.log import TurnLog
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.tracing import Tracer
from gateway.tools.base import ToolLoadError
from gateway.tools.servers import ToolServers
from gateway.turn.hook import Hook
from translators.errors import Failure

log = logging.getLogger("turngate")
CLOSING = 10  # seconds for the last usage, spans and log lines to leave, and for tool servers to stop


def shutting_down() -> Failure:
    return Failure(503, "shutting_down", "The gateway is shutting down.")


@dataclass(slots=True)
class Services:
    config: Config
    pool: Pool
    catalog: Catalog
    listing: Listing
    upstream: Upstream
    tools: ToolServers
    hooks: dict[str, Hook]
    metrics: Metrics
    tracer: Tracer
    database: Database
    keyring: Keyring
    accounts: Accounts
    affinity: Affinity = field(default_factory=Affinity)
    log: TurnLog = field(default_factory=TurnLog)
    turns: set[Callable[[Failure], None]] = field(default_factory=set)  # how to stop each one in flight
    draining: bool = False  # the process has been asked to stop
    closing: bool = False  # and its time is up
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    @classmethod
    def build(cls, setup: Setup) -> "Services":
        """Loads the operator's Python, and connects to nothing."""
        config, metrics = setup.config, Metrics()
        pool = Pool(config.ca_bundle)
        try:
            if config.ca_bundle:
                pool.ssl_context()
        except OSError:
            raise ConfigError("ca_bundle", "expected certificates in PEM format") from None
        try:
            tools = ToolServers(config.tools, config.folder, pool.ssl_context)
        except ToolLoadError as error:
            raise ConfigError(f"tools.{error.label}.python", error.message) from None
        named = {"turn": config.turn} | {
            f"models.{name}.turn": each.turn for name, each in config.models.items()
        }
        hooks = {
            limits.before_step: Hook(config.folder, limits.before_step, f"{at}.before_step")
            for at, limits in named.items()
            if limits.before_step
        }
        database = Database(config)
        keyring = Keyring([secret.get_secret_value() for secret in config.seal_keys], database)
        catalog = Catalog(setup, pool)
        tracer = Tracer(config.telemetry.otlp_endpoint)
        health = Health(config.cooldown, catalog.targets, metrics)
        upstream = Upstream(config.retry, Fetcher(config.fetch, pool), health, metrics, tracer)
        rates = Rates(config.redis.get_secret_value() if config.redis else None)
        accounts = Accounts(Directory(config, database), rates, Prices(config.prices), Books(database))
        models = (catalog, Listing(catalog), upstream)
        return cls(config, pool, *models, tools, hooks, metrics, tracer, database, keyring, accounts)

    def admit(self, stop: Callable[[Failure], None]) -> None:
        """Take a place in `turns`, or refuse. Whoever takes it gives it back."""
        if self.closing or len(self.turns) >= self.config.max_turns:
            overloaded = Failure(503, "gateway_overloaded", "The gateway has too many turns in flight.")
            failure = shutting_down() if self.closing else overloaded
            failure.headers["retry-after"] = "1"
            raise failure
        self.turns.add(stop)

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        """Run work that no request waits for. It is cancelled, and awaited, at the close."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def aclose(self) -> None:
        """Side by side and to a deadline, so that a dead store or collector holds up nothing else."""
        for task in self.tasks:
            task.cancel()
        if self.tasks:  # a turn among them still needs the rest in order to settle
            await asyncio.wait(self.tasks, timeout=1)
        closing = [
            self._close_store(),
            self.tools.aclose(),
            self.accounts.rates.aclose(),
            self.pool.aclose(),
            asyncio.to_thread(self.log.close),
            asyncio.to_thread(self.tracer.close),
        ]
        done, late = await asyncio.wait([*map(asyncio.create_task, closing)], timeout=CLOSING - 1)
        for error in filter(None, (task.exception() for task in done)):
            log.error("closing failed", exc_info=error)
        for task in late:
            task.cancel()

    async def _close_store(self) -> None:
        await self.accounts.books.close()
        self.database.close()
