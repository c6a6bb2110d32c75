"""Batches and their lines. One process at a time holds a batch's lease, and only its writes are taken."""

import time
from collections.abc import Collection
from itertools import accumulate

import orjson
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from gateway.store import files
from gateway.store.batch_rows import COMPLETED, FAILED, Counts, Job, LeaseLost, Line, StoredBatch
from gateway.store.quota import Quota
from gateway.store.rows import Owner
from gateway.store.sql import AnyRow, insert_many, live
from gateway.store.tables import batch_lines, batches
from translators.errors import Failure

LEASE = 30.0
PAGE_LINES, PAGE_BYTES = 500, 1024 * 1024
MAX_UNFINISHED = 100
_CLAIMS = 16
_c, _line = batches.c, batch_lines.c
_unended = _c.lease_until.is_not(None)
_held = (_c.id == bindparam("batch")) & (_c.lease_holder == bindparam("holder"))
_FINISH = update(batch_lines).where(
    _line.batch_id == bindparam("batch"), _line.number == bindparam("line"), _line.state == bindparam("was")
)
_COUNT = (
    update(batches)
    .where(_held)
    .values({name: _c[name] + bindparam(f"add_{name}") for name in Counts._fields})
    .returning(_c.cancelling_at)
)


def add(connection: Connection, batch: StoredBatch) -> None:
    unended = connection.scalar(select(func.count()).where(_c.owner == batch.owner.key, _unended)) or 0
    if unended >= MAX_UNFINISHED:
        message = f"This key has {unended} batches that have not ended. Wait for one, or cancel it."
        raise Failure(429, "too_many_batches", message)
    row = {"id": batch.id, "created_at": batch.created_at, "lease_until": 0, **batch.owner.columns()}
    connection.execute(insert(batches), row | _contents(batch) | batch.counts._asdict())


def _contents(batch: StoredBatch) -> dict[str, bytes]:
    return {"record": orjson.dumps({"fields": batch.fields, "settings": batch.settings, "jobs": batch.jobs})}


def _read(row: AnyRow) -> StoredBatch:
    record = orjson.loads(row.record)
    return StoredBatch(
        id=row.id,
        owner=Owner(row.owner, row.end_user),
        created_at=row.created_at,
        fields=record["fields"],
        settings=record["settings"],
        jobs=[Job(**job) for job in record["jobs"]],
        cancelling_at=row.cancelling_at,
        counts=Counts(*(getattr(row, name) for name in Counts._fields)),
    )


def get(connection: Connection, key: str, batch_id: str) -> StoredBatch:
    row = connection.execute(select(batches).where(_c.id == batch_id, _c.owner == key, live(batches))).first()
    if row is None:
        raise Failure(404, "batch_not_found", f"There is no batch with the id '{batch_id}'.")
    return _read(row)


def page(connection: Connection, key: str, after: str | None, limit: int) -> list[StoredBatch]:
    """Newest first. Ids sort by age."""
    found = select(batches).where(_c.owner == key, live(batches)).order_by(_c.id.desc()).limit(limit)
    return [*map(_read, connection.execute(found.where(_c.id < after) if after else found))]


def cancel(connection: Connection, key: str, batch_id: str) -> StoredBatch:
    which = (_c.id == batch_id, _c.owner == key, _unended, _c.cancelling_at.is_(None))
    connection.execute(update(batches).where(*which).values(cancelling_at=time.time()))
    return get(connection, key, batch_id)


def unclaimed(connection: Connection) -> list[str]:
    """This reads a partial index, which is empty unless a batch is under way."""
    return [*connection.scalars(select(_c.id).where(_unended, _c.lease_until <= time.time()).limit(_CLAIMS))]


def claim(connection: Connection, holder: str, batch_id: str) -> StoredBatch | None:
    free = update(batches).where(_c.id == batch_id, _c.lease_until <= time.time())
    taken = free.values(lease_holder=holder, lease_until=time.time() + LEASE).returning(batches)
    row = connection.execute(taken).first()
    return _read(row) if row else None


def renew(
    connection: Connection, holder: str, ids: Collection[str], seconds: float = LEASE
) -> dict[str, float | None]:
    """Returns the batches that are still held, each with the time at which it was cancelled."""
    ours = update(batches).where(_c.id.in_(ids), _c.lease_holder == holder)
    rows = connection.execute(
        ours.values(lease_until=time.time() + seconds).returning(_c.id, _c.cancelling_at)
    )
    return {row.id: row.cancelling_at for row in rows}


def _change(connection: Connection, holder: str, batch_id: str, **values: object) -> None:
    ours = update(batches).where(_held).values(values)
    if not connection.execute(ours, {"batch": batch_id, "holder": holder}).rowcount:
        raise LeaseLost


def save(connection: Connection, holder: str, batch: StoredBatch) -> None:
    _change(connection, holder, batch.id, **_contents(batch))


def end(connection: Connection, holder: str, batch: StoredBatch, expires_at: float | None) -> None:
    """Lines that never finished count as failed."""
    failed = batch.settings["total"] - _c.completed
    ended = {"failed": failed, "expires_at": expires_at, "lease_holder": None, "lease_until": None}
    _change(connection, holder, batch.id, **_contents(batch), **ended)


def add_lines(connection: Connection, holder: str, batch_id: str, lines: list[Line], failed: int) -> None:
    """`failed` counts the file's bad lines so far. Lines that an earlier holder added are skipped."""
    _change(connection, holder, batch_id, failed=failed)
    insert_many(connection, batch_lines, [{"batch_id": batch_id, **line._asdict()} for line in lines])


def lines(connection: Connection, batch_id: str, state: str | None, after: int) -> list[Line]:
    """The next lines in that state, or in any, up to about `PAGE_BYTES`."""
    which = [_line.batch_id == batch_id, _line.number > after, *([_line.state == state] if state else [])]
    sized = select(_line.number, func.length(_line.data)).where(*which).order_by(_line.number)
    if not (sizes := connection.execute(sized.limit(PAGE_LINES)).all()):
        return []
    totals = accumulate(size for _, size in sizes)
    last = sizes[max(0, sum(total <= PAGE_BYTES for total in totals) - 1)].number
    found = select(*(_line[name] for name in Line._fields)).where(*which, _line.number <= last)
    return [Line(*row) for row in connection.execute(found.order_by(_line.number))]


def has_lines_left(connection: Connection, batch_id: str) -> bool:
    left = select(_line.number).where(_line.batch_id == batch_id, _line.state.not_in((COMPLETED, FAILED)))
    return connection.scalar(left.limit(1)) is not None


def move(connection: Connection, holder: str, batch: StoredBatch, numbers: list[int], state: str) -> None:
    """Give lines another state, in one step with saving the batch's jobs."""
    save(connection, holder, batch)
    which = (_line.batch_id == batch.id, _line.number.in_(numbers))
    connection.execute(update(batch_lines).where(*which).values(state=state))


def drop_job(connection: Connection, holder: str, batch: StoredBatch, job_id: str, state: str) -> None:
    """Save a batch that no longer has this job, and give the job's unfinished lines another state."""
    save(connection, holder, batch)
    which = (_line.batch_id == batch.id, _line.state == job_id)
    connection.execute(update(batch_lines).where(*which).values(state=state))


def finish(
    connection: Connection, holder: str, batch_id: str, line: Line, result: bytes, add: Counts
) -> float | None:
    """Put a line's result in the place of its request, once. Returns when the batch was cancelled."""
    which = {"batch": batch_id, "line": line.number, "was": line.state}
    done = {"state": COMPLETED if add.completed else FAILED, "data": result}
    is_new = connection.execute(_FINISH, which | done).rowcount
    added = {f"add_{name}": count * is_new for name, count in add._asdict().items()}
    if not (row := connection.execute(_COUNT, {"batch": batch_id, "holder": holder, **added}).first()):
        raise LeaseLost
    cancelling_at: float | None = row.cancelling_at
    return cancelling_at


def empty_lines(connection: Connection, batch_id: str, after: int) -> int | None:
    """Drop the text of the next lines, and return the last one's number. Erasure needs their end users."""
    if not (found := lines(connection, batch_id, None, after)):
        return None
    which = (_line.batch_id == batch_id, _line.number > after, _line.number <= found[-1].number)
    connection.execute(update(batch_lines).where(*which).values(data=b"", custom_id=b""))
    return found[-1].number


def sweep(connection: Connection) -> bool:
    """Delete some lines of an expired batch, and at last the batch. Returns True if more may remain."""
    expired = select(_c.id).where(_c.expires_at <= time.time(), ~_unended)
    if not (batch_id := connection.scalar(expired.limit(1))):
        return False
    quota = Quota()
    quota.delete(connection, batch_lines, _line.batch_id == batch_id)
    if not quota.used_up:
        connection.execute(delete(batches).where(_c.id == batch_id))
    return True


def erase(connection: Connection, key: str, user: str | None, dry_run: bool) -> int:
    """A batch in which the end user has a line goes whole, with its files, since they hold that line."""
    which: ColumnElement[bool] = _c.owner == key
    if user is not None:
        has_line = select(_line.number).where(_line.batch_id == _c.id, _line.end_user == user).exists()
        which &= (_c.end_user == user) | has_line
    theirs = select(batches).where(which)
    found = [*map(_read, connection.execute(theirs if dry_run else theirs.with_for_update()))]
    for batch in () if dry_run else found:
        for file_id in (batch.fields["input_file_id"], *batch.settings["files"]):
            files.abandon(connection, file_id)
        not_at_provider = _line.state.not_in([job.id for job in batch.jobs])
        connection.execute(delete(batch_lines).where(_line.batch_id == batch.id, not_at_provider))
        if batch.jobs:
            _keep_only_jobs(connection, batch)
        else:
            connection.execute(delete(batches).where(_c.id == batch.id))
    return len(found)


def _keep_only_jobs(connection: Connection, batch: StoredBatch) -> None:
    """Hide and cancel a batch, and free its lease. The next holder then clears it from its providers."""
    for job in batch.jobs:
        blank = {"custom_id": b"", "end_user": "", "data": orjson.dumps({"model": job.target})}
        connection.execute(
            update(batch_lines).where(_line.batch_id == batch.id, _line.state == job.id), blank
        )
    batch.fields["metadata"] = None
    batch.settings |= {"headers": {}, "erased": True}
    freed = {"lease_holder": None, "lease_until": 0, "cancelling_at": time.time()}
    hidden = {"end_user": "", "expires_at": 0, **_contents(batch)}
    connection.execute(update(batches).where(_c.id == batch.id), freed | hidden)
