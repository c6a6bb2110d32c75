"""What operators ask of the ledger and the turn records."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, case, func, or_, select

from gateway.store.ledger import SUMS
from gateway.store.sql import AnyRow, live, newest, oldest
from gateway.store.tables import COUNTS, spend, turns, usage
from translators.items import Json

_DIMENSIONS = {
    "key": usage.c.owner,
    "team": usage.c.team,
    "end_user": usage.c.end_user,
    "tag": usage.c.tags,
    "model": usage.c.model,
    "target": usage.c.target,
}


def usage_sums(
    connection: Connection, since: float, until: float, period: int | None, by: Sequence[str], wanted: Json
) -> list[Json]:
    """Sums by the dimensions `by`, and by the `start` of each `period` seconds if there is one.

    A row's `tag` is all the tags of its requests, joined by commas.
    """
    starts = [(usage.c.hour - usage.c.hour % period).label("start")] if period else []
    groups = [*starts, *(_DIMENSIONS[name].label(name) for name in by)]
    rows = select(*groups, *(func.sum(usage.c[name]).label(name) for name in SUMS))
    filters = [
        _has_tag(value) if name == "tag" else _DIMENSIONS[name] == value for name, value in wanted.items()
    ]
    rows = rows.where(usage.c.hour >= since, usage.c.hour < until, *filters).having(func.count() > 0)
    names = [each.name for each in groups]
    found = connection.execute(rows.group_by(*names).order_by(*names)).mappings()
    return [{**row, **{name: int(row[name]) for name in COUNTS}} for row in found]


def _has_tag(tag: str) -> ColumnElement[bool]:
    """LIKE would ignore case on SQLite, and not on PostgreSQL."""
    padded = "," + usage.c.tags + ","
    return func.replace(padded, f",{tag},", "") != padded


def spending(connection: Connection, kind: str, names: list[str], day: int, month: int) -> dict[str, Json]:
    """What each of these keys or teams has spent since the starts of the day and the month."""
    c = spend.c
    sums = select(c.name, func.sum(case((c.day >= day, c.cost), else_=0.0)), func.sum(c.cost))
    sums = sums.where(c.kind == kind, c.name.in_(names), c.end_user == "", c.day >= month).group_by(c.name)
    return {name: {"day": daily, "month": monthly} for name, daily, monthly in connection.execute(sums)}


def find_turns(
    connection: Connection,
    wanted: dict[str, str],
    since: float,
    until: float,
    limit: int,
    after: str | None = None,
    newer: bool = False,
) -> Sequence[AnyRow]:
    """The newest records. `wanted` can hold id, owner, end_user and outcome."""
    c = turns.c
    filters = [
        or_(c.id == value, c.reply_id == value) if name == "id" else c[name] == value
        for name, value in wanted.items()
    ]
    found = oldest(turns, since, until, after) if newer and after else newest(turns, since, until, after)
    found = found.where(live(turns), *filters)
    return connection.execute(found.limit(limit)).all()
