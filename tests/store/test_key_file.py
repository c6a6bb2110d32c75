"""The keys that are read at start-up, without SQLAlchemy, are those that the store would give."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from gateway import store
from gateway.accounts.keys import StoredKeys
from gateway.config.load import build
from gateway.store.database import Database
from gateway.store.key_file import read_keys


@pytest.fixture
def database(tmp_path):
    folder = tmp_path / "odd ?#% name"
    with closing(Database(build({}, folder, {}).config)) as database:
        for name in ("plain", "rotated", "revoked"):
            database.run(True, store.keys.create, name, f"hash of {name}", b'{"team": "search"}')
        database.run(True, store.keys.rotate, "rotated", "new hash", 600)
        database.run(True, store.keys.revoke, "revoked")
        database.run(True, store.teams.create, "search", b'{"daily_budget": 5}')
        database.run(True, store.keys.announce_erasure)
        yield database


def test_both_ways_of_reading_agree(database):
    early, usual = StoredKeys(database), StoredKeys(database)
    asyncio.run(early.load_at_start())
    asyncio.run(usual.load())
    assert read_keys(database.file) and early.exist and early.find("hash of rotated")
    assert vars(early)["_contents"] == vars(usual)["_contents"]


def test_a_file_of_another_format_is_left_to_the_store(database):
    with closing(sqlite3.connect(database.file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert read_keys(database.file) is None


def test_a_missing_file_is_not_made_and_a_damaged_one_gives_nothing(tmp_path):
    file = tmp_path / "store.db"
    assert read_keys(file) is None and not file.exists()
    file.write_bytes(b"not a database" * 100)
    assert read_keys(file) is None
