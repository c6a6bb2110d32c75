"""A client's call can stream as it is written, and is never runnable unless its step finishes."""

import json
from functools import cache
from itertools import groupby

import httpx
import pytest

from gateway.simulator import Call, Reply, Text, Thinking, frames
from tests.harness import MODELS, ROOT, SURFACES, WIRES, in_thread, providers, sse, target
from translators.errors import ProviderFailure, Warnings
from translators.fit.profiles import Target, profile_for
from translators.fit.prompt import prepare
from translators.items import Message, Request
from translators.items import Text as Words
from translators.wires.reader import Reader
from translators.wires.registry import WIRES as CODECS
from translators.wires.step import Step

ARGUMENTS = {"path": "a.txt", "lines": [{"text": "caf\u00e9 }"}, {"text": "{}"}], "mode": {"append": True}}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "write", "parameters": SCHEMA}}],
    "responses": [{"type": "function", "name": "write", "parameters": SCHEMA}],
    "messages": [{"name": "write", "input_schema": SCHEMA}],
}
CUSTOM = {"type": "custom", "name": "patch"}
PATCH = '*** Add File: "caf\u00e9 \U0001f600"\n+{\\n}\t\n'
PIECEWISE = [wire for wire in WIRES if wire != "gemini"]  # Gemini sends a call in one frame.
every_surface = pytest.mark.parametrize("surface", SURFACES)


class Chunks(httpx.AsyncByteStream):
    def __init__(self, chunks):
        self.chunks = chunks

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Ask for a stream, which the provider answers with exactly these chunks."""
    playing = []

    def provider(request):
        kind = "application/vnd.amazon.eventstream" if "converse" in request.url.path else "text/event-stream"
        return httpx.Response(200, headers={"content-type": kind}, stream=Chunks(playing))

    config = {
        "providers": providers("http://127.0.0.1:9"),
        "retry": {"attempts": 1},
        "models": {"agent": {"targets": [target("openai-chat")], "stream_arguments": True}},
    }
    folder = tmp_path_factory.mktemp("play")
    with in_thread(config, folder, transport=httpx.MockTransport(provider)) as gateway:

        def play(surface, model, chunks, **fields):
            playing[:] = chunks
            return sse(gateway.ask(surface, model, stream=True, **{"tools": TOOLS[surface], **fields}).text)

        yield play


def calls_in(events):
    """Each call's pieces, and whether any event tells a client that a call is finished."""
    pieces, finished, blocks = {}, False, set()
    for event in [event for event in events if event != "[DONE]"]:
        kind = event.get("type")
        for choice in event.get("choices") or ():
            finished |= choice["finish_reason"] == "tool_calls"
            for call in choice["delta"].get("tool_calls") or ():
                pieces.setdefault(call["index"], []).append(call["function"]["arguments"])
        if kind in ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta"):
            pieces.setdefault(event["output_index"], []).append(event["delta"])
        elif kind == "content_block_delta" and "partial_json" in event["delta"]:
            blocks.add(event["index"])
            pieces.setdefault(event["index"], []).append(event["delta"]["partial_json"])
        finished |= kind in ("response.function_call_arguments.done", "response.custom_tool_call_input.done")
        finished |= kind == "response.output_item.done" and "call_id" in event["item"]
        finished |= kind == "content_block_stop" and event["index"] in blocks
    return [[piece for piece in call if piece] for call in pieces.values()], finished


def parses(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def chat_frames(*pieces, finish="tool_calls", name="write"):
    first = {"index": 0, "id": "c1", "function": {"name": name, "arguments": ""}}
    calls = [first, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]
    choices = [*({"delta": {"tool_calls": [call]}} for call in calls), {"delta": {}, "finish_reason": finish}]
    return [
        *(b"data: %b\n\n" % json.dumps({"choices": [choice]}).encode() for choice in choices),
        b"data: [DONE]\n\n",
    ]


@every_surface
@pytest.mark.parametrize("wire", PIECEWISE)
def test_the_first_call_arrives_in_pieces_and_on_responses_so_do_the_rest(play, surface, wire):
    reply = Reply(Thinking("Hm."), Text("Writing."), Call("write", ARGUMENTS), Call("write", {"path": "b"}))
    events = play(surface, target(wire), frames(reply, wire, model=MODELS[wire]), stream_arguments=True)
    (first, second), finished = calls_in(events)
    assert [json.loads("".join(call)) for call in (first, second)] == [ARGUMENTS, {"path": "b"}]
    assert (len(first) > 1, len(second) > 1, finished) == (True, surface == "responses", True)
    assert not any(parses("".join(call[:count])) for call in (first, second) for count in range(len(call)))


@pytest.mark.parametrize(
    ("surface", "model", "fields", "streams"),
    [
        ("chat", target("openai-chat"), {}, False),
        ("responses", target("openai-chat"), {}, False),
        ("messages", target("openai-chat"), {}, True),
        ("messages", target("openai-chat"), {"stream_arguments": False}, False),
        ("chat", "agent", {}, True),
        ("chat", "agent", {"stream_arguments": False}, False),
    ],
)
def test_the_request_decides_and_then_its_alias_and_its_surface(play, surface, model, fields, streams):
    [pieces], _ = calls_in(play(surface, model, chat_frames('{"path"', ': "a"}'), **fields))
    assert pieces == (
        ['{"path"', ': "a"', "}"]
        if streams
        else ['{"path": "a"}' if surface != "messages" else '{"path":"a"}']
    )


@every_surface
@pytest.mark.parametrize(
    "pieces",
    [
        ['{"path"', '{"path": "a', '{"path": "a\\nb"}'],
        ['{"path": "a', '\nb"}'],
        ["{}", '{"path": "a\\nb"}'],
        ['"{\\"path\\": ', '\\"a\\\\nb\\"}"'],
        ['\n{\n  "path"', ': "a\\nb"\n}', "\n"],
    ],
    ids=["cumulative", "raw line break", "placeholder", "encoded twice", "indented"],
)
def test_what_the_decoder_mends_is_still_mended(play, surface, pieces):
    [shown], finished = calls_in(play(surface, "agent", chat_frames(*pieces)))
    assert (json.loads("".join(shown)), finished) == ({"path": "a\nb"}, True)


@every_surface
def test_a_call_that_is_cut_off_by_the_limit_is_not_finished(play, surface):
    [shown], finished = calls_in(play(surface, "agent", chat_frames('{"path"', ': "a"}', finish="length")))
    assert (parses("".join(shown)), finished) == (False, False)


@every_surface
def test_a_call_that_the_provider_then_changes_fails_the_turn(play, surface):
    reply = frames(Reply(Call("write", {"path": "first-name"})), "openai-responses")
    changed = [frame if b".delta" in frame else frame.replace(b"path", b"file") for frame in reply]
    events = play(surface, target("openai-responses"), changed, stream_arguments=True)
    assert "provider_stream_damaged" in str(events)
    assert calls_in(events)[1] is False


def cut_at_every_byte(whole):
    cuts = [[*whole[:index], frame[:cut]] for index, frame in enumerate(whole) for cut in range(len(frame))]
    return [*cuts, whole]


@cache
def prompt_for(wire):
    model = MODELS[wire]
    profile = profile_for(
        model, wire, provider=wire, preset="", fixed_wire=True, surface="chat", overrides={}
    )
    return prepare(
        Request([Message("user", [Words("Hi")])]), Target(wire, model, profile, ""), True, Warnings()
    )


def decoded(wire, chunks):
    """All that the rest of the gateway learns of a stream: its events, its items and how it ended."""
    step = Step(prompt_for(wire))
    reader = Reader(CODECS[wire], step, CODECS[wire].stream_type, Warnings())
    try:
        for chunk in chunks:
            reader.feed(chunk)
        before_the_end = len(step.events)
        reader.close()
    except ProviderFailure as failure:
        return step.events, step.items, failure.reason
    return step.events, step.items, before_the_end


def distinct_cuts(whole, wire):
    """Every cut is decoded here. Of neighbours in a frame that decode alike, the gateway needs only one."""
    alike = groupby(cut_at_every_byte(whole), lambda chunks: (len(chunks), decoded(wire, chunks)))
    return [next(cuts) for _, cuts in alike]


def failed(events):
    return not events or any(type(event) is dict and event.get("error") for event in events)


@pytest.mark.system
@every_surface
@pytest.mark.parametrize("wire", WIRES)
def test_a_stream_cut_at_any_byte_leaves_no_runnable_call(play, surface, wire):
    written = [{"p": {"to": 1}}, {"p": 2}]
    whole = frames(Reply(*(Call("write", each) for each in written)), wire, model=MODELS[wire])
    # Claude's stream reaches Messages through a decoder of its own, so there each cut is played.
    is_native = (surface, wire) == ("messages", "anthropic")
    outcomes = set()
    for chunks in cut_at_every_byte(whole) if is_native else distinct_cuts(whole, wire):
        events = play(surface, target(wire), chunks, stream_arguments=True)
        calls, finished = calls_in(events)
        outcomes.add(failed(events))
        if failed(events):
            assert not finished and not any(parses("".join(call)) for call in calls), chunks
        else:
            assert finished and [json.loads("".join(call)) for call in calls] == written, chunks
    assert outcomes == {True, False}


@pytest.mark.system
@pytest.mark.parametrize("wire", WIRES)
def test_a_stream_cut_at_any_byte_leaves_no_custom_call(play, wire):
    reply = Reply(Call("patch", {"input": "a\n\u00e9"}), Call("patch", {"input": "b"}))
    whole = frames(reply, wire, model=MODELS[wire], tools=[CUSTOM])
    outcomes = set()
    for chunks in distinct_cuts(whole, wire):
        events = play("responses", target(wire), chunks, tools=[CUSTOM], stream_arguments=True)
        calls, finished = calls_in(events)
        outcomes.add(failed(events))
        if failed(events):
            assert not finished and "custom_tool_call" not in str(events[-1:]), chunks
        else:
            assert finished and ["".join(call) for call in calls] == ["a\n\u00e9", "b"], chunks
    assert outcomes == {True, False}


def test_a_long_indented_call_streams_to_its_end_however_its_escapes_are_split(play):
    text = json.dumps({"rows": [{"text": 'a "b\\'}] * 300}, indent=1)
    pieces = [text[start : start + 7] for start in range(0, len(text), 7)]
    [shown], finished = calls_in(play("chat", "agent", chat_frames(*pieces)))
    assert ("".join(shown), shown[-1], finished) == (text, "\n}", True)


@every_surface
@pytest.mark.parametrize("rest", ['"text": "half of', '"text": True}'])
def test_a_malformed_call_is_not_finished_for_a_client_that_would_run_part_of_it(play, surface, rest):
    events = play(surface, "agent", chat_frames('{"path": "a", ', rest))
    fails = surface == "messages"
    assert ("malformed_tool_call" in str(events), calls_in(events)[1]) == (fails, not fails)


@every_surface
def test_a_call_that_the_provider_sends_whole_waits_for_the_end_of_its_step(play, surface):
    whole = chat_frames('{"path":"a"}')
    assert calls_in(play(surface, "agent", whole)) == ([['{"path":"a"}']], True)
    assert play(surface, "agent", whole[:-2]) == []  # No stream began, so the step could be retried.


def items_in(events, stage):
    return [event["item"] for event in events if event["type"] == f"response.output_item.{stage}"]


def test_calls_keep_their_order_when_an_earlier_one_had_nothing_to_stream(play):
    reply = Reply(Call("list", {}), Call("write", ARGUMENTS))
    tools = [*TOOLS["responses"], {"type": "function", "name": "list"}]
    events = play("responses", "agent", frames(reply, "openai-chat"), tools=tools)
    for items in (items_in(events, "added"), items_in(events, "done"), events[-1]["response"]["output"]):
        assert [item["name"] for item in items] == ["list", "write"]
    assert [json.loads(item["arguments"]) for item in items] == [{}, ARGUMENTS]
    assert len(calls_in(events)[0][0]) > 2


def test_a_call_that_cannot_stream_holds_back_those_after_it(play):
    reply = Reply(Call("write", ARGUMENTS), Call("undeclared", ARGUMENTS), Call("write", ARGUMENTS))
    events = play("responses", "agent", frames(reply, "openai-chat"))
    assert [item["name"] for item in items_in(events, "done")] == ["write", "undeclared", "write"]
    assert [len(call) > 1 for call in calls_in(events)[0]] == [True, False, False]


def test_the_pieces_of_two_calls_can_interleave(play):
    one, two = chat_frames('{"path"', ': "a"', "}"), chat_frames('{"path"', ': "b"', "}")
    two = [frame.replace(b'"index": 0', b'"index": 1').replace(b"c1", b"c2") for frame in two]
    mixed = [frame for pair in zip(one[:4], two, strict=False) for frame in pair]
    events = play("responses", "agent", mixed + one[4:])
    assert calls_in(events) == ([['{"path"', ': "a"', "}"], ['{"path"', ': "b"', "}"]], True)


def test_an_empty_call_that_may_be_withdrawn_is_not_started(play):
    empty, *_ = chat_frames()
    real = [frame.replace(b'"index": 0', b'"index": 1') for frame in chat_frames('{"path"', ': "a"}')]
    events = play("responses", "agent", [empty, *real])
    assert calls_in(events) == ([["{}"], ['{"path": "a"}']], True)


@pytest.mark.parametrize("wire", PIECEWISE)
def test_a_custom_tools_input_arrives_in_pieces(play, wire):
    reply = Reply(Call("write", ARGUMENTS), Call("patch", {"input": PATCH}))
    tools = [*TOOLS["responses"], CUSTOM]
    chunks = frames(reply, wire, model=MODELS[wire], tools=tools)
    assert (b"custom_tool_call_input.delta" in b"".join(chunks)) == (wire == "openai-responses")
    events = play("responses", target(wire), chunks, tools=tools, stream_arguments=True)
    (_, pieces), finished = calls_in(events)
    assert ("".join(pieces), len(pieces) > 2, finished) == (PATCH, True, True)
    assert [items_in(events, stage)[1]["input"] for stage in ("added", "done")] == ["", PATCH]


@pytest.mark.parametrize(
    ("pieces", "shown"),
    [
        (json.dumps({"input": PATCH}, indent=1), list(PATCH)),
        (['{"input": "a', "\nb", '"}'], ["a", "\nb"]),
        (['{"input": "a', "\\ud83d b", '"}'], ["a", "\ufffd b"]),
        (['{"input": "a', '{"input": "ab', '{"input": "abc"}'], ["a", "bc"]),
        (['{"why": "x", ', '"input": "a', 'b"}'], ["ab"]),
        (['{"input": "a', '", "why": "x', '"}'], ["a"]),
        (["*** Begin", " Patch"], ["*** Begin Patch"]),
    ],
    ids=["split escapes", "raw line break", "half a pair", "cumulative", "late", "early", "not JSON"],
)
def test_a_custom_tools_input_is_read_out_of_a_functions_arguments(play, pieces, shown):
    events = play("responses", "agent", chat_frames(*pieces, name="patch"), tools=[CUSTOM])
    assert calls_in(events) == ([shown], True)


@pytest.mark.parametrize(("finish", "status"), [("length", "incomplete"), ("tool_calls", "failed")])
def test_half_of_a_custom_tools_input_is_left_out_of_the_response(play, finish, status):
    chunks = chat_frames('{"input": "rm', " -r ", finish=finish, name="patch")
    events = play("responses", "agent", chunks, tools=[CUSTOM])
    assert calls_in(events) == ([["rm", " -r "]], False)
    assert (events[-1]["response"]["status"], events[-1]["response"]["output"]) == (status, [])


def test_a_custom_tools_input_arrives_whole_on_chat(play):
    events = play("chat", "agent", chat_frames('{"input": "a', 'b"}', name="patch"), tools=[CUSTOM])
    deltas = [choice["delta"] for event in events[:-1] for choice in event["choices"]]
    assert [call["custom"]["input"] for delta in deltas for call in delta.get("tool_calls", ())] == ["ab"]


@pytest.mark.parametrize("store", [True, False])
def test_a_server_call_after_two_streamed_calls_is_still_in_the_next_turns_history(serve, sim, store):
    almanac = {"python": str(ROOT / "tests" / "clients" / "server_tools.py")}
    agent = {"targets": [target("anthropic")], "tools": ["almanac"], "stream_arguments": True}
    gateway = serve(models={"agent": agent}, tools={"almanac": almanac})
    fields = {"model": "agent", "tools": TOOLS["responses"], "store": store}

    def write_and_look_up(seen):
        (name,) = [name for name in seen.tools if name.endswith("look_up")]
        calls = Call("write", {"path": "a"}), Call("write", {"path": "b"}), Call(name, {"topic": "sun"})
        return Reply(Thinking("Hm."), *calls, stall=0.05, stall_after="ending")

    sim.script(MODELS["anthropic"], write_and_look_up, Reply("Done."))
    history = [{"role": "user", "content": "Go"}]
    events = sse(gateway.post("/v1/responses", {**fields, "input": history, "stream": True}).text)
    output = events[-1]["response"]["output"]
    ids = [item["call_id"] for item in output if item["type"] == "function_call"]
    results = [{"type": "function_call_output", "call_id": each, "output": "Written"} for each in ids]
    gateway.post("/v1/responses", {**fields, "input": history + output + results})

    last = sim.seen()[1]
    assert (last.refusal, len(last.calls), len(last.signatures)) == (None, 3, 1)
    assert sorted(last.results) == ["The almanac on sun", "Written", "Written"]
