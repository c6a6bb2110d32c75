"""Counts of each target's attempts, by minute and by hour. They name no key and no end user."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Connection, case, cast, func, select

from gateway.store.derived import DAY, HOUR, MINUTE, AttemptGroup, Tally
from gateway.store.sql import AnyRow, live, upsert_in
from gateway.store.tables import attempts
from translators.items import Json

MINUTES_KEPT = 2 * DAY
_c = attempts.c
_NUMBER = cast(func.sum(_c.number), BigInteger).label("number")


def rows(tally: Tally, expires_at: float | None) -> list[Json]:
    """They are in one order, so that two processes can't deadlock."""
    merged: dict[tuple[int, AttemptGroup], Json] = {}
    for group, (count, last) in tally.items():
        brief = min(last + MINUTES_KEPT, expires_at or last + MINUTES_KEPT)
        for period, expiry in ((MINUTE, brief), (HOUR, expires_at)):
            slot = group._replace(start=group.start - group.start % period)
            blank = {"period": period, **slot._asdict(), "number": 0, "last_at": last, "expires_at": expiry}
            row = merged.setdefault((period, slot), blank)
            row["number"] += count
            row["last_at"] = max(row["last_at"], last)
    return [merged[key] for key in sorted(merged)]


def add(connection: Connection, counts: list[Json]) -> None:
    connection.execute(_adding(connection.dialect.name), counts)


@cache
def _adding(dialect: str) -> Any:
    new = upsert_in(dialect, attempts)
    added = {
        "number": _c.number + new.excluded.number,
        "last_at": case((new.excluded.last_at > _c.last_at, new.excluded.last_at), else_=_c.last_at),
        "expires_at": new.excluded.expires_at,
    }
    return new.on_conflict_do_update(index_elements=attempts.primary_key, set_=added)


def sums(connection: Connection, period: int, since: int, until: int) -> Sequence[AnyRow]:
    groups = (_c.target, _c.verdict, _c.reason, _c.fell_back_to, _c.wait)
    found = select(*groups, _NUMBER, func.max(_c.last_at).label("last_at"))
    found = found.where(_c.period == period, _c.start >= since, _c.start < until, live(attempts))
    return connection.execute(found.group_by(*groups)).all()


def series(connection: Connection, period: int, since: int, until: int, step: int) -> Sequence[AnyRow]:
    """Each target's verdicts in each `slot` of `step` seconds from `since`."""
    found = select(_c.target, ((_c.start - since) // step).label("slot"), _c.verdict, _NUMBER)
    found = found.where(_c.period == period, _c.start >= since, _c.start < until, live(attempts))
    return connection.execute(found.group_by(_c.target, "slot", _c.verdict)).all()
