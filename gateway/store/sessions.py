"""The turns of sessions. Sessions have no table, so a turn that expires or is erased leaves no trace."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from gateway.store.derived import AWAITS_APPROVAL, digest
from gateway.store.sql import AnyRow, live
from gateway.store.tables import turns

_c = turns.c
_FIGURES = ("model", "target", "input", "cache_read", "output", "compactions", "cost")


def ranked(
    connection: Connection, key: str | None, since: float, until: float, order: str, skip: int, limit: int
) -> Sequence[AnyRow]:
    """The sessions with a turn in this span, and their keys. It reads only `ix_turns_session`."""
    last = func.max(_c.created_at)
    rank = func.coalesce(func.sum(_c.cost), 0) if order == "cost" else last
    found = select(_c.session, _c.owner).where(_c.session.is_not(None), live(turns))
    if key is not None:
        found = found.where(_c.owner == key)
    found = found.group_by(_c.session, _c.owner).having(last >= since, func.min(_c.created_at) < until)
    found = found.order_by(rank.desc(), _c.session, _c.owner)
    return connection.execute(found.offset(skip).limit(limit)).all()


def owners(connection: Connection, session: str) -> Sequence[str]:
    return connection.scalars(select(_c.owner).where(_c.session == session, live(turns)).distinct()).all()


def turns_of(connection: Connection, key: str, session: str) -> Sequence[AnyRow]:
    """Oldest first."""
    columns = (_c.id, _c.created_at.label("time"), _c.end_user, _c.outcome, *(_c[name] for name in _FIGURES))
    waits = _c.facets.contains(digest(AWAITS_APPROVAL)).label("awaits_approval")
    found = select(*columns, waits).where(_c.session == session, _c.owner == key, live(turns))
    return connection.execute(found.order_by(_c.created_at)).all()


def first_of_chain(connection: Connection, key: str, session: str) -> bytes | None:
    """The record of the response that a chain is named after. When it was stored, there was no chain yet."""
    first = select(_c.record).where(_c.reply_id == session, _c.owner == key, live(turns))
    record: bytes | None = connection.scalar(first)
    return record
