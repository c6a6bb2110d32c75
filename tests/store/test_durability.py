"""The store when things go wrong around it."""

import re
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pprint import pformat

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Engine, event, insert, inspect

from gateway.config.errors import ConfigError
from gateway.simulator import Reply
from gateway.store import engine, tables
from gateway.store.database import StoreFailure
from tests.harness import ROOT, clean_env, sse, until
from tests.services import private_postgres
from tests.store import talk
from tests.store.stores import Store
from tests.store.talk import CLAUDE, KIT, MODEL, error_of, ok, researcher

UNAVAILABLE = (503, "store_unavailable")
OPEN_ON_CUE = """
import sys
from pathlib import Path
from gateway.config.load import build
from gateway.store import engine, keys
from gateway.store.database import Database
database = Database(build({"store": sys.argv[1]}, Path(), {}).config)
print(flush=True)
sys.stdin.read()
print(database.run(True, keys.make_seal_key))
"""


@pytest.fixture(autouse=True)
def _answers(sim):
    sim.respond(MODEL, Reply("Fine."))


@pytest.fixture
def sqlite(sim, tmp_path):
    with Store("sqlite", tmp_path, sim.origin) as store:
        yield store


def schema_of(connection):
    found = inspect(connection)
    parts = (found.get_columns, found.get_pk_constraint, found.get_indexes)
    described = {name: [part(name) for part in parts] for name in found.get_table_names()}
    return re.sub(r" at 0x\w+", "", pformat(described))


def test_a_new_store_and_a_migrated_one_have_the_schema_that_the_code_uses(store):
    with store.engine.begin() as connection:
        engine.migrate(connection)
        migrated = schema_of(connection)
        tables.metadata.drop_all(connection)
        tables.version.drop(connection)
    store.sweep()
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == engine.REVISION
        assert schema_of(connection) == migrated


def test_a_store_from_a_newer_version_is_refused(store):
    store.sweep()
    store.execute("UPDATE alembic_version SET version_num = '9999'")
    reply = store.serve().ask("responses", CLAUDE)
    assert error_of(reply) == UNAVAILABLE and "newer Turngate" in reply.text


def test_processes_that_start_together_agree(store):
    command, pipe = [sys.executable, "-c", OPEN_ON_CUE, store.url], subprocess.PIPE
    started = [
        store.enter_context(subprocess.Popen(command, cwd=ROOT, env=clean_env(), stdin=pipe, stdout=pipe))
        for _ in range(3)
    ]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.close()
    assert len({process.stdout.read() for process in started}) == 1
    assert [process.wait() for process in started] == [0] * 3


def test_the_file_is_made_on_first_use_for_its_owner_alone(sqlite):
    ok(sqlite.serve().ask("responses", CLAUDE))
    assert {file.stat().st_mode & 0o777 for file in sqlite.folder.glob("store.db*")} == {0o600}


@pytest.mark.system
def test_a_killed_process_loses_no_ending_and_leaves_nothing_running(store, sim):
    doomed, survivor = store.spawn(), store.serve()
    conversation = talk.Conversation(survivor, tools=[])
    sim.script(MODEL, *[Reply("Half", stall=60, stall_after="content")] * 2)
    polled, followed = (
        ok(doomed.ask("responses", CLAUDE, background=True, conversation=each))["id"]
        for each in (None, conversation.id)
    )
    until(lambda: len(sim.seen()) == 2)
    endings = []

    def work(stream):
        with suppress(httpx.TransportError):
            while True:
                request = {"model": CLAUDE, "input": "Hi", "stream": stream}
                with doomed.http.stream("POST", "/v1/responses", json=request) as reply:
                    if not stream:
                        reply.read()
                        endings.append(ok(reply))
                    for line in reply.iter_lines():
                        endings.extend(e["response"] for e in sse(line) if e["type"] == "response.completed")

    with (
        survivor.http.stream("GET", f"/v1/responses/{followed}?stream=true") as following,
        ThreadPoolExecutor(8) as pool,
    ):
        workers = [pool.submit(work, stream) for stream in [True, False] * 4]
        try:
            until(lambda: len(endings) >= 40)
        finally:
            doomed.process.kill()
        doomed.process.wait()
        assert survivor.ask("responses", CLAUDE, conversation=conversation.id).status_code == 409
        for table in ("responses", "conversations"):  # as if ten seconds had passed
            store.execute(f"UPDATE {table} SET lease_until = 1 WHERE lease_until IS NOT NULL")
        frames = sse(following.read().decode())

    assert [worker.result() for worker in workers] == [None] * 8
    assert [ok(survivor.http.get(f"/v1/responses/{each['id']}")) for each in endings] == endings
    assert [frame["sequence_number"] for frame in frames] == [*range(len(frames))]
    assert (frames[-2]["code"], frames[-1]["type"]) == ("worker_lost", "response.failed")
    assert ok(survivor.http.get(f"/v1/responses/{polled}"))["status"] == "failed"
    assert conversation.say(CLAUDE, "Hi")["status"] == "completed"


def only_turns_that_need_the_store_fail(gateway, sim, conversation, text="Hi"):
    """Returns the error's message."""
    whole = gateway.ask("responses", CLAUDE, text)
    assert error_of(whole) == UNAVAILABLE
    sim.script(MODEL, Reply("Begun.", stall=0.2, stall_after="content"))
    error, failed = sse(gateway.ask("responses", CLAUDE, text, stream=True).text)[-2:]
    assert (error["code"], failed["type"]) == ("store_unavailable", "response.failed")
    assert error_of(gateway.ask("responses", CLAUDE, text, background=True)) == UNAVAILABLE
    assert error_of(gateway.ask("chat", CLAUDE, text, conversation_id=conversation.id)) == UNAVAILABLE

    ok(gateway.ask("chat", CLAUDE, text))
    ok(gateway.ask("responses", CLAUDE, text, store=False))
    sim.script(MODEL, researcher, researcher)
    with_tools = ok(gateway.ask("chat", CLAUDE, text, tools=[KIT], user="ann"))
    assert any("can't be recalled" in warning for warning in with_tools["turn"]["warnings"])
    return whole.json()["error"]["message"]


def test_a_locked_store_fails_only_the_turns_that_need_it(store, sim, monkeypatch):
    store.sweep()
    monkeypatch.setattr(engine, "_BUSY_SECONDS", 0.05)
    gateway = store.serve()
    conversation = talk.Conversation(gateway, tools=[])
    with store.locked():
        assert "lock" in only_turns_that_need_the_store_fail(gateway, sim, conversation).lower()
    conversation.say(CLAUDE, "After")
    assert conversation.texts() == ["After", "Fine."]


def test_plain_chat_does_not_wait_behind_a_locked_store(gateway, shared, sim):
    with ThreadPoolExecutor(8) as pool, shared.locked():
        waiting = [pool.submit(gateway.ask, "responses", CLAUDE) for _ in range(8)]
        until(lambda: len(sim.seen()) == 8)
        ok(gateway.ask("chat", CLAUDE))
        assert not any(each.done() for each in waiting)
    assert {each.result().status_code for each in waiting} == {200}


def test_a_full_store_fails_only_the_turns_that_need_it(sqlite, sim):
    def limit(connection, _):
        if isinstance(connection, sqlite3.Connection):
            (_, _, file), *_ = connection.execute("PRAGMA database_list")
            if file.startswith(str(sqlite.folder)):
                connection.execute(
                    f"PRAGMA max_page_count = {pages}"
                )  # SQLite then answers as on a full disk

    # The empty schema takes a page for each table and index, so the limit follows it.
    count = sqlite.database().run(False, lambda db: db.exec_driver_sql("PRAGMA page_count").scalar())
    pages = count + 5
    event.listen(Engine, "connect", limit)
    sqlite.callback(event.remove, Engine, "connect", limit)
    gateway = sqlite.serve()
    conversation = talk.Conversation(gateway, tools=[])
    assert "full" in only_turns_that_need_the_store_fail(gateway, sim, conversation, "x" * 150_000)
    assert conversation.say(CLAUDE, "A short one fits.")["status"] == "completed"


def test_the_gateway_outlives_its_postgres(kind, sqlite, sim):
    if kind != "postgres":
        pytest.skip("it takes PostgreSQL")
    with private_postgres() as server:
        gateway = sqlite.serve(store=server.url)
        conversation = talk.Conversation(gateway, tools=[])
        conversation.say(CLAUDE, "Before")
        server.stop()
        assert "127.0.0.1" not in only_turns_that_need_the_store_fail(gateway, sim, conversation)
        server.start()
        conversation.say(CLAUDE, "After")
        assert sim.seen()[-1].user_texts == ["Before", "After"]


async def test_a_write_that_was_reported_failed_does_not_land_later(store, monkeypatch):
    database, finished = store.database(), threading.Event()
    database.run(False, lambda connection: None)
    monkeypatch.setattr("gateway.store.database.DEADLINE", 0.2)

    def slow(connection):
        connection.execute(insert(tables.settings), {"name": "late", "value": ""})
        time.sleep(0.3)
        finished.set()

    with pytest.raises(StoreFailure):
        await database.write(slow)
    assert finished.wait(15)
    # This waits for that transaction to end, and would clash with its row.
    store.execute("INSERT INTO settings VALUES ('late', 'second')")
    assert store.rows("settings") == [("late", "second")]


@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("sqlite:///data/a b#1.db", "data/a b#1.db"),
        ("sqlite:///a%20b.db?timeout=9", "a b.db"),
        ("sqlite+pysqlite:///{folder}/whole.db", "whole.db"),
    ],
)
def test_a_sqlite_address_names_its_file(serve, tmp_path, address, file):
    assert serve(store=address.format(folder=tmp_path)).post("/v1/conversations", {}).is_success
    assert (tmp_path / file).is_file()


@pytest.mark.parametrize(
    "address",
    [
        "sqlite://",
        "sqlite://C:/a.db",
        "sqlite:///:memory:",
        "turngate.db",
        "mysql://db/x",
        "postgresql://db:port/x",
    ],
)
def test_an_address_that_is_no_store_is_a_config_error(serve, address):
    with pytest.raises(ConfigError, match="expected sqlite:///PATH"):
        serve(store=address)
