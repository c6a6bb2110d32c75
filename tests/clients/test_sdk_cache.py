"""OpenAI's and Anthropic's SDKs read a cached reply as they read the model's."""

import pytest

from gateway.simulator import Call, Reply, Thinking
from tests.harness import MODELS, function, target

pytestmark = pytest.mark.clients
ASKED = {"model": "smart", "messages": [{"role": "user", "content": "Capital?"}]}


@pytest.fixture
def cached(serve, wire):
    return serve(models={"smart": {"targets": [target(wire)], "cache": True}})


def test_openais_sdk(cached, sim, wire):
    sim.respond(MODELS[wire], Reply(Thinking("Hm."), "Paris."))
    client = cached.client()
    create = client.chat.completions.with_raw_response.create
    options = ({}, {}, {"extra_body": {"cache": False}}, {"extra_headers": {"Cache-Control": "no-cache"}})
    results = [create(**ASKED, **each).headers["x-turngate-cache"] for each in options]
    assert results == ["miss", "hit", "bypass", "bypass"]
    with client.chat.completions.stream(**ASKED) as stream:
        assert stream.get_final_completion().choices[0].message.content == "Paris."

    client.responses.create(model="smart", input="Capital?")
    with client.responses.stream(model="smart", input="Capital?") as stream:
        assert client.responses.retrieve(stream.get_final_response().id).output_text == "Paris."
    assert len(sim.seen()) == 4


def test_anthropics_sdk(cached, sim, wire):
    sim.respond(MODELS[wire], Reply(Thinking("Hm."), "Let me see.", Call("atlas", {"of": "France"})))
    messages = cached.anthropic_client(_strict_response_validation=True).messages
    tools = [function("messages", "atlas", {"type": "object", "properties": {"of": {"type": "string"}}})]
    asked = ASKED | {"max_tokens": 8000, "thinking": {"type": "adaptive"}, "tools": tools}
    first = messages.create(**asked)
    with messages.stream(**asked) as stream:
        hits = [stream.get_final_message(), messages.create(**asked)]
    for hit in hits:
        assert [block.type for block in hit.content] == [block.type for block in first.content]
        assert (hit.stop_reason, hit.content[-1].input) == ("tool_use", {"of": "France"})
        assert hit.content[0].to_dict().get("signature") == first.content[0].to_dict().get("signature")
    assert len(sim.seen()) == 1
