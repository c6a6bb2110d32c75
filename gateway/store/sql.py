"""Pieces that several tables' queries share."""

import time
from collections.abc import Collection, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    LargeBinary,
    Row,
    Select,
    Table,
    func,
    literal,
    or_,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from translators.items import Json

AnyRow = Row[*tuple[Any, ...]]
T = TypeVar("T")
_LONG_INSERTS, _SHORT_INSERT = (256, 128, 64), 32  # These count rows.
_LONG_INSERT_BYTES = 512 << 10


def live(table: FromClause) -> ColumnElement[bool]:
    """Match the rows that have not expired, so that expiry does not wait for the sweep."""
    return or_(table.c.expires_at.is_(None), table.c.expires_at > time.time())


def by_time(
    table: Table, since: float, until: float, after: str | None, newest_first: bool = True
) -> Select[*tuple[Any, ...]]:
    """The ids of a span of time that, in this order, follow the row whose id is `after`."""
    c = table.c
    found = select(c.id).where(c.created_at >= since, c.created_at < until)
    if after is not None:
        last = table.alias()
        edge = select(last.c.created_at).where(last.c.id == after).scalar_subquery()
        if newest_first:
            found = found.where(c.created_at <= edge, or_(c.created_at < edge, c.id < after))
        else:
            found = found.where(c.created_at >= edge, or_(c.created_at > edge, c.id > after))
    return found.order_by(*(each.desc() if newest_first else each for each in (c.created_at, c.id)))


def size_of(*columns: ColumnElement[Any]) -> ColumnElement[int]:
    """The bytes in those of the columns that are binary. Neither database reads a value to measure it."""
    binary = [column for column in columns if isinstance(column.type, LargeBinary)]
    return sum((func.coalesce(func.length(column), 0) for column in binary), literal(0))


def batches(values: Collection[T], size: int = 1000) -> Iterator[list[T]]:
    """A statement takes only so many parameters."""
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def with_each(connection: Connection, statement: Executable, ids: Collection[object]) -> Iterator[AnyRow]:
    """The rows of a statement that has the parameter `ids`, for any number of them."""
    for batch in batches(ids):
        yield from connection.execute(statement, {"ids": batch}).all()


def in_portions(
    connection: Connection, columns: Select[*tuple[Any, ...]], sizes: dict[str, int]
) -> Iterator[AnyRow]:
    """The rows whose first column is in `sizes`, in that order. About a megabyte is read at a time."""
    portions, room = list[list[str]](), 0
    for name, size in sizes.items():
        if size >= room:
            portions.append([])
            room = 1 << 20
        portions[-1].append(name)
        room -= size + 1000
    for portion in portions:
        rows = {
            row[0]: row for row in connection.execute(columns.where(columns.selected_columns[0].in_(portion)))
        }
        yield from (rows[name] for name in portion if name in rows)


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that takes `on_conflict_do_...`."""
    return upsert_in(connection.dialect.name, table)


def upsert_in(dialect: str, table: Table) -> Any:
    """The same for a statement that is cached, since building one can cost more than running it."""
    return (sqlite if dialect == "sqlite" else postgresql).insert(table)


def insert_many(connection: Connection, table: Table, rows: list[Json]) -> None:
    """Insert rows, and skip those that exist already."""
    if connection.dialect.name != "sqlite":
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)
        return
    # Many rows go in one statement, since sqlite3's executemany competes for the GIL after every row.
    names = list(rows[0])
    values_of = itemgetter(*names)
    head = f"INSERT OR IGNORE INTO {table.name} ({','.join(names)}) VALUES "
    marks = f"({','.join('?' * len(names))})"
    # Each length is a statement that SQLite keeps, with its last values. So long ones are few, and light.
    largest = max([len(value) for row in rows for value in row.values() if type(value) is bytes], default=0)
    sizes = [*(size for size in _LONG_INSERTS if size * largest <= _LONG_INSERT_BYTES), _SHORT_INSERT]
    while rows:
        size = next((size for size in sizes if size <= len(rows)), len(rows))
        batch, rows = rows[:size], rows[size:]
        values = tuple(chain.from_iterable(map(values_of, batch)))
        connection.exec_driver_sql(head + ",".join([marks] * size), values)
