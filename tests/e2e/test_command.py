"""`turngate serve`, from nothing to several workers, and what it is installed from."""

import json
import os
import re
import sys
import tomllib

import pytest

from gateway.cli import main
from gateway.simulator import Call, Reply
from tests.e2e.replies import read
from tests.harness import MODELS, ROOT, SURFACES, as_process, clean_env, target


def test_with_no_provider_the_demo_models_run_a_tool_and_say_they_are_simulated(tmp_path):
    with as_process(None, tmp_path) as gateway:
        models = gateway.client().models.list().data
        assert len(models) == 4 and all(model.id.startswith("demo/") and model.simulated for model in models)
        for model in models:
            for surface in SURFACES:
                answer = read(gateway.ask(surface, model.id, stream=surface == "chat"))
                assert (answer.outcome, answer.ran[0][0]) == ("completed", "current_time")
                assert "simulated" in answer.text and answer.ran[0][2] in answer.text
        banner = gateway.log.read_text()
        assert "simulated" in banner
        assert gateway.post("/v1/chat/completions", json.loads(re.search("-d '(.*)'", banner)[1])).is_success


@pytest.mark.system
def test_two_workers_serve_a_provider_from_dotenv_and_keep_secrets_from_tools(sim, tmp_path):
    (tmp_path / ".env").write_text(
        f"ANTHROPIC_API_KEY=provider-key\nANTHROPIC_BASE_URL={sim.origin}\nKEY=ours"
    )
    server = {
        "command": sys.executable,
        "args": [str(ROOT / "fixtures/mcp_server.py")],
        "env": {"GIVEN": "$HOME"},
    }
    config = {"keys": {"team": {"secret": "${KEY}"}}, "mcpServers": {"pasted": server}}
    claude = MODELS["anthropic"]
    sim.script(claude, Reply(Call("surroundings", {"names": ["ANTHROPIC_API_KEY", "KEY", "GIVEN"]})))
    sim.respond(claude, Reply("Hello."))
    with as_process(config, tmp_path, "--workers", "2") as gateway:
        answer = read(
            gateway.ask("chat", claude, key="ours", tools=[{"type": "mcp", "server_label": "pasted"}])
        )
        assert json.loads(answer.ran[0][2])["env"] == {"GIVEN": "$HOME"}
        gateway.http.headers["connection"] = "close"  # so that either worker may get the next
        assert [gateway.ask("chat", target("anthropic"), key="ours").status_code for _ in range(10)] == [
            200
        ] * 10
        assert gateway.ask("chat", claude).status_code == 401
        assert {gateway.metric("turngate_turns_total") for _ in range(4)} == {11}
    assert {seen.headers["x-api-key"] for seen in sim.seen()} == {"provider-key"}
    assert "provider-key" not in gateway.log.read_text() and "Traceback" not in gateway.log.read_text()


@pytest.mark.parametrize(
    ("config", "args", "refused"),
    [
        ("", ["--host", "0.0.0.0"], True),
        ("keys:", ["--host", "::"], True),
        ("", ["--host", ""], True),
        ("", ["--host", "0.0.0.0", "--no-auth"], False),
        ("keys: {a: {secret: s}}", ["--host", "0.0.0.0"], False),
        ("", ["--host", "localhost"], False),
    ],
)
def test_it_listens_beyond_loopback_only_with_keys_or_no_auth(monkeypatch, tmp_path, config, args, refused):
    def listen(*_, **__):
        sys.exit("listening")

    (tmp_path / "turngate.yaml").write_text(config)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", clean_env())
    monkeypatch.setattr("uvicorn.Server.run", listen)
    for name in ("gc.freeze", "gc.set_threshold", "logging.basicConfig"):  # this process is the test run's
        monkeypatch.setattr(name, lambda *_, **__: None)
    with pytest.raises(SystemExit, match="--no-auth" if refused else "listening"):
        main(["serve", "--port", "0", *args])


@pytest.mark.parametrize("name", ["requirements.lock", "requirements-dev.lock"])
def test_every_dependency_is_pinned_by_hash_and_no_index_is_named(name):
    text = (ROOT / name).read_text()
    entries = text.replace("\\\n", "").splitlines()
    assert [
        entry for entry in entries if not re.fullmatch(r"[\w.-]+==\S+ .*--hash=sha256:\w{64}", entry)
    ] == []
    assert "://" not in text
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", each)[0] for each in wanted} <= {each.partition("==")[0] for each in entries}
