"""Metrics, spans, the log line and the record. The gateway is a process, since tracing is global to one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.simulator import Call, Refuse, Reply, Text, Thinking
from tests.api.rig import MINE, receive_until, send_raw
from tests.harness import MODELS, SURFACES, as_process, question, target, until
from tests.operations.company import PAID, bearer, keys, process_config, record_of, rows

TOOLS = """
from opentelemetry import trace
from gateway import tool

@tool
async def look_up(word: str) -> str:
    with trace.get_tracer("mine").start_as_current_span("query"):
        return word

@tool
def blocking() -> str:
    with trace.get_tracer("mine").start_as_current_span("in a thread"):
        raise ValueError("private result")
"""
CLAUDE = MODELS["anthropic"]
KEY = "the-key-of-team"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
FAILED = 2  # a span's status code


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
        scopes = [scope for resource in export.resource_spans for scope in resource.scope_spans]
        self.server.spans += [span for scope in scopes for span in scope.spans if self.path == "/v1/traces"]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("telemetry")
    (folder / "mine.py").write_text(TOOLS)
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.spans = []
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        config = process_config(
            simulator,
            keys={"team": {"secret": KEY, "user_header": "x-user"}},
            models={"smart": {"targets": [target("gemini"), target("anthropic")]}},
            telemetry={"otlp_endpoint": f"http://127.0.0.1:{collector.server_port}"},
        )
        (foreign := folder / "another-programs").mkdir()
        env = {"OTEL_BSP_SCHEDULE_DELAY": "20", "PROMETHEUS_MULTIPROC_DIR": str(foreign)}
        with as_process(config, folder, env=env) as gateway:
            gateway.folder, gateway.spans = folder, collector.spans
            yield gateway
        collector.shutdown()


@pytest.fixture
def gateway(shared, sim):
    return shared


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def turn_span(gateway, response):
    def is_it(span):
        return attributes(span).get("turngate.request_id") == response.headers["x-request-id"]

    return until(lambda: [*filter(is_it, gateway.spans)])[0]


def children(gateway, parent):
    found = [span for span in gateway.spans if span.parent_span_id == parent.span_id]
    return sorted(found, key=lambda span: span.start_time_unix_nano)


def log_line(gateway, response):
    def lines():
        return [line for line in gateway.log.read_text().split("\n")[:-1] if wanted in line]

    wanted = response.headers["x-request-id"]
    (line,) = until(lines)
    return json.loads(line)


def test_spans_nest_from_the_clients_trace_down_to_a_tools_own(gateway, sim):
    calls = Reply(Call("look_up", {"word": "x"}), Call("blocking"))
    sim.script(MODELS["gemini"], Refuse(500), calls, Reply("Done."))
    headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    response = gateway.post("/v1/responses", question("responses", "smart", tools=MINE), KEY, headers=headers)
    turn = turn_span(gateway, response)
    assert (turn.name, turn.trace_id.hex(), turn.parent_span_id.hex()) == (
        "invoke_agent smart",
        TRACE,
        PARENT,
    )
    totals = {"gen_ai.usage.input_tokens": 20, "gen_ai.response.id": response.json()["id"]}
    assert attributes(turn).items() >= totals.items() and turn.status.code != FAILED

    first, look_up, blocking, second = children(gateway, turn)
    assert first.name == second.name == f"chat {MODELS['gemini']}"
    step = {"gen_ai.provider.name": "gcp.gemini", "gen_ai.usage.input_tokens": 10, "turngate.attempts": 2}
    assert attributes(first).items() >= step.items() and attributes(second)["turngate.attempts"] == 1
    tools = {span.name: span.status.code == FAILED for span in (look_up, blocking)}
    assert tools == {"execute_tool look_up": False, "execute_tool blocking": True}
    own = [span.name for tool in (look_up, blocking) for span in children(gateway, tool)]
    assert own == ["query", "in a thread"]


def test_a_failed_turn_marks_its_spans_and_a_bad_traceparent_is_ignored(gateway, sim):
    sim.script("paid", Refuse(400))
    body = question("chat", PAID)
    turn = turn_span(gateway, gateway.post("/v1/chat/completions", body, KEY, headers={"traceparent": "?"}))
    (step,) = children(gateway, turn)
    assert (turn.status.code, step.status.code, turn.parent_span_id) == (FAILED, FAILED, b"")
    assert attributes(step)["error.type"] == "bad_request"


def test_the_log_line_and_the_record_tell_the_story_of_a_turn(gateway, sim):
    sim.script(MODELS["gemini"], Refuse(503, headers={"x-request-id": "g-1"}))
    sim.script(CLAUDE, Reply("Half", stop="length", headers={"request-id": "a-1"}))
    body = question("chat", "smart", max_tokens=7)
    response = gateway.post("/v1/chat/completions", body, KEY, headers={"x-user": "u-17"})
    line = log_line(gateway, response)
    assert line == record_of(gateway.folder, response)
    told = {"reply_id": response.json()["id"], "key": "team", "user": "u-17", "outcome": "length"}
    told |= {"raw_stop_reason": "max_tokens", "output_limit": 7, "output_limit_source": "request"}
    assert line.items() >= (told | {"ended_by": "model", "target": target("anthropic")}).items()
    attempts = [(a["target"], a["status"], a["provider_request_id"], a["result"]) for a in line["attempts"]]
    assert attempts == [(target("gemini"), 503, "g-1", "overloaded"), (target("anthropic"), 200, "a-1", "ok")]


@pytest.mark.parametrize(
    ("wire", "asked", "source"),
    [("anthropic", None, "profile"), ("anthropic", 10**7, "profile"), ("gemini", None, "provider")],
)
def test_the_output_limit_on_record_is_the_one_that_was_sent(gateway, sim, wire, asked, source):
    sim.script(MODELS[wire], Reply("Hello."))
    line = log_line(gateway, gateway.ask("chat", target(wire), key=KEY, max_tokens=asked))
    assert (line["output_limit"], line["output_limit_source"]) == (
        sim.seen()[0].body.get("max_tokens"),
        source,
    )


def test_the_record_says_who_ended_the_turn(serve, sim, tmp_path):
    gateway = serve()
    sim.script("paid", Refuse(400), *[Reply("A long answer", stall=20, stall_after="content")] * 2)
    gateway.ask("chat", PAID)
    gateway.ask("chat", PAID, turn={"lifetime": 0.2})
    with send_raw(gateway, "chat", question("chat", PAID, stream=True)) as connection:
        receive_until(connection, b"A lo")
    until(lambda: len(rows(tmp_path, "SELECT 1 FROM turns")) == 3)
    records = [json.loads(row[0]) for row in rows(tmp_path, "SELECT record FROM turns ORDER BY created_at")]
    assert [record["ended_by"] for record in records] == ["provider", "gateway", "client"]
    assert rows(tmp_path, "SELECT DISTINCT round((expires_at - created_at) / 86400) FROM turns") == [(14,)]


@pytest.mark.parametrize("surface", SURFACES)
def test_nothing_private_reaches_the_log_the_record_spans_or_metrics(gateway, sim, surface):
    said = Reply(
        Thinking("private thought"), Text("private reply"), Call("look_up", {"word": "private word"})
    )
    sim.script(CLAUDE, said, Refuse(400, "I can't take 'private prompt' with provider-key"))
    tools = [{**MINE[0], "headers": {"authorization": "private token"}}]
    response = gateway.ask(surface, target("anthropic"), "private prompt", KEY, tools=tools, user="u-18")
    turn = turn_span(gateway, response)
    metrics = gateway.http.get("/metrics").text
    assert log_line(gateway, response)["tools"][0]["result"] == "ok"
    spans = [turn, *children(gateway, turn)]
    told = f"{gateway.log.read_text()} {record_of(gateway.folder, response)} {spans} {metrics}"
    secrets = [f"private {what}" for what in ("thought", "reply", "word", "prompt", "token")]
    assert [secret for secret in (*secrets, "provider-key", KEY) if secret in told] == []
    assert "u-18" not in metrics and "team" not in metrics


def test_bodies_are_kept_only_if_asked_and_never_with_credentials(serve, sim, tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)
    gateway = serve(telemetry={"bodies": True}, tools={"mine": {"python": "mine.py"}})
    sim.respond("paid", Reply("The reply."))
    tools = [{**MINE[0], "authorization": "private token"}]
    kept = [gateway.ask(surface, PAID, "The prompt.", tools=tools, stream=True) for surface in SURFACES]
    assert "bodies" not in record_of(tmp_path, gateway.ask("chat", PAID, store=False))
    for bodies in (record_of(tmp_path, response)["bodies"] for response in kept):
        assert "The prompt." in bodies["request"] and "The reply." in bodies["reply"]
        assert "private token" not in str(bodies)


def test_junk_adds_a_bounded_number_of_series(serve, sim, monkeypatch):
    monkeypatch.setattr("gateway.telemetry.metrics._MAX_UNCONFIGURED_MODELS", 2)
    gateway = serve()
    for number in range(4):
        sim.script(f"answers-{number}", Reply("Any name will do."))
        for model in (f"junk-{number}", f"openai-chat/junk-{number}", f"openai-chat/answers-{number}"):
            gateway.ask("chat", model, user=f"junk-{number}@example.com")
        gateway.http.get(f"/junk-{number}")
    metrics = gateway.http.get("/metrics").text
    assert "junk" not in metrics and "answers-1" in metrics and "answers-2" not in metrics
    assert gateway.metric("turngate_turns_total", model="other") == 6


def test_overhead_leaves_out_the_providers_time_and_backoff(serve, sim):
    gateway = serve(retry={"backoff": 0.1})
    sim.script("paid", Refuse(500), Reply("Slow.", stall=0.1))
    gateway.ask("chat", PAID)
    whole, own = (gateway.metric(f"turngate_{name}_seconds_sum") for name in ("turn_duration", "overhead"))
    assert own < whole - 0.15  # It can be 0, since the event loop's clock counts whole milliseconds.
    assert gateway.metric("turngate_overhead_seconds_count") == gateway.metric("turngate_turn_steps_sum") == 1
    until(lambda: gateway.metric("turngate_event_loop_lag_seconds_count"))


def test_another_programs_folder_of_metrics_is_left_alone(gateway):
    assert "turngate_turns_in_flight" in gateway.http.get("/metrics").text
    assert not list((gateway.folder / "another-programs").iterdir())


def test_metrics_can_require_a_token_of_their_own(serve):
    gateway = serve(keys=keys(team={}), telemetry={"metrics_token": "scraper"})
    tried = [{}, bearer("team"), bearer("scraper")]
    assert [gateway.http.get("/metrics", headers=each).status_code for each in tried] == [401, 401, 200]
