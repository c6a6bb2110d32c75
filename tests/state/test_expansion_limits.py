"""One `max_body` covers all that a request expands to, and nothing that a summary has replaced."""

import pytest

from gateway.simulator import Call, Reply
from tests.store.talk import (
    CLAUDE,
    KIT,
    MODEL,
    SCHEMA,
    ChatOwnTool,
    Conversation,
    call_to,
    error_of,
    ok,
    user,
)

TOO_LARGE = (413, "request_too_large")
TRIGGER = {"type": "compaction_trigger"}


def test_a_recalled_reply_counts_each_time_that_it_is_put_back(store, sim):
    gateway = store.serve(max_body=30_000)
    client = ChatOwnTool(gateway)
    client.fields["tools"] = [{"type": "function", "function": {"name": "own", "parameters": SCHEMA}}, KIT]
    sim.script(MODEL, lambda seen: Reply(call_to(seen, "lookup", q="x" * 4000)), Reply(Call("own", {})))
    client.ask(CLAUDE, "Hi")
    sim.respond(MODEL, Reply("Fine."))

    def send(messages):
        return gateway.ask("chat", CLAUDE, messages=messages, **client.fields)

    ok(send(client.history))
    assert "found xxx" in sim.seen()[-1].results[0]
    assert error_of(send(client.history * 4)) == TOO_LARGE
    assert error_of(send([*client.history, user("y" * 25_000)])) == TOO_LARGE


def test_files_count_with_the_stored_history(store, sim):
    sim.respond(MODEL, Reply("Fine."))
    gateway = store.serve(max_body=20_000)
    upload = {"file": ("a.txt", b"x" * 9000, "text/plain")}
    file_id = ok(gateway.http.post("/v1/files", files=upload, data={"purpose": "user_data"}))["id"]
    asked = [user([{"type": "input_file", "file_id": file_id}])]
    first = ok(gateway.ask("responses", CLAUDE, asked))["id"]
    assert error_of(gateway.ask("responses", CLAUDE, asked, previous_response_id=first)) == TOO_LARGE


@pytest.mark.parametrize("how", ["chain", "conversation", "chain from a conversation"])
def test_a_history_that_is_compacted_in_time_can_go_on_for_ever(store, sim, how):
    sim.respond(MODEL, Reply("Fine."))
    gateway = store.serve(max_body=20_000)
    named = {} if how == "chain" else {"conversation": Conversation(gateway).id}

    def say(given, leave=False):
        nonlocal named
        response = ok(gateway.ask("responses", CLAUDE, given, **named))
        if leave or "conversation" not in named:
            named = {"previous_response_id": response["id"]}

    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "own"}]}
    say([{"role": "developer", "content": "Be brief."}, tools, user("Hi")])
    for letter in "abc":
        say(letter * 12_000, leave=letter == "c" and how != "conversation")
        say([TRIGGER])
    say("Go on")
    seen = sim.seen()[-1]
    assert (seen.raw.count(b"Be brief."), seen.tools, b"ccc" in seen.raw) == (1, ["own"], False)
    say("d" * 12_000)
    assert error_of(gateway.ask("responses", CLAUDE, "e" * 12_000, **named)) == TOO_LARGE


def test_deleting_a_conversations_summary_brings_back_what_it_replaced(gateway, sim):
    sim.respond(MODEL, Reply("Fine."))
    conversation = Conversation(gateway, tools=[])
    conversation.say(CLAUDE, "one")
    conversation.say(CLAUDE, [TRIGGER])
    ok(gateway.http.delete(f"/v1/conversations/{conversation.id}/items/{conversation.items()[-1]['id']}"))
    conversation.say(CLAUDE, "two")
    assert sim.seen()[-1].user_texts == ["one", "two"]
