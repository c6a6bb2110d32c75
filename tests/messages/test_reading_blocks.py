"""Plain blocks are read by a quicker path, which must check and carry them as the general one does."""

import pytest

from gateway.simulator import Reply
from tests.harness import MODELS, target

QUESTION = {"role": "user", "content": "Hi"}
MARKER = {"cache_control": {"type": "ephemeral"}}


def ask(gateway, wire, messages):
    return gateway.post("/v1/messages", {"model": target(wire), "max_tokens": 100, "messages": messages})


@pytest.mark.parametrize(
    ("content", "path"),
    [
        (None, "content"),
        ([7], "content[0]"),
        ([{"type": "text", "text": 7}], "content[0].text"),
        ([{"type": "text", "words": "Hi"}], "content[0].text"),
        ([{"type": "text", "text": "Hi"}, {"type": "tool_use", "name": "f"}], "content[1].id"),
        ([{"type": "tool_use", "id": "a", "name": 7}], "content[0].name"),
        ([{"type": "tool_result", "content": "Done"}], "content[0].tool_use_id"),
        ([{"type": "tool_result", "tool_use_id": "a", "content": [7]}], "content[0].content[0]"),
    ],
)
def test_a_wrong_block_is_named(serve, content, path):
    reply = ask(serve(), "gemini", [QUESTION, {"role": "user", "content": content}])

    assert reply.status_code == 400
    assert f"'messages[1].{path}'" in reply.json()["error"]["message"]


def test_a_long_round_reaches_claude_unchanged_and_others_with_its_markers(serve, sim):
    calls = [{"type": "tool_use", "id": f"toolu_{i}", "name": "f", "input": {"n": i}} for i in range(12)]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "Done"} for call in calls]
    texts = [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]
    calls[-1] |= MARKER
    results[-1] |= MARKER
    messages = [
        QUESTION,
        {"role": "assistant", "content": texts + calls},
        {"role": "user", "content": results},
    ]
    gateway = serve()
    for wire in ("anthropic", "bedrock"):
        sim.script(MODELS[wire], Reply("Good."))
        body = {"model": target(wire), "max_tokens": 100, "messages": messages}
        tools = [{"name": "f", "input_schema": {"type": "object"}}]
        assert gateway.post("/v1/messages", body | {"tools": tools}).status_code == 200

    claude, bedrock = sim.seen()
    assert claude.body["messages"] == messages
    assert (bedrock.calls, bedrock.results) == (claude.calls, claude.results)
    assert all("cachePoint" in message["content"][-1] for message in bedrock.body["messages"][1:])


def test_a_turn_needs_max_tokens_as_it_does_at_anthropic_and_a_count_does_not(serve):
    gateway, body = serve(), {"model": target("openai-chat"), "messages": [QUESTION]}
    refused = gateway.post("/v1/messages", body)
    assert refused.status_code == 400 and "max_tokens" in refused.json()["error"]["message"]
    assert gateway.post("/v1/messages/count_tokens", body).status_code == 200


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_an_aliases_output_limit_stands_in_for_max_tokens_under_either_name(serve, sim, name):
    sim.script(MODELS["anthropic"], Reply("Hello."))
    gateway = serve(models={"brief": {"targets": [target("anthropic")], "params": {name: 77}}})
    gateway.post("/v1/messages", {"model": "brief", "messages": [QUESTION]}).raise_for_status()
    assert sim.seen()[-1].body["max_tokens"] == 77
