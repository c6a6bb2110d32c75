"""Each turn's prompt extends the last, with its signatures, even under guards that are not idempotent."""

from itertools import pairwise

import pytest

from gateway.simulator import Call, Reply, Thinking
from tests.guards.house import Chatter, on
from tests.harness import MODELS
from tests.sockets import open_socket

CLAUDE = MODELS["anthropic"]
STUTTER = (
    on("input", 'return text.replace("ann", "<ann>")', "def given(text)")
    + on("tool_result", 'return text.replace("ann", "(ann)")', "def found(text)")
    + on("output", 'return text.replace("bob", "<bob>")', "def written(text)")
)


def script(sim):
    for turn in range(3):
        call = Call("lookup", {"name": "ann and bob"})
        sim.script(
            CLAUDE,
            Reply(Thinking(f"Find ann {turn}."), "I ask ann and bob.", call),
            Reply(Thinking(f"Found ann {turn}."), f"It is ann or bob {turn}."),
        )


def assert_each_prompt_extends_the_last(sim):
    seen = sim.seen()
    assert [each.refusal for each in seen] == [None] * 6
    assert [len(each.signatures) for each in seen] == [0, 1, 2, 3, 4, 5]
    for earlier, later in pairwise(seen):
        for field in ("user_texts", "assistant_texts", "calls", "results", "signatures"):
            before = getattr(earlier, field)
            assert getattr(later, field)[: len(before)] == before
    assert seen[-1].user_texts == ["Is it <ann>?"] * 3


@pytest.mark.parametrize(
    ("surface", "fields"),
    [("chat", {}), ("messages", {}), ("responses", {}), ("responses", {"store": False})],
)
def test_a_client_that_keeps_its_history(guarded, sim, surface, fields):
    script(sim)
    client = Chatter(guarded(STUTTER), surface, "agent", **fields)
    for _ in range(3):
        assert client.say("Is it ann?")["turn"]["warnings"] == []
    assert_each_prompt_extends_the_last(sim)


@pytest.mark.system
@pytest.mark.parametrize("by", ["previous_response_id", "conversation", "conversation_id"])
def test_a_stored_history_that_replicas_take_in_turn(guarded, sim, by):
    script(sim)
    replicas = [guarded(STUTTER), guarded(STUTTER)]
    named = None if by == "previous_response_id" else replicas[0].post("/v1/conversations", {}).json()["id"]
    for turn in range(3):
        surface = "chat" if by == "conversation_id" else "responses"
        reply = replicas[turn % 2].ask(surface, "agent", "Is it ann?", **{by: named}).json()
        named = reply["id"] if by == "previous_response_id" else named
    assert_each_prompt_extends_the_last(sim)


@pytest.mark.system
def test_a_sockets_memory(guarded, sim):
    script(sim)
    with open_socket(guarded(STUTTER), "agent") as socket:
        reply = None
        for _ in range(3):
            reply = socket.ask("Is it ann?", reply)
    assert_each_prompt_extends_the_last(sim)


@pytest.mark.parametrize("surface", ["chat", "messages"])
def test_signed_reasoning_that_only_the_client_keeps(guarded, sim, surface):
    sim.respond(CLAUDE, Reply(Thinking("Of ann."), "It is bob."))
    client = Chatter(guarded(STUTTER), surface, "anthropic")
    for _ in range(3):
        client.say("Is it ann?")
    assert [(len(seen.signatures), seen.refusal) for seen in sim.seen()] == [(0, None), (1, None), (2, None)]


def test_reasoning_that_was_changed_costs_only_its_signature(guarded, sim):
    sim.respond(CLAUDE, Reply(Thinking("Of bob."), "Fine."))
    client = Chatter(guarded(STUTTER), "messages", "anthropic")
    assert client.say("Hi")["content"][0]["thinking"] == "Of <bob>."
    client.say("Again")
    assert [(seen.signatures, seen.refusal) for seen in sim.seen()] == [([], None)] * 2


def test_a_history_is_guarded_once_and_a_random_guard_keeps_its_word(guarded, sim):
    gateway = guarded(on("input", 'return text + __import__("secrets").token_hex()'))
    sim.respond(CLAUDE, Reply("Fine."))
    client = Chatter(gateway, "chat", "anthropic")
    for turn in range(3):
        client.say(f"Turn {turn}")
    assert sim.seen()[-1].user_texts[:2] == sim.seen()[-2].user_texts
    assert gateway.metric("turngate_guard_calls_total", guard="house", on="input", result="changed") == 4
