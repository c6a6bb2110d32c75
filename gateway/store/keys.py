"""Secrets that the store keeps: the hashes of keys, and the generated seal key."""

import secrets
import time
from collections.abc import Sequence

from sqlalchemy import Connection, select, update

from gateway.store.sql import AnyRow, upsert
from gateway.store.tables import keys, settings

_VERSION = "keys_version"
_ERASURE = "last_erasure"


def begin_change(connection: Connection) -> None:
    """Give the keys and teams a new version, so that every process reads them again.

    The version's row stays locked until the commit, so each change sees the whole of the one before.
    """
    _renew(connection, _VERSION)


def announce_erasure(connection: Connection) -> None:
    """Have every process empty the response cache in its memory."""
    begin_change(connection)
    _renew(connection, _ERASURE)


def last_erasure(connection: Connection) -> str:
    return connection.scalar(select(settings.c.value).where(settings.c.name == _ERASURE)) or ""


def _renew(connection: Connection, name: str) -> None:
    new = upsert(connection, settings).values(name=name, value=secrets.token_hex(8))
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"value": new.excluded.value}))


def version(connection: Connection) -> str:
    return connection.scalar(select(settings.c.value).where(settings.c.name == _VERSION)) or ""


def create(connection: Connection, name: str, digest: str, grants: bytes) -> bool:
    """Returns False if the name is taken."""
    row = {"name": name, "hash": digest, "grants": grants, "created_at": time.time()}
    new = upsert(connection, keys).values(row).on_conflict_do_nothing()
    return connection.scalar(new.returning(keys.c.name)) is not None


def get(connection: Connection, name: str) -> AnyRow | None:
    return connection.execute(select(keys).where(keys.c.name == name)).first()


def set_grants(connection: Connection, name: str, grants: bytes) -> None:
    connection.execute(update(keys).where(keys.c.name == name).values(grants=grants))


def rotate(connection: Connection, name: str, digest: str, grace: float) -> None:
    old = {"old_hash": keys.c.hash, "old_until": time.time() + grace}
    kept = old if grace else dict.fromkeys(old)
    connection.execute(update(keys).where(keys.c.name == name).values(hash=digest, **kept))


def revoke(connection: Connection, name: str) -> None:
    revoked = {"revoked_at": time.time(), "old_hash": None, "old_until": None}
    connection.execute(update(keys).where(keys.c.name == name).values(revoked))


def list_all(connection: Connection) -> Sequence[AnyRow]:
    return connection.execute(select(keys).order_by(keys.c.name)).all()


def seal_key(connection: Connection) -> str | None:
    key: str | None = connection.scalar(select(settings.c.value).where(settings.c.name == "seal_key"))
    return key


def make_seal_key(connection: Connection) -> str:
    """Generate the seal key. If processes race, they all get the first one that was written."""
    row = {"name": "seal_key", "value": secrets.token_urlsafe(32)}
    connection.execute(upsert(connection, settings).values(row).on_conflict_do_nothing())
    return seal_key(connection) or row["value"]
