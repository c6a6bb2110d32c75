"""Find turn records and audit records, newest first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.accounts.admin.inputs import LAST_TIME, AuditQuery, Page, TurnQuery
from gateway.accounts.admin.pages import first_page, listed
from translators.errors import Failure, Invalid
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.sql import AnyRow

_COLUMNS = {"request_id": "id", "key": "owner", "end_user": "end_user", "outcome": "outcome"}
_BATCH = 200
_MAX_SCANNED = 20_000  # A search ends its page after this many records, so that it answers in good time.


def list_turns(connection: Connection, query: TurnQuery) -> Json:
    cursor = query.before or query.after
    if cursor and not store.reports.find_turns(connection, {"id": cursor}, 0, LAST_TIME, 1):
        raise _unknown_cursor()
    columns = {_COLUMNS[name]: value for name, value in query.given(*_COLUMNS).items()}
    fields = query.given("team", "model", "target").items()

    def wanted(record: Json) -> bool:
        tagged = query.tag is None or query.tag in (record.get("tags") or ())
        within = query.session in (None, record.get("session"), record.get("conversation"))
        return tagged and within and all(record.get(name) == value for name, value in fields)

    fetch = partial(store.reports.find_turns, connection, columns, *query.bounds, newer=bool(query.before))
    page = _search(fetch, wanted, query.model_copy(update={"after": cursor}))
    return (
        listed(page["data"][::-1], page["has_more"], page["data"][0]["id"])
        if query.before and page["data"]
        else page
    )


def find_turn(connection: Connection, turn_id: str, bodies: bool) -> Json:
    """By its request's id or its reply's. Switching `bodies` off also hides those that were stored before."""
    usable = turn_id and "\0" not in turn_id  # A record without a reply has an empty reply id.
    if not (rows := usable and store.reports.find_turns(connection, {"id": turn_id}, 0, LAST_TIME, 1)):
        raise Failure(404, "turn_not_found", "No turn with that id is on record.")
    return read_record(rows[0], bodies)


def list_audit(connection: Connection, query: AuditQuery) -> Json:
    if query.after and not store.audit.exists(connection, query.after):
        raise _unknown_cursor()
    fields = query.model_dump(include={"actor", "action", "name"}, exclude_none=True).items()
    fetch = partial(store.audit.find, connection, *query.bounds)
    return _search(fetch, lambda record: fields <= record.items(), query)


def read_record(row: AnyRow, bodies: bool = False) -> Json:
    record: Json = {"id": row.id, **orjson.loads(row.record)}
    if not bodies:
        record.pop("bodies", None)
    return record


def _search(
    fetch: Callable[[int, str | None], Sequence[AnyRow]], wanted: Callable[[Json], bool], page: Page
) -> Json:
    """Some filters are on fields inside a record, which only reading it can test."""
    found: list[Json] = []
    after = page.after or None
    for _ in range(_MAX_SCANNED // _BATCH):
        rows = fetch(_BATCH, after)
        found += filter(wanted, map(read_record, rows))
        if len(found) > page.limit or len(rows) < _BATCH:
            return first_page(found, page.limit)
        after = rows[-1].id
    return listed(found, True, after)


def _unknown_cursor() -> Invalid:
    return Invalid("after", "must be the id of a record, and none has this id")
