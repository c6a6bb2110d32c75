"""One transaction of a sweep does a bounded amount of work, however much has expired."""

import time

import pytest
from sqlalchemy import LargeBinary, Text, func, select

from gateway.store import cleanup, conversations, tables
from translators.errors import Failure

MB, DAY = 1 << 20, 86400


def fill(store, name, rows):
    """Add rows, with an empty value in each column that needs one."""
    table, empty = tables.metadata.tables[name], {Text: "", LargeBinary: b""}
    usual = {column.name: empty.get(type(column.type), 0) for column in table.c if not column.nullable}
    with store.engine.begin() as connection:
        connection.execute(table.insert(), [usual | row for row in rows])


def count(store, name):
    with store.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(tables.metadata.tables[name]))


@pytest.fixture
def database(store):
    database = store.database()
    database.run(True, cleanup.sweep)
    return database


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("responses", "body"),
        ("frames", "data"),
        ("entries", "items"),
        ("recall", "transcript"),
        ("turns", "record"),
    ],
)
@pytest.mark.parametrize(
    ("rows", "size", "most"), [(700, 1, 500), pytest.param(12, MB, 4, marks=pytest.mark.system)]
)
def test_a_batch_is_bounded_in_rows_and_bytes(store, database, name, column, rows, size, most):
    for parent in {"frames": ["responses"], "entries": ["conversations"]}.get(name, ()):
        fill(store, parent, [{"id": "it", "expires_at": 1}])
    keys = {
        "frames": lambda n: {"response_id": "it", "last_sequence": n},
        "entries": lambda n: {"id": str(n), "conversation_id": "it"},
    }.get(name, lambda n: {"id": str(n), "expires_at": 1})
    fill(store, name, [keys(n) | {column: b"x" * size} for n in range(rows)])
    assert database.run(True, cleanup.sweep)
    assert count(store, name) == rows - most
    while database.run(True, cleanup.sweep):
        pass
    assert store.rows(name, "responses", "conversations") == []


def test_kept_responses_are_passed_over_and_then_go_with_their_chain(store, database):
    def chain(name, length):
        return [{"id": f"{name}{n}", "parent_id": f"{name}{n - 1}" if n else None} for n in range(length)]

    fill(store, "responses", [row | {"expires_at": 1} for row in chain("a", 30) + chain("b", 1200)])
    fill(store, "responses", [{"id": f"{tip}+", "parent_id": tip} for tip in ("a29", "b1199")])
    while database.run(True, cleanup.sweep):
        pass
    assert count(store, "responses") == 1232

    def sweep_counting_steps(connection):
        steps = []
        if store.kind == "sqlite":
            connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        cleanup.sweep(connection)
        return 10 * len(steps)

    assert database.run(True, sweep_counting_steps) < 1200
    store.execute("UPDATE responses SET expires_at = 1 WHERE id = 'a29+'")
    store.sweep()
    assert count(store, "responses") == 1201


def test_a_conversation_that_is_partly_swept_is_not_renewed(store, database):
    lapsed = {"lease_holder": "slow", "lease_until": 1}
    fill(store, "conversations", [{"id": "it", "owner": "a", "expires_at": 1, **lapsed}])
    fill(store, "entries", [{"id": str(n), "conversation_id": "it"} for n in range(501)])
    database.run(True, cleanup.sweep)
    assert not database.run(True, conversations.release, None, "it", "slow", None, [], None)
    with pytest.raises(Failure, match="no conversation"):
        database.run(True, conversations.lease, "a", "it", None, "next")


def test_spending_stays_only_while_a_budget_can_need_it(store, database):
    today = int(time.time()) // DAY * DAY
    fill(store, "spend", [{"day": today - days * DAY} for days in (0, 31, 60)])
    store.sweep()
    assert {row.day for row in store.rows("spend")} == {today, today - 31 * DAY}


@pytest.mark.system
@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_log_stays_small(store, database):
    fill(store, "responses", [{"id": str(n), "expires_at": 1, "body": b"x" * MB} for n in range(100)])
    log = store.folder / "store.db-wal"
    assert log.stat().st_size > 100 * MB
    while database.run(True, cleanup.sweep):
        assert log.stat().st_size <= 32 * MB
