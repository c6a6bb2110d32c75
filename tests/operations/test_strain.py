"""Real processes, with too much to read or nowhere to write."""

import os
import resource
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import yaml

from gateway.simulator import Call, Reply
from tests.harness import (
    MODELS,
    PATHS,
    ROOT,
    as_process,
    clean_env,
    free_port,
    providers,
    question,
    target,
    until,
)
from tests.sockets import open_socket, refusal

pytestmark = [pytest.mark.system, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]
WIRE, MB = "openai-chat", 1 << 20
JSON = {"content-type": "application/json"}
FLOODS = {
    "arrays": (b'{"input":[', b"[],", b"[]]}"),
    "messages": (b'{"messages":[', b'{"role":"user","content":"a"},', b"{}]}"),
    "strings": (b'{"input":[', b'"\\\\",', b"0]}"),
    "arguments": (b'{"input":[{"type":"function_call","arguments":"[', b"[],", b'0]"}]}'),
}


@contextmanager
def capped(config, folder):
    with as_process(config, folder) as gateway:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (1536 * MB, 1536 * MB))
        yield gateway
        assert gateway.http.get("/healthz").is_success


def cpu_seconds(gateway):
    fields = Path(f"/proc/{gateway.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("kind", FLOODS)
def test_sixty_megabytes_of_tiny_values_are_refused_cheaply(sim, tmp_path, kind):
    start, piece, end = FLOODS[kind]
    body = start + piece * (60_000_000 // len(piece)) + end
    with capped({"providers": providers(sim.origin)}, tmp_path) as gateway:
        for path in (*PATHS.values(), "/v1/embeddings", "/v1/conversations"):
            before = cpu_seconds(gateway)
            reply = gateway.http.post(path, content=body, headers=JSON)
            assert reply.status_code == 413 and "1,000,000 JSON values" in reply.text
            assert cpu_seconds(gateway) - before < 3  # A full parse takes several times this.
        with open_socket(gateway, target(WIRE)) as socket:
            socket.connection.send(body)
            assert refusal(socket.next()) == (413, "request_too_large")


@contextmanager
def flooding(content_type, start, piece, count, end):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(start)
                for _ in range(count):
                    self.wfile.write(piece)
                self.wfile.write(end)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def delta(text):
    return b'data: {"choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n' % text


@pytest.mark.parametrize(
    "flood, words",
    [
        (("text/event-stream", b"", delta(b"x" * MB), 300, b""), "the stream is over"),
        (("text/event-stream", b"", delta(b"x") * 1000, 2000, b""), "the stream is over"),
        (("application/json", b'{"a":"', b"x" * MB, 300, b'"}'), "the reply is over"),
        (("application/json", b'{"a":[', b"[]," * MB, 30, b"0]}"), "JSON values"),
    ],
    ids=["large frames", "tiny frames", "large body", "tiny values"],
)
def test_a_providers_flood_is_cut_off(tmp_path, flood, words):
    with flooding(*flood) as origin, capped({"providers": providers(origin)}, tmp_path) as gateway:
        gateway.http.timeout = 600  # A busy machine takes minutes to read up to the limit.
        replies = [gateway.ask("chat", target(WIRE))]
        if flood[0] == "application/json":
            replies.append(gateway.post("/v1/embeddings", {"model": target(WIRE), "input": "Hi"}))
        for reply in replies:
            assert reply.status_code == 502 and words in reply.text


@pytest.mark.parametrize("workers", ["1", "2"])
def test_output_that_nobody_reads_blocks_nothing(sim, tmp_path, workers):
    (tmp_path / "noisy.py").write_text(
        "from gateway import tool\n@tool\nasync def shout():\n"
        "    print('x' * 300_000)\n    raise ValueError('y' * 300_000)\n"
    )
    config = {"providers": providers(sim.origin), "tools": {"noisy": {"python": "noisy.py"}}}
    (tmp_path / "turngate.yaml").write_text(yaml.safe_dump(config))
    sim.script(MODELS[WIRE], Reply(Call("shout")), Reply("Done."))
    origin = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(port), "--workers", workers]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen(command, cwd=tmp_path, env=clean_env(PYTHONPATH=str(ROOT)), **pipes) as process,
        httpx.Client(base_url=origin, timeout=20, trust_env=False) as http,
    ):

        def ready():
            with suppress(httpx.TransportError):
                return http.get("/healthz").is_success

        try:
            until(ready, 60)
            body = question("chat", target(WIRE), tools=[{"type": "mcp", "server_label": "noisy"}])
            assert http.post(PATHS["chat"], json=body).status_code == 200
        finally:
            process.terminate()
            printed, logged = process.communicate(timeout=30)
    assert printed.count(b"x") >= 300_000 and b"Tool shout of noisy raised" in logged


def test_frames_of_tiny_values_cannot_pile_up_on_a_websocket(serve, sim):
    sim.script(MODELS[WIRE], Reply("Slow.", stall=20, stall_after="ending"))
    with open_socket(serve(max_body=1_000_000), target(WIRE)) as socket:
        socket.send()
        socket.next()
        for _ in range(3):
            socket.send(padding=[[]] * 10_000)
        while (frame := socket.next())["type"] != "error":
            pass
        assert refusal(frame) == (429, "too_many_waiting_responses")
