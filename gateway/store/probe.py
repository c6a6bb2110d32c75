"""Find out whether the store takes writes, and leave it unchanged."""

import os

from sqlalchemy import Connection, delete, false, insert, update

from gateway.store.rows import new_token
from gateway.store.tables import frames, responses

_ROOM = 1_000_000
_NO_CHANGE = update(responses).where(false()).values(cancelling=False)


def write(connection: Connection, needs_room: bool) -> None:
    """A store that is locked or read-only refuses any write. A full one may still take a small one."""
    connection.execute(_NO_CHANGE)
    if needs_room:
        name = f"probe_{new_token()}"
        row = {"response_id": name, "last_sequence": 0, "owner": "", "end_user": ""}
        connection.execute(insert(frames), row | {"data": os.urandom(_ROOM)})  # It must not compress.
        connection.execute(delete(frames).where(frames.c.response_id == name))
