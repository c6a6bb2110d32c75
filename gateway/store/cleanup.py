"""Delete rows that have expired, and erase those of a key or an end user."""

import time
from dataclasses import dataclass

import orjson
from sqlalchemy import ColumnElement, Connection, Table, delete, func, select

from gateway.store import batches, conversations, files, items, ledger, responses
from gateway.store import tables as t
from gateway.store.quota import Quota

_SPEND_DAYS = 40  # No budget looks further back than the start of the month.


def sweep(connection: Connection) -> bool:
    """Delete one batch of expired rows, so the write lock is soon free. Returns True if more may remain."""
    more, now = [responses.sweep(connection), conversations.sweep(connection)], time.time()
    expired = {table: table.c.expires_at <= now for table in (t.recall, t.approvals, t.turns, t.attempts)}
    expired[t.spend] = t.spend.c.day < int(now) - _SPEND_DAYS * 86400
    for table, which in expired.items():
        quota = Quota()
        quota.delete(connection, table, which)
        more.append(quota.used_up)
    return any([*more, files.sweep(connection), batches.sweep(connection)])


@dataclass(slots=True)
class Erased:
    rows: dict[str, int]
    upstream_ids: list[str]
    anonymised: int


def erase(connection: Connection, key: str, user: str | None, dry_run: bool) -> Erased:
    """Delete everything that is stored for a key, or for one of its end users.

    Replies can quote the user, so a conversation that they spoke in is deleted whole, whoever else spoke.
    So is every response that was made in such a conversation, or that continues one of theirs.
    Files are too large for one transaction, so they are only expired, and `files.sweep` must follow.
    """

    def theirs(table: Table) -> ColumnElement[bool]:
        of_key = table.c.owner == key
        return of_key if user is None else of_key & (table.c.end_user == user)

    conversation, entry, response = t.conversations.c, t.entries.c, t.responses.c
    spoke_in = select(entry.conversation_id).where(theirs(t.entries))
    conversation_ids = select(conversation.id).where(theirs(t.conversations) | conversation.id.in_(spoke_in))
    first = select(response.id).where(theirs(t.responses) | response.conversation_id.in_(conversation_ids))
    found = first.cte("found", recursive=True, nesting=True)
    response_ids = select(found.union(select(response.id).where(response.parent_id == found.c.id)).c.id)
    # The key's and the team's own spending stays, so that erasure refunds nobody's budget but the user's.
    spend = t.spend.c
    users_spend = (spend.kind == "key") & (spend.name == key) & (spend.end_user != "")
    # Each table comes before the tables through which its rows are found.
    to_delete = {
        t.frames: t.frames.c.response_id.in_(response_ids),
        t.turns: theirs(t.turns) | t.turns.c.reply_id.in_(response_ids),
        t.responses: response.id.in_(response_ids),
        t.recall: theirs(t.recall),
        t.approvals: theirs(t.approvals),
        t.conversations: conversation.id.in_(conversation_ids),
        t.entries: entry.conversation_id.in_(conversation_ids),
        t.spend: users_spend if user is None else users_spend & (spend.end_user == user),
    }

    if not dry_run:
        items.lock(connection, to_delete=True)
    counts, upstream_ids = {}, []
    for table, which in to_delete.items():
        counts[table.name] = connection.scalar(select(func.count()).select_from(table).where(which)) or 0
        if "upstream_ids" in table.c:
            for ids in connection.scalars(select(table.c.upstream_ids).where(which)):
                upstream_ids += orjson.loads(ids)
    counts["batches"] = batches.erase(connection, key, user, dry_run)
    counts["files"] = connection.scalar(select(func.count()).where(theirs(t.files))) or 0
    anonymised = ledger.anonymise(connection, theirs(t.usage), dry_run)
    if not dry_run:
        files.expire(connection, theirs(t.files))
        # The conversations are deleted first, so their entries are then found as orphans.
        to_delete[t.entries] = (entry.owner == key) & entry.conversation_id.not_in(select(conversation.id))
        for table, which in to_delete.items():
            if table is t.responses:
                gone = delete(table).where(which).returning(response.id, response.parent_id)
                responses.tidy_after(connection, connection.execute(gone).all())
            else:
                connection.execute(delete(table).where(which))
    return Erased(counts, list(dict.fromkeys(upstream_ids)), anonymised)


def scrub(connection: Connection) -> None:
    """Empty SQLite's write-ahead log, where deleted text would otherwise linger."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
