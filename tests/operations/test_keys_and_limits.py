"""Keys, their limits and their budgets, in one process. Counts outlast a test, so each has its own key."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import openai
import pytest
import redis

from gateway.simulator import Call, Refuse, Reply
from tests.api.rig import MINE, rig
from tests.e2e.replies import read
from tests.harness import free_port, question, until
from tests.operations.company import PAID, PRICES, code, in_flight, keys, rows, skip_ahead, write_config

KEYS = keys(
    requests={"requests_per_minute": 2},
    mixed={"requests_per_minute": 3},
    tokens={"tokens_per_minute": 20},
    single={"concurrent_turns": 1},
    daily={"daily_budget": 2},
    monthly={"monthly_budget": 1, "daily_budget": 100},
    chat={"daily_budget": 1.5},
    responses={"daily_budget": 1.5},
    rich={"daily_budget": 1000},
    broke={"daily_budget": 0},
    free={},
) | {"hashed": {"secret_hash": "sha256:" + sha256(b"the secret").hexdigest()}}
MODELS = {"mixed": {"targets": ["openai-chat/unlisted", PAID]}}


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    with rig(simulator, folder, keys=KEYS, prices=PRICES, models=MODELS) as gateway:
        gateway.config = write_config(folder, {"keys": KEYS})
        yield gateway


@pytest.fixture
def gateway(shared, sim):
    shared.trace.clear()
    sim.respond("paid", Reply("Hello."))
    return shared


def ask(gateway, key, model=PAID, **fields):
    return gateway.ask("chat", model, key=key, **fields)


def test_a_hashed_key_takes_its_secret_and_not_its_hash(gateway):
    assert ask(gateway, "the secret").status_code == 200
    assert code(ask(gateway, KEYS["hashed"]["secret_hash"])) == (401, "invalid_api_key")


def test_a_key_is_made_listed_and_revoked_without_a_restart(gateway, turngate):
    def command(*args):
        return turngate("keys", *args, "--config", gateway.config)

    assert ask(gateway, "not yet made").status_code == 401
    secret = command("create", "team", "--models", f"{PAID},mixed", "--requests-per-minute", "9000").strip()
    assert ask(gateway, secret).headers["x-ratelimit-limit-requests"] == "9000"
    assert code(ask(gateway, secret, "openai-chat/other")) == (403, "model_not_allowed")
    listed = command("list")
    assert ["team", "store", "active"] in [line.split()[:3] for line in listed.splitlines()]
    stored = b"".join(file.read_bytes() for file in gateway.trace.folder.glob("turngate.db*"))
    assert secret not in listed and "sha256" not in listed and secret.encode() not in stored

    command("revoke", "team")
    until(lambda: ask(gateway, secret).status_code == 401)
    assert "revoked" in command("list")
    with pytest.raises(SystemExit, match="taken"):
        command("create", "team")


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["create", "free"], "taken"),
        (["create", "=SUM(1)"], "name"),
        (["create", "new", "--daily-budget", "lots"], "daily_budget"),
        (["create", "new", "--concurrent-turns", "0"], "concurrent_turns"),
        (["create", "new", "--tools", "nowhere"], "unknown tool server"),
        (["revoke", "free"], "in the config"),
        (["revoke", "nobody"], "no active key"),
    ],
)
def test_the_keys_command_says_what_is_wrong(gateway, turngate, args, complaint):
    with pytest.raises(SystemExit, match=complaint):
        turngate("keys", *args, "--config", gateway.config)


def test_the_first_key_closes_an_open_gateway_and_revoking_it_opens_nothing(serve, sim, turngate):
    sim.respond("paid", Reply("Hello."))
    gateway = serve()
    assert ask(gateway, None).status_code == 200
    secret = turngate("keys", "create", "only").strip()
    until(lambda: ask(gateway, None).status_code == 401)
    assert ask(gateway, secret).status_code == 200
    turngate("keys", "revoke", "only")
    restarted = serve()
    assert [ask(restarted, key).status_code for key in (None, secret)] == [401, 401]


def test_a_key_from_a_later_version_is_refused_and_the_others_work(serve, sim, turngate, tmp_path):
    sim.respond("paid", Reply("Hello."))
    secrets = [turngate("keys", "create", name).strip() for name in ("later", "usual")]
    with closing(sqlite3.connect(tmp_path / "turngate.db")) as store, store:
        store.execute("UPDATE keys SET grants = ? WHERE name = 'later'", [b'{"only_on_mondays": true}'])
    gateway = serve()
    assert [ask(gateway, secret).status_code for secret in secrets] == [401, 200]


def test_a_key_that_may_be_in_an_unreadable_store_gets_a_503(serve, sim):
    sim.respond("paid", Reply("Hello."))
    gateway = serve(keys=keys(known={}), store=f"postgresql://nobody@127.0.0.1:{free_port()}/none")
    until(lambda: code(ask(gateway, "perhaps stored")) == (503, "store_unavailable"))
    assert ask(gateway, "known").status_code == 200


def test_requests_are_limited_by_the_minute(gateway, sim, monkeypatch):
    skip = skip_ahead(monkeypatch, "gateway.accounts.rates")
    allowed = [ask(gateway, "requests", stream=stream) for stream in (False, True)]
    assert [each.headers["x-ratelimit-remaining-requests"] for each in allowed] == ["1", "0"]
    with pytest.raises(openai.RateLimitError) as refusal:
        gateway.client("requests").responses.create(model=PAID, input="Hi", stream=True)
    headers = refusal.value.response.headers
    assert (refusal.value.code, headers["x-ratelimit-limit-requests"]) == ("rate_limit_exceeded", "2")
    assert headers["x-ratelimit-reset-requests"] == headers["retry-after"] + "s"
    assert len(sim.seen()) == 2 and ask(gateway, "free").is_success
    assert gateway.metric("turngate_refusals_total", reason="rate_limit_exceeded")
    skip(int(headers["retry-after"]))
    assert ask(gateway, "requests").headers["x-ratelimit-remaining-requests"] == "1"


def test_embeddings_and_token_counts_are_requests_too(gateway):
    body = {"model": PAID, "input": "Hi"}
    paths = ["/v1/embeddings", "/v1/responses/input_tokens", "/v1/responses"] * 2
    assert [gateway.post(path, body, "mixed").status_code for path in paths] == [200] * 3 + [429] * 3


def test_tokens_are_limited_by_the_minute(gateway, monkeypatch):
    skip = skip_ahead(monkeypatch, "gateway.accounts.rates")
    replies = [ask(gateway, "tokens") for _ in range(3)]
    left = [(each.status_code, each.headers["x-ratelimit-remaining-tokens"]) for each in replies]
    assert left == [(200, "20"), (200, "5"), (429, "0")]
    skip(int(replies[-1].headers["retry-after"]))
    assert ask(gateway, "tokens").is_success


def test_turns_at_once_are_limited(gateway, sim):
    with in_flight(sim, "paid", lambda: ask(gateway, "single")):
        refusals = [ask(gateway, "single") for _ in range(2)]  # a refusal frees no place
    for refusal in refusals:
        assert (code(refusal), refusal.headers["retry-after"]) == ((429, "rate_limit_exceeded"), "1")
        assert refusal.headers["x-ratelimit-limit-concurrency"] == "1"
    assert ask(gateway, "single").is_success


@pytest.mark.system
def test_a_long_turn_renews_its_place_in_redis(serve, sim, redis_url, monkeypatch):
    monkeypatch.setattr("gateway.runtime.housekeeping.SLOT_LEASE", 0.3)
    gateway, places = serve(keys=KEYS, redis=redis_url), "turngate:{single}:concurrency"
    with redis.Redis.from_url(redis_url) as counts:
        with in_flight(sim, "paid", lambda: ask(gateway, "single")):
            ((turn, lapses),) = counts.zrange(places, 0, -1, withscores=True)
            until(lambda: counts.zscore(places, turn) > lapses)
        assert counts.zcard(places) == 0


def test_a_place_is_given_back_however_the_turn_ends(gateway, sim, monkeypatch):
    sim.script("paid", Refuse(400), Reply("Half", cut_after="content"), Reply("Late", stall=20))
    assert ask(gateway, "single").status_code == 400
    assert read(ask(gateway, "single", stream=True)).ending == "failed"
    with pytest.raises(openai.APITimeoutError):
        gateway.client("single", timeout=0.3).chat.completions.create(**question("chat", PAID))
    until(lambda: ask(gateway, "single").is_success)
    monkeypatch.setattr("gateway.admission.admission.report", lambda *_: 1 / 0)
    assert [ask(gateway, "single").status_code for _ in range(2)] == [200, 200]


def test_past_max_turns_the_gateway_refuses_at_once(serve, sim):
    gateway = serve(max_turns=1)
    with in_flight(sim, "paid", lambda: ask(gateway, None)):
        refusals = [ask(gateway, None), gateway.post("/v1/embeddings", {"model": PAID, "input": "Hi"})]
        assert gateway.http.get("/readyz").is_success and gateway.metric("turngate_turns_in_flight") == 1
    assert {(code(each), each.headers["retry-after"]) for each in refusals} == {
        ((503, "gateway_overloaded"), "1")
    }
    sim.script("paid", Reply("Hello."))
    assert ask(gateway, None).is_success


def test_a_spent_budget_refuses_until_the_next_day(gateway, sim, monkeypatch):
    assert [ask(gateway, "daily").json()["usage"]["cost"] for _ in range(2)] == [1, 1]
    with pytest.raises(openai.RateLimitError) as refusal:  # and the SDK does not wait a day to retry
        gateway.client("daily", max_retries=2).chat.completions.create(**question("chat", PAID))
    headers = refusal.value.response.headers
    assert (refusal.value.code, headers["x-ratelimit-limit-budget"]) == ("insufficient_quota", "2")
    assert len(sim.seen()) == 2 and 0 < int(headers["retry-after"]) <= 60

    class Tomorrow(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=1)

    until(lambda: rows(gateway.trace.folder, "SELECT 1 FROM usage WHERE owner = 'daily' AND cost = 2"))
    assert ask(gateway, "daily").status_code == 429
    monkeypatch.setattr("gateway.accounts.budgets.datetime", Tomorrow)
    until(lambda: ask(gateway, "daily").is_success)


def test_a_monthly_budget_lasts_until_the_first(gateway):
    assert ask(gateway, "monthly").is_success
    refusal = ask(gateway, "monthly")
    first = (datetime.now(UTC).replace(day=1) + timedelta(days=32)).replace(day=1)
    assert f"month. The budget resets at {first:%Y-%m-%d}T00:00:00Z" in refusal.json()["error"]["message"]


def test_a_budget_of_nothing_allows_nothing(gateway, sim):
    assert code(gateway.post("/v1/embeddings", {"model": PAID, "input": "Hi"}, "broke"))[0] == 429
    assert (code(ask(gateway, "broke")), sim.seen()) == ((429, "insufficient_quota"), [])


@pytest.mark.parametrize(("surface", "stream"), [("chat", False), ("responses", True)])
def test_a_budget_stops_a_turn_between_steps(gateway, sim, surface, stream):
    sim.respond("paid", Reply(Call("charge")))
    answer = read(gateway.ask(surface, PAID, key=surface, tools=MINE, stream=stream))
    assert (answer.error, answer.tokens, len(sim.seen())) == ("insufficient_quota", (20, 10), 2)


def test_a_key_with_a_budget_gets_only_models_with_a_price(gateway, sim):
    sim.respond("unlisted", Reply("Who knows."))
    assert code(ask(gateway, "rich", "openai-chat/unlisted")) == (403, "price_unknown")
    assert read(ask(gateway, "rich", "mixed")).turn["model"] == "paid"
    sim.script("paid", Refuse(403))
    assert not ask(gateway, "rich", models=["openai-chat/unlisted"]).is_success
    assert not sim.seen("unlisted") and ask(gateway, "free", "mixed").json()["usage"]["cost"] is None


def test_spending_outlasts_a_restart(serve, sim, tmp_path):
    sim.respond("paid", Reply("Hello."))
    config = {"keys": keys(once={"daily_budget": 1}), "prices": PRICES}
    assert ask(serve(**config), "once").is_success
    until(lambda: rows(tmp_path, "SELECT 1 FROM usage"))
    assert code(ask(serve(**config), "once")) == (429, "insufficient_quota")


def test_pages_may_call_only_from_a_configured_origin(gateway, serve, sim):
    def preflight(at, origin):
        asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        reply = at.http.options("/v1/chat/completions", headers={"origin": origin, **asked})
        return reply.headers.get("access-control-allow-origin")

    ours, opened = "https://app.example.com", serve(cors=["https://app.example.com"], keys=keys(page={}))
    assert [preflight(gateway, ours), preflight(opened, "https://example.org")] == [None, None]
    assert preflight(opened, ours) == ours
    for key in ("page", "wrong"):
        reply = opened.post("/v1/chat/completions", question("chat", PAID), key, headers={"origin": ours})
        assert reply.headers["access-control-allow-origin"] == ours
