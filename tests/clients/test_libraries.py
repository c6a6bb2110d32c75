"""Each script asks about the weather, answers the model's tool call, and sends a follow-up.

It streams text to standard output and reasoning to standard error.
"""

import shutil
from dataclasses import dataclass

import pytest

from gateway.simulator import Call, Reply, Text, Thinking
from tests.clients.rig import HERE, real_signatures
from tests.harness import MODELS, sse

pytestmark = pytest.mark.clients


@dataclass
class Client:
    script: str
    surface: str
    shows_reasoning: bool = True
    store: str = ""


CLIENTS = {
    "openai-python-chat": Client("python/openai_chat.py", "chat"),
    "openai-python-responses": Client("python/openai_responses.py", "responses"),
    "openai-node-chat": Client("node/openai_chat.mjs", "chat"),
    "openai-node-responses": Client("node/openai_responses.mjs", "responses"),
    "agents-chat": Client("python/with_agents.py", "chat"),
    "agents-responses": Client("python/with_agents.py", "responses"),
    "langchain-chat": Client("python/with_langchain.py", "chat", shows_reasoning=False),
    "langchain-responses": Client("python/with_langchain.py", "responses"),
    "pydantic-ai-chat": Client("python/with_pydantic_ai.py", "chat"),
    "pydantic-ai-responses": Client("python/with_pydantic_ai.py", "responses"),
    "ai-sdk-chat": Client("node/ai_sdk.mjs", "chat", shows_reasoning=False),
    "ai-sdk-responses": Client("node/ai_sdk.mjs", "responses"),
    "ai-sdk-responses-unstored": Client("node/ai_sdk.mjs", "responses", store="false"),
    "curl-chat": Client("curl/chat.sh", "chat"),
    "curl-responses": Client("curl/responses.sh", "responses"),
}
QUESTIONS = ["What is the weather in Paris?", "Do I need a coat?"]
WEATHER = Call("get_weather", {"city": "Paris"})
CHECK = Reply(Thinking("I need the weather. "), Text("Let me check. "), WEATHER)
ANSWER = Reply(Thinking("Now I know. "), Text("It is sunny, 21 °C."))
FOLLOW_UP = Reply(Thinking("That is warm. "), Text("No coat."))


def look_up(topic):
    def reply(seen):
        (name,) = [name for name in seen.tools if name.endswith("look_up")]
        return Reply(Thinking(f"Look up {topic}. "), Call(name, {"topic": topic}))

    return reply


@pytest.fixture(params=CLIENTS)
def client(request):
    return CLIENTS[request.param]


@pytest.fixture
def converse(client, run, gateway, request, tmp_path):
    """Run the client's script with a model, and return the text and the reasoning that it showed."""

    def converse(model):
        script = HERE / client.script
        if script.suffix == ".py":
            command = [request.getfixturevalue("python"), script]
        elif script.suffix == ".mjs":  # Node looks for packages beside the script
            (tmp_path / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
            command = ["node", shutil.copy(script, tmp_path)]
        else:
            command = ["sh", script]
        before = gateway.metric("turngate_turns_total", surface=client.surface, outcome="completed")
        done = run(*command, MODEL=model, SURFACE=client.surface, STORE=client.store)
        assert (
            gateway.metric("turngate_turns_total", surface=client.surface, outcome="completed") == before + 3
        )
        if script.suffix == ".sh":
            return deltas(sse(done.stdout))
        return done.stdout.replace("\n", ""), done.stderr

    return converse


def deltas(frames):
    """The text and the reasoning in raw frames of either surface."""
    text = reasoning = ""
    for frame in frames:
        match frame:
            case {"choices": [{"delta": {"content": piece}}]}:
                text += piece
            case {"type": "response.output_text.delta", "delta": piece}:
                text += piece
            case {"choices": [{"delta": {"reasoning_content": piece}}]}:
                reasoning += piece
            case {"type": "response.reasoning_summary_text.delta", "delta": piece}:
                reasoning += piece
    return text, reasoning


def test_signed_reasoning_survives_a_clients_tool_call(client, converse, sim, wire):
    sim.script(MODELS[wire], CHECK, ANSWER, FOLLOW_UP)

    text, reasoning = converse("smart")

    assert text == "Let me check. It is sunny, 21 °C.No coat."
    # Being all of standard error, this also shows that the client warned of nothing.
    assert reasoning == ("I need the weather. Now I know. That is warm. " if client.shows_reasoning else "")
    first, second, third = sim.seen()
    assert first.stream and second.stream and third.stream
    assert (second.calls, second.results) == ([WEATHER], ["Sunny in Paris"])
    assert len(second.signatures) == real_signatures(second) == 1
    assert (third.user_texts, third.calls, third.results) == (QUESTIONS, [WEATHER], ["Sunny in Paris"])
    assert third.signatures[0] == second.signatures[0]
    assert "Let me check." in third.assistant_texts[0]
    assert "".join(third.assistant_texts).endswith("It is sunny, 21 °C.")


@pytest.mark.parametrize("wire", ["anthropic"])
def test_streamed_arguments_make_the_same_calls(client, converse, sim, wire):
    # The curl recipes answer only one call.
    cities = ["Paris"] if client.script.endswith(".sh") else ["Paris", "Rome"]
    calls = [Call("get_weather", {"city": city}) for city in cities]
    # The pause keeps the frames apart, so that the calls do not arrive together with their finish signal.
    check = Reply(*CHECK.blocks[:-1], *calls, stall=0.1, stall_after="ending")
    sim.script(MODELS[wire], check, ANSWER, FOLLOW_UP)

    assert converse("streaming")[0] == "Let me check. It is sunny, 21 °C.No coat."

    _, second, _ = sim.seen()
    assert (second.calls, second.results) == (calls, [f"Sunny in {city}" for city in cities])
    assert len(second.signatures) == real_signatures(second) == 1


def test_server_tool_rounds_are_hidden_from_the_client_and_kept_for_the_model(client, converse, sim, wire):
    """The first round is found again by the client's call id. The second has only text after it."""
    # The tests share a key, and a history that matches two earlier turns recalls neither.
    answer = Reply(Thinking("Now I know. "), Text(f"It is sunny for {client}."))
    sim.script(MODELS[wire], look_up("Paris"), CHECK, look_up("sun"), answer, FOLLOW_UP)

    text, _ = converse("with-tools")

    assert text == f"Let me check. It is sunny for {client}.No coat."
    _, _, resumed, _, last = sim.seen()
    assert resumed.results == ["The almanac on Paris", "Sunny in Paris"]
    assert len(resumed.signatures) == real_signatures(resumed) == 2
    assert last.results == [*resumed.results, "The almanac on sun"]
    assert len(last.signatures) == real_signatures(last) == 4
    assert last.user_texts == QUESTIONS
