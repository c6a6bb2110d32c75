"""POST /admin/reload, on a gateway in this process that reads a real file."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from gateway.app import App
from gateway.cli import main
from gateway.runtime.reload.coordinator import Coordinator
from gateway.runtime.reload.version import ConfigFiles
from gateway.simulator import Call, Refuse, Reply
from tests.api.rig import MINE
from tests.harness import clean_env, in_thread, providers, until
from tests.operations.company import PRICES, Held, bearer, code, keys, rows, write_config
from tests.runtime.reloading import COUNTER, KEYS, config, is_running, reload
from tests.sockets import open_socket

TOOLS = {"mine": {"python": "counter.py"}}


@pytest.fixture
def start(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", clean_env())
    monkeypatch.setattr(sys, "path", [*sys.path])
    for model in ("one", "two"):
        sim.respond(model, Reply(model))
    with ExitStack() as stack:

        def start(first):
            write_config(tmp_path, first)
            files = ConfigFiles(None, 0)
            version = files.read()
            stack.callback(version.install())
            link = Coordinator(version, files.read)
            monkeypatch.setattr("tests.harness.App", lambda *_, **__: App(version.setup, link=link))
            gateway = stack.enter_context(in_thread({}, tmp_path))
            gateway.change = partial(change, gateway)
            return gateway

        def change(gateway, new):
            write_config(tmp_path, new)
            return reload(gateway)

        yield start
    for name in ("counter", "caller"):
        sys.modules.pop(name, None)


def served(gateway):
    return gateway.ask("chat", "smart", key="boss").json()["turn"]["model"]


def tool_says(gateway, sim, name="count"):
    seen = []
    sim.script("tooled", Reply(Call(name, {})), lambda request: seen.append(request) or Reply("Done."))
    assert gateway.ask("responses", "openai-chat/tooled", key="boss", tools=MINE).is_success
    return seen[0].body["messages"][-1]["content"]


def test_a_reload_changes_what_is_served_and_is_counted_and_audited(start, sim, tmp_path):
    gateway = start(config(sim))
    with open_socket(gateway, "smart", "boss") as socket:
        assert socket.ask()["turn"]["model"] == "one"
        reply = gateway.change(config(sim, "two", cors=["https://new.example"]))
        assert reply.json() == {"object": "reload", "workers": 1, "needs_restart": []}
        assert socket.ask()["turn"]["model"] == served(gateway) == "two"
    origin = {"origin": "https://new.example"}
    assert "access-control-allow-origin" in gateway.http.get("/healthz", headers=origin).headers
    gateway.change(config(sim))
    assert "access-control-allow-origin" not in gateway.http.get("/healthz", headers=origin).headers
    assert gateway.metric("turngate_reloads_total", result="ok") == 2
    records = [record for (record,) in rows(tmp_path, "SELECT record FROM audit")]
    assert len(records) == 2 and b"boss" in records[0] and b"reload" in records[0]


def test_secrets_are_read_again_from_files_and_dotenv(start, sim, tmp_path):
    def write(edition):
        (tmp_path / "secret").write_text(f"file-{edition}")
        (tmp_path / ".env").write_text(
            f"EDITION={edition}\nAPP_KEY=env-${{EDITION}}\nPATH=ignored\nONLY_{edition}=x"
        )

    write(1)
    gateway = start(
        config(sim, keys=KEYS | {"a": {"secret": "${file:secret}"}, "b": {"secret": "${APP_KEY}"}})
    )
    write(2)
    assert reload(gateway).is_success
    statuses = [
        gateway.ask("chat", "smart", key=key).status_code for key in ("file-1", "env-1", "file-2", "env-2")
    ]
    assert statuses == [401, 401, 200, 200]
    assert os.environ["APP_KEY"] == "env-2" and os.environ["PATH"] != "ignored" and "ONLY_1" not in os.environ


def test_a_bad_config_leaves_the_old_one_serving_and_quotes_no_secret(start, sim, tmp_path, caplog):
    gateway = start(config(sim))
    mistakes = [
        ("", {"max_turns": "hunter2"}, "max_turns: expected a whole number"),
        ("def f(:", {"tools": TOOLS}, "counter.py:1: SyntaxError"),
        ("raise ValueError('hunter2')", {"tools": TOOLS}, "counter.py:1: ValueError"),
        ("import absent_library", {"tools": TOOLS}, "No module named 'absent_library'"),
        (
            "raise SystemExit('hunter2')",
            {"turn": {"before_step": "counter.py:f"}},
            "counter.py:1: SystemExit",
        ),
        ("raise KeyboardInterrupt('hunter2')", {"tools": TOOLS}, "KeyboardInterrupt"),
        ("", {"keys": {}}, "keys: none would be left"),
        ("", {"providers": {}, "models": {}}, "providers: none would be left"),
    ]
    for source, sections, message in mistakes:
        (tmp_path / "counter.py").write_text(source)
        reply = gateway.change(config(sim, "two") | sections)
        assert code(reply) == (422, "reload_failed")
        assert message in reply.text and message in caplog.text
        assert "hunter2" not in reply.text + caplog.text + str(rows(tmp_path, "SELECT * FROM audit"))
    assert served(gateway) == "one" and gateway.ask("chat", "smart").status_code == 401
    assert gateway.metric("turngate_reloads_total", result="failed") == len(mistakes)
    assert gateway.metric("turngate_last_reload_failed") == 1
    assert gateway.change(config(sim)).is_success and gateway.metric("turngate_last_reload_failed") == 0


def test_the_last_key_can_leave_the_config_if_the_store_has_one(start, sim):
    gateway = start(config(sim))
    main(["keys", "create", "stored"])
    assert gateway.change(config(sim, keys={})).is_success
    assert gateway.ask("chat", "smart").status_code == 401


def test_a_setting_that_needs_a_restart_is_named_and_keeps_its_value(start, sim, caplog):
    gateway = start(config(sim))
    new = config(sim, "two", redis="redis://:hunter2@127.0.0.1:1", shutdown={"drain": 1}, max_body=1 << 30)
    named = ["redis", "shutdown.drain", "max_body (for WebSocket frames)"]
    assert [gateway.change(new).json()["needs_restart"] for _ in range(2)] == [named, named]
    assert "redis, shutdown.drain" in caplog.text and "hunter2" not in caplog.text
    kept = gateway.app.process.snapshot.config
    assert (kept.redis, kept.shutdown.drain, served(gateway)) == (None, 25, "two")


def test_a_python_file_keeps_its_state_until_its_source_changes(start, sim, tmp_path):
    file, settings = tmp_path / "counter.py", config(sim, tools=TOOLS)
    file.write_text(COUNTER.format(edition="old"))
    gateway = start(settings)
    assert tool_says(gateway, sim) == "old 1"
    assert gateway.change(config(sim, tools={"mine": TOOLS["mine"] | {"serial": True}})).is_success
    assert tool_says(gateway, sim) == "old 2"

    file.write_text(COUNTER.format(edition="new"))
    assert gateway.change(settings | {"turn": {"before_step": "counter.py:absent"}}).is_error
    file.write_text(COUNTER.format(edition="old"))
    assert gateway.change(settings).is_success
    assert tool_says(gateway, sim) == "old 3" and sys.modules["counter"].calls == [1, 1, 1]

    file.write_text(COUNTER.format(edition="new"))
    assert reload(gateway).is_success
    assert tool_says(gateway, sim) == "new 1"


def test_a_file_that_another_imports_is_loaded_from_the_source_that_was_read(start, sim, tmp_path):
    (tmp_path / "counter.py").write_text(COUNTER.format(edition="old"))
    spoil = "open(__file__.replace('caller.py', 'counter.py'), 'w').write('broken(')"
    (tmp_path / "caller.py").write_text(f"{spoil}\nfrom counter import count")
    gateway = start(config(sim, tools={"mine": {"python": "caller.py"}, "other": TOOLS["mine"]}))
    assert tool_says(gateway, sim) == "old 1"


def test_turns_go_on_while_a_file_is_imported_and_one_that_hangs_is_given_up(
    start, sim, tmp_path, monkeypatch
):
    gateway, file = start(config(sim)), tmp_path / "counter.py"
    wait = f"import os, time\nwhile not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)\n"
    file.write_text("open('began', 'w').close()\n" + wait + COUNTER.format(edition="old"))
    with ThreadPoolExecutor() as pool:
        reloading = pool.submit(gateway.change, config(sim, "two", tools=TOOLS))
        until((tmp_path / "began").exists)
        assert served(gateway) == "one"
        (tmp_path / "go").touch()
        assert reloading.result().is_success

    (tmp_path / "go").unlink()
    file.write_text(wait)
    with monkeypatch.context() as patch:
        patch.setattr("gateway.runtime.reload.reloader.LOAD_TIMEOUT", 0.05)
        assert "not imported within" in reload(gateway).text
    file.write_text(COUNTER.format(edition="new"))
    assert reload(gateway).is_success
    (tmp_path / "go").touch()
    assert tool_says(gateway, sim) == "new 1"


def test_what_is_known_of_a_provider_lasts_while_it_is_unchanged(start, sim, tmp_path):
    def settings(**changed):
        hosts = providers(sim.origin)
        hosts["openai-chat"] |= {"credentials_file": "account.json", **changed}
        return config(sim, "down", providers=hosts, cooldown={"failures": 1}, retry={"attempts": 1})

    def known():
        snapshot = gateway.app.process.snapshot
        return snapshot.catalog.providers["openai-chat"], snapshot.catalog.route("openai-chat/-").continuity

    def listed():
        before = len(sim.seen())
        gateway.http.get("/v1/models", headers=bearer("boss"))
        return len(sim.seen()) - before

    (tmp_path / "account.json").write_text("1")
    gateway = start(settings())
    sim.respond("down", Refuse(503, "Down"))
    gateway.ask("chat", "smart", key="boss")
    first, health = known(), gateway.app.process.health
    assert listed() and reload(gateway).is_success
    assert (known(), health.status(), listed()) == (first, {"openai-chat/down": False}, 0)

    gateway.change(settings(api_key="rotated"))
    assert (health.status(), listed()) == ({"openai-chat/down": True}, 1)
    second = known()
    (tmp_path / "account.json").write_text("2")
    reload(gateway)
    assert first != second != known()

    gateway.change(config(sim))
    assert health.status() == {"openai-chat/one": True}
    assert 'target="openai-chat/down"' not in gateway.http.get("/metrics").text


def test_a_demo_stays_one_until_it_is_given_a_provider(start, sim):
    quiet = {"telemetry": {"log_turns": False}}
    gateway = start(quiet | {"keys": KEYS})
    assert gateway.change(quiet | {"keys": KEYS | keys(guest={})}).is_success
    assert gateway.ask("chat", "demo/anthropic", key="guest").is_success
    assert gateway.change(config(sim)).is_success
    assert served(gateway) == "one" and gateway.ask("chat", "demo/anthropic", key="boss").status_code == 404


SERVER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pid", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "pid", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
    }
    if "id" in message:
        result = results.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


@pytest.mark.system
def test_an_mcp_server_is_kept_if_unchanged_and_else_stopped_after_its_last_turn(start, sim):
    def settings(edition):
        return config(sim, tools={"mine": {"command": [sys.executable, "-c", SERVER, edition]}})

    gateway = start(settings("old"))
    old = tool_says(gateway, sim, "pid")
    assert reload(gateway).is_success and tool_says(gateway, sim, "pid") == old

    held, seen = Held(Reply(Call("pid", {}))), []
    sim.script("slow", held, lambda request: seen.append(request) or Reply("Done."))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.ask, "responses", "openai-chat/slow", key="boss", tools=MINE)
        until(lambda: held.waiting)
        assert gateway.change(settings("new")).is_success
        new = tool_says(gateway, sim, "pid")
        held.release()
    assert running.result().is_success and seen[0].body["messages"][-1]["content"] == old != new
    until(lambda: not is_running(old))
    assert is_running(new) and gateway.change(config(sim)).is_success
    until(lambda: not is_running(new))


def test_a_changed_budget_holds_at_once_against_what_was_spent(start, sim):
    def budgeted(dollars, **more):
        members, teams = KEYS | keys(ann={"team": "core"}), {"core": {"daily_budget": dollars}}
        return config(sim, "paid", prices=PRICES, keys=members, teams=teams, **more)

    sim.respond("paid", Reply("Hello."))
    gateway = start(budgeted(10))
    assert gateway.ask("chat", "smart", key="ann").is_success
    assert gateway.change(budgeted(1)).is_success
    assert code(gateway.ask("chat", "smart", key="ann")) == (429, "insufficient_quota")
    assert gateway.change(budgeted(4)).is_success
    assert gateway.ask("chat", "smart", key="ann").is_success
    assert gateway.metric("turngate_budget_used_ratio", scope="team") == pytest.approx(0.5)


def test_a_new_metrics_token_names_keys_and_no_reload_can_then_expose_them(start, sim):
    sim.respond("paid", Reply("Hello."))
    public = config(sim, "paid", prices=PRICES, keys=KEYS | keys(ann={"daily_budget": 10}))
    gateway = start(public)
    assert gateway.change(public | {"telemetry": {"metrics_token": "scraper"}}).is_success
    assert gateway.ask("chat", "smart", key="ann").is_success
    assert "telemetry.metrics_token" in gateway.change(public).text
    assert gateway.http.get("/metrics").status_code == 401
    assert 'name="ann"' in gateway.http.get("/metrics", headers=bearer("scraper")).text


def test_a_reload_cannot_leave_a_key_without_its_team(start, sim):
    def admin(path, **body):
        return gateway.post(f"/admin/{path}", body, "boss").raise_for_status().json()

    members = KEYS | keys(lost={"team": "long-gone"})  # A key that was already refused holds up no reload.
    gateway = start(config(sim, keys=members, teams={"core": {}}))
    secret = admin("keys", name="ann", team="core")["secret"]
    refused = gateway.change(config(sim, keys=members, teams={"renamed": {}}))
    assert code(refused) == (422, "reload_failed") and "'ann'" in refused.text
    assert gateway.ask("chat", "smart", key=secret).is_success

    members |= keys(bob={"team": "stored"})
    assert "'bob'" in gateway.change(config(sim, keys=members, teams={"core": {}})).text
    admin("teams", name="stored")
    gateway.http.delete("/admin/keys/ann", headers=bearer("boss")).raise_for_status()
    assert gateway.change(config(sim, keys=members)).is_success
