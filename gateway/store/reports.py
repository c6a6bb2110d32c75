"""What operators ask of the ledger and the turn records."""

import math
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Table, case, cast, func, or_, select

from gateway.store.derived import DAY, HOUR, Facet, digest
from gateway.store.ledger import SUMS
from gateway.store.sql import AnyRow, by_time, live
from gateway.store.tables import daily_usage, spend, turns, usage
from translators.items import Json

_COLUMNS = {"key": "owner", "tag": "tags"}


def usage_sums(
    connection: Connection, since: float, until: float, period: int | None, by: Sequence[str], wanted: Json
) -> list[Json]:
    """Sums by the dimensions `by`, and by the `start` of each `period` seconds if there is one.

    A row's `tag` is all the tags of its requests, joined by commas. One group can have several rows, since
    whole days and the hours around them are read apart.
    """
    since, until = math.ceil(since), math.ceil(until)
    first, last = math.ceil(since / DAY) * DAY, until // DAY * DAY
    parts = [(usage.c.hour, since, first), (daily_usage.c.day, first, last), (usage.c.hour, last, until)]
    if first >= last or period == HOUR or "end_user" in (*by, *wanted):
        parts = [(usage.c.hour, since, until)]
    found: list[Json] = []
    for moment, start, end in parts:
        table = moment.table
        starts = [(moment - moment % period).label("start")] if period else []
        groups = [*starts, *(table.c[_COLUMNS.get(name, name)].label(name) for name in by)]
        rows = select(*groups, *(cast(func.sum(table.c[name]), table.c[name].type) for name in SUMS))
        filters = [_matches(table, name, value) for name, value in wanted.items()]
        rows = rows.where(moment >= start, moment < end, *filters).having(func.count() > 0)
        names = [each.name for each in groups]
        sums = connection.execute(rows.group_by(*names).order_by(*names)).all()
        fields = [*map(str, names), *SUMS]
        found += [dict(zip(fields, row, strict=True)) for row in sums]
    return found


def _matches(table: Table, name: str, value: str) -> ColumnElement[bool]:
    if name != "tag":
        return table.c[_COLUMNS.get(name, name)] == value
    # LIKE would ignore case on SQLite, and not on PostgreSQL.
    padded = "," + table.c.tags + ","
    return func.replace(padded, f",{value},", "") != padded


def spending(connection: Connection, kind: str, names: list[str], day: int, month: int) -> dict[str, Json]:
    """What each of these keys or teams has spent since the starts of the day and the month."""
    c = spend.c
    sums = select(c.name, func.sum(case((c.day >= day, c.cost), else_=0.0)), func.sum(c.cost))
    sums = sums.where(c.kind == kind, c.name.in_(names), c.end_user == "", c.day >= month).group_by(c.name)
    return {name: {"day": daily, "month": monthly} for name, daily, monthly in connection.execute(sums)}


def find_turns(
    connection: Connection,
    turn_id: str | None,
    facets: Sequence[Facet],
    since: float,
    until: float,
    limit: int,
    after: str | None = None,
    newest_first: bool = True,
) -> Sequence[AnyRow]:
    """The records that may have all these facets. `turn_id` is a request's id or a reply's."""
    c = turns.c
    filters: list[ColumnElement[bool]] = [c.facets.like(f"%{digest(facet)}%") for facet in facets]
    if turn_id is not None:
        filters.append(or_(c.id == turn_id, c.reply_id == turn_id))
    # The ids are found first, so that the search reads only the index.
    found = by_time(turns, since, until, after, newest_first).where(live(turns), *filters)
    ids = connection.scalars(found.limit(limit)).all()
    rows = {row.id: row for row in connection.execute(select(c.id, c.record).where(c.id.in_(ids)))}
    return [rows[each] for each in ids if each in rows]
