"""A store that fails for a moment, and a process that dies while a tool runs."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, event
from sqlalchemy.exc import OperationalError

from gateway.runtime import running_responses
from gateway.simulator import Reply
from gateway.state import retrying
from gateway.store import engine
from gateway.store.database import StoreFailure
from tests.harness import sse, until
from tests.store.stores import Gate
from tests.store.talk import CLAUDE, KIT, MODEL, Conversation, call_to, error_of, ok, researcher
from translators.transcript.unfinished import INTERRUPTED


@contextmanager
def statements(store, refuse=None):
    """Gives the statements that reach this store. Those that hold `refuse` fail, and only they are given."""
    seen = []

    def note(connection, cursor, statement, *_):
        if connection.engine.url.database == store.engine.url.database and (refuse or "") in statement:
            seen.append(statement)
            if refuse:
                raise OperationalError(statement, None, OSError())

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def get(gateway, response_id):
    return ok(gateway.http.get(f"/v1/responses/{response_id}"))


@pytest.mark.parametrize("background", [True, False])
def test_a_paid_answer_outlasts_an_outage(gateway, shared, sim, impatience, background):
    impatience.setattr(retrying, "FOREGROUND_PATIENCE", 10)
    conversation = Conversation(gateway)
    sim.script(MODEL, gate := Gate(Reply("Paid for.")))
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(
            gateway.ask, "responses", CLAUDE, background=background, conversation=conversation.id
        )
        assert gate.reached.wait(15)
        with statements(shared, refuse="INTO entries") as refused:
            gate.open()
            until(lambda: refused)
        response_id = ok(asked.result())["id"]
    until(lambda: get(gateway, response_id)["status"] != "in_progress")
    assert get(gateway, response_id)["status"] == "completed"
    assert conversation.texts() == ["Hi", "Paid for."]


def test_a_commit_whose_answer_was_lost_is_not_made_again(store, sim, impatience):
    impatience.setattr(retrying, "FOREGROUND_PATIENCE", 10)
    gateway, lost = store.serve(), []
    conversation, database = Conversation(gateway, tools=[]), gateway.app.process.database
    run = database.run

    def lose_one_answer(writes, *query):
        result = run(writes, *query)
        if writes and not lost and store.rows("entries"):
            lost.append(True)
            raise StoreFailure("the connection broke")
        return result

    impatience.setattr(database, "run", lose_one_answer)
    sim.script(MODEL, Reply("Once."))
    assert conversation.say(CLAUDE, "Hi")["status"] == "completed"
    assert lost and conversation.texts() == ["Hi", "Once."]


@pytest.mark.parametrize("tools", [[], [KIT]])
def test_a_paid_turn_that_is_not_stored_is_not_to_be_retried(gateway, shared, sim, tools):
    sim.respond(MODEL, researcher if tools else Reply("Paid for."))
    with statements(shared, refuse="INTO responses"):
        paid = gateway.ask("responses", CLAUDE, tools=tools)
        unpaid = gateway.ask("responses", CLAUDE, background=True)
    assert error_of(paid) == error_of(unpaid) == (503, "store_unavailable")
    assert (paid.headers["x-should-retry"], unpaid.headers.get("x-should-retry")) == ("false", None)
    assert len(sim.seen()) == 1 and "found Hi" not in paid.text  # A tool that is not recorded does not run.


def is_up(gateway):
    return gateway.metric("turngate_dependency_up", dependency="store") == 1


@pytest.mark.system
def test_a_locked_store_is_shown_as_down_with_no_traffic(store, monkeypatch):
    store.sweep()
    monkeypatch.setattr(engine, "_BUSY_SECONDS", 0.05)
    gateway = store.serve()
    until(lambda: is_up(gateway))
    with store.locked():
        until(lambda: not is_up(gateway))
    until(lambda: is_up(gateway))


@pytest.mark.system
def test_a_full_store_is_shown_as_down_until_it_has_room(store, kind, sim):
    if kind != "sqlite":
        pytest.skip("only SQLite's size can be limited")
    pages = [80]

    def limit(connection):
        raw = connection.connection.dbapi_connection
        if isinstance(raw, sqlite3.Connection) and connection.engine.url == store.engine.url:
            raw.execute(f"PRAGMA max_page_count = {pages[0]}")

    event.listen(Engine, "begin", limit)
    store.callback(event.remove, Engine, "begin", limit)
    store.sweep()
    gateway = store.serve()
    sim.respond(MODEL, Reply("Fine."))
    until(lambda: is_up(gateway))
    assert gateway.ask("responses", CLAUDE, "x" * 800_000).status_code == 503
    with statements(store) as seen:
        until(lambda: sum("INTO frames" in each for each in seen) >= 2)
    assert not is_up(gateway)
    pages[0] = 10**6
    until(lambda: is_up(gateway))
    assert not store.rows("frames")


@pytest.mark.system
def test_idle_jobs_and_their_followers_share_their_queries(store, sim):
    gateway, other = store.serve(), store.serve()
    sim.respond(MODEL, Reply("Half", stall=60, stall_after="content"))
    jobs = [ok(gateway.ask("responses", CLAUDE, background=True))["id"] for _ in range(20)]
    streams = []
    for job, worker in zip(jobs, [gateway, other] * 10, strict=True):
        following = store.enter_context(worker.http.stream("GET", f"/v1/responses/{job}?stream=true"))
        streams.append(following.iter_lines())
        next(line for line in streams[-1] if "output_text.delta" in line)
    with statements(store) as seen:
        until(lambda: sum("SET lease_until" in each for each in seen) >= 2)
    polls = [each for each in seen if "max(frames.last_sequence)" in each]
    assert len([each for each in seen if "frames" in each]) - len(polls) < len(jobs)
    assert len(polls) > len(jobs) / 2  # So renewals are much rarer than polls, however many jobs there are.
    for job, lines in zip(jobs, streams, strict=True):
        assert ok(gateway.post(f"/v1/responses/{job}/cancel", {}))["status"] == "cancelled"
        assert sse("\n".join(lines))[-1]["type"] == "response.failed"


def test_a_job_is_followed_and_cancelled_in_its_process_with_no_poll(store, sim, monkeypatch):
    monkeypatch.setattr(running_responses, "_IDLE_POLL", 600)
    gateway = store.serve()
    sim.script(MODEL, Reply("Half", stall=60, stall_after="content"))
    job = ok(gateway.ask("responses", CLAUDE, background=True))["id"]
    with gateway.http.stream("GET", f"/v1/responses/{job}?stream=true") as following:
        lines = following.iter_lines()
        next(line for line in lines if "output_text.delta" in line)
        assert ok(gateway.post(f"/v1/responses/{job}/cancel", {}))["status"] == "cancelled"
        assert sse("\n".join(lines))[-1]["type"] == "response.failed"


def calls_in(items):
    return [(item["name"], item["status"], item["output"]) for item in items if item["type"] == "mcp_call"]


@pytest.mark.system
def test_a_tool_that_was_running_in_a_killed_process_is_on_record(store, sim):
    doomed, survivor = store.spawn(), store.serve()
    chat, talk = Conversation(survivor), Conversation(survivor)
    sim.respond(MODEL, lambda seen: Reply(call_to(seen, "hang")) if seen.results else researcher(seen))
    asked = {"model": CLAUDE, "tools": [KIT], "stream": True}
    messages = [{"role": "user", "content": "Hi"}]
    streams, response_ids = [], []
    for path, fields in [
        ("responses", {"input": "Hi"}),
        ("responses", {"input": "Hi", "background": True}),
        ("responses", {"input": "Hi", "conversation": talk.id}),
        ("chat/completions", {"messages": messages, "conversation_id": chat.id}),
    ]:
        reply = store.enter_context(doomed.http.stream("POST", f"/v1/{path}", json=asked | fields))
        streams.append(lines := reply.iter_lines())
        if path == "responses":
            response_ids.append(next(each for line in lines for each in sse(line))["response"]["id"])
        next(line for line in lines if '"name":"hang"' in line)
    doomed.process.kill()
    doomed.process.wait()
    for table in ("responses", "conversations"):  # as if ten seconds had passed
        store.execute(f"UPDATE {table} SET lease_until = 1 WHERE lease_until IS NOT NULL")

    calls = [("lookup", "completed", "found Hi"), ("hang", "incomplete", None)]
    sim.respond(MODEL, Reply("Fine."))
    assert calls_in(talk.items()) == calls and talk.texts() == ["Hi"]
    continuations = [{"previous_response_id": each} for each in response_ids]
    for fields in [*continuations, {"conversation": talk.id}, {"conversation": chat.id}]:
        ok(survivor.ask("responses", CLAUDE, "Go on", tools=[KIT], **fields))
        found, unknown = sim.seen()[-1].results
        assert (found, sim.seen()[-1].user_texts) == ("found Hi", ["Hi", "Go on"]) and INTERRUPTED in unknown
    for response in (get(survivor, each) for each in response_ids):
        assert (response["status"], calls_in(response["output"])) == ("failed", calls)
    assert calls_in(chat.items()) == calls


def test_only_a_turn_that_runs_a_tool_keeps_a_journal_and_only_until_it_ends(store, sim):
    conversation = Conversation(store.serve())
    sim.script(MODEL, Reply("No need."), researcher, gate := Gate(Reply("Done.")))
    with statements(store) as seen:
        conversation.say(CLAUDE, "one")
    assert not [
        each
        for each in seen
        if "INTO frames" in each or ("ON CONFLICT DO NOTHING" in each and "entries" in each)
    ]
    with ThreadPoolExecutor(1) as pool:
        said = pool.submit(conversation.say, CLAUDE, "two")
        assert gate.reached.wait(15)
        during = store.dump("frames"), store.dump("entries")
        gate.open()
    assert all("lookup" in each for each in during)
    assert get(conversation.gateway, said.result()["id"]) == said.result()
    assert not store.rows("frames") and "journal" not in store.dump("entries")
