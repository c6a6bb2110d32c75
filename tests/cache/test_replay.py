"""A hit is a turn like any other, except that no model is called."""

import json

import pytest
from websockets.sync.client import connect

from gateway.simulator import Call, Raw, Refuse, Reply, Thinking
from tests.harness import MODELS, PATHS, SURFACES, WIRES, function, question, sse

CLAUDE = MODELS["anthropic"]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}


def result(reply):
    assert reply.status_code == 200, reply.text
    return reply.headers.get("x-turngate-cache")


def text_of(surface, reply):
    if "event-stream" not in reply.headers["content-type"]:
        body = reply.json()
        if surface == "chat":
            return body["choices"][0]["message"]["content"]
        messages = [body] if surface == "messages" else [o for o in body["output"] if o["type"] == "message"]
        blocks = [block for message in messages for block in message["content"]]
        return "".join(block.get("text", "") for block in blocks)
    frames = [frame for frame in sse(reply.text) if frame != "[DONE]"]
    if surface == "chat":
        return "".join(each["delta"].get("content") or "" for f in frames for each in f["choices"])
    if surface == "messages":
        return "".join(frame.get("delta", {}).get("text", "") for frame in frames)
    return "".join(frame["delta"] for frame in frames if frame["type"] == "response.output_text.delta")


def on_wires(*wires):
    """Claude's replies also take the native path, so they alone are in the quick suite."""
    slow = [pytest.param(wire, marks=pytest.mark.system) for wire in wires if wire != "anthropic"]
    return pytest.mark.parametrize("wire", ["anthropic", *slow])


@on_wires(*WIRES)
@pytest.mark.parametrize("surface", SURFACES)
def test_streams_and_json_share_an_entry(gateway, sim, surface, wire):
    sim.respond(MODELS[wire], Reply(Thinking("Hm."), "It is Paris."))
    for first in (False, True):
        streams = (first, False, True)
        replies = [gateway.ask(surface, wire, f"Capital {first}?", stream=stream) for stream in streams]
        assert [*map(result, replies)] == ["miss", "hit", "hit"]
        assert [text_of(surface, reply) for reply in replies] == ["It is Paris."] * 3
    assert len(sim.seen()) == 2


@on_wires("anthropic", "gemini", "openai-responses")
@pytest.mark.parametrize("surface", SURFACES)
def test_a_call_has_a_fresh_id_and_is_continued_with_its_signature(gateway, sim, surface, wire):
    sim.script(MODELS[wire], Reply(Thinking("Hm."), Call("weather", {"city": "Oslo"})), Reply("Cold."))
    body = question(surface, wire, tools=[function(surface, "weather", PARAMETERS)])
    first = gateway.post(PATHS[surface], body | {"stream": True})
    hit, other = (gateway.post(PATHS[surface], body) for _ in range(2))
    assert [*map(result, (first, hit, other))] == ["miss", "hit", "hit"]

    answer = hit.json()
    if surface == "chat":
        message = answer["choices"][0]["message"]
        call_id = message["tool_calls"][0]["id"]
        body["messages"] += [message, {"role": "tool", "tool_call_id": call_id, "content": "-3"}]
    elif surface == "messages":
        call_id = answer["content"][-1]["id"]
        output = {"type": "tool_result", "tool_use_id": call_id, "content": "-3"}
        said = {"role": "assistant", "content": answer["content"]}
        body["messages"] += [said, {"role": "user", "content": [output]}]
    else:
        call_id = answer["output"][-1]["call_id"]
        output = {"type": "function_call_output", "call_id": call_id, "output": "-3"}
        body |= {"previous_response_id": answer["id"], "input": [output]}
    for each in (first, other):
        assert call_id not in each.text
        assert answer["id"] not in each.text
    assert text_of(surface, gateway.post(PATHS[surface], body)) == "Cold."
    _, seen = sim.seen()
    assert (seen.refusal, seen.calls, seen.results) == (None, [Call("weather", {"city": "Oslo"})], ["-3"])
    assert seen.signatures


def test_a_stored_history_matches_by_its_content(gateway, sim):
    sim.respond(MODELS["openai-responses"], Reply(Thinking("Hm."), "Yes."))
    texts = ("One", "One", "Two")
    ids = [gateway.ask("responses", "openai-responses", text).json()["id"] for text in texts]
    later = [gateway.ask("responses", "openai-responses", "And?", previous_response_id=each) for each in ids]
    assert [*map(result, later)] == ["miss", "hit", "miss"]


@pytest.mark.parametrize("surface", SURFACES)
def test_a_hit_is_recorded_and_uses_no_tokens(gateway, sim, surface):
    sim.respond(CLAUDE, Reply("Yes."))
    hits = gateway.metric("turngate_response_cache_total", model="anthropic", result="hit")
    miss, hit = (gateway.ask(surface, "anthropic") for _ in range(2))
    usage = hit.json()["usage"]
    assert [usage.get(name, 0) for name in ("input_tokens", "output_tokens", "total_tokens")] == [0, 0, 0]
    assert gateway.metric("turngate_response_cache_total", model="anthropic", result="hit") == hits + 1
    paid, free = (
        gateway.http.get(f"/console/api/turns/{each.headers['x-request-id']}").json() for each in (miss, hit)
    )
    assert (paid["cache"], free["cache"], free["target"]) == ("miss", "hit", paid["target"])
    assert (free["attempts"], free["usage"]["cost"], free["usage"]["input"]) == ([], 0, 0)


def test_a_hit_repeats_the_warnings(gateway, sim):
    sim.respond(CLAUDE, Reply("Yes."))
    miss, hit = (gateway.ask("chat", "anthropic", frequency_penalty=0.5) for _ in range(2))
    assert result(hit) == "hit"
    assert hit.headers["x-turngate-warnings"] == miss.headers["x-turngate-warnings"]


def test_a_retried_stream_keeps_only_its_last_attempt(gateway, sim):
    sim.script(CLAUDE, Refuse(503), Reply("Yes."))
    gateway.ask("messages", "anthropic", stream=True)
    assert text_of("messages", gateway.ask("messages", "anthropic")) == "Yes."


def test_whatever_can_change_the_answer_is_in_the_match(gateway, sim):
    sim.respond(CLAUDE, Reply("{}"))

    def attached(data):
        file = {"filename": "a.txt", "file_data": f"data:text/plain;base64,{data}"}
        return {"messages": [{"role": "user", "content": [{"type": "file", "file": file}]}]}

    variants = [
        {},
        {"user": "ann"},
        {"user": "bob"},
        {"temperature": 0.5},
        {"max_tokens": 9000},
        {"reasoning_effort": "high"},
        {"response_format": {"type": "json_object"}},
        {"tools": [function("chat", "weather", PARAMETERS)]},
        {"models": ["gemini"]},
        {"unheard_of": 1},
        attached("YQ=="),
        attached("Yg=="),
    ]
    for expected in ("miss", "hit"):
        results = [result(gateway.ask("chat", "anthropic", **fields)) for fields in variants]
        assert results == [expected] * len(variants)
    assert result(gateway.ask("chat", "anthropic", metadata={"run": "7"})) == "hit"


def test_claudes_own_fields_and_headers_are_in_the_match(gateway, sim):
    sim.respond(CLAUDE, Reply("Yes."))
    body, beta = question("messages", "anthropic"), {"anthropic-beta": "context-1m-2025-08-07"}
    variants = [(body, {}), (body, beta), (body | {"service_tier": "standard_only"}, {})]
    for expected in ("miss", "hit"):
        replies = [gateway.post(PATHS["messages"], each, headers=headers) for each, headers in variants]
        assert [*map(result, replies)] == [expected] * 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        Refuse(400),
        Reply("It is", stop="length"),
        Reply("It is", stop="filter"),
        Reply("It is", stop="pause_turn"),
        Reply("It is", cut_after="ending"),
        Reply(Thinking("Hm.")),
    ],
    ids=repr,
)
def test_only_a_whole_answer_is_kept(gateway, sim, reply, stream):
    sim.respond(CLAUDE, reply)
    gateway.ask("messages", "anthropic", stream=stream)
    assert gateway.ask("messages", "anthropic").headers["x-turngate-cache"] == "miss"


def test_a_turn_is_kept_only_if_it_ran_no_tool(gateway, sim):
    sim.script(CLAUDE, Reply(Call("lookup")), Reply("Found."), Reply("I know."))
    replies = [gateway.ask("chat", "agent") for _ in range(3)]
    assert [*map(result, replies)] == ["miss", "miss", "hit"]
    assert text_of("chat", replies[-1]) == "I know."


def test_a_call_that_awaits_approval_is_not_kept(gateway, sim):
    sim.respond(CLAUDE, Reply(Call("lookup")))
    tools = [{"type": "mcp", "server_label": "kit", "require_approval": "always"}]
    assert [result(gateway.ask("responses", "anthropic", tools=tools)) for _ in range(2)] == ["miss"] * 2


@pytest.mark.parametrize("surface", SURFACES)
def test_a_tool_that_the_provider_ran_unasked_is_not_kept(gateway, sim, surface):
    ran = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}
    message = {"type": "message", "content": [ran, {"type": "text", "text": "4"}], "stop_reason": "end_turn"}
    sim.respond(CLAUDE, Raw(json.dumps(message)))
    assert [result(gateway.ask(surface, "anthropic")) for _ in range(2)] == ["miss"] * 2


IMAGE = {"type": "input_image", "image_url": "https://example.com/now.png"}


@pytest.mark.parametrize(
    ("surface", "fields"),
    [
        *[(surface, fields) for surface in SURFACES for fields in ({"store": False}, {"cache": False})],
        ("chat", {"cache": {"no-store": True}}),
        ("chat", {"n": 2}),
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("messages", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        ("responses", {"input": [{"role": "user", "content": [IMAGE]}]}),
    ],
)
def test_some_requests_neither_read_nor_write(gateway, sim, surface, fields):
    sim.respond(CLAUDE, Reply("Yes."))
    replies = [gateway.ask(surface, "anthropic", **each) for each in (fields, {}, fields)]
    assert [*map(result, replies)] == ["bypass", "miss", "bypass"]
    assert not any("cache" in seen.body for seen in sim.seen())


@pytest.mark.parametrize(
    ("header", "field", "kept"),
    [
        ("No-Cache", None, "New."),
        ("private, max-age=0", None, "New."),
        ("private", {"no-cache": True}, "New."),
        ("no-cache, no-store", None, "Old."),
    ],
)
def test_no_cache_refreshes_an_entry_and_no_store_leaves_it(gateway, sim, header, field, kept):
    sim.script(CLAUDE, Reply("Old."), Reply("New."))
    gateway.ask("chat", "anthropic")
    body = question("chat", "anthropic", cache=field)
    fresh = gateway.post(PATHS["chat"], body, headers={"cache-control": header})
    assert (result(fresh), text_of("chat", fresh)) == ("bypass", "New.")
    assert text_of("chat", gateway.ask("chat", "anthropic")) == kept


def test_a_bad_field_is_named(gateway, sim):
    sim.respond(CLAUDE, Reply("Yes."))
    for given, param in (("no", "cache"), ({"no-cache": "yes"}, "cache.no-cache")):
        assert gateway.ask("chat", "anthropic", cache=given).json()["error"]["param"] == param
    assert "cache.ttl" in gateway.ask("chat", "anthropic", cache={"ttl": 5}).headers["x-turngate-warnings"]


def test_it_is_off_unless_the_alias_turns_it_on(gateway, sim):
    sim.respond(CLAUDE, Reply("Yes."))
    assert [result(gateway.ask("chat", "plain", cache=True)) for _ in range(2)] == [None, None]
    assert len(sim.seen()) == 2


@pytest.mark.system
def test_sockets_background_turns_and_conversations_share_entries(gateway, sim):
    sim.respond(CLAUDE, Reply("Yes."))
    client, asked = gateway.client(), {"model": "anthropic", "input": "Hi"}
    client.responses.create(**asked)
    with connect(gateway.origin.replace("http", "ws") + "/v1/responses", proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", **asked}))
        done = next(event for event in map(json.loads, socket) if event["type"] == "response.completed")
    assert client.responses.retrieve(done["response"]["id"]).output_text == "Yes."
    *_, last = client.responses.create(**asked, background=True, stream=True)
    assert last.response.output_text == "Yes."
    conversation = client.conversations.create().id
    client.responses.create(**asked, conversation=conversation)
    assert [item.role for item in client.conversations.items.list(conversation)] == ["assistant", "user"]
    assert len(sim.seen()) == 1
