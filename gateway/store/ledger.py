"""The usage ledger, summed by key, hour, end user and model, and the record of each turn."""

import time

from sqlalchemy import ColumnElement, Connection, delete, func, select

from gateway.store.sql import insert_many, upsert
from gateway.store.tables import COUNTS, settings, turns, usage
from translators.items import Json

SUMS = (*COUNTS, "cost")
GROUP = ("owner", "hour", "end_user", "model", "target", "team", "tags")
_WRITER = "ledger_writer:"


def add_once(
    connection: Connection, writer: str, taken_at: float, totals: list[Json], records: list[Json]
) -> None:
    """Add a batch unless it is the one that this writer added last.

    A writer sends a batch again if it never heard that the commit succeeded.
    """
    new = upsert(connection, settings).values(name=_WRITER + writer, value=_stamp(taken_at))
    noted = new.on_conflict_do_update(
        index_elements=["name"],
        set_={"value": new.excluded.value},
        where=settings.c.value != new.excluded.value,
    )
    if connection.scalar(noted.returning(settings.c.name)):
        add(connection, totals, records)


def forget_writers(connection: Connection) -> None:
    """Forget the last batch of each writer that has been silent for a week."""
    silent = settings.c.value < _stamp(time.time() - 7 * 86400)
    connection.execute(delete(settings).where(settings.c.name.startswith(_WRITER), silent))


def _stamp(moment: float) -> str:
    return f"{moment * 1e6:020.0f}"


def add(connection: Connection, totals: list[Json], records: list[Json]) -> None:
    if records:
        insert_many(connection, turns, records)
    if totals:
        new = upsert(connection, usage)
        summed = new.on_conflict_do_update(
            index_elements=GROUP, set_={n: usage.c[n] + new.excluded[n] for n in SUMS}
        )
        # The rows are sorted so that two processes can't deadlock.
        connection.execute(summed, sorted(totals, key=lambda row: [row[name] for name in GROUP]))


def spent(connection: Connection, key: str, since: int) -> float:
    total = select(func.sum(usage.c.cost)).where(usage.c.owner == key, usage.c.hour >= since)
    return float(connection.scalar(total) or 0)


def anonymise(connection: Connection, which: ColumnElement[bool], dry_run: bool) -> int:
    """Remove the end user's name from usage rows, and leave the spending with the key."""
    named = (which, usage.c.end_user != "")
    if dry_run:
        return connection.scalar(select(func.count()).select_from(usage).where(*named)) or 0
    rows = connection.execute(delete(usage).where(*named).returning(usage)).mappings().all()
    add(connection, [{**row, "end_user": ""} for row in rows], [])
    return len(rows)
