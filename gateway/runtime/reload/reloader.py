"""One worker's part in a reload."""

import asyncio
import gc
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import asdict, dataclass
from functools import partial

from gateway.accounts.admin.audit import Author, audit
from gateway.config.errors import ConfigError
from gateway.config.load import Setup
from gateway.runtime import allocator
from gateway.runtime.process import Process
from gateway.runtime.reload.hazards import find_hazard
from gateway.runtime.reload.orders import (
    LOAD_TIMEOUT,
    Conclude,
    Link,
    Order,
    Prepare,
    Record,
    Result,
    WorkerLost,
)
from gateway.runtime.reload.version import Version
from gateway.runtime.snapshot import Snapshot
from gateway.store.database import StoreFailure
from gateway.tools.modules import discreetly
from gateway.tools.threads import Threads

log = logging.getLogger("turngate.reload")
_COLLECT_AFTER = 2  # Seconds for the short turns to let go of the old snapshot.


@dataclass(frozen=True, slots=True)
class _Prepared:
    version: Version
    snapshot: Snapshot
    undo: Callable[[], None]


class Reloader:
    def __init__(self, process: Process, link: Link, with_demo: Callable[[Setup], Setup] | None) -> None:
        """`with_demo` completes a config that has no provider, if the process began as a demo."""
        self._process = process
        self._link = link
        self._with_demo = with_demo
        self._version = link.version
        self._prepared: _Prepared | None = None
        self._collection: asyncio.TimerHandle | None = None
        self._asking = Threads(1)
        self._loop = asyncio.get_running_loop()
        for result in ("ok", "failed"):  # Prometheus sees no increase in a series that begins at 1.
            process.metrics.reloads(result)

    async def reload(self, author: Author) -> Result:
        return await self._asking.run(partial(self._link.reload, author), lambda: None)

    def obey(self, order: Order) -> str:
        """This is the coordinator's `Worker`, and is called from another thread."""
        if self._loop.is_closed():
            raise WorkerLost
        try:
            return asyncio.run_coroutine_threadsafe(self._obey(order), self._loop).result()
        except CancelledError:
            raise WorkerLost from None
        except Exception:
            log.exception("a reload met an internal error")
            return "it met an internal error"

    async def _obey(self, order: Order) -> str:
        match order:
            case Prepare(version):
                return await self._prepare(version)
            case Conclude(accepted):
                self._conclude(accepted)
            case Record(result, author):
                await self._record(result, author)
        return ""

    async def _prepare(self, version: Version) -> str:
        setup = version.setup
        if hazard := await find_hazard(self._version.setup, setup, self._process.stored_keys):
            return hazard
        if self._with_demo and not setup.endpoints:
            setup = self._with_demo(setup)
        undo = version.install(self._version)
        try:
            async with asyncio.timeout(LOAD_TIMEOUT):
                # Each load has a thread of its own, so that one that hangs does not hold up the next.
                built = await Threads(1).run(partial(self._build, setup), lambda: None)
        except TimeoutError:
            built = f"its Python files were not imported within {LOAD_TIMEOUT} s"
        if isinstance(built, str):
            undo()
            return built
        self._prepared = _Prepared(version, built, undo)
        return ""

    def _build(self, setup: Setup) -> Snapshot | str:
        try:
            return self._process.build(setup)
        except ConfigError as error:
            return discreetly(error)
        except BaseException as error:  # The operator's code can raise anything, even KeyboardInterrupt.
            return f"it could not be loaded ({type(error).__name__})"

    def _conclude(self, accepted: bool) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared and accepted:
            self._version = prepared.version
            self._process.adopt(prepared.snapshot)
        elif prepared:
            prepared.undo()
        self._process.metrics.reload_failed.set(not accepted)
        if self._collection:  # The garbage of reloads in quick succession would otherwise pile up.
            self._collection.cancel()
            gc.collect()
        self._collection = self._loop.call_later(_COLLECT_AFTER, self._collect)

    def _collect(self) -> None:
        """A replaced module is a reference cycle that can hold much, and a full collection is seldom due."""
        self._collection = None
        gc.collect()
        allocator.release_free_memory()

    async def _record(self, result: Result, author: Author) -> None:
        self._process.metrics.reloads("failed" if result.error else "ok").inc()
        try:
            await self._process.database.write(audit, author, "config.reload", after=asdict(result))
        except StoreFailure:
            log.error("the reload has no audit record, since the store is unavailable")
