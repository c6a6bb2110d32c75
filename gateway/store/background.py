"""A running response's frames and lease, through which any worker can follow, cancel or fail it."""

import time

import orjson
from sqlalchemy import ColumnElement, Connection, func, select, update

from gateway.store import journal
from gateway.store import responses as stored
from gateway.store.failed import failed_response
from gateway.store.rows import LEASE, Batch, Owner, Progress
from gateway.store.sql import live, upsert
from gateway.store.tables import frames, responses
from translators.errors import Failure
from translators.items import Json

_c = responses.c
_RUNNING = _c.lease_until.is_not(None)
_LAST_SEQUENCE = func.coalesce(
    select(func.max(frames.c.last_sequence))
    .where(frames.c.response_id == _c.id, frames.c.last_sequence >= 0)
    .scalar_subquery(),
    -1,
).label("last_sequence")


def append(connection: Connection, owner: Owner, response_id: str, batch: Batch) -> None:
    if batch.data:
        row = {"response_id": response_id, "last_sequence": batch.last_sequence, "data": batch.data}
        connection.execute(upsert(connection, frames).on_conflict_do_nothing(), row | owner.columns())


def progress(connection: Connection, owner: Owner, response_id: str, batch: Batch) -> bool:
    """Renew the lease and add frames. Returns False if the turn was cancelled, deleted or marked failed."""
    renew = update(responses).where(_c.id == response_id, _RUNNING).values(lease_until=time.time() + LEASE)
    if (cancelling := connection.scalar(renew.returning(_c.cancelling))) is None:
        return False
    append(connection, owner, response_id, batch)
    return not cancelling


def renew(connection: Connection, response_ids: list[str]) -> None:
    """A row that is locked is skipped, since whoever holds it is renewing or ending it."""
    free = select(_c.id).where(_c.id.in_(response_ids), _RUNNING).with_for_update(skip_locked=True)
    connection.execute(update(responses).where(_c.id.in_(free)).values(lease_until=time.time() + LEASE))


def progress_of(connection: Connection, response_ids: list[str]) -> dict[str, Progress]:
    """A response that has ended or been deleted is left out."""
    found = select(_c.id, _c.lease_until, _c.cancelling, _LAST_SEQUENCE)
    rows = connection.execute(found.where(_c.id.in_(response_ids), _RUNNING))
    return {response_id: Progress(*progress) for response_id, *progress in rows}


def finish(connection: Connection, response_id: str, values: Json) -> bool:
    """Store a running response's ending. Returns False if it has ended already."""
    ending = update(responses).where(_c.id == response_id, _RUNNING).values(**values, lease_until=None)
    return connection.execute(ending).rowcount == 1


def ask_to_cancel(connection: Connection, key: str, response_id: str) -> None:
    connection.execute(update(responses).where(_c.id == response_id, _c.owner == key).values(cancelling=True))


def frames_after(
    connection: Connection, key: str, response_id: str, sequence: int
) -> tuple[float | None, list[Batch]]:
    """Return the lease and the next batches of frames.

    The lease is read first, so that every frame of a turn that is seen to have ended is already stored.
    """
    lease = select(_c.lease_until).where(_c.id == response_id, _c.owner == key, live(responses))
    if (turn := connection.execute(lease).first()) is None:
        raise stored.not_found(response_id)
    later = select(frames.c.data, frames.c.last_sequence).order_by(frames.c.last_sequence).limit(100)
    later = later.where(frames.c.response_id == response_id, frames.c.last_sequence > sequence)
    return turn.lease_until, [Batch(*row) for row in connection.execute(later)]


def fail_abandoned(connection: Connection, response_id: str | None = None) -> None:
    """End the turns, or the one turn, whose process has stopped renewing its lease."""
    lapsed = _c.lease_until < time.time()
    lost = Failure(
        500, "worker_lost", "The process that was running this response stopped, or lost the store."
    )
    _fail(connection, lost, lapsed & (_c.id == response_id) if response_id else lapsed)


def fail(connection: Connection, failure: Failure, response_id: str) -> None:
    """End a turn whose own ending could not be stored."""
    _fail(connection, failure, _RUNNING & (_c.id == response_id))


def _fail(connection: Connection, failure: Failure, which: ColumnElement[bool]) -> None:
    found = select(_c.id, _c.owner, _c.end_user, _c.body).where(which).order_by(_c.id).with_for_update()
    for row in connection.execute(found).all():
        body, values = orjson.loads(row.body), {}
        if begun := journal.take_from_response(connection, row.id):
            body["output"], values["transcript"] = begun.calls, orjson.dumps(begun.transcript)
        last = connection.execute(select(_LAST_SEQUENCE).select_from(responses).where(_c.id == row.id))
        body, batch = failed_response(body, last.scalar_one() + 1, failure)
        finish(connection, row.id, {**values, "status": body["status"], "body": orjson.dumps(body)})
        if body["background"]:
            append(connection, Owner(row.owner, row.end_user), row.id, batch)
