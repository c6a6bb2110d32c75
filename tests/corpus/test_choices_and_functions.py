"""Several choices and legacy calls fit OpenAI's schema, and carry what real providers have said."""

import pytest

from gateway.simulator import Call, Raw, Reply, Thinking
from tests.corpus.recordings import recordings
from tests.corpus.spec import load
from tests.harness import MODELS, WIRES, target

FUNCTIONS = [{"name": "look"}]


@pytest.mark.parametrize("stream", [False, True])
def test_they_fit_the_schema(corpus, serve, sim, stream):
    sim.script(MODELS["anthropic"], Reply(Thinking("Hm."), Call("look")), Reply("Cut", stop="length"))
    reply = serve().ask("chat", target("anthropic"), n=2, functions=FUNCTIONS, stream=stream)
    assert reply.is_success
    load(corpus).check(reply)


@pytest.mark.system
@pytest.mark.parametrize("wire", WIRES)
def test_each_choice_holds_the_first_call_of_a_recorded_reply(corpus, serve, sim, wire):
    gateway, compared = serve(retry={"attempts": 1}), 0
    for recording in recordings(corpus, wire):
        sim.respond(MODELS[wire], Raw(recording.body, recording.status, recording.content_type))
        fields = {"provider_stream": recording.streamed, "store": False}
        single = gateway.ask("chat", target(wire), **fields)
        message = single.json()["choices"][0]["message"] if single.is_success else {}
        if "tool_calls" not in message:
            continue
        compared += 1
        expected = (message["content"], message["tool_calls"][0]["function"])
        choices = gateway.ask("chat", target(wire), n=2, functions=FUNCTIONS, **fields).json()["choices"]
        got = [(choice["message"]["content"], choice["message"]["function_call"]) for choice in choices]
        assert got == [expected] * 2, recording.name
    print(wire, compared)
    assert compared
