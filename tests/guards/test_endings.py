"""Output guards where a turn does more than answer: citations, summaries and interruptions."""

import json

import pytest

from gateway.simulator import Call, Raw, Refuse, Reply
from tests.guards.house import SECRET, on, sent
from tests.harness import MODELS, SURFACES, question, until
from tests.sockets import open_socket

CLAUDE = MODELS["anthropic"]
REDACT = on("output", f'return text.replace("{SECRET}", "[email]")')
HOLDS = """
import asyncio, pathlib

@gateway.guard(on="output")
async def check(text):
    pathlib.Path(__file__).with_name("held").touch()
    await asyncio.Event().wait()
"""


@pytest.mark.parametrize("text", ["Ask her.", f"Ask {SECRET}."])
def test_citations_do_not_quote_what_was_removed(guarded, sim, stored, text):
    gateway = guarded(REDACT)
    quoted = {"url": f"https://a.test/{SECRET}", "title": SECRET, "cited_text": SECRET}
    block = {"type": "text", "text": text, "citations": [{"type": "web_search_result_location", **quoted}]}
    message = {"type": "message", "role": "assistant", "content": [block], "stop_reason": "end_turn"}
    sim.respond(CLAUDE, Raw(json.dumps(message)))
    replies = [gateway.ask(surface, "anthropic", provider_stream=False) for surface in SURFACES]
    for reply in replies:
        assert text.replace(SECRET, "[email]") in reply.text
        assert ("a.test/[email]" in reply.text) == (SECRET not in text)
        assert ("citations were left out" in reply.headers.get("x-turngate-warnings", "")) == (SECRET in text)
    assert SECRET not in "".join(reply.text for reply in replies) + stored(replies[-1])


def test_a_summary_so_far_is_guarded_before_the_next_step_reads_it(guarded, sim):
    sim.respond(CLAUDE, Reply(f"It is about {SECRET}."))
    body = question("responses", "anthropic", "word " * 1000, turn={"context_window": 2000})
    assert guarded(REDACT).post("/v1/responses/compact", body).status_code == 200
    assert SECRET not in sent(sim)
    assert "It is about [email]." in sim.seen()[-1].user_texts[0]


def test_a_failed_summary_quotes_nothing(guarded, sim, stored, caplog):
    sim.respond(CLAUDE, Refuse(400, f"Bad: {SECRET}"))
    reply = guarded(REDACT).post("/v1/responses/compact", question("responses", "anthropic"))
    assert (reply.status_code, "Bad: [email]" in reply.text) == (400, True)
    assert SECRET not in reply.text + stored(reply) + caplog.text


@pytest.mark.system
def test_an_interrupt_ends_a_step_that_a_guard_holds(guarded, sim, tmp_path):
    sim.script(CLAUDE, Reply(SECRET, Call("lookup")))
    with open_socket(guarded(HOLDS, timeout=3), "agent") as socket:
        socket.send()
        named = socket.next()["response"]["id"]
        until((tmp_path / "held").exists)
        socket.connection.send(json.dumps({"type": "response.interrupt", "response_id": named}))
        events = socket.events()
    assert events[-1]["type"] == "response.incomplete"
    assert events[-1]["response"]["usage"]["output_tokens"] == 5
    assert SECRET not in json.dumps(events)


@pytest.mark.system
def test_a_cancelled_step_that_a_guard_holds_is_not_stored(guarded, sim, stored, tmp_path):
    gateway = guarded(HOLDS)
    sim.script(CLAUDE, Reply(SECRET))
    begun = gateway.ask("responses", "anthropic", background=True)
    until((tmp_path / "held").exists)
    cancelled = gateway.post(f"/v1/responses/{begun.json()['id']}/cancel", {})
    assert cancelled.json()["status"] == "cancelled"
    assert SECRET not in cancelled.text + stored(begun)
