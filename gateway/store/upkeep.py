"""Taking things out: by age, and by whose they are."""

import time
from dataclasses import dataclass, field

import orjson
from sqlalchemy import ColumnElement, Connection, Table, and_, delete, func, or_, select

from gateway.store import conversations, ledger, responses
from gateway.store import tables as t

_BATCH = 500


def sweep(connection: Connection) -> bool:
    """Delete one batch of what has expired, to free the write lock soon. True if there may be more."""
    counts = [responses.sweep(connection, _BATCH), conversations.sweep(connection, _BATCH)]
    for table in (t.recall, t.approvals, t.turns):
        old = select(table.c.id).where(table.c.expires_at <= time.time()).limit(_BATCH)
        counts.append(connection.execute(delete(table).where(table.c.id.in_(old))).rowcount)
    return _BATCH in counts


@dataclass(slots=True)
class Erased:
    rows: dict[str, int] = field(default_factory=dict)
    upstream_ids: list[str] = field(default_factory=list)
    anonymised: int = 0


def erase(connection: Connection, key: str, user: str | None, dry_run: bool) -> Erased:
    """Replies can quote the user, so a conversation that they spoke in goes whole, whoever else did.

    So does every response that was made in such a conversation, or that continues one of theirs.
    """

    def theirs(table: Table) -> ColumnElement[bool]:
        return and_(table.c.owner == key, *(() if user is None else (table.c.end_user == user,)))

    spoke_in = select(t.entries.c.conversation_id).where(theirs(t.entries))
    talks = select(t.conversations.c.id).where(
        or_(theirs(t.conversations), t.conversations.c.id.in_(spoke_in))
    )
    c = t.responses.c
    first = select(c.id).where(or_(theirs(t.responses), c.conversation_id.in_(talks)))
    found = first.cte("found", recursive=True, nesting=True)
    replies = select(found.union(select(c.id).where(c.parent_id == found.c.id)).c.id)
    doomed = {  # each before the tables that it is found through
        t.frames: t.frames.c.response_id.in_(replies),
        t.turns: or_(theirs(t.turns), t.turns.c.reply_id.in_(replies)),
        t.responses: c.id.in_(replies),
        t.recall: theirs(t.recall),
        t.approvals: theirs(t.approvals),
        t.conversations: t.conversations.c.id.in_(talks),
        t.entries: t.entries.c.conversation_id.in_(talks),
    }

    erased = Erased()
    for table, which in doomed.items():
        erased.rows[table.name] = connection.scalar(select(func.count()).select_from(table).where(which)) or 0
        if "upstream_ids" in table.c:
            for ids in connection.scalars(select(table.c.upstream_ids).where(which)):
                erased.upstream_ids += orjson.loads(ids)
    erased.upstream_ids = list(dict.fromkeys(erased.upstream_ids))
    erased.anonymised = ledger.anonymise(connection, theirs(t.usage), dry_run)
    if not dry_run:
        doomed[t.entries] = and_(
            t.entries.c.owner == key, t.entries.c.conversation_id.not_in(select(t.conversations.c.id))
        )
        for table, which in doomed.items():
            connection.execute(delete(table).where(which))
    return erased


def scrub(connection: Connection) -> None:
    """Deleted text lingers in SQLite's write-ahead log until that is emptied."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
