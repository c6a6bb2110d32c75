"""A reply arrives whole and once, however its connection is used."""

import json
import socket
from http.client import HTTPResponse

import pytest

from gateway.simulator import Reply
from tests.harness import in_thread, providers, question


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = {"providers": providers(simulator.origin), "cors": ["https://app.example"]}
    with in_thread(config, tmp_path_factory.mktemp("connections")) as served:
        yield served


def connect(gateway):
    host, port = gateway.origin.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), 15)


def post(stream, version=b"1.1", headers=b""):
    body = json.dumps(question("chat", "openai-chat/m", "Hi") | {"stream": stream}).encode()
    head = b"POST /v1/chat/completions HTTP/%b\r\nhost: localhost\r\ncontent-length: %d\r\n%b\r\n"
    return head % (version, len(body), headers) + body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("version", "headers"),
    [(b"1.0", b""), (b"1.1", b"connection: close\r\n"), (b"1.0", b"origin: https://app.example\r\n")],
)
def test_a_connection_is_closed_only_after_its_reply(gateway, sim, stream, version, headers):
    sim.respond("m", Reply("Hello."))
    with connect(gateway) as connection:
        connection.sendall(post(stream, version, headers))
        reply = HTTPResponse(connection)
        reply.begin()
        body = reply.read()

    assert (reply.status, reply.will_close) == (200, True)
    assert body.endswith(b"[DONE]\n\n") if stream else json.loads(body)["object"] == "chat.completion"


def test_pipelined_requests_are_answered_in_order(gateway, sim):
    sim.respond("m", Reply("Hello."))
    head_only = b"HEAD /v1/models HTTP/1.1\r\nhost: localhost\r\n\r\n"
    with connect(gateway) as connection:
        connection.sendall(post(True) + head_only + post(False, headers=b"connection: close\r\n"))
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    streamed, empty, whole = (reply.partition(b"\r\n\r\n")[2] for reply in replies)

    assert streamed.count(b"[DONE]") == 1
    assert empty == b""
    assert json.loads(whole)["choices"][0]["message"]["content"] == "Hello."


@pytest.mark.parametrize("size", [7, 100_000])
def test_a_body_in_chunks_that_arrive_together_is_whole(gateway, sim, size):
    sim.respond("m", Reply("Hello."))
    text = " ".join(map(str, range(40_000)))
    body = json.dumps(question("chat", "openai-chat/m", text)).encode()
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"
    with connect(gateway) as connection:
        connection.sendall(head + b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in [*chunks, b""]))
        reply = HTTPResponse(connection)
        reply.begin()

    assert reply.status == 200
    assert sim.seen()[-1].user_texts == [text]
