"""The teams that are kept in the store. `keys.begin_change` must come before any change."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, select, update

from gateway.store.sql import AnyRow, upsert
from gateway.store.tables import teams


def create(connection: Connection, name: str, grants: bytes) -> bool:
    """Returns False if the name is taken."""
    new = upsert(connection, teams).values(name=name, grants=grants, created_at=time.time())
    return connection.scalar(new.on_conflict_do_nothing().returning(teams.c.name)) is not None


def get(connection: Connection, name: str) -> AnyRow | None:
    return connection.execute(select(teams).where(teams.c.name == name)).first()


def set_grants(connection: Connection, name: str, grants: bytes) -> None:
    connection.execute(update(teams).where(teams.c.name == name).values(grants=grants))


def remove(connection: Connection, name: str) -> None:
    connection.execute(delete(teams).where(teams.c.name == name))


def list_all(connection: Connection) -> Sequence[AnyRow]:
    return connection.execute(select(teams)).all()
