"""Find turn records and audit records, newest first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.accounts.admin.inputs import LAST_TIME, AuditQuery, TurnQuery
from gateway.accounts.admin.pages import first_page, listed
from gateway.store.derived import facets
from translators.errors import Failure, Invalid
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.sql import AnyRow

_FACETS = ("key", "team", "end_user", "tag", "model", "target", "outcome", "session", "failed_at")
_BATCH = 200
_MAX_SCANNED = 20_000  # A search ends its page after this many records, so that it answers in good time.


def list_turns(connection: Connection, query: TurnQuery) -> Json:
    cursor = query.before or query.after or None
    if cursor and not store.reports.find_turns(connection, cursor, (), 0, LAST_TIME, 1):
        raise _unknown_cursor("before" if query.before else "after")
    wanted = query.given(*_FACETS).items()
    search = partial(store.reports.find_turns, connection, query.request_id, [*wanted], *query.bounds)
    page = _search(
        partial(search, newest_first=not query.before),
        lambda record: not wanted or wanted <= {*facets(record)},
        query.limit,
        cursor,
        batch=query.limit + 1,
    )
    if query.before and page["data"]:
        return listed(page["data"][::-1], page["has_more"], page["data"][0]["id"])
    return page


def find_turn(connection: Connection, turn_id: str, bodies: bool) -> Json:
    """By its request's id or its reply's. Switching `bodies` off also hides those that were stored before."""
    usable = turn_id and "\0" not in turn_id  # A record without a reply has an empty reply id.
    if not (rows := usable and store.reports.find_turns(connection, turn_id, (), 0, LAST_TIME, 1)):
        raise Failure(404, "turn_not_found", "No turn with that id is on record.")
    return read_record(rows[0], bodies)


def list_audit(connection: Connection, query: AuditQuery) -> Json:
    if query.after and not store.audit.exists(connection, query.after):
        raise _unknown_cursor("after")
    fields = query.model_dump(include={"actor", "action", "name"}, exclude_none=True).items()
    fetch = partial(store.audit.find, connection, *query.bounds)
    return _search(fetch, lambda record: fields <= record.items(), query.limit, query.after or None)


def read_record(row: AnyRow, bodies: bool = False) -> Json:
    record: Json = {"id": row.id, **orjson.loads(row.record)}
    if not bodies:
        record.pop("bodies", None)
    return record


def _search(
    fetch: Callable[[int, str | None], Sequence[AnyRow]],
    wanted: Callable[[Json], bool],
    limit: int,
    after: str | None,
    batch: int = _BATCH,
) -> Json:
    """Only reading a record tells for certain whether it is wanted."""
    found: list[Json] = []
    for _ in range(_MAX_SCANNED // batch):
        rows = fetch(batch, after)
        found += filter(wanted, map(read_record, rows))
        if len(found) > limit or len(rows) < batch:
            return first_page(found, limit)
        after = rows[-1].id
    return listed(found, True, after)


def _unknown_cursor(name: str) -> Invalid:
    return Invalid(name, "must be the id of a record, and none has this id")
