import json
import select
import socket
import time
from urllib.parse import urlsplit

import pytest

from gateway.api import http_protocol
from gateway.simulator import Reply
from tests.harness import MODELS, question, target, until
from tests.sockets import open_socket

WIRE = "openai-chat"
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(http_protocol, "PATIENCE", 0.1)


def connect(gateway):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(10)
    client.connect(("127.0.0.1", urlsplit(gateway.origin).port))
    return client


def is_dropped(client, trickle):
    try:
        client.sendall(trickle)
        return select.select([client], [], [], 0)[0] and not client.recv(65536)
    except ConnectionError:
        return True


@pytest.mark.parametrize(
    "start, trickle",
    [
        (b"", b""),
        (HEAD, b""),
        (HEAD + b"x: ", b"x"),
        (HEAD + b"content-length: 100000\r\n\r\n", b" "),
        (b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n", b"\r\n"),
        (HEAD + b"content-length: 999999999\r\n\r\n", b" "),
    ],
    ids=["silent", "half headers", "slow headers", "slow body", "blank lines", "refused body"],
)
def test_a_client_that_stalls_is_dropped(serve, impatient, start, trickle):
    with connect(serve()) as client:
        client.sendall(start)
        until(lambda: is_dropped(client, trickle), 5)


def test_endless_headers_are_refused(serve):
    with connect(serve()) as client:
        client.sendall(HEAD + b"x: ")
        until(lambda: is_dropped(client, b"x" * 100_000), 5)


@pytest.mark.system
def test_a_steady_upload_and_a_quiet_websocket_are_kept(serve, sim, monkeypatch):
    monkeypatch.setattr(http_protocol, "PATIENCE", 0.8)
    sim.script(MODELS[WIRE], Reply("One."), Reply("Two."))
    gateway, body = serve(), json.dumps(question("chat", target(WIRE), "x" * 30_000)).encode()
    with connect(gateway) as client, open_socket(gateway, target(WIRE)) as quiet:
        client.sendall(HEAD + b"content-length: %d\r\n\r\n" % len(body))
        for start in range(0, len(body), 1000):
            client.sendall(body[start : start + 1000])
            time.sleep(0.06)
        assert client.recv(12) == b"HTTP/1.1 200"
        assert quiet.ask()["status"] == "completed"


@pytest.mark.system
@pytest.mark.parametrize("closing", [b"", b"connection: close\r\n"])
@pytest.mark.parametrize("route", ["turn", "stored"])
def test_a_json_reply_that_is_never_read_is_dropped(serve, sim, monkeypatch, route, closing):
    gateway = serve(turn={"send_timeout": 0.2 if route == "turn" else 60})
    sim.script(MODELS[WIRE], Reply("x" * 8_000_000))
    if route == "turn":
        body = json.dumps(question("chat", target(WIRE))).encode()
        request = HEAD + closing + b"content-length: %d\r\n\r\n%b" % (len(body), body)
    else:
        stored = gateway.ask("responses", target(WIRE)).json()["id"].encode()
        monkeypatch.setattr(http_protocol, "PATIENCE", 0.2)
        request = b"GET /v1/responses/%b HTTP/1.1\r\nhost: localhost\r\n%b\r\n" % (stored, closing)
    with connect(gateway) as client:
        client.sendall(request)
        assert client.recv(12) == b"HTTP/1.1 200"
        time.sleep(1.5)
        with client.makefile("rb") as rest:
            assert len(rest.read()) < 8_000_000
