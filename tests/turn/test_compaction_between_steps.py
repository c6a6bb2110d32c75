"""What a compaction in the middle of a turn must leave in place."""

import json

import pytest

from gateway.simulator import Call, Reply
from tests.harness import target
from tests.sockets import open_socket
from tests.store.stores import Gate
from tests.turn.rig import MODEL, WIRE, Client, server, state

AUTOMATIC = [{"type": "compaction", "compact_threshold": 2000}]
LONG_NOTE = Reply(Call("note", {"text": "a" * 9000}))
TASK = "Rename parse_v2 to read, except in legacy/."


def test_the_hook_sees_the_results_of_a_step_that_was_then_compacted(gateway, sim):
    given = []
    state.advise = given.append
    sim.script(MODEL, LONG_NOTE, Reply("Summary."), Reply("Done."))

    Client(gateway, "responses", model="hook-openai-chat").say(context_management=AUTOMATIC)

    assert [[call["name"] for call in info.calls] for info in given] == [["note"]]


@pytest.mark.parametrize("store", [True, False])
def test_the_message_that_the_model_is_working_on_stays_word_for_word(gateway, sim, store):
    sim.script(MODEL, LONG_NOTE, Reply("Old."), LONG_NOTE, Reply("New."), Reply("Done."), Reply("Yes."))
    client = Client(gateway, "responses", context_management=AUTOMATIC, store=store)

    client.say(TASK)
    client.say("Sure?")

    for seen in sim.seen()[-2:]:
        read = "".join(seen.user_texts)
        assert (read.count(TASK), "Old." in read, "New." in read) == (1, False, True)


def test_a_message_that_would_fill_the_prompt_again_is_only_summarised(gateway, sim):
    sim.script(MODEL, LONG_NOTE, Reply("Summary."), Reply("Done."))

    Client(gateway, "responses").say(TASK * 60, context_management=AUTOMATIC)

    assert TASK not in "".join(sim.seen()[-1].user_texts)


@pytest.mark.parametrize("outcome", ["steered", "interrupted"])
def test_no_step_follows_a_summary_during_which_the_client_broke_in(gateway, sim, outcome):
    summary = Gate(Reply("Summary."))
    sim.script(MODEL, LONG_NOTE, summary, Reply("Done."), Reply("Done."))
    with open_socket(gateway, target(WIRE), "key-a") as socket:
        socket.send(tools=[server("kit")], context_management=AUTOMATIC)
        running = socket.next()["response"]["id"]
        assert summary.reached.wait(15)
        frames = {
            "steered": {"type": "response.steer", "previous_response_id": running, "input": "Stop."},
            "interrupted": {"type": "response.interrupt", "response_id": running},
        }
        socket.connection.send(json.dumps(frames[outcome]))
        while not socket.next()["type"].endswith(".accepted"):
            pass
        summary.open()
        turn = socket.events()[-1]["response"]["turn"]
        if outcome == "steered":
            socket.events()

    assert (turn["outcome"], turn["steps"]) == (outcome, 2)
