"""Budgets of keys, teams and end users, and what running steps reserve. Each test has its own keys."""

import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from gateway.accounts.access import Access, Team
from gateway.accounts.budgets import balances
from gateway.accounts.ledger import Ledger
from gateway.config.load import build
from gateway.simulator import Call, Refuse, Reply
from gateway.store.database import Database
from tests.api.rig import MINE, rig
from tests.harness import until
from tests.operations.company import PAID, PRICES, Held, code, in_flight, keys, rows

SPENT = (429, "insufficient_quota")
TEAMS = {"core": {"daily_budget": 2}, "shown": {"monthly_budget": 10}, "unpriced": {"daily_budget": 1}}
KEYS = keys(
    ann={"team": "core", "daily_budget": 100},
    bob={"team": "core"},
    shown={"team": "shown", "daily_budget": 4, "user_daily_budget": 0.5},
    unpriced={"team": "unpriced"},
    app={"user_daily_budget": 1},
    solo={"user_monthly_budget": 1, "single_user": True},
    crowd={"user_daily_budget": 1},
    broke={"daily_budget": 0},
    busy={"daily_budget": 5, "requests_per_minute": 10},
    # A token of output costs 10 cents, so 4,096 of them cost $409.60.
    capped={"daily_budget": 415},
    short={"daily_budget": 415},
    fallback={"daily_budget": 5},
    steps={"daily_budget": 5},
    grown={"daily_budget": 5},
    background={"daily_budget": 5},
    embeds={"daily_budget": 5},
    failing={"daily_budget": 5, "requests_per_minute": 2},
)
CONFIG = {"teams": TEAMS, "keys": KEYS, "prices": PRICES | {"cheap": {"input": 1, "output": 1}}}


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    with rig(simulator, tmp_path_factory.mktemp("budgets"), **CONFIG) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared, sim):
    shared.trace.clear()
    for model in ("paid", "cheap"):
        sim.respond(model, Reply("Hello."))
    return shared


def ask(gateway, key, text="Hi", **fields):
    return gateway.ask("chat", PAID, text, key, **fields)


def is_reserved(reply):
    return code(reply) == SPENT and "reserved the rest" in reply.text


def test_a_teams_keys_share_its_budget(gateway):
    assert ask(gateway, "ann").is_success and ask(gateway, "bob").is_success
    for key in ("ann", "bob"):
        refusal = ask(gateway, key)
        assert code(refusal) == SPENT and "team 'core' has spent its $2 for the day" in refusal.text


def test_a_teams_budget_needs_prices_too(gateway):
    assert code(gateway.ask("chat", "openai-chat/unlisted", key="unpriced")) == (403, "price_unknown")


def test_each_end_user_has_a_budget_and_a_request_with_none_is_warned(gateway):
    assert [ask(gateway, "app", user=user).status_code for user in "aba"] == [200, 200, 429]
    assert "This end user has spent its $1" in ask(gateway, "app", user="b").text
    for _ in range(2):
        assert "no end user's budget applies" in str(ask(gateway, "app").json()["turn"]["warnings"])
    assert [ask(gateway, "solo").status_code for _ in range(2)] == [200, 429]


def test_end_users_take_bounded_memory_and_one_who_was_forgotten_is_still_capped(serve, sim, monkeypatch):
    monkeypatch.setattr("gateway.accounts.ledger._MAX_TOTALS", 2)
    sim.respond("paid", Reply("Hello."))
    gateway = serve(**CONFIG)
    ledger = gateway.app.process.ledger
    assert all(ask(gateway, "crowd", user=user).is_success for user in "abcd")
    until(lambda: not ledger._unstored)
    assert len(ledger._spent) == 2 and code(ask(gateway, "crowd", user="a")) == SPENT


@pytest.mark.parametrize("surface", ["chat", "responses", "messages"])
def test_a_spent_budget_is_insufficient_quota_with_its_reset_time(gateway, surface):
    body = {"input": "Hi"} if surface == "responses" else {"messages": [{"role": "user", "content": "Hi"}]}
    body |= {"max_tokens": 9} if surface == "messages" else {}
    path = "/v1/" + surface.replace("chat", "chat/completions")
    refusal = gateway.post(path, {"model": PAID, "stream": True, **body}, "broke")
    error, tomorrow = refusal.json()["error"], datetime.now(UTC) + timedelta(days=1)
    assert (refusal.status_code, error["type"]) == SPENT
    assert (error.get("code") or error["details"]["error_code"]) == "insufficient_quota"
    assert f"resets at {tomorrow:%Y-%m-%d}T00:00:00Z" in error["message"]
    assert 0 < int(refusal.headers["retry-after"]) <= 60 and refusal.headers["x-should-retry"] == "false"


def test_a_refusal_for_others_reservations_invites_a_retry_and_uses_up_nothing(gateway, sim):
    with in_flight(sim, "paid", lambda: ask(gateway, "busy")):
        refusal = ask(gateway, "busy")
        count = gateway.post("/v1/responses/input_tokens", {"model": PAID, "input": "Hi"}, "busy")
    assert is_reserved(refusal) and count.is_success
    assert refusal.headers["retry-after"] == "2" and "x-should-retry" not in refusal.headers
    assert ask(gateway, "busy").headers["x-ratelimit-remaining-requests"] == "7"


def test_a_step_reserves_its_input_and_at_most_4096_tokens_of_output(gateway, sim):
    with in_flight(sim, "paid", lambda: ask(gateway, "capped", max_tokens=100_000)):
        assert ask(gateway, "capped").is_success
    with in_flight(sim, "paid", lambda: ask(gateway, "capped", "word " * 100)):
        assert is_reserved(ask(gateway, "capped"))
    with in_flight(sim, "paid", lambda: ask(gateway, "short", "word " * 100, max_tokens=4000)):
        assert ask(gateway, "short").is_success


def test_a_step_reserves_at_the_price_of_its_dearest_target(gateway, sim):
    with in_flight(
        sim, "cheap", lambda: gateway.ask("chat", "openai-chat/cheap", key="fallback", models=[PAID])
    ):
        assert is_reserved(ask(gateway, "fallback"))


def test_each_step_reserves_and_nothing_is_held_while_tools_run(gateway, sim):
    sim.script("paid", Reply(Call("wait")))
    started = gateway.ask("responses", PAID, key="steps", tools=MINE, background=True)
    until(lambda: gateway.trace.words() == ["started"])
    assert started.is_success and ask(gateway, "steps").is_success
    sim.script("paid", second := Held())
    gateway.trace.release()
    until(lambda: second.waiting)
    refusal = ask(gateway, "steps")
    second.release()
    assert is_reserved(refusal)
    until(lambda: ask(gateway, "steps").is_success)


def test_a_reservation_grows_by_the_tools_that_the_gateway_adds(gateway, sim):
    with in_flight(sim, "paid", lambda: ask(gateway, "grown", max_tokens=30)):
        assert ask(gateway, "grown").is_success
    with in_flight(sim, "paid", lambda: ask(gateway, "grown", max_tokens=5, tools=MINE)):
        assert is_reserved(ask(gateway, "grown"))


def test_a_summary_reserves_and_a_background_turn_with_no_room_is_refused_at_once(gateway, sim):
    body = {"model": PAID, "input": "Hi"}
    with in_flight(sim, "paid", lambda: gateway.post("/v1/responses/compact", body, "background")):
        assert is_reserved(gateway.ask("responses", PAID, key="background", background=True))


def test_embeddings_are_held_to_reservations(gateway, sim):
    with in_flight(sim, "paid", lambda: ask(gateway, "embeds")):
        assert is_reserved(gateway.post("/v1/embeddings", {"model": PAID, "input": "Hi"}, "embeds"))


def test_a_failure_or_a_rate_limit_leaves_nothing_reserved(gateway, sim):
    sim.script("paid", Refuse(400))
    assert [ask(gateway, "failing").status_code for _ in range(2)] == [400, 200]
    assert [code(ask(gateway, "failing")) for _ in range(2)] == [(429, "rate_limit_exceeded")] * 2


def test_the_metric_and_the_balances_show_what_is_spent(gateway):
    assert ask(gateway, "shown", user="u").is_success
    families = gateway.http.get("/metrics").text
    assert families.count('name="shown"') == 1  # This page is open, so it names the team and not the key.
    assert 'turngate_budget_used_ratio{name="other",period="day",scope="key"}' in families
    assert 'turngate_budget_used_ratio{name="shown",period="month",scope="team"} 0.1' in families

    until(lambda: rows(gateway.trace.folder, "SELECT 1 FROM spend WHERE name = 'shown'"))
    config = build(CONFIG, gateway.trace.folder, {}).config
    access = Access("shown", config.keys["shown"], Team("shown", config.teams["shown"]))
    with closing(Database(config)) as database:
        found = asyncio.run(balances(Ledger(database), access, "u"))
    assert found[0]["resets_at"] == f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%d}T00:00:00Z"
    assert [[*each.values()][:5] for each in found] == [
        ["key", "day", 4, 1, 3],
        ["team", "month", 10, 1, 9],
        ["user", "day", 0.5, 1, 0],
    ]


def test_the_metric_has_bounded_labels_and_ends_with_its_period(serve, sim, monkeypatch):
    monkeypatch.setattr("gateway.accounts.gauge._MAX_SERIES", 1)
    sim.respond("paid", Reply("Hello."))
    gateway = serve(**CONFIG, telemetry={"metrics_token": "scraper"})
    assert all(ask(gateway, key).is_success for key in ("capped", "steps", "short"))
    gateway.http.headers["authorization"] = "Bearer scraper"
    assert 'name="capped"' in gateway.http.get("/metrics").text
    assert 'name="other",period="day",scope="key"} 0.2\n' in gateway.http.get("/metrics").text
    asyncio.run(gateway.app.process.budget_gauge.clear_stale())
    assert gateway.metric("turngate_budget_used_ratio") == pytest.approx(0.2 + 1 / 415)
    tomorrow = time.time() + 86400
    monkeypatch.setattr("gateway.accounts.gauge.time", type("Clock", (), {"time": lambda: tomorrow}))
    asyncio.run(gateway.app.process.budget_gauge.clear_stale())
    assert gateway.metric("turngate_budget_used_ratio") == 0
