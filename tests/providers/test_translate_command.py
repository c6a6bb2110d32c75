import json
import os

import pytest

from gateway.cli import main

CHAT = {"model": "claude-opus-5-6", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0.2}


@pytest.fixture
def translate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})

    def run(request, *args, **config):
        (tmp_path / "request.json").write_text(json.dumps(request))
        (tmp_path / "turngate.yaml").write_text(json.dumps(config))
        main(["translate", "request.json", *args])
        return json.loads(capsys.readouterr().out)

    return run


def test_it_prints_the_native_request_and_the_warnings_with_no_key(translate):
    shown = translate(CHAT)
    assert (shown["wire"], shown["headers"]) == ("anthropic", {"anthropic-version": "2026-10-21"})
    assert shown["body"]["messages"] == [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    assert shown["warnings"][0].startswith("temperature:")


def test_it_reads_a_responses_request_for_another_model(translate):
    shown = translate({"input": "Hi", "stream": True}, "--model", "bedrock/us.amazon.nova-pro-v1:0")
    assert shown["url"].endswith("/model/us.amazon.nova-pro-v1%3A0/converse-stream")


def test_it_routes_as_the_gateway_would_but_sends_nothing_and_shows_no_key(translate, sim):
    shown = translate(
        CHAT, providers={"vertex": {"project": "p", "base_url": sim.origin, "api_key": "SECRET"}}
    )
    assert (shown["provider"], "SECRET" in str(shown), sim.seen()) == ("vertex", False, [])


def test_it_exits_with_the_error_that_a_client_would_get(translate):
    with pytest.raises(SystemExit, match="'temperature'"):
        translate(CHAT, unsupported="reject")
