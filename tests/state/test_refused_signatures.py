"""A signature that a provider has refused costs one attempt, and not one in every later turn."""

import pytest

from gateway.simulator import Call, Reply, Thinking
from tests.console.rig import shop
from tests.harness import OPENAI_SURFACES, until

# No profile says that this model binds its signatures to the prompt, so only its refusal tells.
MODEL = "anthropic/house-model"
THINKS = Reply(Thinking("Hm."), "Hello.")


def calls(sim):
    return sim.seen("house-model")


def refusals(sim):
    return [bool(seen.refusal) for seen in calls(sim)]


def blocks(seen):
    """The prompt's blocks without their cache markers, which move."""
    return [block | {"cache_control": None} for each in seen.body["messages"] for block in each["content"]]


def assert_extends(earlier, later):
    assert blocks(later)[: len(blocks(earlier))] == blocks(earlier)


def ask(gateway, instructions, **fields):
    reply = gateway.ask("responses", MODEL, instructions=instructions, reasoning={"effort": "low"}, **fields)
    return reply.raise_for_status().json()


def test_a_stored_response_remembers_it_on_another_worker_and_other_branches_keep_theirs(serve, sim):
    one, other = serve(), serve()
    sim.respond("house-model", THINKS)
    first = ask(one, "Old")
    second = ask(one, "New", previous_response_id=first["id"])
    ask(other, "New", previous_response_id=second["id"])
    ask(one, "Old", previous_response_id=first["id"])
    assert refusals(sim) == [False, True, False, False, False]
    _, refused, retried, later, branch = calls(sim)
    assert_extends(retried, later)
    assert len(later.signatures) == 1 and later.signatures != refused.signatures == branch.signatures


def test_a_conversation_remembers_it(serve, sim):
    gateway = serve()
    sim.respond("house-model", THINKS)
    conversation = gateway.post("/v1/conversations", {}).json()["id"]
    for instructions in ("Old", "New", "New"):
        ask(gateway, instructions, conversation=conversation)
    assert refusals(sim) == [False, True, False, False]


def test_a_reply_that_was_cut_short_remembers_it(gateway, sim):
    sim.script("house-model", THINKS, Reply(Thinking("Hm."), "Half of it", cut_after="content"), THINKS)
    first = ask(gateway, "Old")
    second = ask(gateway, "New", previous_response_id=first["id"], background=True, provider_stream=True)
    until(lambda: gateway.http.get(f"/v1/responses/{second['id']}").json()["status"] == "failed")
    ask(gateway, "New", previous_response_id=second["id"])
    assert refusals(sim) == [False, True, False, False]


def test_recall_remembers_it_on_another_worker(serve, sim, monkeypatch):
    config = shop(sim.origin, models={"house": {"targets": [MODEL], "tools": ["shop"]}})
    del config["tools"]["shop"]["require_approval"]  # Chat has no approvals.
    one, other = serve(**config), serve(**config)
    sim.script("house-model", Reply(Thinking("Hm."), Call("track_parcel")), THINKS, THINKS, THINKS)
    history = []
    for gateway, account in ((one, "old"), (one, "new"), (other, "new")):
        monkeypatch.setattr(sim.account, "secret", account)
        history.append({"role": "user", "content": "Hi"})
        reply = gateway.ask("chat", "house", messages=history, reasoning_effort="low").raise_for_status()
        history.append({"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]})
    assert refusals(sim) == [False, False, True, False, False]
    assert_extends(*calls(sim)[-2:])
    assert len(calls(sim)[-1].results) == 1


@pytest.mark.parametrize("surface", OPENAI_SURFACES)
def test_the_process_remembers_it_for_a_history_that_only_the_client_keeps(serve, sim, surface):
    gateway, history = serve(), []
    sim.respond("house-model", THINKS)
    for system in ("Old", "New", "New"):
        history.append({"role": "user", "content": "Hi"})
        sent = {
            "messages" if surface == "chat" else "input": [{"role": "system", "content": system}, *history]
        }
        reply = gateway.ask(surface, MODEL, store=False, reasoning={"effort": "low"}, **sent).json()
        history += [reply["choices"][0]["message"]] if surface == "chat" else reply["output"]
    assert refusals(sim) == [False, True, False, False]
    assert_extends(*calls(sim)[-2:])
