"""Prices, the ledger and `turngate usage`."""

import csv
import io
import types
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from gateway.accounts.prices import Prices
from gateway.simulator import Call, Refuse, Reply, Usage
from gateway.store.database import Database, StoreFailure
from tests.api.rig import MINE, receive_until, rig, send_raw
from tests.harness import MODELS, SURFACES, providers, question, target, until
from tests.operations.company import PAID, PRICES, keys, rows, write_config
from translators import events

CLAUDE = MODELS["anthropic"]
CACHED = {"input": 1000, "output": 100, "cache_read": 400, "cache_write": 300, "cache_write_1h": 100}
TIERED = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6}
LIBRARYS_NAMES = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_tokens",
    "cache_write": "cache_write_tokens",
    "cache_write_1h": "cache_write_1h_tokens",
    "reasoning": "output_reasoning_tokens",
}


def librarys_price(counts, model, provider):
    usage = genai_prices.Usage(**{LIBRARYS_NAMES[name]: count for name, count in counts.items()})
    return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)


def pricer(preset, model):
    space = types.SimpleNamespace
    route = space(
        name=f"x/{model}",
        target=space(model=model),
        base_model="",
        provider=space(endpoint=space(preset=preset)),
    )
    return Prices({}).of(route)


def test_a_price_that_follows_the_time_of_day_changes_in_a_running_process(monkeypatch):
    price, counts, costs = pricer("deepseek", "deepseek-chat"), {"input": 1000, "output": 100}, []
    change = datetime(2025, 6, 1, 16, 30, tzinfo=UTC)
    for moment in (change - timedelta(seconds=1), change):
        monkeypatch.setattr("gateway.accounts.prices.time", types.SimpleNamespace(time=moment.timestamp))
        usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
        listed = genai_prices.calc_price(
            usage, "deepseek-chat", provider_id="deepseek", genai_request_timestamp=moment
        )
        costs.append(price(events.Usage(**counts)))
        assert costs[-1] == pytest.approx(float(listed.total_price))
    assert costs[0] > costs[1]


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    prices = {**PRICES, CLAUDE: TIERED, "openai-chat/gpt-4o": {"input": 0}}
    config = {"prices": prices}
    with rig(simulator, tmp_path_factory.mktemp("cost"), **config) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared, sim):
    return shared


@pytest.mark.parametrize(
    ("preset", "provider"),
    [
        *((name, name) for name in ("anthropic", "openai", "azure", "deepseek", "groq", "mistral")),
        *((name, name) for name in ("together", "cerebras", "openrouter")),
        *{"gemini": "google", "vertex": "google", "bedrock": "aws", "xai": "x-ai"}.items(),
    ],
)
def test_every_listed_price_agrees_with_the_librarys_own_arithmetic(preset, provider):
    listed = next(each for each in get_snapshot().providers if each.id == provider).models
    if provider == "openrouter":  # there are hundreds
        listed = listed[::20] + [model for model in listed if "sonar" in model.id]
    checked = 0
    for model in listed:
        if (ours := pricer(preset, model.id)) is None:
            continue
        prices = vars(model.get_prices(datetime.now(UTC))).values()
        tiers = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
        for size in {1000, *tiers, *(start + 1 for start in tiers)}:
            counts = {**CACHED, "input": size, "reasoning": 30}
            theirs = librarys_price(counts, model.id, provider)
            assert ours(events.Usage(**counts)) == pytest.approx(theirs, rel=1e-9), (model.id, size)
        checked += 1
    assert checked > len(listed) / 2


def test_a_model_is_free_only_if_its_entry_says_so():
    assert pricer("openrouter", "qwq-32b:free")(events.Usage(10, 5)) == 0
    assert [pricer("openai", "tts-1"), pricer("ollama", "mistral-7b"), pricer("", "mine")] == [None] * 3


def test_names_that_clients_invent_are_not_hoarded():
    def remembered():
        return sum(len(held) for held in vars(get_snapshot()).values() if isinstance(held, dict | set))

    before = remembered()
    assert [pricer(preset, f"junk-{n}") for n in range(5) for preset in ("", "openai")] == [None] * 10
    assert remembered() == before


def test_a_listed_model_is_priced_step_by_step_so_each_has_its_own_tier(gateway, sim):
    steps = [{**CACHED, "input": size} for size in (150_000, 250_000)]
    sim.script("claude-sonnet-4-5", Reply(Call("charge"), usage=steps[0]), Reply("Done.", usage=steps[1]))
    cost = gateway.ask("chat", "anthropic/claude-sonnet-4-5", tools=MINE).json()["usage"]["cost"]
    assert cost == pytest.approx(sum(librarys_price(s, "claude-sonnet-4-5", "anthropic") for s in steps))


@pytest.mark.parametrize("surface", SURFACES)
def test_each_cache_tier_has_its_own_price(gateway, sim, surface):
    sim.script(CLAUDE, Reply("Hello.", usage=Usage(**CACHED)))
    before = gateway.metric("turngate_cost_usd_total", model=target("anthropic"))
    cost = gateway.ask(surface, target("anthropic")).json()["usage"]["cost"]
    assert cost == pytest.approx((300 * 3 + 400 * 0.3 + 200 * 3.75 + 100 * 6 + 100 * 15) / 1e6)
    assert gateway.metric("turngate_cost_usd_total", model=target("anthropic")) == pytest.approx(
        before + cost
    )


def test_the_operators_price_wins_and_an_unknown_one_is_not_zero(gateway, sim):
    for model, cost in {"gpt-4o": 0, "unlisted": None}.items():
        sim.script(model, Reply("Hello."))
        assert gateway.ask("chat", f"openai-chat/{model}").json()["usage"]["cost"] == cost
        assert gateway.metric("turngate_unpriced_total", model=f"openai-chat/{model}") == (cost is None)


def test_a_request_that_could_not_be_encoded_costs_nothing(serve, sim):
    alias = {"targets": [target("openai-chat")], "params": {"extra_body": {"too_large": 2**70}}}
    gateway = serve(models={"odd": alias})
    reply = gateway.ask("chat", "odd")
    assert (reply.status_code, sim.seen(), reply.json()["usage"]["prompt_tokens"]) == (400, [], 0)
    assert gateway.metric("turngate_attempts_total", reason="unsupported") == 1


def test_cancelled_and_failed_turns_reach_the_ledger_as_estimates(gateway, sim):
    sim.script("paid-left", Reply("A long answer", stall=20, stall_after="content"))
    with send_raw(gateway, "chat", question("chat", "openai-chat/paid-left", stream=True)) as connection:
        receive_until(connection, b"A lo")
    sim.script("paid-failed", Reply(Call("charge")), Refuse(400))
    assert gateway.ask("chat", "openai-chat/paid-failed", tools=MINE).json()["usage"]["cost"] == 1

    def ledger():
        query = "SELECT turns, estimated, cost FROM usage WHERE model LIKE '%/paid-%' ORDER BY model"
        return len(found := rows(gateway.trace.folder, query)) == 2 and found

    failed, left = until(ledger)
    assert failed == (1, 1, 1) and left[:2] == (1, 1) and left[2] > 0


def test_a_batch_whose_commit_went_unheard_is_added_once(serve, sim, tmp_path, monkeypatch):
    write, batches = Database.write, []

    async def unheard_once(self, query, *args):
        result = await write(self, query, *args)
        if query.__name__ == "add_once" and str(tmp_path) in str(self.file):
            batches.append(args)
            if len(batches) == 1:
                raise StoreFailure("the connection broke")
        return result

    monkeypatch.setattr(Database, "write", unheard_once)
    monkeypatch.setattr("gateway.accounts.ledger._RETRY_AFTER", 0)
    reply = serve(prices=PRICES).post("/v1/embeddings", {"model": PAID, "input": "Hi"})
    until(lambda: len(batches) == 2)
    assert rows(tmp_path, "SELECT turns, cost FROM usage") == [(1, reply.json()["usage"]["cost"])]


def test_usage_is_printed_by_day_key_and_model(serve, sim, tmp_path, turngate):
    assert turngate("usage").split()[:3] == ["day", "key", "model"] and not list(tmp_path.iterdir())
    config = {"keys": keys(ada={}, **{"@bo": {}}), "prices": PRICES, "providers": providers(sim.origin)}
    config["models"] = {"=SUM(A1)": {"targets": [PAID]}}
    gateway, today = serve(**config), datetime.now(UTC).date()
    write_config(tmp_path, config)
    for model in ("paid", "unlisted"):
        sim.respond(model, Reply("Hello."))
    turns = [("ada", PAID, "u1"), ("ada", PAID, "u2"), ("ada", "openai-chat/unlisted", "u1")]
    for key, model, user in [*turns, ("@bo", "=SUM(A1)", "u1")]:
        gateway.ask("chat", model, key=key, user=user)
    until(lambda: rows(tmp_path, "SELECT sum(turns) FROM usage") == [(4,)])

    found = list(csv.DictReader(io.StringIO(turngate("usage", "--csv"))))
    assert {row["day"] for row in found} == {str(today)}
    assert [(r["key"], r["model"], r["turns"], r["input"], r["cost_usd"]) for r in found] == [
        ("'@bo", "'=SUM(A1)", "1", "10", "1.000000000"),
        ("ada", PAID, "2", "20", "2.000000000"),
        ("ada", "openai-chat/unlisted", "1", "10", ""),
    ]
    table = turngate("usage", "--key", "ada").splitlines()
    assert [line.split()[-1] for line in table] == ["cost_usd", "2.000000", "unknown"]
    for option, days in (("--until", -1), ("--since", 1)):
        assert len(turngate("usage", option, str(today + timedelta(days=days))).splitlines()) == 1

    turngate("erase", "--key", "ada", "--user", "u1")
    spent = rows(tmp_path, "SELECT end_user, sum(turns) FROM usage WHERE owner = 'ada' GROUP BY 1 ORDER BY 1")
    assert spent == [("", 2), ("u2", 1)] and turngate("usage", "--key", "ada").splitlines() == table
    assert rows(tmp_path, "SELECT owner, end_user FROM turns ORDER BY 1") == [("@bo", "u1"), ("ada", "u2")]
