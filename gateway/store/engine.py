"""Open a database and bring its schema up to date."""

import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gateway.store.tables import metadata, version

REVISION = "0001"
_BUSY_SECONDS = 5
_MIGRATION_LOCK = 0x7475726E
_ALEMBIC = threading.Lock()  # its context is a global


class NewerStore(Exception):
    pass


TROUBLE = (SQLAlchemyError, sqlite3.Error, OSError, NewerStore)


def safe_words(cause: BaseException) -> str:
    """PostgreSQL's and the system's own words can name hosts, users and paths."""
    return str(cause) if isinstance(cause, sqlite3.Error | NewerStore) else type(cause).__name__


def postgres_url(address: str) -> URL | None:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        return None
    return url if url.get_backend_name() in ("postgresql", "postgres") else None


def open_engine(place: Path | URL, threads: int) -> Engine:
    engine = _sqlite(place, threads) if isinstance(place, Path) else _postgres(place, threads)
    try:
        with engine.connect() as connection:
            current = _revision(connection) == REVISION
        if not current:
            with engine.begin() as connection:
                _bring_up_to_date(connection)
    except BaseException:
        engine.dispose()
        raise
    return engine


def _sqlite(path: Path, threads: int) -> Engine:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # it holds prompts
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(
        url, pool_size=threads + 2, hide_parameters=True, connect_args={"timeout": _BUSY_SECONDS}
    )
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # transactions begin when `begin_write` says so
    connection.execute("PRAGMA page_size=8192")  # for a new file; a long prompt then takes half the writes
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError:  # changing the mode does not wait its turn, as other statements do
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous=NORMAL")  # survives a killed process, though not a power cut
    connection.execute("PRAGMA wal_autocheckpoint=2000")
    connection.execute("PRAGMA cache_size=-512")  # KB for each connection; the system caches the file too
    connection.execute("PRAGMA secure_delete=ON")


def _postgres(url: URL, threads: int) -> Engine:
    defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
    return create_engine(
        url.set(drivername="postgresql+psycopg", query={**defaults, **url.query}),
        pool_size=threads,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def begin_write(connection: Connection) -> None:
    """SQLite must take its write lock first: a reader that turns writer fails at once if it is contended."""
    if connection.dialect.name == "sqlite":
        connection.connection.cursor().execute("BEGIN IMMEDIATE")
    else:  # or writes that wait on one lock would come to hold every thread
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {int(_BUSY_SECONDS * 1000)}")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(version.name):
        return None
    revision: str | None = connection.scalar(version.select())
    if revision and revision > REVISION:
        raise NewerStore(f"it was written by a newer Turngate (format {revision})")
    return revision


def _bring_up_to_date(connection: Connection) -> None:
    """Under a lock, so that processes which start together take turns and the later ones find it done."""
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    else:
        begin_write(connection)
    if (revision := _revision(connection)) is None:  # with no need of Alembic, which would keep 9 MB
        metadata.create_all(connection, checkfirst=False)
        version.create(connection, checkfirst=True)
        connection.execute(version.insert().values(version_num=REVISION))
    elif revision != REVISION:
        migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, "head")
