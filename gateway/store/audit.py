"""The record of what operators have changed."""

from collections.abc import Sequence

import orjson
from sqlalchemy import Connection, select

from gateway.store.sql import AnyRow, by_time
from gateway.store.tables import audit
from translators.items import Json


def add(connection: Connection, record: Json) -> None:
    row = {"id": record["id"], "created_at": record["time"], "record": orjson.dumps(record)}
    connection.execute(audit.insert().values(row))


def exists(connection: Connection, record_id: str) -> bool:
    return connection.scalar(select(audit.c.id).where(audit.c.id == record_id)) is not None


def find(
    connection: Connection, since: float, until: float, limit: int, after: str | None
) -> Sequence[AnyRow]:
    found = by_time(audit, since, until, after).add_columns(audit.c.record)
    return connection.execute(found.limit(limit)).all()
