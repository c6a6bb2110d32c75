import subprocess
import sys

import pytest

from fixtures import mcp_server
from tests.harness import WIRES, clean_env, free_port, in_thread, providers, target
from tests.turn.rig import KIT, LONG_LABEL, WIRE, kit


@pytest.fixture(scope="package")
def mcp_url():
    command = [sys.executable, mcp_server.__file__, "--port", "0", "--page-size", "4"]
    with subprocess.Popen(command, env=clean_env(), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("turn")


@pytest.fixture(scope="package")
def running(simulator, mcp_url, folder):
    def alias(wire=WIRE, **turn):
        return {"targets": target(wire), "turn": turn}

    hooked = {"max_steps": 2, "max_steps_ceiling": 4}
    config = {
        "providers": providers(simulator.origin),
        "retry": {"backoff": 0},
        "mcp_urls": [mcp_url],
        "tools": {
            "kit": {"python": str(KIT)},
            LONG_LABEL: {"python": str(KIT)},
            "hidden": {"python": str(KIT), "defer_loading": True},
            "guarded": {"python": str(KIT), "require_approval": ["note"]},
            "remote": {"url": mcp_url, "headers": {"X-User": "{user}"}},
            "down": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
        },
        "models": {
            "equipped": {"targets": target(WIRE), "tools": ["kit"]},
            "total": alias(tool_failures_mode="total"),
            "forgiving": alias(tool_failures=None),
            "async-hook": alias(before_step=f"{KIT}:async_hook", **hooked),
            **{f"hook-{wire}": alias(wire, before_step=f"{KIT}:sync_hook", **hooked) for wire in WIRES},
        },
        "keys": {
            "a": {"secret": "key-a", "single_user": True},
            "b": {"secret": "key-b", "tools": ["guarded", "remote", "down"]},
        },
    }
    with in_thread(config, folder) as gateway:
        yield gateway


@pytest.fixture
def gateway(running, sim):
    kit.reset()
    yield running
    kit.state.release.set()
    assert [seen.refusal for seen in sim.seen() if seen.refusal] == []
