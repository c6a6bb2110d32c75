"""An output guard reads a whole step before the client sees any of it."""

import json

import pytest

from gateway.simulator import Call, Raw, Refuse, Reply, Thinking
from tests.guards.house import SECRET, on, sent
from tests.harness import MODELS, SURFACES, function, providers, sse
from tests.sockets import EACH_WIRE

CLAUDE = MODELS["anthropic"]
REDACT = on("output", f'return text.replace("{SECRET}", "[email]")')


@pytest.mark.parametrize("wire", EACH_WIRE)
def test_text_reasoning_and_arguments(guarded, sim, stored, wire):
    gateway, replies = guarded(REDACT), []
    blocks = Thinking(f"Is it {SECRET}?"), f"It is {SECRET}.", Call("mail", {"to": SECRET})
    sim.respond(MODELS[wire], Reply(*blocks, chunk=8))
    for surface in SURFACES:
        for stream in (False, True):
            tools = [function(surface, "mail", {"type": "object"})]
            replies.append(gateway.ask(surface, wire, stream=stream, tools=tools, stream_arguments=True))
            assert "It is [email]." in replies[-1].text
            assert replies[-1].text.count("[email]") >= 3
    everything = "".join(reply.text for reply in replies) + stored(replies[-1])
    assert not any(piece in everything for piece in ("ann@", "example", "le.co"))


def test_text_in_several_blocks_is_one_text(guarded, sim):
    gateway = guarded(REDACT)
    sim.respond(CLAUDE, Reply("It is ann@", Thinking("Hm."), "example.com."))
    for surface in SURFACES:
        reply = gateway.ask(surface, "anthropic", stream=True)
        assert "It is [email]." in reply.text
        assert "example" not in reply.text


def test_a_held_message_keeps_the_order_of_its_blocks(guarded, sim):
    sim.respond(CLAUDE, Reply(Thinking("Hm."), f"It is {SECRET}.", Call("mail", {"to": SECRET})))
    reply = guarded(REDACT).ask(
        "messages", "anthropic", stream=True, tools=[function("messages", "mail", {"type": "object"})]
    )
    frames = sse(reply.text)
    starts = [frame["content_block"]["type"] for frame in frames if frame["type"] == "content_block_start"]
    assert starts == ["thinking", "text", "tool_use"]
    assert frames[-2]["delta"]["stop_reason"] == "tool_use"


@pytest.mark.system
def test_a_failed_step_shows_nothing(guarded, sim, stored):
    gateway, replies = guarded(REDACT), []
    for fault in ({"cut_after": "ending"}, {"error_after": "ending", "error": Refuse(400, f"Bad: {SECRET}")}):
        sim.respond(CLAUDE, Reply(f"It is {SECRET}.", chunk=50, **fault))
        replies += [gateway.ask(surface, "anthropic", stream=True) for surface in SURFACES]
    assert all(reply.status_code >= 400 for reply in replies)
    assert SECRET not in "".join(reply.text for reply in replies) + stored(replies[-1])


@pytest.mark.system
def test_a_refusal_ends_a_stream_once_after_heartbeats(guarded, sim):
    body = 'await __import__("asyncio").sleep(0.1); raise gateway.Refusal("Not that.")'
    gateway = guarded(on("output", body, "async def check(text)"), turn={"heartbeat": 0.02})
    sim.respond(CLAUDE, Reply(SECRET))
    for surface in SURFACES:
        reply = gateway.ask(surface, "anthropic", stream=True)
        assert reply.status_code == 200
        assert SECRET not in reply.text
        frames = [frame for frame in sse(reply.text) if "Not that." in json.dumps(frame)]
        kinds = {"chat": [None], "responses": ["error", "response.failed"], "messages": ["error"]}
        assert [frame.get("type") for frame in frames] == kinds[surface]
    assert len(sim.seen()) == 3


def test_a_server_tool_runs_with_guarded_arguments(guarded, sim):
    sim.script(CLAUDE, Reply(Call("lookup", {"name": SECRET})), Reply("Done."))
    guarded(REDACT).ask("responses", "agent")
    assert sim.seen()[-1].results == [f"Found {SECRET} for [email]"]


@pytest.mark.system
def test_a_changed_reply_is_not_chained_from(guarded, sim):
    model = MODELS["openai-responses"]
    keeping = providers(sim.origin)
    keeping["openai-responses"]["continuity"] = True
    gateway = guarded(REDACT, providers=keeping)
    sim.script(model, Reply("Fine."), Reply(f"It is {SECRET}."), Reply("Done."))
    previous = None
    for _ in range(3):
        previous = gateway.ask("responses", "openai-responses", previous_response_id=previous).json()["id"]
    assert ["previous_response_id" in seen.body for seen in sim.seen()] == [False, True, False]
    assert SECRET not in sent(sim)


def test_logprobs_do_not_spell_what_was_removed(guarded, sim):
    gateway = guarded(REDACT)
    for text, shown in ((SECRET, False), ("Fine.", True)):
        entry = {"token": text, "logprob": -1, "top_logprobs": [{"token": SECRET, "logprob": -2}]}
        choice = {"message": {"content": text}, "finish_reason": "stop", "logprobs": {"content": [entry]}}
        sim.script(MODELS["openai-chat"], Raw(json.dumps({"choices": [choice]})))
        reply = gateway.ask("chat", "openai-chat", logprobs=True, top_logprobs=1)
        assert SECRET not in reply.text
        assert bool(reply.json()["choices"][0]["logprobs"]) == shown
        assert "left out" in reply.headers["x-turngate-warnings"]
