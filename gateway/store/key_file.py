"""Read the keys from a SQLite file at start-up, before SQLAlchemy has loaded.

A gateway whose keys are all in the store can't open its port without them, and the import would add a third
to its time to start. Every later read goes through `Database`.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from gateway.store.rows import KEYS_VERSION, LAST_ERASURE, REVISION


class KeyRow(NamedTuple):
    name: str
    hash: str
    grants: bytes
    revoked_at: float | None
    old_hash: str | None
    old_until: float | None


class KeyRows(NamedTuple):
    version: str
    last_erasure: str
    keys: Sequence[Any]  # Each has the fields of a `KeyRow`.
    teams: Sequence[Any]  # Each has a name and grants.


class _TeamRow(NamedTuple):
    name: str
    grants: bytes


def read_keys(file: Path | None) -> KeyRows | None:
    """None unless the file is readable and of this format. `Database` then migrates it, or says why not."""
    if file is None:
        return None
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=0)) as connection:
            run = connection.execute
            run("BEGIN")
            if run("SELECT version_num FROM alembic_version").fetchall() != [(REVISION,)]:
                return None
            settings = dict(run("SELECT name, value FROM settings"))
            return KeyRows(
                settings.get(KEYS_VERSION, ""),
                settings.get(LAST_ERASURE, ""),
                [KeyRow(*row) for row in run(f"SELECT {', '.join(KeyRow._fields)} FROM keys")],
                [_TeamRow(*row) for row in run("SELECT name, grants FROM teams")],
            )
    except sqlite3.Error:
        return None
