"""What the tests of reloading share."""

from pathlib import Path

from tests.harness import providers
from tests.operations.company import bearer, keys

KEYS = keys(boss={"admin": True, "manage": True})
COUNTER = """
from gateway import tool
calls = []

@tool
def count() -> str:
    calls.append(1)
    return f"{edition} {{len(calls)}}"
"""


def config(sim, model="one", **more):
    usual = {"providers": providers(sim.origin), "keys": KEYS, "retry": {"backoff": 0}}
    usual["models"] = {"smart": {"targets": f"openai-chat/{model}"}}
    return {**usual, "telemetry": {"log_turns": False}, **more}


def reload(gateway):
    return gateway.http.post("/admin/reload", headers=bearer("boss"))


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def workers(gateway):
    pids = children(gateway.process.pid)
    return [pid for pid in pids if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return None


def is_running(pid):
    return state(pid) not in (None, "Z")
