"""Scripts, faults and the demo, over real connections."""

import asyncio
import json
import logging
import signal

import httpx
import pytest

from gateway.simulator import WIRES, Call, Raw, Refuse, Reply, Simulator, Thinking, Usage, body, frames

every_wire = pytest.mark.parametrize("wire", WIRES)
FINISH = {
    "anthropic": b"end_turn",
    "gemini": b"STOP",
    "openai-chat": b'"stop"',
    "openai-responses": b"response.completed",
    "bedrock": b"end_turn",
}


def request(wire, model="m", stream=False, tool="add"):
    schema = {"type": "object"}
    common = {"model": model, "stream": stream}
    messages = [{"role": "user", "content": "Sum?"}]
    match wire:
        case "anthropic":
            tools = [{"name": tool, "input_schema": schema}]
            return "/v1/messages", common | {"max_tokens": 9, "messages": messages, "tools": tools}
        case "openai-chat":
            tools = [{"type": "function", "function": {"name": tool}}]
            return "/v1/chat/completions", common | {"messages": messages, "tools": tools}
        case "openai-responses":
            return "/v1/responses", common | {
                "input": messages,
                "tools": [{"type": "function", "name": tool}],
            }
        case "gemini":
            method = "streamGenerateContent?alt=sse" if stream else "generateContent"
            tools = [{"functionDeclarations": [{"name": tool}]}]
            return f"/v1/models/{model}:{method}", {
                "contents": [{"parts": [{"text": "Sum?"}]}],
                "tools": tools,
            }
        case "bedrock":
            config = {"tools": [{"toolSpec": {"name": tool, "inputSchema": {"json": schema}}}]}
            fields = {"messages": [{"role": "user", "content": [{"text": "Sum?"}]}], "toolConfig": config}
            return f"/model/{model}/converse{'-stream' * stream}", fields


@pytest.fixture
def sim():
    return Simulator()


@pytest.fixture
async def client(sim):
    headers = {"anthropic-version": "2023-06-01"}
    async with (
        sim.serving() as origin,
        httpx.AsyncClient(base_url=origin, headers=headers, trust_env=False, verify=False) as client,
    ):
        yield client


async def post(client, wire="openai-chat", **options):
    path, fields = request(wire, **options)
    return await client.post(path, json=fields)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def test_entries_are_used_in_order_across_wires(sim, client):
    async def echo(seen):
        return Reply(f"{seen.wire}: {seen.user_texts[0]}")

    sim.script("m", Raw(b"<html>", content_type="text/html"), echo, Refuse(503, retry_after=0.5))
    assert (await post(client, "gemini")).content == b"<html>"
    assert "bedrock: Sum?" in (await post(client, "bedrock")).text
    refused = await post(client, "anthropic")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "0.5")
    exhausted = await post(client)
    assert (exhausted.status_code, "exhausted" in exhausted.text) == (400, True)
    sim.respond("m", lambda seen: Reply("standing"))
    assert "standing" in (await post(client)).text
    assert [seen.refusal is None for seen in sim.seen("m")] == [True, True, True, False, True]


async def test_a_refused_request_uses_no_entry(sim, client):
    sim.script("m", Reply("Hi"))
    assert (await post(client, tool="bad name")).status_code == 400
    assert (await post(client)).status_code == 200


async def test_a_script_that_raises_says_so(sim, client):
    sim.script("m", lambda seen: 1 / 0)
    assert "ZeroDivisionError" in (await post(client)).text


@every_wire
async def test_a_body_of_the_wrong_shape_is_a_400(sim, client, wire):
    sim.respond("m", Reply("Hi"))
    path, fields = request(wire)
    for content in (b"{", b"[]", b"\xff", b"[" * 100_000):
        assert (await client.post(path, content=content)).status_code == 400
    for name in fields.keys() - {"stream", "max_tokens"}:
        for junk in (7, [7], [{"role": 7}]):
            assert (await client.post(path, json=fields | {name: junk})).status_code == 400, (name, junk)


@every_wire
async def test_the_key_is_required(sim, client, wire):
    sim.api_key = "secret"
    assert (await post(client, wire, model="demo")).status_code == {"gemini": 400, "bedrock": 403}.get(
        wire, 401
    )
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(wire)
    client.headers.update({header: "secret"} if header else {"authorization": "Bearer secret"})
    assert (await post(client, wire, model="demo")).status_code == 200


@every_wire
def test_faults_change_the_frames(wire):
    def played(**faults):
        return frames(Reply("abc", **faults), wire)

    full = played()
    data = b"".join(full)
    assert FINISH[wire] in data
    assert FINISH[wire] not in b"".join(played(cut_after="ending"))
    assert b'"a"' in played(cut_after="content")[-1]
    assert (played(cut_after=2), played(cut_after=-1)) == (full[:2], full[:-1])
    assert b"".join(played(cut_at_byte=150)) == data[:150]
    assert b"".join(played(repeat_ending=True)).count(FINISH[wire]) == 2 * data.count(FINISH[wire])
    garbled = played(garbage_at=1)
    assert garbled[:1] + garbled[2:] == full
    assert b"Overloaded" in played(error_after=1)[1]
    if wire != "bedrock":
        assert b"".join(played(crlf=True)) == data.replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("wire", "sign"),
    [
        ("anthropic", "max_tokens"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("bedrock", "malformed_tool_use"),
        ("openai-chat", "{oops"),
        ("openai-responses", "{oops"),
    ],
)
def test_malformed_arguments_in_a_whole_reply(wire, sign):
    assert sign in json.dumps(json.loads(body(Reply(Call("add", "{oops")), wire)))


def test_usage_parts_cannot_exceed_their_totals():
    with pytest.raises(ValueError, match="includes"):
        Usage(input=10, cache_read=80)


@pytest.mark.parametrize("stream", [False, True])
async def test_clean_cut_and_abort(sim, client, stream, caplog):
    sim.script(
        "m", Reply("abc", cut_at_byte=50, split=7, delay=0.001), Reply("abc", cut_at_byte=50, abort=True)
    )
    assert len((await post(client, stream=stream)).content) == 50
    with pytest.raises(httpx.RemoteProtocolError):
        await post(client, stream=stream)
    assert not any(seen.disconnected for seen in sim.seen("m"))
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


async def test_leaving_before_the_headers_is_noticed(sim, client):
    sim.script("m", Reply("abc", stall=600))
    asking = asyncio.create_task(post(client))
    await until(lambda: sim.seen("m"))
    asking.cancel()
    await until(lambda: sim.seen("m")[0].disconnected)


async def test_pings_flow_during_a_stall_and_leaving_is_noticed(sim, client):
    sim.script("m", Reply("abc", stall=600, stall_after="content", ping_every=0.001))
    path, fields = request("anthropic", stream=True)
    async with client.stream("POST", path, json=fields) as reply:
        data, chunks = b"", reply.aiter_bytes()
        while data.count(b"event: ping") < 2:
            data += await anext(chunks)
        await chunks.aclose()
    assert data.count(b"text_delta") == 1
    await until(lambda: sim.seen("m")[0].disconnected)


async def test_serving_leaves_the_process_alone_and_stops_during_a_stall(sim):
    def process_state():
        access = logging.getLogger("uvicorn.access")
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), access.propagate

    before = process_state()
    sim.script("m", Reply("abc", stall=600))
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        async with sim.serving() as origin:
            client.base_url = origin
            asking = asyncio.create_task(post(client))
            await until(lambda: sim.seen("m"))
            assert process_state() == before
        with pytest.raises(httpx.TransportError):
            await asking


@every_wire
async def test_demo_echoes_or_calls_the_clock_and_keeps_nothing(sim, client, wire):
    plain = (await post(client, wire, model="demo-model")).text
    assert "simulated" in plain
    assert "Sum?" in plain
    calling = await post(client, wire, model="demo-model", tool="current_time", stream=True)
    assert b"current_time" in calling.content
    assert b"Sum?" not in calling.content
    assert not sim.seen()
    assert not sim.account.responses


async def test_demo_quotes_the_result(client):
    path, fields = request("openai-chat", "demo", tool="current_time")
    message = (await client.post(path, json=fields)).json()["choices"][0]["message"]
    fields["messages"] += [
        message,
        {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "noon"},
    ]
    assert "current_time tool returned: noon" in (await client.post(path, json=fields)).text


@every_wire
def test_frames_are_deterministic_and_take_any_text(wire):
    reply = Reply(Thinking(), Thinking(redacted=True), "\ud83d", "", Call("add", ""))
    assert frames(reply, wire) == frames(reply, wire)
    json.loads(body(reply, wire))
