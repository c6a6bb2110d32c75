"""The benchmark's figures mean something only if its floor translates and its checks can fail."""

import subprocess
import sys

import httpx
import orjson
import pytest

from bench import loads
from bench.cue import OUTPUT_TOKENS, Cue
from bench.replies import BenchError, check
from bench.rig import start_floor
from gateway.simulator import Call, Reply, Usage, frames
from tests.harness import MODELS, ROOT, WIRES, clean_env, target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")

USAGE = Usage(input=100, output=OUTPUT_TOKENS)


def test_the_floor_carries_a_whole_agent_history_to_a_strict_provider(sim, tmp_path):
    ask = loads.agent_request(loads.Via())
    sent = orjson.loads(ask.body)
    sim.script(loads.MODEL, Reply("Once more.", Call("read_1", {"path": "a.py"}), usage=USAGE))

    with start_floor(sim.origin, tmp_path) as floor:
        reply = httpx.post(f"{floor.origin}/v1/chat/completions", content=ask.body, trust_env=False)

    expected = loads.Request("chat", ask.body, True, "Once more.", (("read_1", {"path": "a.py"}),))
    check(expected, reply.status_code, reply.content)
    [seen] = sim.seen(loads.MODEL)
    assert 190_000 < len(ask.body) < 210_000
    assert seen.results == [message["content"] for message in sent["messages"] if message["role"] == "tool"]
    assert seen.calls[7] == Call("read_2", {"path": "SESSION_/part_7.py", "lines": [1, 90]})
    assert len(seen.tools) == 20


def test_each_agent_request_extends_its_session_by_one_round():
    agents = loads.Agents(loads.Via())
    bodies = [request.body for _ in range(16) for request in agents]
    first, other, second = (orjson.loads(bodies[i]) for i in (0, 1, 8))

    assert len(set(bodies)) == len(bodies)
    assert 190_000 < sum(map(len, bodies)) / len(bodies) < 210_000
    assert second == first | {"messages": first["messages"] + second["messages"][-2:]}
    assert not any(message in other["messages"] for message in first["messages"][2:])
    assert Cue.find(bodies[8]).results == Cue.find(bodies[0]).results + 1 == 41


def test_cold_agent_requests_share_no_round_and_no_schema():
    cold = loads.ColdAgents(loads.Via())
    one, other = (orjson.loads(request.body) for _ in range(2) for request in cold)

    assert not any(message in other["messages"] for message in one["messages"][2:])
    schemas = [
        {orjson.dumps(tool["function"]["parameters"]) for tool in body["tools"]} for body in (one, other)
    ]
    assert not schemas[0] & schemas[1]


@pytest.mark.parametrize("wire", WIRES)
def test_the_agent_request_is_the_same_conversation_through_chat_and_messages(serve, sim, wire):
    gateway = serve(models={"agent": {"targets": [target(wire)]}})
    sim.respond(MODELS[wire], Reply(Cue().answer, usage=USAGE))

    for surface, path in (("chat", "/v1/chat/completions"), ("messages", "/v1/messages")):
        ask = loads.agent_request(loads.Via(surface, "agent"))
        reply = gateway.post(path, orjson.loads(ask.body))
        check(ask, reply.status_code, reply.content)
        assert 199_000 < len(ask.body) < 204_000

    chat, messages = sim.seen()
    for field in ("system", "tools", "user_texts", "assistant_texts", "calls", "results"):
        assert getattr(messages, field) == getattr(chat, field)


@pytest.mark.parametrize(
    ("surface", "wire"),
    [("chat", "openai-chat"), ("responses", "openai-responses"), ("messages", "anthropic")],
)
@pytest.mark.parametrize("fault", [{"repeat_ending": True}, {"cut_after": "ending"}, {"stop": "length"}])
def test_a_stream_that_does_not_end_well_once_stops_the_run(surface, wire, fault):
    [ask] = loads.small(loads.Via(surface), stream=True)
    check(ask, 200, b"".join(frames(Reply(Cue().answer, usage=USAGE), wire)))
    with pytest.raises(BenchError):
        check(ask, 200, b"".join(frames(Reply(Cue().answer, usage=USAGE, **fault), wire)))


@pytest.mark.system
def test_chosen_sections_run_and_write_their_results(tmp_path):
    results, tables = tmp_path / "results.json", tmp_path / "tables.md"
    options = ["--only", "tools", "--only", "messages", "--no-peer", "--rounds", "1", "--seconds", "0.05"]
    command = [sys.executable, "-m", "bench", *options, "--json", results, "--markdown", tables]

    subprocess.run(command, cwd=ROOT, env=clean_env(), check=True, timeout=120)

    requests, cpu, _ = orjson.loads(results.read_bytes())["tables"]["tools"]["rows"]["Turngate runs the tool"]
    assert requests == 1
    assert cpu > 0
    assert "| Turngate runs the tool" in tables.read_text()
    assert min(orjson.loads(results.read_bytes())["tables"]["messages"]["rows"]["To anthropic"]) > 0


def test_a_streamed_call_may_begin_with_no_arguments():
    """Switchyard's calls do, as OpenAI's schema allows."""
    pieces = [{"name": "look_up"}, {"arguments": '{"page": 0}'}]
    choices = [{"delta": {"tool_calls": [{"index": 0, "function": piece}]}} for piece in pieces]
    chunks = [{"choices": [choice]} for choice in (*choices, {"delta": {}, "finish_reason": "tool_calls"})]
    chunks[-1]["usage"] = {"completion_tokens": OUTPUT_TOKENS}
    body = b"".join(b"data: %b\n\n" % data for data in (*map(orjson.dumps, chunks), b"[DONE]"))
    first, second, *_ = loads.client_rounds()

    check(first, 200, body)
    with pytest.raises(BenchError):
        check(second, 200, body)
