"""Pieces that several tables' queries share."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Row, Table, or_
from sqlalchemy.dialects import postgresql, sqlite

AnyRow = Row[*tuple[Any, ...]]
LEASE = 10.0  # seconds for which a process that has gone silent is still taken to be running a turn


def live(table: FromClause) -> ColumnElement[bool]:
    """Expiry takes effect at once, whenever the sweep comes."""
    return or_(table.c.expires_at.is_(None), table.c.expires_at > time.time())


def expiry(days: float | None) -> float | None:
    return None if days is None else time.time() + days * 86400


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that takes `on_conflict_do_...`."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
