"""Run queries off the event loop, within a deadline, and report every database error as `StoreFailure`."""

from __future__ import annotations

import asyncio
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote

from gateway import store
from gateway.config.errors import ConfigError
from gateway.config.schema import Config
from translators.errors import Failure

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

log = logging.getLogger("turngate")
P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate["Connection", P], T]
DEADLINE = 8
_THREADS = 6
_SLOW_PROBE = 1.5  # A store whose lock is held for this many seconds counts as locked.
_MAX_BATCH = 64
_SQLITE = re.compile(r"sqlite(?:\+\w+)?://[^/?:]*/([^?]+)")


class StoreFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(503, "store_unavailable", f"The gateway's store is unavailable: {cause}.")


@dataclass(slots=True)
class _Write:
    query: Callable[[Connection], Any]
    deadline: float
    outcome: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class Database:
    def __init__(self, config: Config) -> None:
        self._location = _location(config)
        self.file = self._location if isinstance(self._location, Path) else None
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        self._waiting: deque[_Write] = deque()
        self._writing: asyncio.Task[None] | None = None
        self._refused_write = False  # A write has failed since the last probe that passed.
        self._probing_since = inf
        self._readers = ThreadPoolExecutor(_THREADS, "store")
        # SQLite has one writer at a time, and queueing here is cheaper than polling its lock.
        self._writers = ThreadPoolExecutor(1, "store-writer") if self.file else self._readers

    @property
    def exists(self) -> bool:
        """False for a SQLite file that nothing has needed yet."""
        return self._engine is not None or self.file is None or self.file.exists()

    @property
    def writable(self) -> bool:
        """This is up to date only while `probe` is called regularly."""
        return not self._refused_write and time.monotonic() - self._probing_since < _SLOW_PROBE

    async def probe(self) -> None:
        if self.exists:
            self._probing_since, suspect = time.monotonic(), self._refused_write
            try:
                await self.write(store.probe.write, needs_room=suspect)
            finally:
                self._probing_since = inf
            if suspect:
                self._refused_write = False

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await _with_deadline(_submit(self._readers, lambda: self.run(False, query, *args, **kwargs)))

    async def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query in a transaction that commits before this returns. It may be run more than once."""
        write = _Write(lambda connection: query(connection, *args, **kwargs), time.monotonic() + DEADLINE)
        try:
            if self.file:
                self._waiting.append(write)
                self._writing = self._writing or asyncio.create_task(self._write_waiting())
                result: T = await _with_deadline(write.outcome)
            else:
                running = _submit(self._writers, lambda: self.run(True, _run_batch, [write]))
                [result] = await _with_deadline(running)
        except StoreFailure:
            self._refused_write = True
            raise
        return result

    async def _write_waiting(self) -> None:
        """Commit queued writes in batches, since the commit and the thread switch are most of their cost."""
        try:
            while self._waiting:
                taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MAX_BATCH))]
                await self._commit(taken)
        finally:
            self._writing = None

    async def _commit(self, batch: list[_Write]) -> None:
        batch, begun = [write for write in batch if not write.outcome.done()], False

        def transaction(connection: Connection) -> list[Any]:
            nonlocal begun
            begun = True
            return _run_batch(connection, batch)

        try:
            results = await _submit(self._writers, lambda: self.run(True, transaction)) if batch else []
        except Exception as error:
            for write in batch:
                if begun and len(batch) > 1:  # Retry each alone, so that one can't fail the others.
                    await self._commit([write])
                elif not write.outcome.done():
                    write.outcome.set_exception(error)
        else:
            for write, result in zip(batch, results, strict=True):
                if not write.outcome.done():
                    write.outcome.set_result(result)

    def run(self, writes: bool, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query on the calling thread. This blocks, so it is for threads and the command line."""
        try:
            with (self._engine or self._open()).begin() as connection:
                if writes:
                    store.engine.begin_write(connection)
                return query(connection, *args, **kwargs)
        except StopIteration as error:  # A future refuses StopIteration, so its waiter would never wake.
            raise RuntimeError("a query raised StopIteration") from error
        except store.engine.ERRORS as error:
            cause = getattr(error, "orig", None) or error
            log.error("store: %s", cause)
            raise StoreFailure(store.engine.safe_message(cause)) from None

    def _open(self) -> Engine:
        with self._opening:
            self._engine = self._engine or store.engine.open_engine(self._location, _THREADS)
            return self._engine

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)
        if self._engine:
            self._engine.dispose()


def _submit(threads: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
    try:
        return asyncio.wrap_future(threads.submit(work))
    except RuntimeError:  # The executor has been shut down.
        raise StoreFailure("the process is stopping") from None


async def _with_deadline(outcome: asyncio.Future[T]) -> T:
    try:
        async with asyncio.timeout(DEADLINE):
            return await outcome
    except TimeoutError:
        raise _timed_out() from None


def _run_batch(connection: Connection, batch: list[_Write]) -> list[Any]:
    results = [write.query(connection) for write in batch]
    if time.monotonic() >= batch[0].deadline:  # Roll back, since the caller was told that it failed.
        raise _timed_out()
    return results


def _timed_out() -> StoreFailure:
    return StoreFailure(f"it did not answer in {DEADLINE} s, and may be locked")


def _location(config: Config) -> Path | URL:
    address = config.store.get_secret_value()
    if (sqlite := _SQLITE.match(address)) and (name := unquote(sqlite[1])) != ":memory:":
        return config.folder.resolve() / Path(name).expanduser()
    if (url := store.engine.postgres_url(address)) is None:
        raise ConfigError("store", "expected sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE")
    if not find_spec("psycopg"):
        raise ConfigError("store", "PostgreSQL needs psycopg: install turngate with the 'postgres' extra")
    return url
