"""What a record says about failures, attempts, approvals, compactions and large bodies."""

import json

import pytest

from gateway.admission.bodies import MAX_BODY, fit_body
from gateway.admission.explanations import explain
from gateway.simulator import Call, Refuse, Reply
from tests.harness import in_thread, providers
from translators.errors import REASONS, ProviderFailure

MODEL = "openai-chat/first"
QUOTE = "zebra is not allowed"
TOOLS = 'import gateway\n\n@gateway.tool\ndef refund() -> str:\n    """Refund."""\n    return "ok"\n'


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("details")
    (folder / "till.py").write_text(TOOLS)
    config = {
        "providers": providers(simulator.origin),
        "models": {"both": {"targets": [MODEL, "openai-chat/second"]}},
        "retry": {"backoff": 0, "attempts": 2},
        "tools": {"till": {"python": "till.py"}},
        "telemetry": {"bodies": True},
    }
    with in_thread(config, folder) as gateway:
        yield gateway


def record(gateway, response):
    return gateway.http.get(f"/console/api/turns/{response.headers['x-request-id']}").json()


def test_every_failure_of_a_provider_has_its_own_explanation():
    assert len({explain(ProviderFailure(reason, "")) for reason in REASONS}) == len(REASONS)


def test_attempts_say_what_they_were_and_whose_fault_they_were(gateway, sim):
    sim.script("first", Refuse(503, "Full up."), Refuse(503, "Full up."))
    sim.script("second", Refuse(404, "No such model."))
    attempts = record(gateway, gateway.ask("chat", "both", store=False))["attempts"]
    assert [each["kind"] for each in attempts] == ["first", "fallback", "retry"]
    assert all(each["targets_fault"] for each in attempts) and "Full up." in attempts[0]["message"]


def test_a_message_that_can_quote_the_prompt_is_kept_only_with_the_bodies(gateway, sim):
    sim.script("first", Refuse(400, QUOTE), Refuse(400, QUOTE))
    kept, private = (record(gateway, gateway.ask("chat", MODEL, store=store)) for store in (None, False))
    bodies = kept.pop("bodies")
    assert QUOTE in bodies["error_message"] and QUOTE in bodies["attempt_messages"][0]
    assert QUOTE not in json.dumps([kept, private])
    assert private["explanation"] and private["attempts"][0]["targets_fault"] is False


def test_a_turn_says_that_it_waits_until_every_approval_has_an_answer(gateway, sim):
    sim.script("first", Reply(Call("refund", {}), Call("refund", {})), Reply("Done."))
    tools = [{"type": "mcp", "server_label": "till", "require_approval": "always"}]
    responses = [gateway.ask("responses", MODEL, tools=tools)]
    for asked in [item for item in responses[0].json()["output"] if item["type"] == "mcp_approval_request"]:
        answer = {"type": "mcp_approval_response", "approval_request_id": asked["id"], "approve": True}
        previous = responses[-1].json()["id"]
        responses.append(
            gateway.ask("responses", MODEL, [answer], tools=tools, previous_response_id=previous)
        )
    assert [record(gateway, each)["awaits_approval"] for each in responses] == [True, True, False]


def test_a_turn_counts_its_compactions(gateway, sim):
    sim.respond("first", Reply("A summary."))
    compacted = gateway.post("/v1/responses/compact", {"model": MODEL, "input": "Hi"})
    plain = gateway.ask("responses", MODEL)
    assert [record(gateway, each)["compactions"] for each in (compacted, plain)] == [1, 0]


def test_a_large_body_is_marked_as_cut_and_stays_json(gateway, sim):
    sim.respond("first", Reply("Hello."))
    bodies = record(gateway, gateway.ask("chat", MODEL, "Start " + "é" * MAX_BODY + " end"))["bodies"]
    text = json.loads(bodies["request"])["messages"][0]["content"]
    assert bodies["cut"] == ["request"]
    assert text.startswith("Start") and text.endswith("end") and "characters cut" in text


def test_a_long_list_loses_its_middle():
    text, was_cut = fit_body({"input": [{"at": at, "text": "x" * 90} for at in range(5000)]})
    items = json.loads(text)["input"]
    assert was_cut and (items[0]["at"], items[500], items[-1]["at"]) == (0, "[… 4000 items cut …]", 4999)


def test_a_body_with_too_many_fields_is_still_bounded():
    text, was_cut = fit_body({f"field {at}": at for at in range(20_000)})
    assert was_cut and len(text) == MAX_BODY
