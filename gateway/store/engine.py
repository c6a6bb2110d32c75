"""Open a database and bring its schema up to date."""

import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gateway.store.rows import REVISION
from gateway.store.tables import metadata, version

_BUSY_SECONDS = 5
# A cached statement keeps a copy of its last parameters, and each length of a list of rows or ids is a
# statement of its own. With sqlite3's default of 128, every connection slowly fills with old prompts.
_CACHED_STATEMENTS = 32
_MIGRATION_LOCK = 0x7475726E
_ALEMBIC = threading.Lock()  # Alembic's context is a global.


class NewerStore(Exception):
    pass


ERRORS = (SQLAlchemyError, sqlite3.Error, OSError, NewerStore)


def safe_message(cause: BaseException) -> str:
    """Describe an error for a client. PostgreSQL's and the OS's messages can name hosts, users and paths."""
    return str(cause) if isinstance(cause, sqlite3.Error | NewerStore) else type(cause).__name__


def postgres_url(address: str) -> URL | None:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        return None
    return url if url.get_backend_name() in ("postgresql", "postgres") else None


def open_engine(location: Path | URL, threads: int) -> Engine:
    engine = _sqlite(location, threads) if isinstance(location, Path) else _postgres(location, threads)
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
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # The file will hold prompts.
    url = URL.create("sqlite", database=str(path))
    options = {"timeout": _BUSY_SECONDS, "cached_statements": _CACHED_STATEMENTS}
    engine = create_engine(url, pool_size=threads + 2, hide_parameters=True, connect_args=options)
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # Only `begin_write` starts a transaction.
    # With larger pages a long prompt takes half the writes. This affects only a new file.
    connection.execute("PRAGMA page_size=8192")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError:  # Unlike other statements, this one ignores the busy timeout.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    # With NORMAL, a commit survives a killed process, though not a power cut.
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA wal_autocheckpoint=2000")
    # Without a limit, the log would stay as large as the largest transaction ever made it.
    connection.execute(f"PRAGMA journal_size_limit={32 << 20}")
    # This is 512 KB for each connection. The OS caches the file too.
    connection.execute("PRAGMA cache_size=-512")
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
    """Take SQLite's write lock first: upgrading a read to a write fails at once under contention."""
    if connection.dialect.name == "sqlite":
        connection.connection.cursor().execute("BEGIN IMMEDIATE")
    else:  # Without a timeout, writes that wait on one lock could occupy every thread.
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {int(_BUSY_SECONDS * 1000)}")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(version.name):
        return None
    revision: str | None = connection.scalar(version.select())
    if revision and revision > REVISION:
        raise NewerStore(f"it was written by a newer Turngate (format {revision})")
    return revision


def _bring_up_to_date(connection: Connection) -> None:
    """Create or migrate the schema under a lock, since several processes may start together."""
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    else:
        begin_write(connection)
    # A new store is created without Alembic, whose import would keep 9 MB.
    if (revision := _revision(connection)) is None:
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
