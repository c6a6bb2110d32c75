"""What operators ask of the ledger and the turn records."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, or_, select

from gateway.store.ledger import SUMS
from gateway.store.sql import AnyRow, live
from gateway.store.tables import COUNTS, turns, usage
from translators.items import Json


def usage_sums(
    connection: Connection, since: float, until: float, period: int, key: str | None = None
) -> list[Json]:
    """Sums by key, model and `period` seconds."""
    start = (usage.c.hour - usage.c.hour % period).label("start")
    groups, sums = ("start", "key", "model"), (func.sum(usage.c[name]).label(name) for name in SUMS)
    rows = select(start, usage.c.owner.label("key"), usage.c.model, *sums)
    rows = rows.where(usage.c.hour >= since, usage.c.hour < until)
    if key is not None:
        rows = rows.where(usage.c.owner == key)
    found = connection.execute(rows.group_by(*groups).order_by(*groups)).mappings()
    return [{**row, **{name: int(row[name]) for name in COUNTS}} for row in found]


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
