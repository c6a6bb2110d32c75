"""The usage ledger, the daily spending that budgets are checked against, and the record of each turn."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, func, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, StatementError

from gateway.store import attempts
from gateway.store.derived import DAY
from gateway.store.rows import Account
from gateway.store.sql import insert_many, upsert_in
from gateway.store.tables import COUNTS, daily_usage, settings, spend, turns, usage
from translators.items import Json

log = logging.getLogger("turngate")
SUMS = (*COUNTS, "cost")
GROUP = ("owner", "hour", "end_user", "model", "target", "team", "tags")
_DAILY_GROUP = ("day", "owner", "model", "target", "team", "tags")
_SPEND_GROUP = ("kind", "name", "end_user", "day")
_WRITER = "ledger_writer:"
_SPENT = select(func.sum(spend.c.cost)).where(
    *(spend.c[name] == bindparam(name) for name in _SPEND_GROUP[:3]), spend.c.day >= bindparam("day")
)


def add_once(
    connection: Connection,
    writer: str,
    taken_at: float,
    totals: list[Json],
    dollars: dict[tuple[Account, int], float],
    records: list[Json],
    attempt_counts: list[Json],
) -> bool:
    """Add a batch, unless it is the one that this writer added last. Returns whether it was added.

    A writer sends a batch again if it never heard that the commit succeeded.
    """
    batch = {"name": _WRITER + writer, "value": _stamp(taken_at)}
    if not connection.scalar(_noting(connection.dialect.name), batch):
        return False
    for record in _write_what_fits(connection, _add_records, records):
        log.error("the store refused the record of request %s; it is lost", record["id"])
    for row in _write_what_fits(connection, attempts.add, attempt_counts):
        log.error("the store refused the count of attempts at %r; it is lost", row["target"])
    refused = _write_what_fits(connection, add_usage, _in_order(totals, GROUP))
    # A client chose these names, and must not be able to keep its usage out of the ledger with them.
    unnamed = [row | dict.fromkeys(("end_user", "model", "target", "tags"), "") for row in refused]
    for row in refused:
        log.error("the store refused usage of the key '%s'; trying it without its names", row["owner"])
    for row in _write_what_fits(connection, add_usage, unnamed):
        log.error("the store refused usage of the key '%s' ($%.6f); it is lost", row["owner"], row["cost"])
    days = [_spend_key(*period) | {"cost": cost} for period, cost in dollars.items()]
    for row in _write_what_fits(connection, _add_spend, _in_order(days, _SPEND_GROUP)):
        log.error("the store refused spending of '%s' ($%.6f); it is lost", row["name"], row["cost"])
    return True


@cache
def _noting(dialect: str) -> Any:
    """Writes a setting, and returns its name only if that changed it."""
    new = upsert_in(dialect, settings)
    return new.on_conflict_do_update(
        index_elements=["name"],
        set_={"value": new.excluded.value},
        where=settings.c.value != new.excluded.value,
    ).returning(settings.c.name)


def _write_what_fits(
    connection: Connection, write: Callable[[Connection, list[Json]], None], rows: list[Json]
) -> list[Json]:
    """Returns the rows that the database will never take, which would otherwise block the rest for ever."""
    if not rows:
        return []
    try:
        with connection.begin_nested():
            write(connection, rows)
    except (StatementError, OverflowError, UnicodeError) as error:
        if not _is_rows_fault(error):
            raise
        if len(rows) == 1:
            return rows
        halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :])
        return [row for half in halves for row in _write_what_fits(connection, write, half)]
    return []


def _is_rows_fault(error: Exception) -> bool:
    if not isinstance(error, DBAPIError) or isinstance(error, DataError | IntegrityError):
        return True
    return getattr(error.orig, "sqlstate", None) == "54000"  # The row is too long for PostgreSQL's index.


def forget_writers(connection: Connection) -> None:
    """Forget the last batch of each writer that has been silent for a week."""
    silent = settings.c.value < _stamp(time.time() - 7 * 86400)
    connection.execute(delete(settings).where(settings.c.name.startswith(_WRITER), silent))


def _stamp(moment: float) -> str:
    return f"{moment * 1e6:020.0f}"


def _in_order(rows: list[Json], group: tuple[str, ...]) -> list[Json]:
    """Rows are written in one order, so that two processes can't deadlock."""
    return sorted(rows, key=lambda row: [row[name] for name in group])


def _add_records(connection: Connection, rows: list[Json]) -> None:
    insert_many(connection, turns, rows)


def add_usage(connection: Connection, rows: list[Json]) -> None:
    _add_to_sums(connection, usage, SUMS, rows)
    days: dict[tuple[str | int, ...], Json] = {}
    for row in rows:
        group = (row["hour"] - row["hour"] % DAY, *(row[name] for name in _DAILY_GROUP[1:]))
        day = days.setdefault(group, dict(zip(_DAILY_GROUP, group, strict=True)))
        for name in SUMS:
            day[name] = day.get(name, 0) + row[name]
    _add_to_sums(connection, daily_usage, SUMS, _in_order([*days.values()], _DAILY_GROUP))


def _add_spend(connection: Connection, rows: list[Json]) -> None:
    _add_to_sums(connection, spend, ("cost",), rows)


def _add_to_sums(connection: Connection, table: Table, sums: tuple[str, ...], rows: list[Json]) -> None:
    connection.execute(_adding(connection.dialect.name, table, sums), rows)


@cache
def _adding(dialect: str, table: Table, sums: tuple[str, ...]) -> Any:
    new = upsert_in(dialect, table)
    added = {name: table.c[name] + new.excluded[name] for name in sums}
    return new.on_conflict_do_update(index_elements=table.primary_key, set_=added)


def _spend_key(account: Account, day: int) -> Json:
    return dict(zip(_SPEND_GROUP, (*account, day), strict=True))


def spent(connection: Connection, periods: list[tuple[Account, int]]) -> list[float]:
    """Each account's dollars from the start of the given UTC day."""
    return [float(connection.scalar(_SPENT, _spend_key(*period)) or 0) for period in periods]


def anonymise(connection: Connection, which: ColumnElement[bool], dry_run: bool) -> int:
    """Remove the end user's name from usage rows, and leave the spending with the key."""
    named = (which, usage.c.end_user != "")
    if dry_run:
        return connection.scalar(select(func.count()).select_from(usage).where(*named)) or 0
    rows = connection.execute(delete(usage).where(*named).returning(usage)).mappings().all()
    if rows:
        _add_to_sums(connection, usage, SUMS, _in_order([{**row, "end_user": ""} for row in rows], GROUP))
    return len(rows)
