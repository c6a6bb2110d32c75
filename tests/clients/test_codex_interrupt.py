"""Codex interrupts a response on a WebSocket when its user types."""

import json
import sys

import pytest

from gateway.simulator import Reply, Thinking
from tests.clients.rig import HERE
from tests.harness import MODELS

pytestmark = pytest.mark.clients


def test_codex_interrupts_a_response_and_goes_on_without_an_error(
    run, gateway, node_modules, sim, wire, tmp_path
):
    config, section = (HERE / "codex" / "config.toml").read_text(), "[model_providers.turngate]\n"
    config = config.replace("http://127.0.0.1:4000", gateway.origin)
    (home := tmp_path / "home" / ".codex").mkdir()
    (home / "config.toml").write_text(config.replace(section, f"{section}supports_websockets = true\n"))
    endless = Reply(Thinking("Hm."), "So far.\n", stall=25, stall_after="ending")
    sim.script(MODELS[wire], endless, Reply("Done."))
    before = gateway.metric("turngate_turns_total", outcome="interrupted")

    done = run(sys.executable, HERE / "codex" / "interrupt.py", node_modules / ".bin" / "codex")

    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert [message for message in messages if message.get("method") == "error"] == []
    assert messages[-1]["params"]["turn"]["status"] == "completed"
    assert gateway.metric("turngate_turns_total", outcome="interrupted") == before + 1
    _, continued = sim.seen()
    assert continued.user_texts[-1] == "Instead"
