"""The usage ledger, summed by key, hour, end user and model, and the record of each turn."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, func, or_, select

from gateway.store.sql import AnyRow, live, upsert
from gateway.store.tables import COUNTS, turns, usage
from translators.items import Json

SUMS = (*COUNTS, "cost")
GROUP = ("owner", "hour", "end_user", "model")


def add(connection: Connection, totals: list[Json], records: list[Json]) -> None:
    """A batch that comes again after an unclear failure is known by its first record, and added once."""
    if records:
        if connection.scalar(select(turns.c.id).where(turns.c.id == records[0]["id"])):
            return
        connection.execute(upsert(connection, turns).on_conflict_do_nothing(), records)
    if totals:
        new = upsert(connection, usage)
        summed = new.on_conflict_do_update(
            index_elements=GROUP, set_={n: usage.c[n] + new.excluded[n] for n in SUMS}
        )
        # In one order, so that two processes can't deadlock.
        for total in sorted(totals, key=lambda row: [row[name] for name in GROUP]):
            connection.execute(summed, total)


def spent(connection: Connection, key: str, since: int) -> float:
    total = select(func.sum(usage.c.cost)).where(usage.c.owner == key, usage.c.hour >= since)
    return float(connection.scalar(total) or 0)


def report(
    connection: Connection, since: float, until: float, period: int, key: str | None = None
) -> list[Json]:
    """Sums by key, model and `period` seconds."""
    start = (usage.c.hour - usage.c.hour % period).label("start")
    rows = select(
        start, usage.c.owner.label("key"), usage.c.model, *(func.sum(usage.c[n]).label(n) for n in SUMS)
    )
    rows = rows.where(
        usage.c.hour >= since, usage.c.hour < until, *(() if key is None else (usage.c.owner == key,))
    )
    found = connection.execute(
        rows.group_by("start", "key", "model").order_by("start", "key", "model")
    ).mappings()
    return [{**row, **{name: int(row[name]) for name in COUNTS}} for row in found]


def anonymise(connection: Connection, which: ColumnElement[bool], dry_run: bool) -> int:
    """Spend stays on the key's account, and loses its end user."""
    named = (which, usage.c.end_user != "")
    if dry_run:
        return connection.scalar(select(func.count()).select_from(usage).where(*named)) or 0
    rows = connection.execute(delete(usage).where(*named).returning(usage)).mappings().all()
    add(connection, [{**row, "end_user": ""} for row in rows], [])
    return len(rows)


def find_turns(
    connection: Connection, wanted: dict[str, str], since: float, until: float, limit: int
) -> Sequence[AnyRow]:
    """The newest records. `wanted` can hold id, owner, end_user and outcome."""
    c = turns.c
    filters = [
        or_(c.id == value, c.reply_id == value) if name == "id" else c[name] == value
        for name, value in wanted.items()
    ]
    found = select(c.record).where(live(turns), c.created_at >= since, c.created_at < until, *filters)
    return connection.execute(found.order_by(c.created_at.desc()).limit(limit)).all()
