"""`functions`, `function_call` and the role `function` are answered in their own shape."""

import pytest

from gateway.simulator import Call, Reply, Thinking
from tests.harness import MODELS, target
from tests.turn.rig import MODEL, WIRE, choice, each_wire, extends, new_conversation, server
from tests.turn.test_choices import LOOK, completion, either_way

FUNCTIONS = [LOOK["function"]]
HI = {"role": "user", "content": "Hi"}
SEEN = {"role": "function", "name": "look", "content": "Seen."}


def ask(gateway, messages=(HI,), wire=WIRE, key="key-b", **fields):
    fields = {"messages": messages, "functions": FUNCTIONS, **fields}
    return gateway.ask("chat", target(wire), key=key, **fields)


def kept(response):
    """The reply as an old client sends it back."""
    message = completion(response)["choices"][0]["message"]
    return {name: message.get(name) for name in ("role", "content", "function_call")}


def look(at, thought="Hm."):
    return Reply(Thinking(thought), Call("look", {"at": at}))


@each_wire
@either_way
def test_a_chat_of_several_calls_keeps_its_signed_reasoning(gateway, sim, wire, stream):
    sim.script(MODELS[wire], look("a"), look("b"), Reply("Done."))
    history, fields = [HI], {"stream": stream, "reasoning_effort": "low"}
    for at in "ab":
        response = ask(gateway, history, wire, **fields)
        (answer,) = completion(response)["choices"]
        call = answer["message"]["function_call"]
        assert (answer["finish_reason"], call["name"]) == ("function_call", "look")
        assert call["arguments"].replace(" ", "") == f'{{"at":"{at}"}}'
        assert '"tool_calls":' not in response.text
        history += [kept(response), SEEN]
    response = ask(gateway, history, wire, **fields)

    assert completion(response)["choices"][0]["finish_reason"] == "stop"
    assert "history:" not in response.text
    *_, before, last = sim.seen()
    assert (last.results, extends(last, before)) == (["Seen.", "Seen."], True)
    assert len(last.signatures) == (0 if wire == "openai-chat" else 2)


def test_arguments_can_stream_as_they_are_written(gateway, sim):
    sim.script(MODEL, Reply(Call("look", {"at": "somewhere far"}), Call("look"), chunk=4, delay=0.005))
    response = ask(gateway, stream=True, stream_arguments=True)
    assert response.text.count('"function_call":') > 2
    assert kept(response)["function_call"] == {"name": "look", "arguments": '{"at": "somewhere far"}'}


@each_wire
def test_only_the_first_call_is_handed_over(gateway, sim, wire):
    sim.script(MODELS[wire], Reply(Thinking("Hm."), Call("look"), Call("look", {"at": "b"})), Reply("Done."))
    first = ask(gateway, wire=wire)
    assert kept(first)["function_call"] == {"name": "look", "arguments": "{}"}
    assert [warning.split(":")[0] for warning in first.json()["turn"]["warnings"]] == ["functions"]

    assert ask(gateway, [HI, kept(first), SEEN], wire).json()["turn"]["warnings"] == []
    assert sim.seen()[-1].calls == [Call("look")]


def test_a_model_is_asked_for_one_call_if_it_can_be(gateway, sim):
    sim.script(MODEL, Reply("Hi."))
    ask(gateway)
    assert sim.seen()[0].body["parallel_tool_calls"] is False


def test_the_latest_of_two_equal_replies_is_recalled(gateway, sim):
    sim.script(MODELS["anthropic"], look("twice", "Earlier."), look("twice", "Later."), Reply("Done."))
    ask(gateway, wire="anthropic")
    ask(gateway, [HI, kept(ask(gateway, wire="anthropic")), SEEN], "anthropic")
    assert b"Later." in sim.seen()[-1].raw


def test_another_key_is_not_given_the_reasoning(gateway, sim):
    sim.script(MODELS["gemini"], look("mine"), Reply("Done."))
    history = [HI, kept(ask(gateway, wire="gemini")), SEEN]
    assert "was not recalled" in ask(gateway, history, "gemini", "key-a").text


def test_the_last_request_may_leave_the_functions_out(gateway, sim):
    sim.script(MODELS["gemini"], look("once"), Reply("Done."))
    history = [HI, kept(ask(gateway, wire="gemini")), SEEN]
    assert ask(gateway, history, "gemini", functions=None).json()["turn"]["warnings"] == []
    assert len(sim.seen()[-1].signatures) == 1


def test_each_of_several_choices_can_be_continued(gateway, sim):
    sim.script(MODELS["anthropic"], look("x", "About x."), look("y", "About y."), *[Reply("Done.")] * 2)
    for each in ask(gateway, wire="anthropic", n=2).json()["choices"]:
        call = each["message"]["function_call"]
        ask(gateway, [HI, {"role": "assistant", "function_call": call}, SEEN], "anthropic")
        assert f"About {sim.seen()[-1].calls[0].object['at']}.".encode() in sim.seen()[-1].raw


def test_server_tools_run_beside_functions_and_are_recalled(gateway, sim):
    sim.script(MODEL, Reply(Call("lookup", {"a": 1, "b": 2}), Call("look")), Reply("Done."))
    fields = {"key": "key-a", "tools": [server("kit")]}
    ask(gateway, [HI, kept(ask(gateway, **fields)), SEEN], **fields)
    assert sim.seen()[-1].results == ["1", "Seen."]


def test_a_result_answers_the_call_that_a_conversation_holds(gateway, sim):
    sim.script(MODEL, Reply(Call("look")), Reply("Done."), Reply("Bye."))
    fields = {"key": "key-a", "conversation_id": new_conversation(gateway)}
    for message in (HI, SEEN, HI):
        assert ask(gateway, [message], **fields).json()["turn"]["warnings"] == []
    assert sim.seen()[-1].results == ["Seen."]


def test_a_result_may_be_null_and_one_without_a_call_is_still_shown(gateway, sim):
    sim.script(MODEL, Reply("Fine."))
    called = {"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}}
    assert "has no call" in ask(gateway, [HI, called, SEEN | {"content": None}, SEEN]).text
    assert len(sim.seen()[0].results) == 1
    assert "Seen." in sim.seen()[0].user_texts[-1]


@pytest.mark.parametrize("empty", [[], {}])  # Some languages write an empty list as an object.
def test_empty_functions_are_no_functions(gateway, sim, empty):
    sim.script(MODEL, Reply("Hello."))
    assert ask(gateway, functions=empty).status_code == 200


def test_an_empty_function_call_is_no_call(gateway, sim):
    sim.script(MODEL, Reply("Fine."))
    said = {"role": "assistant", "content": "Hello.", "function_call": {"name": "", "arguments": ""}}
    assert ask(gateway, [HI, said, HI]).is_success
    assert sim.seen()[0].calls == []


@pytest.mark.parametrize(("given", "sent"), [("auto", "auto"), ("none", "none"), ({"name": "look"}, "look")])
def test_function_call_is_the_tool_choice(gateway, sim, given, sent):
    sim.script(MODEL, Reply("Fine."))
    ask(gateway, function_call=given)
    assert choice(sim.seen()[0]) == sent


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [LOOK]}, "functions"),
        ({"functions": [{}]}, "functions[0].name"),
        ({"functions": [{"name": "f"}, {"name": "f", "description": "Another."}]}, "functions"),
        ({"function_call": "auto", "tool_choice": "auto"}, "function_call"),
        ({"function_call": "required"}, "function_call"),
        ({"function_call": {"name": "other"}}, "function_call"),
        ({"messages": [{"role": "function", "content": "Seen."}]}, "messages[0].name"),
        ({"messages": [{"role": "assistant", "function_call": "look"}]}, "messages[0].function_call"),
    ],
)
def test_a_mistake_is_refused_by_name(gateway, fields, param):
    response = ask(gateway, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
