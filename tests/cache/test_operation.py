"""The cache among keys, limits, guards, reloads and erasure, in memory and in Redis."""

import subprocess
import sys

import pytest
import redis
import yaml

from gateway.config.load import build
from gateway.simulator import Reply
from tests.guards.house import REDACT, SECRET
from tests.harness import MODELS, ROOT, clean_env, free_port, providers, target, until
from tests.services import redis_url  # noqa: F401

CLAUDE = MODELS["anthropic"]
ANN, BOB = "ann-secret-0123456789", "bob-secret-0123456789"
KEYS = {"ann": {"secret": ANN}, "bob": {"secret": BOB}}


def alias(cache=True, **settings):
    return {"smart": {"targets": [target("anthropic")], "cache": cache, **settings}}


def ask(gateway, text="Hi", key=None):
    reply = gateway.ask("chat", "smart", text, key)
    return reply.headers["x-turngate-cache"] if reply.is_success else reply.status_code


@pytest.fixture(autouse=True)
def answer(sim):
    sim.respond(CLAUDE, Reply("It is Paris."))


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.system)])
def place(request):
    return {"redis": request.getfixturevalue("redis_url")} if request.param == "redis" else {}


def test_keys_share_nothing(serve, place):
    gateway = serve(models=alias(), keys=KEYS, **place)
    assert [ask(gateway, key=key) for key in (ANN, BOB, ANN, BOB)] == ["miss", "miss", "hit", "hit"]


def test_a_hit_counts_as_a_request_and_spends_no_budget(serve):
    # One answer costs $5, so three would use up the budget.
    keys = {"ann": {"secret": ANN, "requests_per_minute": 4, "daily_budget": 14.9}}
    gateway = serve(models=alias(), keys=keys, prices={CLAUDE: {"input": 0, "output": 1_000_000}})
    replies = [gateway.ask("chat", "smart", key=ANN, max_tokens=1) for _ in range(5)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 429]
    assert "budget" not in replies[-1].text
    assert gateway.metric("turngate_cost_usd_total") == 5


@pytest.mark.parametrize(("given", "ttl"), [("true", 3600), ("false", None), ({}, 3600), (None, None)])
def test_the_switch_can_be_a_string_from_the_environment(sim, tmp_path, given, ttl):
    config = build({"providers": providers(sim.origin), "models": alias(given)}, tmp_path, {}).config
    assert getattr(config.models["smart"].cache, "ttl", None) == ttl


def test_an_entry_expires(serve, place):
    gateway = serve(models=alias({"ttl": 0.05}), **place)
    ask(gateway)
    until(lambda: ask(gateway) == "miss")


def test_sizes_are_limited(serve, sim, place):
    gateway = serve(models=alias({"max_entry": 3000}), cache_size=6000, **place)
    sim.respond(CLAUDE, Reply("x" * 1000))
    assert [ask(gateway, text) for text in "abccba"] == ["miss", "miss", "miss", "hit", "hit", "miss"]
    sim.respond(CLAUDE, Reply("x" * 2000))
    assert [ask(gateway, "long") for _ in range(2)] == ["miss", "miss"]


def test_a_reload_keeps_only_what_it_does_not_affect(serve, sim, tmp_path):
    gateway = serve(models=alias())

    def after_reload(**config):
        config = {"providers": providers(sim.origin), "telemetry": {"log_turns": False}, **config}
        gateway.app.process.configure(build(config, tmp_path, {}))
        return ask(gateway)

    ask(gateway)
    assert after_reload(models=alias(), max_turns=9) == "hit"
    assert after_reload(models=alias(params={"max_tokens": 5000})) == "miss"
    assert after_reload(models=alias(), profiles={CLAUDE: {"max_output": 5000}}) == "miss"


def test_guards_see_a_hit_and_what_they_change_is_not_kept(serve, sim, tmp_path):
    (tmp_path / "house.py").write_text(f"import gateway\n{REDACT}")
    config = {"models": alias(guards=["house"]), "guards": {"house": {"python": "house.py"}}}
    gateway = serve(**config)
    assert [ask(gateway) for _ in range(2)] == ["miss", "hit"]
    sim.respond(CLAUDE, Reply(f"Write to {SECRET}."))
    assert [ask(gateway, "Who?") for _ in range(2)] == ["miss", "miss"]

    (tmp_path / "stricter.py").write_text(f"import gateway\n{REDACT.replace(SECRET, 'Paris')}")
    config["guards"] = {"house": {"python": "stricter.py"}}
    gateway.app.process.configure(build(config | {"providers": providers(sim.origin)}, tmp_path, {}))
    for stream in (False, True):
        reply = gateway.ask("chat", "smart", stream=stream)
        assert reply.headers["x-turngate-cache"] == "hit"
        assert "It is [email]." in reply.text
        assert "Paris" not in reply.text


def erase(folder, config, *args):
    (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "gateway", "erase", "--key", "ann", *args]
    env = clean_env(HOME=str(folder), PYTHONPATH=str(ROOT))
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


@pytest.mark.system
def test_erasure_reaches_a_running_gateway(serve, place, tmp_path):
    gateway = serve(models=alias(), keys=KEYS, **place)
    assert [ask(gateway, key=key) for key in (ANN, BOB)] == ["miss", "miss"]
    until((tmp_path / "turngate.db").exists)
    assert erase(tmp_path, place, "--dry-run").returncode == 0
    assert ask(gateway, key=ANN) == "hit"
    done = erase(tmp_path, place)
    assert done.returncode == 0, done.stderr
    until(lambda: ask(gateway, key=ANN) == "miss")
    if place:
        assert "1  cached replies" in done.stdout
        assert ask(gateway, key=BOB) == "hit"


@pytest.mark.system
def test_erasure_reaches_redis_from_a_machine_that_has_no_store(serve, redis_url, tmp_path_factory):  # noqa: F811
    gateway = serve(models=alias(), keys=KEYS, redis=redis_url)
    assert [ask(gateway, key=ANN) for _ in range(2)] == ["miss", "hit"]
    done = erase(tmp_path_factory.mktemp("elsewhere"), {"redis": redis_url})
    assert "Erased: 1 cached replies" in " ".join(done.stdout.split())
    assert ask(gateway, key=ANN) == "miss"


@pytest.mark.system
def test_replicas_share_entries_that_redis_can_neither_read_nor_alter(serve, redis_url):  # noqa: F811
    one, other = (serve(models=alias(), redis=redis_url) for _ in range(2))
    assert [ask(one), ask(other), ask(one, "Other")] == ["miss", "hit", "miss"]
    with redis.Redis.from_url(redis_url) as client:
        first, second = client.scan_iter("*cache*", _type="string")
        assert b"Paris" not in client.get(first)
        assert all(client.pttl(name) > 0 for name in client.scan_iter("*cache*"))
        client.mset({first: client.get(second), second: b"junk"})
    assert [ask(one), ask(one, "Other"), ask(other)] == ["miss", "miss", "hit"]


@pytest.mark.system
def test_without_redis_every_request_misses_and_erasure_says_so(serve, tmp_path):
    down = {"redis": f"redis://127.0.0.1:{free_port()}"}
    gateway = serve(models=alias(), **down)
    assert [ask(gateway) for _ in range(2)] == ["miss", "miss"]
    until((tmp_path / "turngate.db").exists)
    done = erase(tmp_path, down)
    assert done.returncode == 1
    assert "may still hold cached replies" in done.stderr
