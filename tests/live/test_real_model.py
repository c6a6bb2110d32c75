"""A server-side tool round with a real model: the official client, a gateway process, llama.cpp."""

import json

import openai
import pytest

from tests.harness import as_process

pytestmark = pytest.mark.live

WIRES = ("openai-chat", "openai-responses", "anthropic")
QUESTION = "What is the weather in Paris? Call get_weather."
FORECAST = "Sunny, 23 degrees"  # the model can only know the number from the tool
TOOLS = f'''
from pathlib import Path

from gateway import tool


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    with Path(__file__).with_name("calls.log").open("a") as log:
        print(city, file=log)
    return "{FORECAST}"
'''

each_wire = pytest.mark.parametrize("wire", WIRES)
each_delivery = pytest.mark.parametrize("stream", [False, True], ids=["json", "stream"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("real-model")


@pytest.fixture(scope="module")
def client(llama, folder):
    (folder / "weather.py").write_text(TOOLS)
    config = {
        "providers": {
            wire: {"wire": wire, "base_url": llama + ("/v1" if "openai" in wire else ""), "api_key": "none"}
            for wire in WIRES
        },
        "models": {wire: {"targets": [f"{wire}/smollm2"], "tools": ["weather"]} for wire in WIRES},
        "tools": {"weather": {"python": "weather.py"}},
        "turn": {"max_steps": 3},
    }
    with as_process(config, folder) as gateway:
        yield gateway.client(timeout=300)


@pytest.fixture
def calls(folder):
    """The file in which the tool notes each city that it is asked about."""
    log = folder / "calls.log"
    log.write_text("")
    return log


def check_turn(answer, turn, input_tokens, output_tokens):
    print(f"\n  {answer!r}\n  {input_tokens} tokens in, {output_tokens} out, {turn}")
    assert "23" in answer
    assert (turn["outcome"], turn["steps"]) == ("completed", 2)
    assert input_tokens > output_tokens > 0


@each_delivery
@each_wire
def test_chat_answers_from_the_tool_that_the_gateway_ran(client, calls, wire, stream):
    request = {
        "model": wire,
        "messages": [{"role": "user", "content": QUESTION}],
        "temperature": 0,
        "max_completion_tokens": 200,
    }
    if stream:
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            chunks = [event.chunk.to_dict() for event in events if event.type == "chunk"]
            reply = events.get_final_completion()
        assert sum(bool(c["choices"] and c["choices"][0]["delta"].get("content")) for c in chunks) > 1
        tool_events = [event for chunk in chunks for event in chunk.get("tool_events", [])]
        turn = chunks[-1]["turn"]
    else:
        reply = client.chat.completions.create(**request)
        tool_events, turn = reply.tool_events, reply.turn

    [choice] = reply.choices
    check_turn(choice.message.content, turn, reply.usage.prompt_tokens, reply.usage.completion_tokens)
    assert choice.finish_reason == "stop"
    assert not choice.message.tool_calls
    call, output = (event["value"] for event in tool_events if event["type"] != "text")
    assert (call["name"], json.loads(call["arguments"])) == ("get_weather", {"city": "Paris"})
    assert (output["id"], output["output"]) == (call["id"], FORECAST)
    assert calls.read_text() == "Paris\n"


@each_delivery
@each_wire
def test_responses_answers_from_the_tool_that_the_gateway_ran(client, calls, wire, stream):
    request = {"model": wire, "input": QUESTION, "temperature": 0, "max_output_tokens": 200}
    if stream:
        with client.responses.stream(**request) as events:
            kinds = [event.type for event in events]
            reply = events.get_final_response()
        assert kinds.count("response.output_text.delta") > 1
        assert kinds.index("response.completed") == len(kinds) - 1
    else:
        reply = client.responses.create(**request)

    check_turn(reply.output_text, reply.turn, reply.usage.input_tokens, reply.usage.output_tokens)
    assert reply.status == "completed"
    [call] = [item for item in reply.output if item.type.endswith("_call")]
    assert (call.type, call.name, call.output) == ("mcp_call", "get_weather", FORECAST)
    assert json.loads(call.arguments) == {"city": "Paris"}
    assert calls.read_text() == "Paris\n"


@each_wire
def test_a_prompt_beyond_the_window_is_refused_as_too_long(client, wire):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(model=wire, input="word " * 150_000, max_output_tokens=16)
    assert refusal.value.code == "context_length_exceeded"
