"""Make the fixture of the current store format: `python -m tests.store.released`.

It writes a database with every kind of row, and beside it the ids, a sealed blob and what each route gave.
"""

import io
import json
import sqlite3
import tempfile
from contextlib import closing, redirect_stdout
from pathlib import Path

import yaml

from gateway.cli import main
from gateway.simulator import Call, Reply, Simulator, Text, Thinking
from gateway.store.rows import REVISION
from tests.batches.kit import ended, line, start
from tests.harness import ROOT, as_process, providers, until

FIXTURES = ROOT / "fixtures/store"
MODEL = "claude-sonnet-5-6"
TOOLS = '''
import gateway

@gateway.tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b

@gateway.tool
def pay() -> str:
    """Pay."""
    return "paid"
'''
PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACwAAAAAAQABAAA="
PAYING = {
    "tools": [{"type": "mcp", "server_label": "t", "require_approval": {"always": {"tool_names": ["pay"]}}}]
}

TEAM_USAGE = ("usage", "--csv", "--by", "team,tag,target", "--since", "2026-01-01", "--until", "2100-01-01")


def configure(folder, origin):
    (folder / "tools.py").write_text(TOOLS)
    return {
        "providers": providers(origin),
        "models": {"m": {"targets": [f"anthropic/{MODEL}"], "tools": ["t"]}},
        "tools": {"t": {"python": "tools.py"}},
        "prices": {MODEL: {"input": 1000, "output": 2000}},
        "retention": dict.fromkeys(("responses", "recall", "conversations", "files", "turns")),
    }


def command(folder, *words):
    with redirect_stdout(io.StringIO()) as printed:
        main([*words, "--config", str(folder / "turngate.yaml")])
    return printed.getvalue()


def admin_lists(folder):
    """The keys, teams and audit trail. Spend is left out, since it depends on the day that it is read."""
    commands = {"keys": ("keys", "list"), "teams": ("teams", "list"), "audit": ("audit",)}
    lists = {name: json.loads(command(folder, *words, "--json"))["data"] for name, words in commands.items()}
    for entry in (*lists["keys"], *lists["teams"]):
        del entry["spend"]
    return lists


def _make_keys(folder):
    """The secrets of a team's key, before and after a rotation, and that of a revoked key."""
    command(folder, "teams", "create", "core", "--monthly-budget", "1000")
    grants = ("--team", "core", "--admin", "--monthly-budget", "100")
    retiring = command(folder, "keys", "create", "team", *grants).strip()
    key = command(folder, "keys", "rotate", "team", "--grace", "3600").strip()
    revoked = command(folder, "keys", "create", "gone").strip()
    command(folder, "keys", "revoke", "gone")
    return {"key": key, "retiring": retiring, "revoked": revoked}


def _model(seen):
    if seen.last == "tool":
        return Reply(Thinking("So."), Text("It is 3."))
    return Reply(
        Thinking("Hm."), Call("pay", {}) if "Pay" in seen.user_texts[-1] else Call("add", {"a": 1, "b": 2})
    )


def _run_batch(gateway, key):
    with gateway.client(key) as client:
        ended(client, start(client, [line("one", "m", user="u1")]))


def _fill(gateway, key):
    headers = {"authorization": f"Bearer {key}"}

    def post(path, **body):
        return gateway.post(path, {"model": "m", "user": "u1", **body}, key).raise_for_status().json()

    def get(path):
        return gateway.http.get(path, headers=headers).raise_for_status()

    picture = [{"type": "input_text", "text": "First"}, {"type": "input_image", "image_url": PIXEL}]
    first = post("/v1/responses", input=[{"role": "user", "content": picture}])["id"]
    second = post("/v1/responses", input="Second", previous_response_id=first, metadata={"tags": "a,b"})["id"]
    gateway.http.delete(f"/v1/responses/{first}", headers=headers).raise_for_status()
    background = post("/v1/responses", input="Background", background=True)["id"]
    until(lambda: get(f"/v1/responses/{background}").json()["status"] == "completed")
    waiting = post("/v1/responses", input="Pay", **PAYING)
    conversation = post("/v1/conversations", metadata={"topic": "sums"})["id"]
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Talk"}]
    post("/v1/chat/completions", messages=opening, conversation_id=conversation)
    post("/v1/chat/completions", messages=[{"role": "user", "content": "Recall"}])
    upload = {"files": {"file": ("notes.txt", b"Notes")}, "data": {"purpose": "user_data"}}
    file = gateway.http.post("/v1/files", headers=headers, **upload).raise_for_status().json()["id"]
    _run_batch(gateway, key)
    history = [{"role": "user", "content": f"Long {number}. " * 100} for number in range(8)]
    resent = post("/v1/responses", input=history)["id"]
    paths = [f"/v1/responses/{each}{tail}" for each in (second, resent) for tail in ("", "/input_items")]
    paths += [f"/v1/conversations/{conversation}{tail}" for tail in ("", "/items")]
    paths.append(f"/v1/files/{file}")
    return {
        "previous": second,
        "conversation": conversation,
        "waiting": {"response": waiting["id"], "request": waiting["output"][-1]["id"]},
        "sealed": post("/v1/responses", input="Sealed", store=False)["output"],
        "stream": {"id": background, "text": get(f"/v1/responses/{background}?stream=true").text},
        "routes": {path: get(path).json() for path in paths},
    }


def make():
    sim, stored = Simulator(), FIXTURES / f"{REVISION}.sqlite"
    assert not stored.exists(), "a released format's fixture is never changed"
    sim.respond(MODEL, _model)
    with tempfile.TemporaryDirectory() as name, sim.running() as origin:
        folder = Path(name)
        config = configure(folder, origin)
        (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
        facts = _make_keys(folder)
        with as_process(config, folder) as gateway:
            facts |= _fill(gateway, facts["key"])
        facts["usage"] = command(folder, "usage", "--csv", "--since", "2026-01-01")
        facts["team_usage"] = command(folder, *TEAM_USAGE)
        facts["admin"] = admin_lists(folder)
        with closing(sqlite3.connect(folder / "turngate.db")) as database:
            database.execute("PRAGMA page_size=1024")  # to keep the file small
            database.execute("VACUUM INTO ?", [str(stored)])
    stored.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    make()
