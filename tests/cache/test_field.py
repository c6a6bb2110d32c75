"""The `cache` field is the gateway's only on an alias with a cache. Elsewhere it is an unknown field."""

import json

import pytest

from gateway.cli import main
from gateway.simulator import Reply
from tests.harness import MODELS, providers, target

THEIRS = [("chat", "openai-chat"), ("responses", "openai-chat"), ("messages", "anthropic")]


@pytest.mark.parametrize("given", ["semantic", {"no-cache": True, "ttl": 5}])
@pytest.mark.parametrize(("surface", "wire"), THEIRS)
def test_it_goes_to_the_provider_of_a_model_with_no_cache(gateway, sim, surface, wire, given):
    sim.respond(MODELS[wire], Reply("Yes."))
    gateway.ask(surface, target(wire), cache=given)
    assert [seen.body.get("cache") for seen in sim.seen()] == [given]


def test_an_alias_can_send_it_to_its_provider(serve, sim):
    sim.respond(MODELS["openai-chat"], Reply("Yes."))
    params = {"extra_body": {"cache": {"ttl": 5}}}
    gateway = serve(models={"proxied": {"targets": target("openai-chat"), "params": params}})
    gateway.ask("chat", "proxied")
    assert sim.seen()[0].body["cache"] == {"ttl": 5}


@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_a_refreshed_entry_serves_requests_without_it(gateway, sim, wire):
    sim.respond(MODELS[wire], Reply("Yes."))
    fresh = gateway.ask("messages", wire, system="Be brief.", stream=True, cache={"no-cache": True})
    assert "cache" not in fresh.headers.get("x-turngate-warnings", "")
    assert gateway.ask("messages", wire, system="Be brief.").headers["x-turngate-cache"] == "hit"


@pytest.mark.parametrize("model", ["openai-chat", target("openai-chat")])
def test_translate_shows_what_is_sent(gateway, sim, tmp_path, monkeypatch, capsys, model):
    sim.respond(MODELS["openai-chat"], Reply("Yes."))
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "cache": False}
    models = {"openai-chat": {"targets": target("openai-chat"), "cache": True}}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "turngate.yaml").write_text(
        json.dumps({"providers": providers(sim.origin), "models": models})
    )
    (tmp_path / "request.json").write_text(json.dumps(body))
    gateway.post("/v1/chat/completions", body)
    main(["translate", "request.json"])
    assert json.loads(capsys.readouterr().out)["body"] == sim.seen()[0].body
