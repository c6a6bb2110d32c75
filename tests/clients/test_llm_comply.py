"""A third party's compliance suite, on each surface. It passes some tests with only a warning."""

import json

import pytest

from gateway.simulator import Call, Reply, Simulator, Thinking, Usage
from tests.clients import installs
from tests.clients.rig import KEY
from tests.harness import MODELS, WIRES, providers

pytestmark = pytest.mark.clients

# Messages requests reach Claude unchanged, and its newer models refuse the suite's forced call and thinking.
TARGETS = MODELS | {"anthropic": "claude-sonnet-4-6"}
# The suite allows this one: Converse has no count of reasoning tokens.
WARNINGS = {("bedrock", "chat-reasoning-summary")}
# Each format's options. The suite skips its reasoning case unless it knows the model's name.
FORMATS = {
    "open-responses": "-m gpt-5.5",
    "openai-chat": "-m gpt-5.5",
    "anthropic": "-m claude-opus-5-6 --auth-header x-api-key --no-bearer -H anthropic-version:2023-06-01",
}


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture(scope="module")
def origin():
    """A simulator for this suite alone, since one of its requests is meant to be refused."""
    provider = Simulator()
    for name in TARGETS.values():
        provider.respond(name, model)
    with provider.running() as origin:
        yield origin


@pytest.fixture
def gateway(serve, origin, wire):
    models = {name: {"targets": [f"{wire}/{TARGETS[wire]}"]} for name in ("gpt-5.5", "claude-opus-5-6")}
    return serve(providers=providers(origin), models=models, keys={"me": {"secret": KEY}})


def model(seen):
    # The suite misspells the standard's `reasoning_summary_text` events and fails them as unknown, so the
    # model reasons only in the case that asks it to, which is not streamed.
    if any("Show your reasoning" in text for text in seen.user_texts):
        return Reply(Thinking("Let me see."), "It is 555.", usage=Usage(output=9, reasoning=4))
    return Reply(Call("get_weather", {"location": "San Francisco"}) if seen.tools else "Hello.")


@pytest.mark.parametrize("name", FORMATS)
def test_every_case_passes(name, run, gateway, wire):
    options = ["-u", f"{gateway.origin}/v1", "-k", KEY, "--json", "--format", name]

    results = json.loads(run(installs.llm_comply(), *options, *FORMATS[name].split()).stdout)["results"]

    assert len(results) >= 9
    assert [each for each in results if each["status"] != "passed"] == []
    assert [each for each in results if "warnings" in each and (wire, each["id"]) not in WARNINGS] == []
