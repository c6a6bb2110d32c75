"""Every refusal is counted once. One with a known key also has a record and a log line."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from gateway.cli import main
from gateway.simulator import Reply
from gateway.telemetry.log import REFUSALS_PER_MINUTE
from tests.harness import PATHS, in_thread, providers, question, until
from tests.operations.company import PAID, PRICES, bearer, code, keys, rows, skip_ahead, write_config
from tests.sockets import open_socket

PROMPT = "zebra-prompt"
REFUSALS = "turngate_refusals_total"
EMBED = "/v1/embeddings"
KEYS = keys(
    boss={"admin": True},
    plain={},
    narrow={"models": ["other"]},
    spent={"daily_budget": 0},
    toolless={"tools": []},
)
ROUTES = {
    **{path: (surface, question(surface, PAID, PROMPT)) for surface, path in PATHS.items()},
    "/v1/responses/compact": ("responses", question("responses", PAID, PROMPT)),
    "/v1/responses/input_tokens": ("token_count", question("responses", PAID, PROMPT)),
    "/v1/messages/count_tokens": ("token_count", question("messages", PAID, PROMPT)),
    EMBED: ("embeddings", {"model": PAID, "input": PROMPT}),
}


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = {"providers": providers(simulator.origin), "prices": PRICES, "keys": KEYS, "max_body": 20_000}
    config |= {"telemetry": {"bodies": True}, "tools": {"far": {"url": "http://127.0.0.1:1/mcp"}}}
    with in_thread(config, tmp_path_factory.mktemp("refusals")) as gateway:
        yield gateway


def console(gateway, path, **query):
    return gateway.http.get(f"/console/api/{path}", params=query, headers=bearer("boss")).json()


def record(gateway, headers):
    return console(gateway, f"turns/{headers['x-request-id']}")


@pytest.mark.parametrize("path", ROUTES)
def test_each_refusal_on_each_billable_route_has_a_record_and_one_count(gateway, path):
    kind, body = ROUTES[path]
    cases = [
        ("narrow", json.dumps(body), "model_not_allowed"),
        ("spent", json.dumps(body), "insufficient_quota"),
        ("plain", json.dumps(body | {"model": "nowhere"}), "model_not_found"),
        ("plain", json.dumps(body)[:-1], "invalid_json"),
        ("plain", json.dumps(body) + " " * 20_000, "request_too_large"),
    ]
    before = gateway.metric(REFUSALS)
    for key, content, reason in cases:
        response = gateway.http.post(path, content=content, headers=bearer(key))
        found = record(gateway, response.headers)
        assert (found["outcome"], found["key"], found["surface"]) == ("refused", key, kind)
        assert found["error"] == {"status": response.status_code, "code": reason}
        assert found["explanation"] and PROMPT not in json.dumps(found)
    assert gateway.metric(REFUSALS) == before + len(cases)


def test_a_refusal_has_the_fields_of_a_turn_and_can_be_searched_for(gateway, sim):
    sim.script("paid", Reply("Hello."))
    served = record(gateway, gateway.ask("chat", PAID, key="plain").headers)
    response = gateway.ask("responses", PAID, key="plain", conversation="conv_" + "0" * 32, user="ann")
    (found,) = console(gateway, "turns", outcome="refused", user="ann")["data"]
    assert (response.status_code, found["request_id"]) == (404, response.headers["x-request-id"])
    assert found.keys() == served.keys() - {"bodies"}
    assert "refused" in console(gateway, "about")["outcomes"]


def test_a_refusal_that_shows_after_admission_is_no_turn(gateway):
    def totals():
        turns = console(gateway, "usage")["total"]["turns"]
        return gateway.metric(REFUSALS), gateway.metric("turngate_turns_total"), turns

    before, tools = totals(), [{"type": "mcp", "server_label": "far"}]
    responses = [
        gateway.ask("chat", PAID, PROMPT, "toolless", tools=tools),
        gateway.ask("responses", PAID, PROMPT, "plain", tool_choice="required"),
        gateway.post("/v1/responses/input_tokens", question("responses", PAID, tools=tools), "toolless"),
    ]
    for found in (record(gateway, each.headers) for each in responses):
        assert found["outcome"] == "refused" and PROMPT not in json.dumps(found)
    assert totals() == (before[0] + 3, *before[1:])


def test_the_clients_text_in_a_refusal_is_bounded(gateway):
    body = {"model": "m" * 5000, "input": "Hi", "user": "u" * 5000, "metadata": {"tags": ["t" * 5000]}}
    response = gateway.post("/v1/responses", body, "plain", headers={"x-session-id": "s" * 5000})
    assert len(json.dumps(record(gateway, response.headers))) < 2000


def test_an_unknown_key_is_only_counted(gateway):
    before = gateway.metric(REFUSALS, reason="invalid_api_key")
    response = gateway.ask("chat", PAID, key="stranger")
    with pytest.raises(InvalidStatus), open_socket(gateway, PAID, "stranger"):
        pass
    assert record(gateway, response.headers)["error"]["code"] == "turn_not_found"
    assert gateway.metric(REFUSALS, reason="invalid_api_key") == before + 2


def test_a_refused_frame_names_its_record(gateway):
    before = gateway.metric(REFUSALS)
    with open_socket(gateway, PAID, "narrow") as socket:
        frames = [socket.ask(PROMPT, user="bob", metadata={"tags": ["night"]})]
        for text in ("{", '{"type": "nothing"}'):
            socket.connection.send(text)
            frames.append(socket.next())
        socket.connection.send('{"type": "response.steer"}')
        socket.next()
        until(lambda: gateway.metric(REFUSALS) == before + 4)
    found = [record(gateway, frame["headers"]) for frame in frames]
    assert [each["error"]["code"] for each in found] == ["model_not_allowed", "invalid_json", "invalid_value"]
    assert {(each["key"], each["outcome"]) for each in found} == {("narrow", "refused")}
    assert (found[0]["user"], found[0]["tags"]) == ("bob", ["night"])


def test_a_flood_from_one_key_is_only_counted_until_the_minute_is_over(serve, monkeypatch, capfd):
    skip = skip_ahead(monkeypatch, "gateway.telemetry.log")
    gateway = serve(keys=KEYS, telemetry={"log_turns": True})

    def is_recorded(key):
        return "outcome" in record(gateway, gateway.ask("chat", "nowhere", key=key).headers)

    for _ in range(REFUSALS_PER_MINUTE):
        first = gateway.ask("chat", "nowhere", key="plain")
    assert (is_recorded("plain"), is_recorded("narrow")) == (False, True)
    skip(60)
    assert is_recorded("plain") and gateway.metric(REFUSALS) == REFUSALS_PER_MINUTE + 3
    gateway.app.process.log.close()
    lines = {line["request_id"]: line for line in map(json.loads, capfd.readouterr().out.splitlines())}
    assert len(lines) == REFUSALS_PER_MINUTE + 2
    assert lines[first.headers["x-request-id"]].items() <= record(gateway, first.headers).items()


def test_overload_has_a_record(serve):
    gateway = serve(keys=KEYS, max_turns=1)
    gateway.app.process.running.add(another_turn := lambda why: None)
    response = gateway.ask("chat", PAID, key="plain")
    gateway.app.process.running.discard(another_turn)
    assert code(response) == (503, "gateway_overloaded")
    assert (record(gateway, response.headers)["outcome"], gateway.metric(REFUSALS)) == ("refused", 1)


def test_a_refusal_is_erased_with_its_end_user_even_if_it_could_not_be_parsed(serve, tmp_path, monkeypatch):
    gateway = serve(keys=KEYS)
    gateway.post(PATHS["chat"], {"user": "ann"}, "plain")
    gateway.post(PATHS["messages"], {"metadata": {"user_id": "ann"}}, "plain")
    gateway.post(EMBED, {"user": "bob"}, "plain")
    assert len(console(gateway, "turns")["data"]) == 3
    monkeypatch.setattr("os.environ", {})
    main(["erase", "--config", write_config(tmp_path, {"keys": KEYS}), "--key", "plain", "--user", "ann"])
    assert rows(tmp_path, "SELECT end_user FROM turns") == [("bob",)]
    assert rows(tmp_path, "SELECT * FROM usage") == []
