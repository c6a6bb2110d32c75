"""Stored responses and their chains."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    case,
    cast,
    delete,
    exists,
    false,
    func,
    insert,
    or_,
    select,
    update,
)

from gateway.store import items
from gateway.store.allowance import Allowance
from gateway.store.quota import Quota
from gateway.store.rows import Owner
from gateway.store.sql import AnyRow, batches, in_portions, live, size_of
from gateway.store.tables import approvals, frames, recall, responses
from translators.errors import Failure
from translators.items import Json

RUNNING = ("queued", "in_progress")
# A sweep sets `expires_at` to _KEPT for a dead response that is still continued, and no longer looks at it.
# Deleting its continuation makes it _DUE. SQLite overwrites one with the other without rewriting the row.
_KEPT, _DUE = -2, -1
# A response has three lists. One of more bytes than this is kept in `items`, and not in the response's row.
# An input repeats earlier ones. The other two are kept apart only so that they need not be copied whole.
_MAX_INLINE = {"input": 4 << 10, "output": 256 << 10, "transcript": 256 << 10}
_SWEEP_PASSES = 20
_INSERT = insert(responses)
_c = responses.c
INPUT_SIZE = size_of(_c.input) + _c.shared_input
BODY_SIZE = size_of(_c.body) + _c.shared_output
_TRANSCRIPT_SIZE = size_of(_c.transcript) + _c.shared_transcript
_later = responses.alias("later")
_CONTINUED = exists().where(_later.c.parent_id == _c.id)


class Content(NamedTuple):
    """Values for a response's row, and the lists that must be added with them."""

    columns: Json
    lists: dict[str, items.Prepared]


class Stored(NamedTuple):
    id: str
    status: str
    body: bytes
    lease_until: float | None


def prepare(owner: Owner, body: Json, **lists: list[Json]) -> Content:
    """`lists` can hold the input and the transcript."""
    columns, shared = {"status": body["status"]}, {}
    for part, given in (lists | {"output": body["output"]}).items():
        prepared = items.prepare(owner, given, _MAX_INLINE[part])
        columns |= {part: prepared.inline, f"shared_{part}": prepared.size}
        if prepared.size:
            shared[part] = prepared
    columns["body"] = orjson.dumps(body | {"output": orjson.Fragment(columns.pop("output") or b"[]")})
    return Content(columns, shared)


def add_lists(connection: Connection, response_id: str, content: Content) -> None:
    for part, prepared in content.lists.items():
        items.add(connection, _list_name(response_id, part), prepared)


def _list_name(response_id: str, part: str) -> str:
    return f"{response_id}/{part}"


def _shared(connection: Connection, response_id: str, part: str) -> list[Json]:
    name = _list_name(response_id, part)
    if (found := items.load(connection, [name]).get(name)) is None:
        raise not_found(response_id)  # It has been deleted since its row was read.
    return [*map(orjson.loads, found)]


def not_found(response_id: str, param: str | None = None) -> Failure:
    code = "previous_response_not_found" if param else "not_found"
    return Failure(404, code, f"There is no response with the id '{response_id[:100]}'.", param)


def add(connection: Connection, row: Json, content: Content) -> None:
    """Insert a response.

    Its parent's row must still exist, even if marked deleted, and is locked so that no sweep removes it
    before this commits.
    """
    add_lists(connection, row["id"], content)
    if parent_id := row["parent_id"]:
        parent = select(_c.id).where(_c.id == parent_id).with_for_update(read=True)
        if connection.scalar(parent) is None:
            raise not_found(parent_id, "previous_response_id")
    connection.execute(_INSERT, row | content.columns)


def get(connection: Connection, key: str, response_id: str) -> Stored:
    columns = select(_c.status, _c.body, _c.lease_until, _c.shared_output)
    status, body, lease_until, shared = _one(connection, columns, key, response_id)
    if shared:
        body = orjson.dumps(orjson.loads(body) | {"output": _shared(connection, response_id, "output")})
    return Stored(response_id, status, body, lease_until)


def input_of(connection: Connection, key: str, response_id: str) -> list[Json]:
    inline = _one(connection, select(_c.input), key, response_id).input
    return orjson.loads(inline) if inline else _shared(connection, response_id, "input")


def outputs(connection: Connection, sizes: dict[str, int]) -> Iterator[list[Json]]:
    """The output of each of these responses, a few at a time. `sizes` holds their `BODY_SIZE` by id."""
    for response_id, body, shared in in_portions(connection, select(_c.id, _c.body, _c.shared_output), sizes):
        if body:  # It is empty if the response has just been deleted.
            yield _shared(connection, response_id, "output") if shared else orjson.loads(body)["output"]


def _one(connection: Connection, columns: Select[*tuple[Any, ...]], key: str, response_id: str) -> AnyRow:
    row = connection.execute(columns.where(_c.id == response_id, _c.owner == key, live(responses))).first()
    if row is None:
        raise not_found(response_id)
    return row


def _chain_query() -> Select[*tuple[Any, ...]]:
    """Sizes are summed from the newest response back, and no content is read if they pass `limit`.

    Of a response that a later summary has `replaced`, only an input that outlasts the summary is read.
    """
    limit = bindparam("limit", type_=BigInteger)

    def needs_input(replaced: ColumnElement[bool]) -> ColumnElement[bool]:
        return _c.lasting | ~(replaced | _c.compacts)

    def link(replaced: ColumnElement[bool], total: Any, depth: Any) -> Select[*tuple[Any, ...]]:
        size = case((needs_input(replaced), INPUT_SIZE), else_=0) + case(
            (replaced, 0), else_=_TRANSCRIPT_SIZE
        )
        place = cast(total + size, BigInteger).label("total"), cast(depth, BigInteger).label("depth")
        needs = needs_input(replaced).label("needs_input"), replaced.label("replaced")
        return select(_c.id, _c.parent_id, _c.compacts, *needs, *place)

    alive = or_(_c.expires_at.is_(None), _c.expires_at > bindparam("now"))
    start = link(false(), 0, 0).where(_c.id == bindparam("id"), _c.owner == bindparam("key"), alive)
    found = start.cte("found", recursive=True)
    earlier = link(found.c.replaced | found.c.compacts, found.c.total, found.c.depth + 1)
    found = found.union_all(earlier.where(_c.id == found.c.parent_id, found.c.total <= limit))
    fits = select(func.max(found.c.total)).correlate(None).scalar_subquery() <= limit
    needed = ((_c.input, found.c.needs_input), (_c.transcript, ~found.c.replaced))
    content = [case((fits & needs, column), else_=b"[]").label(column.name) for column, needs in needed]
    about = (_c.id, _c.parent_id, _c.end_user, _c.status, _c.target, _c.conversation_id, _c.conversation_head)
    whole = select(*about, _c.compacts, *content, found.c.total, found.c.depth)
    return whole.join(found, found.c.id == _c.id)


_CHAIN = _chain_query()


class Link(NamedTuple):
    """One response of a chain."""

    row: AnyRow
    input: list[Json]
    transcript: list[Json]


def chain(connection: Connection, key: str, response_id: str, allowance: Allowance) -> list[Link]:
    """The response and all before it, oldest first. What a summary has replaced is left empty."""
    named = {"id": response_id, "key": key, "now": time.time(), "limit": allowance.left}
    rows = sorted(connection.execute(_CHAIN, named), key=lambda row: -row.depth)
    if not rows:
        raise not_found(response_id, "previous_response_id")
    allowance.take(rows[0].total)
    names = [_list_name(row.id, "input") for row in rows if not row.input]
    names += [_list_name(row.id, "transcript") for row in rows if not row.transcript]
    if rows[0].parent_id or len(shared := items.load(connection, names)) < len(names):
        raise history_gone(response_id)

    def read(row: AnyRow, part: str, inline: bytes) -> list[Json]:
        return (
            allowance.loads(inline) if inline else [*map(allowance.loads, shared[_list_name(row.id, part)])]
        )

    return [Link(row, read(row, "input", row.input), read(row, "transcript", row.transcript)) for row in rows]


def history_gone(response_id: str) -> Failure:
    message = f"The history before '{response_id}' has been erased, so it can't be continued."
    return Failure(404, "previous_response_not_found", message, "previous_response_id")


def remove(connection: Connection, key: str, response_id: str) -> None:
    """Hide a response from clients. Its part of the history stays while a later response continues it."""
    items.lock(connection, to_delete=True)
    _one(connection, select(_c.id), key, response_id)
    token = response_id.removeprefix("resp_")
    connection.execute(
        update(responses).where(_c.id == response_id).values(expires_at=0, body=b"", lease_until=None)
    )
    items.release(connection, [_list_name(response_id, "output")])
    connection.execute(delete(frames).where(frames.c.response_id == response_id))
    connection.execute(delete(recall).where(recall.c.id == token))
    connection.execute(delete(approvals).where(approvals.c.id.startswith(f"call_{token}_", autoescape=True)))
    _delete_unless_continued(connection, [response_id])


def sweep(connection: Connection) -> bool:
    """Delete some of the expired responses that no live one descends from. Returns True if more may remain.

    A chain goes from its newest response back, so the work does not depend on how many are waiting or kept.
    """
    items.lock(connection, to_delete=True)
    quota, size = Quota(), BODY_SIZE + INPUT_SIZE + _TRANSCRIPT_SIZE
    due = select(_c.id, size.label("size")).where(_c.expires_at > _KEPT, _c.expires_at <= time.time())
    due = due.order_by(_c.expires_at).with_for_update(skip_locked=True)
    for _ in range(_SWEEP_PASSES):
        if not (rows := connection.execute(due.limit(quota.rows)).all()):
            return False
        quota.delete(connection, frames, frames.c.response_id.in_([row.id for row in rows]))
        ids = [row.id for row in rows[: quota.take(row.size for row in rows)]]
        connection.execute(update(responses).where(_c.id.in_(ids), _CONTINUED).values(expires_at=_KEPT))
        _delete_unless_continued(connection, ids)
        if quota.used_up:
            break
    return True


def _delete_unless_continued(connection: Connection, ids: list[str]) -> None:
    last = delete(responses).where(_c.id.in_(ids), ~_CONTINUED).returning(_c.id, _c.parent_id)
    tidy_after(connection, connection.execute(last).all())


def tidy_after(connection: Connection, deleted: Sequence[AnyRow]) -> None:
    """Let go of the lists and the parents of deleted rows. The caller must hold `items.lock`."""
    items.release(connection, [_list_name(row.id, part) for row in deleted for part in _MAX_INLINE])
    for parents in batches({row.parent_id for row in deleted if row.parent_id}):
        # The sum keeps SQLite from using the index of `expires_at`, which would visit every kept row.
        waiting = update(responses).where(_c.id.in_(parents), _c.expires_at + 0 == _KEPT)
        connection.execute(waiting.values(expires_at=_DUE))
