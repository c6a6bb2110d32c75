"""Run queries off the event loop, within a deadline, and turn any trouble into one clear error."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gateway.config.mistakes import ConfigError
from gateway.config.schema import Config
from gateway.store.engine import THREADS, NewerStore, begin_write, open_engine
from translators.errors import Failure

log = logging.getLogger("turngate")
P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Connection, P], T]
DEADLINE = 8
_MAX_BATCH = 64


class StoreFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(503, "store_unavailable", f"The gateway's store is unavailable: {cause}.")


@dataclass(slots=True)
class _Write:
    query: Callable[[Connection], Any]
    deadline: float
    outcome: Future[Any] = field(default_factory=Future)


class Database:
    def __init__(self, config: Config) -> None:
        self.url = _url(config)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        self._waiting: deque[_Write] = deque()
        self._readers = ThreadPoolExecutor(THREADS, "store")
        # SQLite has one writer at a time, and queueing here is cheaper than polling its lock.
        self._writers = ThreadPoolExecutor(1, "store-writer") if self.is_sqlite else self._readers

    @property
    def exists(self) -> bool:
        """False for a SQLite file that nothing has needed yet."""
        return self._engine is not None or not self.is_sqlite or Path(self.url.database or "").exists()

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await self._await(self._readers, lambda: self.run(False, query, *args, **kwargs))
        return result

    async def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All or nothing, and committed before this returns. The query may be run more than once."""
        write = _Write(lambda connection: query(connection, *args, **kwargs), time.monotonic() + DEADLINE)
        self._waiting.append(write)
        result: T = await self._await(self._writers, self._write_waiting, write.outcome)
        return result

    async def _await(
        self, threads: ThreadPoolExecutor, work: Callable[[], Any], outcome: Future[Any] | None = None
    ) -> Any:
        try:
            running = threads.submit(work)
        except RuntimeError:  # the threads have been shut down
            raise StoreFailure("the process is stopping") from None
        try:
            async with asyncio.timeout(DEADLINE):
                return await asyncio.wrap_future(outcome or running)
        except TimeoutError:
            raise _too_slow() from None

    def _write_waiting(self) -> None:
        """On SQLite, the writes that are waiting share a commit, which is most of what a small one costs."""
        batch: list[_Write] = []
        with suppress(IndexError):
            while len(batch) < (_MAX_BATCH if self.is_sqlite else 1):
                if (write := self._waiting.popleft()).outcome.set_running_or_notify_cancel():
                    batch.append(write)
        if batch:
            self._commit(batch)

    def _commit(self, batch: list[_Write]) -> None:
        begun = False

        def in_time(connection: Connection) -> list[Any]:
            nonlocal begun
            begun = True
            results = [write.query(connection) for write in batch]
            if time.monotonic() >= batch[0].deadline:  # its caller has been told that it failed, so it must
                raise _too_slow()
            return results

        try:
            for write, result in zip(batch, self.run(True, in_time), strict=True):
                write.outcome.set_result(result)
        except Exception as error:
            for write in batch:
                if begun and len(batch) > 1:  # one's failure must not be the others'
                    self._commit([write])
                else:
                    write.outcome.set_exception(error)

    def run(self, writes: bool, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Blocks. For threads and the command line."""
        try:
            with (self._engine or self._open()).begin() as connection:
                if writes:
                    begin_write(connection)
                return query(connection, *args, **kwargs)
        except (SQLAlchemyError, sqlite3.Error, OSError, NewerStore) as error:
            cause = getattr(error, "orig", None) or error
            log.error("store: %s", cause)
            # PostgreSQL's and the system's words can name hosts, users and paths.
            raise StoreFailure(
                str(cause) if isinstance(cause, sqlite3.Error | NewerStore) else type(cause).__name__
            ) from None

    def _open(self) -> Engine:
        with self._opening:
            self._engine = self._engine or open_engine(self.url)
            return self._engine

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)
        if self._engine:
            self._engine.dispose()


def _too_slow() -> StoreFailure:
    return StoreFailure(f"it did not answer in {DEADLINE} s, and may be locked")


def _url(config: Config) -> URL:
    try:
        url = make_url(config.store.get_secret_value())
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        if not find_spec("psycopg"):
            raise ConfigError("store", "PostgreSQL needs psycopg: install turngate with the 'postgres' extra")
        return url.set(drivername="postgresql")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError("store", "expected sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE")
    return URL.create("sqlite", database=str(config.folder.resolve() / Path(url.database or "").expanduser()))
