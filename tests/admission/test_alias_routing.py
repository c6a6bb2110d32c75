"""An alias's default params, wildcards, `aliases_only`, context fallbacks and deployments."""

import json
import os

import pytest
from websockets.sync.client import connect

from gateway.cli import main
from gateway.config.errors import ConfigError
from gateway.config.load import build
from gateway.simulator import Call, Refuse, Reply
from tests.harness import SURFACES, providers, question
from tests.turn.rig import KIT, server

LOCAL, CLAUDE = "openai-chat/small", "anthropic/claude-sonnet-4-5"
TOO_LONG = Refuse(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")
PLAIN = {"thinking": None, "max_tokens": None}


@pytest.fixture
def sent(sim):
    """The last body that a model got. Every model here answers unless a test scripts otherwise."""
    for model in ("small", "big", "org/llama", "claude-sonnet-4-5", "claude-sonnet-5-6", "prod"):
        sim.respond(model, Reply("Hello"))
    return lambda model: sim.seen(model)[-1].body


def listed(gateway, key="none"):
    reply = gateway.http.get("/v1/models", headers={"authorization": f"Bearer {key}"})
    return [model["id"] for model in reply.json()["data"]]


def test_params_fill_in_what_a_request_leaves_out_on_every_surface(serve, sent):
    extra = {"provider": {"order": ["x"]}}
    params = {"temperature": "0.20", "top_p": 0.5, "max_tokens": 77, "stop": "\n\n", "extra_body": extra}
    gateway = serve(models={"a": {"targets": LOCAL, "params": params}})
    for surface in SURFACES:
        assert gateway.ask(surface, "a", top_p=0.9, **PLAIN).is_success
        expected = {"temperature": 0.2, "top_p": 0.9, "max_tokens": 77, "stop": ["\n\n"], **extra}
        assert expected.items() <= sent("small").items(), surface
    gateway.ask("chat", "a", temperature=0, stop=[], max_completion_tokens=5)
    assert [sent("small").get(name) for name in ("temperature", "stop", "max_tokens")] == [0, None, 5]
    gateway.ask("chat", LOCAL)
    assert "temperature" not in sent("small")


def test_params_apply_on_a_websocket(serve, sent):
    gateway = serve(models={"a": {"targets": LOCAL, "params": {"seed": 7}}})
    with connect(f"ws{gateway.origin[4:]}/v1/responses", proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", **question("responses", "a")}))
        while json.loads(socket.recv(15))["type"] != "response.completed":
            pass
    assert sent("small")["seed"] == 7


def test_translate_shows_params_and_a_wildcards_target(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    config = {"providers": {"vllm": {}}, "models": {"v-*": {"targets": "vllm/*", "params": {"seed": 7}}}}
    (tmp_path / "turngate.yaml").write_text(json.dumps(config))
    (tmp_path / "request.json").write_text(json.dumps(question("chat", "v-small")))
    main(["translate", "request.json"])
    body = json.loads(capsys.readouterr().out)["body"]
    assert (body["model"], body["seed"]) == ("small", 7)


def test_params_reach_a_carried_request_and_give_way_to_it(serve, sent):
    gateway = serve(
        models={
            "cool": {"targets": CLAUDE, "params": {"temperature": 0.2, "stop": "END", "max_tokens": 77}},
            "deep": {"targets": CLAUDE, "params": {"reasoning_effort": "low"}},
            "new": {"targets": "anthropic/claude-sonnet-5-6", "params": {"reasoning_effort": "low"}},
        }
    )

    def carried(alias, model="claude-sonnet-4-5", **fields):
        reply = gateway.ask("messages", alias, **{"thinking": None} | fields)
        assert reply.is_success, reply.text
        return sent(model)

    expected = {"temperature": 0.2, "stop_sequences": ["END"], "max_tokens": 77}
    assert expected.items() <= carried("cool", max_tokens=None).items()
    assert "temperature" not in carried("cool", top_p=0.5)
    assert "temperature" not in carried("cool", thinking={"type": "enabled", "budget_tokens": 1024})
    assert carried("deep")["thinking"] == {"type": "enabled", "budget_tokens": 2048}
    assert carried("deep", thinking={"type": "disabled"})["thinking"] == {"type": "disabled"}
    assert "thinking" not in carried("deep", temperature=0.3)
    body = carried("new", "claude-sonnet-5-6", thinking={"type": "adaptive"})
    assert (body["thinking"], body["output_config"]) == ({"type": "adaptive"}, {"effort": "low"})
    assert gateway.post("/v1/messages/count_tokens", question("messages", "deep", **PLAIN)).is_success
    assert sent("claude-sonnet-4-5")["thinking"]["budget_tokens"] == 2048


@pytest.mark.parametrize(
    ("name", "alias", "problem"),
    [
        ("a", {"params": {"temprature": 1}}, "params.temprature: unknown key; did you mean 'temperature'"),
        ("a", {"params": {"temperature": 3}}, "params.temperature: must"),
        ("a", {"params": {"reasoning_effort": "lots"}}, "params.reasoning_effort"),
        ("a", {"params": {"thinking": {"type": "on"}}}, "params.thinking.type"),
        ("a", {"params": {"extra_body": {"stream": True}}}, "params.extra_body.stream"),
        ("a", {"context_fallbacks": "b"}, r"context_fallbacks\[0\]: expected an alias"),
        ("a", {"context_fallbacks": "nobody/b"}, "unknown provider"),
        ("a", {"targets": "openai-chat/*"}, "its name has none"),
        ("*-*", {}, "at most one"),
    ],
)
def test_a_bad_alias_fails_when_the_config_loads(tmp_path, name, alias, problem):
    config = {"providers": providers("http://127.0.0.1:1"), "models": {name: {"targets": LOCAL} | alias}}
    with pytest.raises(ConfigError, match=problem):
        build(config, tmp_path, {})


def test_a_wildcard_passes_on_its_match_after_exact_names_and_longer_patterns(serve, sim, sent):
    models = {"local-*": "openai-chat/*", "local-org-*": "openai-chat/org/*", "local-big": LOCAL}
    gateway = serve(
        models={name: {"targets": target} for name, target in models.items()},
        keys={"all": {"secret": "all"}, "one": {"secret": "one", "models": ["local-small"]}},
    )
    for name, model in [("local-small", "small"), ("local-org-llama", "org/llama"), ("local-big", "small")]:
        assert gateway.ask("chat", name, key="all").json()["model"] == name
        assert sim.seen()[-1].model == model
    for name in ("local-", "local-*", "local-../x", "local-/x", "local-a?b", "local-" + "x" * 300):
        assert gateway.ask("chat", name, key="all").status_code == 404, name
    assert len(sim.seen()) == 3
    assert gateway.ask("chat", "local-org-llama", key="one").status_code == 403
    gateway.ask("chat", "local-nothing", key="all")
    metrics = gateway.http.get("/metrics").text
    assert 'model="local-small"' in metrics
    assert "nothing" not in metrics
    assert "/*" not in metrics
    assert listed(gateway, "one") == ["local-small"]
    assert not [name for name in listed(gateway, "all") if "*" in name]


def test_aliases_only_refuses_every_other_name(serve, sim, sent):
    gateway = serve(models={"a": {"targets": CLAUDE}}, aliases_only=True)
    assert gateway.ask("chat", "a").is_success
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5-6"}
    refused = [
        gateway.ask("chat", CLAUDE),
        gateway.ask("responses", "a", models=[LOCAL]),
        gateway.ask("messages", "a", tools=[advisor]),
        gateway.post("/v1/embeddings", {"model": LOCAL, "input": "Hi"}),
        gateway.http.get(f"/v1/models/{LOCAL}"),
    ]
    assert [reply.status_code for reply in refused] == [404] * 5
    assert listed(gateway) == ["a"]


def test_a_context_fallback_answers_only_an_overflow_and_with_its_own_params(serve, sim, sent):
    gateway = serve(
        models={
            "a": {"targets": LOCAL, "context_fallbacks": "b", "params": {"temperature": 0.1, "seed": 1}},
            "b": {"targets": "openai-chat/big", "params": {"temperature": 0.9}},
            "c": {"targets": LOCAL, "context_fallbacks": "openai-chat/big", "params": {"seed": 2}},
        },
        keys={"k": {"secret": "k", "models": ["a", "c"]}},
        aliases_only=True,
    )
    sim.respond("small", Refuse(500))
    assert (gateway.ask("chat", "a", key="k").status_code, sim.seen("big")) == (500, [])
    sim.respond("small", TOO_LONG)
    for surface in SURFACES:
        assert "Hello" in gateway.ask(surface, "a", key="k").text
        assert (sent("big")["temperature"], sent("big").get("seed")) == (0.9, None)
    assert gateway.ask("chat", "c", key="k").is_success
    assert sent("big")["seed"] == 2
    sim.respond("big", TOO_LONG)
    assert gateway.ask("chat", "a", key="k").json()["error"]["code"] == "context_length_exceeded"


def test_a_later_step_overflows_to_the_fallback_unshortened_and_stays_there(serve, sim):
    gateway = serve(
        models={"a": {"targets": LOCAL, "context_fallbacks": "openai-chat/big"}},
        tools={"kit": {"python": str(KIT)}},
        profiles={"small": {"context_window": 10}},
    )
    sim.script("small", Reply(Call("note", {"text": "one"})), TOO_LONG)
    sim.script("big", Reply(Call("note", {"text": "two"})), Reply("Done"))
    reply = gateway.ask("responses", "a", tools=[server("kit")])
    assert reply.json()["status"] == "completed"
    assert [seen.model for seen in sim.seen()] == ["small", "small", "big", "big"]


def test_a_fallback_alias_has_its_own_timeout(serve, sim, sent):
    quick = {"targets": LOCAL, "turn": {"request_timeout": 1e-9}}
    gateway = serve(models={"quick": quick, "patient": {"targets": "openai-chat/big"}}, retry={"attempts": 1})
    assert gateway.ask("chat", "quick", models=["patient"]).is_success
    assert sent("big")


def test_a_deployment_has_its_models_profile_and_price(serve, sim, sent):
    azure = {"base_url": sim.origin, "api_key": "k", "deployments": {"prod": "gpt-4o", "big": "house"}}
    gateway = serve(
        providers={"azure": azure},
        prices={"house": {"input": 1}},
        profiles={"house": {"context_window": 1234}},
    )

    def facts(name):
        return gateway.http.get(f"/v1/models/azure/{name}").json()["context_length"]

    assert (facts("prod"), facts("big")) == (facts("gpt-4o"), 1234)
    costs = [
        gateway.ask("chat", f"azure/{name}").json()["usage"]["cost"] for name in ("prod", "big", "small")
    ]
    assert [bool(cost) for cost in costs] == [True, True, False]
