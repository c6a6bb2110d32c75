"""`n` above 1: several answers, and still one turn."""

import asyncio

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from gateway.simulator import Call, Refuse, Reply, Thinking
from tests.harness import MODELS, PATHS, function, question, sse, target, until
from tests.turn.rig import MODEL, WIRE, each_wire, new_conversation, server

LOOK = function("chat", "look", {"type": "object", "properties": {"at": {"type": "string"}}})
either_way = pytest.mark.parametrize("stream", [False, True])


def ask(gateway, wire=WIRE, **fields):
    return gateway.ask("chat", target(wire), key="key-a", **fields)


def completion(response):
    """The body, or what the SDK folds the stream into."""
    if "event-stream" not in response.headers["content-type"]:
        return response.json()
    state = ChatCompletionStreamState()
    for chunk in sse(response.text)[:-1]:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    return state.current_completion_snapshot.to_dict()


@each_wire
@either_way
def test_each_choice_has_its_own_answer_and_finish_reason(gateway, sim, wire, stream):
    replies = Reply("Whole."), Reply("Cut", stop="length"), Reply("Looking.", Call("look", {"at": "it"}))
    sim.script(MODELS[wire], *replies)
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}

    body = completion(ask(gateway, wire, n=3, tools=[LOOK], **options))

    assert [choice["index"] for choice in body["choices"]] == [0, 1, 2]
    assert {
        choice["message"]["content"]: (
            choice["finish_reason"],
            len(choice["message"].get("tool_calls") or ()),
        )
        for choice in body["choices"]
    } == {"Whole.": ("stop", 0), "Cut": ("length", 0), "Looking.": ("tool_calls", 1)}
    assert (body["usage"]["prompt_tokens"], body["usage"]["completion_tokens"]) == (30, 15)


def test_choices_run_at_once_and_the_stream_ends_once(gateway, sim):
    arrived = asyncio.Barrier(3)

    async def together(seen):
        await arrived.wait()
        return Reply("Hello.")

    sim.respond(MODEL, together)
    *chunks, done = sse(ask(gateway, n=3, stream=True).text)

    assert done == "[DONE]"
    assert len({chunk["id"] for chunk in chunks}) == 1
    assert [c["choices"][0]["index"] for c in chunks if c["choices"][0]["finish_reason"]] == [0, 1, 2]
    assert [(c["turn"]["steps"], c["turn"]["attempts"]) for c in chunks if "turn" in c] == [(3, 3)]


@pytest.mark.parametrize("wire", ["anthropic", "gemini", "openai-responses", "bedrock"])
def test_reasoning_is_recalled_for_whichever_choice_is_continued(gateway, sim, wire):
    thoughtful = [Reply(Thinking(f"Try {at}."), Call("look", {"at": at})) for at in ("a", "b")]
    sim.script(MODELS[wire], *thoughtful, Reply("Done."), Reply("Done."))
    fields = {"tools": [LOOK], "reasoning_effort": "low"}
    signatures = []
    for choice in ask(gateway, wire, n=2, **fields).json()["choices"]:
        (call,) = calls = choice["message"]["tool_calls"]
        messages = [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call["id"], "content": "Seen."},
        ]
        assert ask(gateway, wire, messages=messages, **fields).json()["turn"]["warnings"] == []
        signatures += sim.seen()[-1].signatures

    assert len(set(signatures)) == 2


def test_calls_of_different_choices_never_share_an_id(gateway, sim):
    sim.respond(MODEL, lambda seen: Reply(Call("look", id="call_0")))
    choices = ask(gateway, n=2, tools=[LOOK]).json()["choices"]
    assert len({choice["message"]["tool_calls"][0]["id"] for choice in choices}) == 2


def test_a_seed_gives_different_choices_that_can_be_repeated(gateway, sim):
    sim.respond(MODEL, lambda seen: Reply(str(seen.body["seed"])))
    choices = ask(gateway, n=3, seed=8).json()["choices"]
    assert [choice["message"]["content"] for choice in choices] == ["8", "9", "10"]


def test_a_choice_is_retried_alone(gateway, sim):
    sim.script(MODEL, Reply("One."), Refuse(503), Reply("Two."))
    body = ask(gateway, n=2).json()
    assert {choice["message"]["content"] for choice in body["choices"]} == {"One.", "Two."}
    assert body["turn"]["attempts"] == 3


def test_a_choice_that_fails_ends_the_turn_and_cancels_the_others(gateway, sim):
    sim.script(MODEL, Reply("Slow.", stall=60), Refuse(400, "Not that."))
    response = ask(gateway, n=2)
    assert response.status_code == 400
    assert "Not that." in response.json()["error"]["message"]
    until(lambda: sim.seen()[0].disconnected)


def test_a_stream_with_a_broken_choice_has_one_error_and_no_finish(gateway, sim):
    sim.script(MODEL, Reply("Whole."), Reply("Half of it", cut_after="content"))
    *chunks, error, done = sse(ask(gateway, n=2, stream=True).text)
    assert (error["turn"]["outcome"], done) == ("failed", "[DONE]")
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)


def test_a_client_that_leaves_cancels_every_choice_and_ends_one_turn(gateway, sim):
    before = gateway.metric("turngate_turns_total", outcome="cancelled")
    sim.respond(MODEL, lambda seen: Reply("Half of it", stall=60, stall_after="content"))
    body = question("chat", target(WIRE), n=3, stream=True)
    with gateway.http.stream("POST", PATHS["chat"], json=body, headers={"authorization": "Bearer key-a"}):
        until(lambda: len(sim.seen()) == 3)

    until(lambda: all(seen.disconnected for seen in sim.seen()))
    assert until(lambda: gateway.metric("turngate_turns_total", outcome="cancelled") - before) == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"n": 0}, "from 1 to 16"),
        ({"n": 17}, "from 1 to 16"),
        ({"tools": [server("kit")]}, "server tools"),
        ({"model": "equipped"}, "server tools"),
        ({"tools": [LOOK | {"defer_loading": True}]}, "deferred tools"),
        ({"conversation_id": new_conversation}, "conversation"),
    ],
)
def test_what_cannot_be_done_several_times_is_refused(gateway, sim, fields, words):
    fields = {name: value(gateway) if callable(value) else value for name, value in fields.items()}
    response = gateway.post(PATHS["chat"], question("chat", target(WIRE), n=2) | fields, "key-a")
    error = response.json()["error"]
    assert (response.status_code, error["param"], sim.seen()) == (400, "n", [])
    assert words in error["message"]


def test_the_reservation_covers_every_choice_until_the_last_has_ended(serve, sim):
    # A choice reserves 82 cents, so it takes all three to fill the budget.
    gateway = serve(
        prices={target(WIRE): {"input": 0, "output": 200}},
        keys={"a": {"secret": "key-a", "daily_budget": 2}},
    )
    sim.script(MODEL, Reply("One."), Reply("Two."), Reply("Slow", stall=60, stall_after="content"))
    body = question("chat", target(WIRE), n=3, stream=True)
    with gateway.http.stream("POST", PATHS["chat"], json=body, headers={"authorization": "Bearer key-a"}):
        until(lambda: gateway.metric("turngate_attempts_total", reason="ok") == 2)
        assert ask(gateway).status_code == 429

    sim.respond(MODEL, lambda seen: Reply("Fine."))
    until(lambda: gateway.metric("turngate_turns_total", outcome="cancelled"))
    assert ask(gateway, n=2).json()["usage"]["cost"] == pytest.approx(0.002)


def test_each_choice_falls_back_but_one_request_starts_no_cooldown(serve, sim):
    models = {"smart": {"targets": [target(WIRE), target("gemini")]}}
    gateway = serve(models=models, retry={"attempts": 1}, cooldown={"failures": 2})
    sim.script(MODEL, *[Refuse(503)] * 3, Reply("Back."))
    sim.respond(MODELS["gemini"], lambda seen: Reply("Instead."))

    choices = gateway.ask("chat", "smart", n=3).json()["choices"]

    assert [choice["message"]["content"] for choice in choices] == ["Instead."] * 3
    assert gateway.ask("chat", "smart", "Again").json()["choices"][0]["message"]["content"] == "Back."
