"""Promises of the public contract that hold only if two parts agree."""

import socket
import time
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.api import http_protocol
from gateway.api.delivery import Delivery
from gateway.simulator import Call, Raw, Reply, Text, Usage, body
from tests.harness import MODELS, in_thread, providers, target

MODEL, TARGET = MODELS["anthropic"], target("anthropic")
MINE = {"type": "mcp", "server_label": "mine"}
PAGE = "https://app.example.com"
TOOLS = "from gateway import tool\n\n@tool\ndef ping() -> str:\n    return 'pong'\n"


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seams")
    (folder / "mine.py").write_text(TOOLS)
    config = {
        "providers": providers(simulator.origin),
        "tools": {"mine": {"python": "mine.py"}},
        "keys": {"rich": {"secret": "rich"}, "poor": {"secret": "poor", "daily_budget": 0.5}},
        "prices": {MODEL: {"input": 1_000_000}},
        "cors": [PAGE],
    }
    with in_thread(config, folder) as gateway:
        yield gateway


def test_every_metric_has_the_prefix(gateway):
    names = [family.name for family in text_string_to_metric_families(gateway.http.get("/metrics").text)]
    assert names
    assert [name for name in names if not name.startswith("turngate_")] == []


def test_a_preflight_has_a_request_id(gateway):
    reply = gateway.http.options(
        "/v1/responses", headers={"origin": PAGE, "access-control-request-method": "POST"}
    )
    assert reply.headers["access-control-allow-origin"] == PAGE
    assert reply.headers["x-request-id"].startswith("req_")


def test_a_step_that_the_budget_refused_is_not_counted(gateway, sim):
    sim.script(MODEL, Reply(Call("ping", {}), usage=Usage(input=1, output=1)))
    reply = gateway.ask("chat", TARGET, key="poor", tools=[MINE])
    assert reply.status_code == 429
    assert reply.json()["turn"]["steps"] == len(sim.seen()) == 1


def test_a_whole_reply_that_ends_badly_is_still_counted(gateway, sim):
    whole = body(Reply(Text("Hi"), usage=Usage(input=70, output=9)), "anthropic")
    sim.script(MODEL, Raw(whole.replace(b"end_turn", b"unheard_of")))
    reply = gateway.ask("chat", TARGET, key="rich")
    assert reply.json()["error"]["code"] == "provider_bad_stop"
    assert reply.json()["usage"]["total_tokens"] == 79


def test_the_last_steps_note_does_not_ban_tools_in_the_next_turn(gateway, sim):
    sim.script(MODEL, Reply(Text("So far.")), Reply(Text("More.")))
    capped = gateway.ask("responses", TARGET, key="rich", tools=[MINE], turn={"max_steps": 1}).json()
    gateway.ask("responses", TARGET, "Go on", key="rich", tools=[MINE], previous_response_id=capped["id"])
    assert "no more tools will run until the user writes again" in str(sim.seen()[-1].body["messages"])


@pytest.mark.parametrize("keeps_all", [True, False])
def test_a_client_that_drops_its_sealed_rounds_is_warned(gateway, sim, keeps_all):
    sim.script(MODEL, Reply(Call("ping", {}), Call("theirs", {})), Reply(Text("Done.")))
    fields = {"key": "rich", "store": False, "tools": [MINE, {"type": "function", "name": "theirs"}]}
    output = gateway.ask("responses", TARGET, **fields).json()["output"]
    (call,) = [item for item in output if item["type"] == "function_call"]
    history = [
        {"role": "user", "content": "Hi"},
        *(output if keeps_all else [call]),
        {"type": "function_call_output", "call_id": call["call_id"], "output": "mine"},
    ]
    warnings = gateway.ask("responses", TARGET, history, **fields).json()["turn"]["warnings"]
    assert sim.seen()[-1].results == (["pong", "mine"] if keeps_all else ["mine"])
    assert ["not recalled" in warning for warning in warnings] == ([] if keeps_all else [True])


def connect(gateway):
    return socket.create_connection(("127.0.0.1", urlsplit(gateway.origin).port), timeout=10)


def test_a_body_that_stops_arriving_loses_its_connection(gateway, monkeypatch):
    monkeypatch.setattr(http_protocol, "PATIENCE", 0.05)
    with connect(gateway) as client:
        client.sendall(
            b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer rich\r\n"
            b"content-length: 100\r\n\r\n{"
        )
        assert client.recv(1000) == b""


def test_a_body_that_has_arrived_is_no_longer_timed(gateway, sim, monkeypatch):
    monkeypatch.setattr(http_protocol, "PATIENCE", 0.2)
    sim.script(MODEL, lambda _: time.sleep(0.3) or Reply(Text("Late.")))
    assert gateway.ask("chat", TARGET, key="rich").status_code == 200


def test_an_ending_that_breaks_does_not_drop_the_connections_next_request(gateway, sim, monkeypatch):
    sim.script(MODEL, Reply(Text("One.")), lambda _: time.sleep(0.3) or Reply(Text("Two.")))
    with monkeypatch.context() as patch:
        patch.setattr(Delivery, "_add_headers", lambda _: 1 / 0)
        assert gateway.ask("chat", TARGET, key="rich", turn={"send_timeout": 0.15}).status_code == 500
    assert gateway.ask("chat", TARGET, key="rich").status_code == 200
