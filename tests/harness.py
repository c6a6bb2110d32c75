"""A gateway to test against: in a thread of this process, or as a real one."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai
import uvicorn
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gateway.api.websocket.server import socket_options
from gateway.app import App
from gateway.config.load import build
from tests.mock_pool import MockPool

ROOT = Path(__file__).parent.parent
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
SURFACES = tuple(PATHS)
OPENAI_SURFACES = ("chat", "responses")
# A provider for each wire is named after it. These are the models that each is tested with.
MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "gemini": "gemini-4-argon",
    "openai-chat": "local-model",
    "openai-responses": "gpt-6-sol",
    "bedrock": "global.anthropic.claude-opus-5-6",
}
WIRES = tuple(MODELS)
stopping = []


def target(wire):
    return f"{wire}/{MODELS[wire]}"


def providers(origin):
    return {
        wire: {
            "wire": wire,
            "base_url": origin + ("/v1" if "openai" in wire else ""),
            "api_key": "provider-key",
        }
        for wire in WIRES
    }


def question(surface, model, text="Hi", /, **fields):
    """The body for one user message. On Messages it allows thinking, which the others show unasked."""
    if surface == "responses":
        return {"model": model, "input": text, **fields}
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    if surface == "chat":
        return body | fields
    if user := fields.pop("user", None):
        fields["metadata"] = {"user_id": user}
    body |= {"max_tokens": 8000, "thinking": {"type": "adaptive"}, **fields}
    return {name: value for name, value in body.items() if value is not None}


def function(surface, name, parameters, **options):
    """A tool that the client runs."""
    if surface == "messages":
        return {"name": name, "input_schema": parameters, **options}
    declared = {"name": name, "parameters": parameters, **options}
    return {"type": "function", **({"function": declared} if surface == "chat" else declared)}


def clean_env(**extra):
    """No real provider's key, proxy or cloud setting reaches a gateway under test."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}
    return {**kept, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", **extra}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=15):
    """Wait for something that is on its way. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def sse(text):
    """A stream's data frames: parsed JSON, or the string "[DONE]"."""
    lines = [line[6:] for line in text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


@dataclass
class Gateway:
    origin: str
    http: httpx.Client
    process: subprocess.Popen | None = None
    log: Path | None = None
    app: App | None = None

    def client(self, key="dummy", **options):
        http = openai.DefaultHttpxClient(trust_env=False, verify=False)
        options = {"max_retries": 0, "timeout": 30, **options}
        return openai.OpenAI(base_url=f"{self.origin}/v1", api_key=key, http_client=http, **options)

    def anthropic_client(self, key="dummy", **options):
        import anthropic  # It is slow to import, and few tests need it.

        http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
        options = {"max_retries": 0, "timeout": 30, **options}
        return anthropic.Anthropic(base_url=self.origin, api_key=key, http_client=http, **options)

    def post(self, path, body, key=None, **options):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return self.http.post(path, json=body, headers=headers | options.pop("headers", {}), **options)

    def ask(self, surface, model, text="Hi", key=None, **fields):
        """One user message, on any surface."""
        return self.post(PATHS[surface], question(surface, model, text, **fields), key)

    def metric(self, name, **labels):
        """The sum of the samples with this name and at least these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def _http(origin):
    return httpx.Client(base_url=origin, timeout=30, trust_env=False, verify=False)


@contextmanager
def in_thread(config, folder, env=None, transport=None):
    config = {**config, "telemetry": {"log_turns": False, **config.get("telemetry", {})}}
    app = App(build(config, folder, env or {}), pool=transport and MockPool(transport))
    sockets = socket_options(app.process.snapshot.config)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="on", **sockets))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started or not thread.is_alive())
        try:
            with _http(origin) as http:
                yield Gateway(origin, http, app=app)
        finally:
            server.should_exit = True
            stopping.append(thread)  # it winds down while the next test runs


@contextmanager
def as_process(config, folder, *args, env=None, installed=None):
    """`turngate serve`, run in `folder`, from the checkout or as `installed`. No config writes no file."""
    if config is not None:
        (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    port = free_port()
    origin, log = f"http://127.0.0.1:{port}", folder / f"gateway-{port}.log"
    program = [installed] if installed else [sys.executable, "-m", "gateway"]
    command = [*program, "serve", "--port", str(port), *args]
    env = clean_env(HOME=str(folder), PYTHONPATH="" if installed else str(ROOT), **(env or {}))
    with log.open("wb") as output, _http(origin) as http:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)

        def ready():
            assert process.poll() is None, log.read_text()
            try:
                return http.get("/healthz").is_success
            except httpx.TransportError:
                return False

        try:
            until(ready, 60)
            yield Gateway(origin, http, process, log)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
