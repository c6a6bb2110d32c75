"""Budgets under a burst, between replicas, and when a process or Redis dies."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
import redis

from gateway.simulator import Call, Reply
from tests.api.rig import MINE, Trace
from tests.harness import as_process, question, until
from tests.operations.company import PAID, PRICES, Held, bearer, code, in_flight, keys, process_config
from tests.services import fresh_database, private_redis

pytestmark = pytest.mark.system

# A request of this text and limit reserves a dollar, which is also what the simulator's reply costs.
TEXT, LIMIT = "Twenty characters...", 5
BUDGET, SPENT_BEFORE = 20.5, 15
TEAM = {"teams": {"core": {"daily_budget": BUDGET}}, "keys": keys(ann={"team": "core"}, bob={"team": "core"})}


@pytest.fixture
def start(sim, tmp_path):
    sim.respond("paid", Reply("Hello."))
    with ExitStack() as stack:

        def start(count, redis_url=None):
            shared = {"redis": redis_url, "store": stack.enter_context(fresh_database())} if redis_url else {}
            start.trace, config = Trace(tmp_path), process_config(sim, **TEAM, **shared)
            replicas = [stack.enter_context(as_process(config, tmp_path)) for _ in range(count)]
            for replica in replicas if redis_url else ():
                until(lambda replica=replica: replica.metric("turngate_dependency_up") == 2)
            return replicas

        yield start


def ask(replica, key="ann", **fields):
    return replica.ask("chat", PAID, TEXT, key, **{"max_tokens": LIMIT, **fields})


@pytest.mark.parametrize("held", [True, False], ids=["slow replies", "instant replies"])
@pytest.mark.parametrize("fleet", ["postgres and redis", "sqlite"])
def test_a_burst_on_a_nearly_spent_team_budget_overshoots_by_less_than_a_step(
    start, sim, request, fleet, held
):
    replicas = start(1) if fleet == "sqlite" else start(2, request.getfixturevalue("redis_url"))
    assert all(ask(replicas[0]).is_success for _ in range(SPENT_BEFORE))
    sim.respond("paid", slow := Held())
    if not held:
        slow.release()
    body = question("chat", PAID, TEXT, max_tokens=LIMIT)
    with (
        httpx.Client(limits=httpx.Limits(), timeout=60, trust_env=False) as http,
        ThreadPoolExecutor(200) as pool,
    ):

        def send(number):
            url = replicas[number % len(replicas)].origin + "/v1/chat/completions"
            return http.post(url, json=body, headers=bearer("ann" if number % 4 < 2 else "bob"))

        sent = [pool.submit(send, number) for number in range(200)]
        until(lambda: sum(each.done() for each in sent) + slow.waiting >= 200, 60)
        slow.release()
        replies = [each.result() for each in sent]
    assert {code(each) for each in replies} == {(200, None), (429, "insufficient_quota")}
    spent = SPENT_BEFORE + sum(each.json()["usage"]["cost"] for each in replies if each.is_success)
    assert BUDGET <= spent < BUDGET + 1 and len(sim.seen()) == spent
    assert all("has spent" in ask(replica).text for replica in replicas)


def test_a_steps_cost_reaches_other_replicas_before_its_turn_ends(start, sim, redis_url):
    a, b = start(2, redis_url)
    sim.script("paid", Reply(Call("wait"), usage={"input": 500, "output": 1}))
    assert a.ask("responses", PAID, key="ann", tools=MINE, background=True).is_success
    until(lambda: start.trace.words() == ["started"])
    refusal = ask(b, "bob")
    start.trace.release()
    assert "has spent" in refusal.text


def test_a_reservation_is_renewed_while_its_process_lives_and_expires_when_it_is_killed(
    start, sim, redis_url
):
    a, b = start(2, redis_url)
    sim.script("paid", held := Held())
    assert a.ask("responses", PAID, key="ann", background=True).is_success
    until(lambda: held.waiting)
    with redis.Redis.from_url(redis_url) as counts:
        (name,) = counts.keys("*:reserved")
        ((reservation, lapses),) = counts.zrange(name, 0, -1, withscores=True)
        until(lambda: counts.zscore(name, reservation) > lapses)
    a.process.kill()
    held.release()
    assert "reserved the rest" in ask(b, "bob").text
    until(lambda: ask(b, "bob").is_success, 20)


def test_without_redis_a_process_reserves_for_itself_and_an_empty_redis_is_mended(serve, sim, tmp_path):
    sim.respond("paid", Reply("Hello."))
    with private_redis() as server, redis.Redis.from_url(server.url) as counts:
        gateway = serve(**TEAM, prices=PRICES, redis=server.url)
        assert ask(gateway).is_success
        server.stop()
        with in_flight(sim, "paid", lambda: ask(gateway, max_tokens=4096)):
            assert "reserved the rest" in ask(gateway, "bob").text
        server.start()
        process = gateway.app.process
        until(lambda: process.shared.available and not process.ledger._unstored)
        assert ask(gateway).is_success
        assert [float(counts.get(name)) for name in counts.keys("*:spent")] == [3]
