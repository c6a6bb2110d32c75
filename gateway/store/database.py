"""Run queries off the event loop, within a deadline, and turn any trouble into one clear error."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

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


class StoreFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(503, "store_unavailable", f"The gateway's store is unavailable: {cause}.")


class Database:
    def __init__(self, config: Config) -> None:
        self.url = _url(config)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        self._readers = ThreadPoolExecutor(THREADS, "store")
        # SQLite has one writer at a time, and queueing here is cheaper than polling its lock.
        self._writers = ThreadPoolExecutor(1, "store-writer") if self.is_sqlite else self._readers

    @property
    def exists(self) -> bool:
        """False for a SQLite file that nothing has needed yet."""
        return self._engine is not None or not self.is_sqlite or Path(self.url.database or "").exists()

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._submit(self._readers, lambda: self.run(False, query, *args, **kwargs))

    async def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, committed before this returns."""
        deadline = time.monotonic() + DEADLINE

        def in_time(connection: Connection) -> T:
            result = query(connection, *args, **kwargs)
            if time.monotonic() >= deadline:  # its caller has been told that it failed, so it must
                raise _too_slow()
            return result

        return await self._submit(self._writers, lambda: self.run(True, in_time))

    async def _submit(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        try:
            running = threads.submit(work)
        except RuntimeError:  # the threads have been shut down
            raise StoreFailure("the process is stopping") from None
        try:
            async with asyncio.timeout(DEADLINE):
                return await asyncio.wrap_future(running)
        except TimeoutError:
            raise _too_slow() from None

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
