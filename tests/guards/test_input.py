"""What an input guard removes reaches no provider, client or store, however it was sent."""

import json
from base64 import b64decode, b64encode

import pytest

from gateway.simulator import Call, Reply
from tests.guards.house import REDACT, SECRET, Chatter, on, sent
from tests.harness import MODELS, PATHS, SURFACES, question, target
from tests.sockets import open_socket

CLAUDE, LOCAL = MODELS["anthropic"], MODELS["openai-chat"]
ARGUMENTS = json.dumps({"to": [SECRET], SECRET: 1}).replace("@", "\\u0040")
FILE = b64encode(f"Write to {SECRET}".encode()).decode()
SCHEMA = {"type": "object", "properties": {"description": {"type": "string", "description": SECRET}}}
BODIES = {
    "chat": {
        "messages": [
            {"role": "developer", "content": SECRET},
            {"role": "user", "name": SECRET, "content": [{"type": "text", "text": SECRET}]},
            {
                "role": "assistant",
                "content": SECRET,
                "reasoning_content": SECRET,
                "tool_calls": [{"id": "c", "function": {"name": "mail", "arguments": ARGUMENTS}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": SECRET},
            {"role": "user", "content": [{"type": "file", "file": {"filename": "a.txt", "file_data": FILE}}]},
        ],
        "tools": [{"type": "function", "function": {"name": "mail", "parameters": SCHEMA}}],
        "prediction": {"type": "content", "content": SECRET},
        "metadata": {"id": SECRET},
        "documents": [{"text": SECRET}],
    },
    "responses": {
        "instructions": SECRET,
        "input": [
            {"role": "user", "content": SECRET},
            {"type": "function_call", "call_id": "c", "name": "mail", "arguments": ARGUMENTS},
            {"type": "function_call_output", "call_id": "c", "output": SECRET},
            {"role": "user", "content": [{"type": "input_file", "file_data": f"data:text/plain,{SECRET}"}]},
        ],
        "tools": [{"type": "function", "name": "mail", "description": SECRET, "parameters": SCHEMA}],
        "metadata": {"to": SECRET},
    },
    "messages": {
        "system": [{"type": "text", "text": SECRET}],
        "messages": [
            {"role": "user", "content": SECRET},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": SECRET, "signature": "abc"},
                    {"type": "tool_use", "id": "c", "name": "mail", "input": {"id": SECRET}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "c", "content": SECRET},
                    {
                        "type": "document",
                        "title": SECRET,
                        "source": {"type": "text", "media_type": "text/plain", "data": SECRET},
                    },
                ],
            },
        ],
        "tools": [{"name": "mail", "input_schema": SCHEMA}],
    },
}
INPUT_ONLY = on("input", f'return text.replace("{SECRET}", "[email]")')


def test_no_field_of_any_surface_gets_past(guarded, sim, stored):
    gateway, replies = guarded(INPUT_ONLY), []
    for wire in ("anthropic", "openai-chat"):
        sim.respond(MODELS[wire], Reply("Done."))
        for surface in SURFACES:
            for stream in (False, True):
                body = question(surface, wire, stream=stream) | BODIES[surface]
                replies.append(gateway.post(PATHS[surface], body))
                assert replies[-1].status_code == 200, replies[-1].text
                assert b"[email]" in sim.seen()[-1].raw
    everything = sent(sim) + "".join(reply.text for reply in replies) + stored(replies[-1])
    assert "example.com" not in everything
    assert FILE not in everything


def test_counts_embeddings_compaction_and_background_turns(guarded, sim, stored):
    gateway = guarded()
    sim.script(CLAUDE, Reply(f"A summary of {SECRET}."), Reply("Done."), Reply(f"It is {SECRET}."))
    replies = [
        gateway.post("/v1/messages/count_tokens", question("messages", "anthropic", SECRET, max_tokens=None)),
        gateway.post("/v1/responses/input_tokens", question("responses", "anthropic", SECRET)),
        gateway.post("/v1/embeddings", {"model": "openai-chat", "input": [SECRET]}),
        compacted := gateway.post("/v1/responses/compact", question("responses", "anthropic", SECRET)),
        gateway.post("/v1/responses", {"model": target("anthropic"), "input": compacted.json()["output"]}),
        gateway.ask("responses", "anthropic", SECRET, background=True, stream=True),
    ]
    assert [reply.status_code for reply in replies] == [200] * 6
    assert SECRET not in sent(sim) + "".join(reply.text for reply in replies) + stored(replies[-1])
    tokens = gateway.post("/v1/embeddings", {"model": "openai-chat", "input": [[1, 2]]})
    assert tokens.json()["error"]["code"] == "guard_needs_text"


def test_a_socket_and_its_steers(guarded, sim):
    sim.respond(CLAUDE, Reply(f"Ask {SECRET}."))
    with open_socket(guarded(), "anthropic") as socket:
        first = socket.ask(SECRET, instructions=SECRET)
        steer = {"type": "response.steer", "previous_response_id": first["id"], "input": f"And {SECRET}"}
        socket.connection.send(json.dumps(steer))
        events = socket.events()
    assert sim.seen()[-1].user_texts == ["[email]", "And [email]"]
    assert SECRET not in sent(sim) + json.dumps([first, events])


def test_an_alias_guards_however_it_is_reached_but_not_its_raw_target(guarded, sim):
    gateway = guarded()
    sim.respond(LOCAL, Reply("Done."))
    gateway.ask("chat", target("openai-chat"), SECRET, models=["anthropic"])
    gateway.ask("chat", "openai-chat", SECRET, models=[target("anthropic")])
    gateway.ask("chat", f"wild-{LOCAL}", SECRET)
    gateway.ask("chat", "small", SECRET)
    gateway.ask("chat", target("openai-chat"), SECRET)
    assert [seen.user_texts for seen in sim.seen()] == [["[email]"]] * 4 + [[SECRET]]


def test_a_team_guards_every_model_and_its_conversations(guarded, sim, stored):
    gateway = guarded(teams={"ops": {"guards": ["house"]}}, keys={"ann": {"secret": "s", "team": "ops"}})
    sim.respond(CLAUDE, Reply("Done."))
    items = {"items": [{"role": "user", "content": SECRET}], "metadata": {"to": SECRET}}
    made = gateway.post("/v1/conversations", items, "s")
    path = f"/v1/conversations/{made.json()['id']}"
    replies = [made, gateway.post(f"{path}/items", items, "s"), gateway.post(path, items, "s")]
    replies.append(gateway.ask("responses", target("anthropic"), SECRET, "s", conversation=made.json()["id"]))
    assert sent(sim).count("[email]") == 3
    assert SECRET not in sent(sim) + "".join(reply.text for reply in replies) + stored(replies[-1])


@pytest.mark.system
@pytest.mark.parametrize("kept", ["recalled", "sealed", "stored"])
def test_a_history_that_was_made_without_guards(guarded, sim, kept):
    gateway = guarded()
    sim.script(CLAUDE, Reply(Call("lookup", {"name": SECRET})), Reply(f"It is {SECRET}."), Reply("Done."))
    surface, fields = ("chat", {}) if kept == "recalled" else ("responses", {"store": kept == "stored"})
    client = Chatter(gateway, surface, "open-agent", **fields)
    first = client.say("Who?")
    client.model = "agent"
    if kept == "stored":
        client.history, client.fields = [], {"previous_response_id": first["id"]}
    client.say("Again")
    assert sim.seen()[-1].results == ["Found [email] for [email]"]
    assert SECRET.encode() not in sim.seen()[-1].raw


def test_prompt_variables_and_files_of_any_label(guarded, sim):
    sim.respond(MODELS["openai-responses"], Reply("Done."))
    file = {"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{FILE}"}
    guarded().ask("responses", "openai-responses", prompt={"id": "p", "variables": {"id": SECRET, "f": file}})
    variables = sim.seen()[0].body["prompt"]["variables"]
    assert variables["id"] == "[email]"
    assert b64decode(variables["f"]["file_data"].partition(",")[2]) == b"Write to [email]"


def test_a_tool_result_guard_sees_only_results(guarded, sim):
    gateway = guarded(on("tool_result", 'return "checked"'))
    sim.respond(CLAUDE, Reply("Done."))
    for surface in SURFACES:
        body = json.dumps(question(surface, "anthropic") | BODIES[surface]).replace('"abc"', '"tg1."')
        gateway.post(PATHS[surface], json.loads(body))
        seen = sim.seen()[-1]
        assert (seen.results, SECRET in seen.user_texts[0]) == (["checked"], True)


@pytest.mark.system
def test_a_server_tools_result_is_guarded_before_it_is_cut(guarded, sim, stored):
    gateway, replies = guarded(REDACT, turn={"max_tool_output": 200}), []
    for surface in SURFACES:
        sim.script(CLAUDE, Reply(Call("lookup", {"name": "x" * 300})), Reply("Done."))
        replies.append(gateway.ask(surface, "agent", stream=True, user="u"))
        assert sim.seen()[-1].results[0].startswith("Found [email]")
    assert SECRET not in sent(sim) + "".join(reply.text for reply in replies) + stored(replies[-1])


def test_a_call_that_was_proposed_without_guards_is_guarded_when_approved(guarded, sim):
    gateway = guarded()
    tools = [{"type": "mcp", "server_label": "kit", "require_approval": "always"}]
    sim.script(CLAUDE, Reply(Call("lookup", {"name": SECRET})), Reply("Done."))
    first = gateway.ask("responses", target("anthropic"), tools=tools).json()
    answer = {
        "type": "mcp_approval_response",
        "approval_request_id": first["output"][-1]["id"],
        "approve": True,
    }
    reply = gateway.ask("responses", "anthropic", [answer], tools=tools, previous_response_id=first["id"])
    assert sim.seen()[-1].results == ["Found [email] for [email]"]
    assert SECRET not in sim.seen()[-1].raw.decode() + reply.text
