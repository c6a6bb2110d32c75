import socket
import subprocess
import sys

import pytest
import yaml

from gateway.simulator import Reply, Simulator
from tests.harness import MODELS, ROOT, WIRES, clean_env, providers, target

pytestmark = pytest.mark.system

MCP = [sys.executable, str(ROOT / "fixtures/mcp_server.py")]


@pytest.fixture
def guarded():
    sim = Simulator(api_key="provider-key", models=list(MODELS.values()))
    with sim.running() as sim.origin:
        yield sim


def check(folder, **config):
    (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    command, env = [sys.executable, "-m", "gateway", "check"], clean_env(PYTHONPATH=str(ROOT))
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    rows = [[cell.strip() for cell in line.split("  ") if cell.strip()] for line in done.stdout.splitlines()]
    return done, {row[0]: row[1:] for row in rows[1:]}


def test_a_working_setup_passes_on_every_wire(guarded, tmp_path):
    guarded.script(MODELS["bedrock"], Reply("Hello."))
    models = {wire: {"targets": [target(wire)]} for wire in WIRES}
    done, found = check(
        tmp_path, providers=providers(guarded.origin), models=models, tools={"t": {"command": MCP}}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {what: result for what, (result, _) in found.items()} == dict.fromkeys(
        ["config", *(f"provider {wire}" for wire in WIRES), "tools t", "store"], "ok"
    )
    assert "echo" in found["tools t"][1]
    assert [seen.wire for seen in guarded.seen() if seen.action == "generate"] == ["bedrock"]
    assert not (tmp_path / "turngate.db").exists()


def test_each_fault_gets_its_own_row_and_cure(guarded, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        good = providers(guarded.origin)["anthropic"]
        done, found = check(
            tmp_path,
            providers={
                "good": good,
                "key": good | {"api_key": "a-wrong-secret"},
                "away": good | {"base_url": nowhere},
            },
            models={"m": {"targets": ["good/claude-sonet-5-6"]}},
            tools={
                "gone": {"command": ["no-such-program"]},
                "typo": {"command": MCP, "require_approval": ["ecoh"]},
            },
            redis=nowhere.replace("http", "redis"),
            store="sqlite:///turngate.yaml/under-a-file.db",
        )
    assert done.returncode == 1 and "a-wrong-secret" not in done.stdout + done.stderr
    for what, result, words in [
        ("provider good", "note", "did you mean 'claude-sonnet-5-6'"),
        ("provider key", "FAIL", "api_key"),
        ("provider away", "FAIL", "base_url"),
        ("tools gone", "FAIL", "command"),
        ("tools typo", "FAIL", "did you mean 'echo'"),
        ("store", "FAIL", "written"),
        ("redis", "FAIL", "address"),
    ]:
        assert found[what][0] == result and words in found[what][1], what
