"""Files: a row that describes each, and its content in chunks, of which a transaction touches only a few.

A file is visible once it is complete. Until then its expiry is a lease that each chunk renews, so the sweep
takes one whose writer has died. Deleting a file only expires it, and the sweep removes its chunks.
"""

import time
from dataclasses import asdict, fields
from zlib import crc32

from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select, update

from gateway.store.rows import File, Owner
from gateway.store.sql import live
from gateway.store.tables import file_chunks, files
from translators.errors import Failure

WRITE_LEASE = 600.0
MIN_CHARGE = 4096  # A smaller file counts as this many bytes, so that a quota also bounds the number of rows.
_SWEEP_CHUNKS = 16
_QUOTA_LOCK = 0x66696C65
_c, _chunk = files.c, file_chunks.c
_described = select(*(_c[field.name] for field in fields(File)))


def not_found(file_id: str, param: str | None = None) -> Failure:
    return Failure(404, "file_not_found", f"There is no file with the id '{file_id[:100]}'.", param)


def _visible(key: str) -> ColumnElement[bool]:
    return (_c.owner == key) & _c.complete & live(files)


def begin(connection: Connection, owner: Owner, file: File, quota: int | None) -> None:
    """Add an incomplete file. Its `size` counts against the quota from now on."""
    if quota is not None:
        _check_quota(connection, owner.key, file.size, quota)
    unfinished = {"complete": False, "expires_at": time.time() + WRITE_LEASE}
    connection.execute(insert(files), asdict(file) | owner.columns() | unfinished)


def _check_quota(connection: Connection, key: str, size: int, quota: int) -> None:
    if connection.dialect.name == "postgresql":  # SQLite's writers take turns already.
        connection.execute(select(func.pg_advisory_xact_lock(_QUOTA_LOCK, crc32(key.encode()) >> 1)))
    charge = case((_c.size < MIN_CHARGE, MIN_CHARGE), else_=_c.size)
    used = int(connection.scalar(select(func.sum(charge)).where(_c.owner == key, live(files))) or 0)
    if used + max(size, MIN_CHARGE) > quota:
        message = f"This key's files take {used} of its {quota} bytes, and this one has {size}. Delete some."
        raise Failure(413, "file_quota_exceeded", message, "file")


def append(connection: Connection, file_id: str, start: int, data: bytes) -> None:
    _update_unfinished(connection, file_id, expires_at=time.time() + WRITE_LEASE)
    connection.execute(insert(file_chunks), {"file_id": file_id, "start": start, "data": data})


def finish(connection: Connection, file: File) -> None:
    _update_unfinished(connection, file.id, complete=True, size=file.size, expires_at=file.expires_at)


def _update_unfinished(connection: Connection, file_id: str, **values: object) -> None:
    if not connection.execute(update(files).where(_c.id == file_id, live(files)).values(values)).rowcount:
        raise Failure(
            409, "file_interrupted", "The file was erased, or timed out, while it was being stored."
        )


def get(connection: Connection, key: str, file_id: str) -> File:
    if not (found := get_many(connection, key, [file_id])):
        raise not_found(file_id)
    return found[0]


def get_many(connection: Connection, key: str, file_ids: list[str]) -> list[File]:
    return [File(*row) for row in connection.execute(_described.where(_c.id.in_(file_ids), _visible(key)))]


def page(
    connection: Connection, key: str, purpose: str | None, after: str | None, ascending: bool, limit: int
) -> list[File]:
    """Ids sort by age, so a file that was deleted still serves as the cursor."""
    found = _described.where(_visible(key)).order_by(_c.id.asc() if ascending else _c.id.desc()).limit(limit)
    if purpose:
        found = found.where(_c.purpose == purpose)
    if after:
        found = found.where(_c.id > after if ascending else _c.id < after)
    return [File(*row) for row in connection.execute(found)]


def read_at(connection: Connection, file_id: str, offset: int) -> bytes:
    """The bytes from `offset` to the end of the chunk that holds it."""
    held = select(_chunk.start, _chunk.data).where(_chunk.file_id == file_id, _chunk.start <= offset)
    row = connection.execute(held.order_by(_chunk.start.desc()).limit(1)).first()
    data: bytes = row.data[offset - row.start :] if row else b""
    if not data:
        raise not_found(file_id)
    return data


def remove(connection: Connection, key: str, file_id: str) -> None:
    if not expire(connection, (_c.id == file_id) & _visible(key)):
        raise not_found(file_id)


def abandon(connection: Connection, file_id: str) -> None:
    expire(connection, _c.id == file_id)


def expire(connection: Connection, which: ColumnElement[bool]) -> int:
    return connection.execute(update(files).where(which).values(expires_at=0)).rowcount


def sweep(connection: Connection, file_id: str | None = None) -> bool:
    """Remove a few megabytes of expired files, or of that one. Returns True if more may remain."""
    expired = select(_c.id).where(_c.expires_at <= time.time()).order_by(_c.expires_at, _c.id)
    if file_id:
        expired = expired.where(_c.id == file_id)
    ids = connection.scalars(expired.limit(_SWEEP_CHUNKS).with_for_update()).all()
    room = _SWEEP_CHUNKS
    for each in ids:
        theirs = _chunk.file_id == each
        first = select(_chunk.start).where(theirs).order_by(_chunk.start).limit(room)
        room -= connection.execute(delete(file_chunks).where(theirs, _chunk.start.in_(first))).rowcount
        if not room:
            return True
        connection.execute(delete(files).where(_c.id == each))
    return len(ids) == _SWEEP_CHUNKS
