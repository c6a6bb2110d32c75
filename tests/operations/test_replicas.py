"""Two real processes on a PostgreSQL and a Redis of their own. The last tests take these away in turn."""

import json
import os
import signal
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from gateway.simulator import Call, Reply, Text
from tests.api.rig import MINE, Trace
from tests.e2e.replies import read, read_stream
from tests.harness import as_process, sse, until
from tests.operations.company import PAID, Held, bearer, code, in_flight, keys, process_config, write_config
from tests.services import private_postgres, private_redis

pytestmark = pytest.mark.system

KEYS = keys(
    team={},
    requests={"requests_per_minute": 5},
    tokens={"tokens_per_minute": 20},
    single={"concurrent_turns": 1},
    budget={"daily_budget": 2},
    alone={"requests_per_minute": 1},
    again={"requests_per_minute": 1},
    frozen={"requests_per_minute": 100, "daily_budget": 100},
    outage={"daily_budget": 3},
    doomed={"concurrent_turns": 1},
)
TEAM = bearer("team")


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    if not os.environ.get("TURNGATE_TEST_POSTGRES"):
        pytest.skip("TURNGATE_TEST_POSTGRES is unset")
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        fleet = types.SimpleNamespace(trace=Trace(folder))
        fleet.store, fleet.redis = map(stack.enter_context, (private_postgres(), private_redis()))
        config = process_config(simulator, keys=KEYS, store=fleet.store.url, redis=fleet.redis.url)
        fleet.config = write_config(folder, config | {"shutdown": {"drain": 1}})
        # Together, so that they race to make the schema.
        fleet.a, fleet.b = pool.map(stack.enter_context, [as_process(None, folder) for _ in range(2)])
        yield fleet


@pytest.fixture
def fleet(shared, sim):
    shared.trace.clear()
    sim.respond("paid", Reply("Hello."))
    return shared


def ask(replica, key, **fields):
    return replica.ask("chat", PAID, key=key, **fields)


def is_up(replica, dependency):
    return replica.metric("turngate_dependency_up", dependency=dependency) == 1


def spent(fleet, key):
    with psycopg.connect(fleet.store.url) as store:
        return store.execute("SELECT sum(cost) FROM usage WHERE owner = %s", [key]).fetchone()[0]


def follow(replica, response_id, after=-1, key="team"):
    path = f"/v1/responses/{response_id}?stream=true&starting_after={after}"
    return sse(replica.http.get(path, headers=bearer(key)).text)


def test_a_conversation_and_a_chain_move_between_replicas(fleet, sim):
    talk = fleet.a.post("/v1/conversations", {}, "team").json()["id"]
    fleet.b.ask("chat", PAID, "One", "team", conversation_id=talk)
    fleet.a.ask("responses", PAID, "Two", "team", conversation=talk)
    assert sim.seen()[-1].user_texts == ["One", "Two"]
    first = fleet.a.ask("responses", PAID, "Three", "team").json()
    fleet.b.ask("responses", PAID, "Four", "team", previous_response_id=first["id"])
    assert sim.seen()[-1].user_texts == ["Three", "Four"]


def test_one_replica_recalls_the_tool_rounds_of_the_other(fleet, sim):
    sim.script("paid", Reply(Call("charge")))
    first = read(ask(fleet.a, "team", tools=MINE, user="u"))
    said = [("user", "Hi"), ("assistant", first.text), ("user", "Did it work?")]
    messages = [{"role": role, "content": text} for role, text in said]
    ask(fleet.b, "team", tools=MINE, user="u", messages=messages)
    assert (sim.seen()[-1].results, fleet.trace.words()) == (["paid"], ["charged"])


def test_limits_are_shared(fleet, sim):
    with ThreadPoolExecutor(12) as pool:
        burst = [*pool.map(lambda replica: ask(replica, "requests"), [fleet.a, fleet.b] * 6)]
    left = sorted(each.headers["x-ratelimit-remaining-requests"] for each in burst if each.is_success)
    assert left == [*"01234"] and {each.status_code for each in burst} == {200, 429}
    assert all(0 < int(each.headers["retry-after"]) <= 60 for each in burst if not each.is_success)
    assert [ask(each, "tokens").status_code for each in (fleet.a, fleet.b, fleet.a)] == [200, 200, 429]
    with in_flight(sim, "paid", lambda: ask(fleet.a, "single")):
        assert code(ask(fleet.b, "single")) == (429, "rate_limit_exceeded")
    assert ask(fleet.b, "single").is_success


def test_a_budget_is_shared_and_usage_adds_up(fleet, turngate):
    assert ask(fleet.a, "budget").is_success and ask(fleet.b, "budget").is_success
    for replica in (fleet.a, fleet.b):  # counting tokens is held to the budget, and spends nothing

        def count(replica=replica):
            return replica.post("/v1/responses/input_tokens", {"model": PAID, "input": "Hi"}, "budget")

        until(lambda: count().status_code == 429)
        assert code(ask(replica, "budget")) == (429, "insufficient_quota")
    until(lambda: spent(fleet, "budget") == 2)
    row = turngate("usage", "--key", "budget", "--config", fleet.config).splitlines()[1].split()
    assert (row[1:6], row[-1]) == (["budget", PAID, "2", "20", "10"], "2.000000")


def test_a_key_is_made_and_revoked_for_all_replicas(fleet, turngate):
    secret = turngate("keys", "create", "new", "--config", fleet.config).strip()
    assert ask(fleet.a, secret).is_success and ask(fleet.b, secret).is_success
    turngate("keys", "revoke", "new", "--config", fleet.config)
    until(lambda: ask(fleet.a, secret).status_code == ask(fleet.b, secret).status_code == 401)


def test_a_background_turn_is_resumed_on_the_other_replica(fleet, sim):
    sim.script("paid", Reply(Text("Wait."), Call("wait")))
    body = {"model": PAID, "input": "Hi", "tools": MINE, "background": True, "stream": True}
    with fleet.a.http.stream("POST", "/v1/responses", json=body, headers=TEAM) as stream:
        lines = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
        head = [next(lines) for _ in range(4)]
    until(lambda: fleet.trace.words() == ["started"])
    fleet.trace.release()
    answer = read_stream(head + follow(fleet.b, head[0]["response"]["id"], after=3))
    assert (answer.ending, answer.text, answer.ran[0][2]) == ("completed", "Wait.Hello.", "awake")


def test_a_background_turn_is_cancelled_on_the_other_replica(fleet, sim):
    sim.script("paid", Reply(Call("wait")))
    started = fleet.a.ask("responses", PAID, key="team", tools=MINE, background=True).json()
    until(lambda: fleet.trace.words() == ["started"])
    assert fleet.b.post(f"/v1/responses/{started['id']}/cancel", None, "team").json()["status"] == "cancelled"
    assert fleet.trace.words() == ["started", "cancelled"]


@contextmanager
def frozen(server):
    """It takes connections and never answers, which is harder on a client than being gone."""
    family = server._process.pid
    with open(f"/proc/{family}/task/{family}/children") as children:
        processes = [family, *map(int, children.read().split())]
    try:
        for process in processes:
            os.kill(process, signal.SIGSTOP)
        yield
    finally:
        for process in processes:
            os.kill(process, signal.SIGCONT)


def test_without_the_store_or_redis_plain_chat_goes_on_and_the_books_catch_up(fleet, sim, turngate):
    a, b = fleet.a, fleet.b
    stored_key = turngate("keys", "create", "kept", "--config", fleet.config).strip()
    stored = a.ask("responses", PAID, key=stored_key).json()["id"]
    assert ask(a, "outage").is_success
    fleet.store.stop()
    fleet.redis.stop()
    try:
        assert a.http.get("/readyz").is_success and ask(a, stored_key).is_success
        assert [ask(each, "alone").status_code for each in (a, b, a, b)] == [200, 200, 429, 429]
        assert [ask(a, "outage").status_code for _ in range(3)] == [200, 200, 429]
        assert a.ask("responses", PAID, key="team", store=False).is_success
        for refused in (
            a.http.get(f"/v1/responses/{stored}", headers=bearer(stored_key)),
            a.post("/v1/conversations", {}, "team"),
            a.ask("responses", PAID, key="team"),
            a.ask("responses", PAID, key="team", background=True),
        ):
            assert code(refused) == (503, "store_unavailable")
        sim.script("paid", Reply(Call("charge")))
        unrecalled = read(ask(a, "team", tools=MINE, user="u"))
        assert unrecalled.text == "Hello." and "store is unavailable" in str(unrecalled.turn["warnings"])
        until(lambda: not is_up(a, "store") and not is_up(a, "redis"))
    finally:
        fleet.store.start()
        fleet.redis.start()
    until(lambda: all(is_up(each, name) for each in (a, b) for name in ("store", "redis")), 30)
    until(lambda: spent(fleet, "outage") == 3)
    assert b.http.get(f"/v1/responses/{stored}", headers=bearer(stored_key)).is_success
    assert [ask(each, "again").status_code for each in (a, b)] == [200, 429]


def test_a_frozen_store_or_redis_hangs_no_client(fleet):
    with frozen(fleet.store), frozen(fleet.redis):
        assert [ask(fleet.b, "frozen").status_code for _ in range(3)] == [200] * 3
        assert ask(fleet.b, "never made").status_code == 401
        until(lambda: not (is_up(fleet.b, "store") or is_up(fleet.b, "redis") or is_up(fleet.a, "redis")))
    until(lambda: spent(fleet, "frozen") == 3 and is_up(fleet.b, "redis") and is_up(fleet.a, "redis"), 30)


def test_a_killed_replicas_turns_fail_and_what_they_held_is_freed(fleet, sim):
    a, b = fleet.a, fleet.b
    talk = a.post("/v1/conversations", {}, "doomed").json()["id"]
    sim.script("paid", held := Held())
    started = a.ask("responses", PAID, key="doomed", background=True, conversation=talk).json()
    until(lambda: held.waiting)
    a.process.kill()
    held.release()
    assert code(ask(b, "doomed")) == (429, "rate_limit_exceeded") and ask(b, "team").is_success
    error, failed = follow(b, started["id"], key="doomed")[-2:]
    assert (error["code"], failed["type"]) == ("worker_lost", "response.failed")
    until(lambda: ask(b, "doomed", conversation_id=talk).is_success, 30)
