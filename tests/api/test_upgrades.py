"""An upgrade that the gateway does not take is ignored, and its request is served as plain HTTP."""

import json
import socket
from http.client import HTTPConnection

import pytest

from gateway.simulator import Reply
from tests.harness import in_thread, providers, question

H2C = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAEAAEAAAAIAAAAB"}
WEBSOCKET = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
    "sec-websocket-version": "13",
}


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    with in_thread({"providers": providers(simulator.origin)}, tmp_path_factory.mktemp("upgrades")) as served:
        yield served


@pytest.mark.parametrize("offer", [H2C, WEBSOCKET])
def test_a_body_arrives_whole_and_the_connection_is_kept(gateway, sim, offer):
    sim.respond("m", Reply("Hello."))
    connection = HTTPConnection(gateway.origin.removeprefix("http://"), timeout=15)
    for text, chunked in (("Short", False), ("Long. " * 100_000, False), ("In chunks", True)):
        body = json.dumps(question("responses", "openai-chat/m", text)).encode()
        headers = offer | {"content-type": "application/json"}
        connection.request("POST", "/v1/responses", iter([body]) if chunked else body, headers)
        reply = connection.getresponse()

        assert (reply.status, reply.will_close) == (200, False)
        assert json.load(reply)["status"] == "completed"
        assert sim.seen()[-1].user_texts == [text]
    connection.close()


@pytest.mark.parametrize("offer", [H2C, WEBSOCKET])
def test_a_get_on_another_route_is_served(gateway, offer):
    assert gateway.http.get("/v1/models", headers=offer).json()["object"] == "list"


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (b"GET /v1/models HTTP/1.1\r\nconnection: upgrade, close\r\nupgrade: h2c", b"200"),
        (b"CONNECT /v1/models HTTP/1.1\r\nconnection: upgrade, close\r\nupgrade: h2c", b"405"),
    ],
)
def test_requests_that_come_in_one_packet_are_each_answered(gateway, last, status):
    host, port = gateway.origin.removeprefix("http://").split(":")
    first = b"GET /v1/models HTTP/1.1\r\nconnection: upgrade\r\nupgrade: h2c"
    with socket.create_connection((host, int(port)), 15) as connection:
        connection.sendall(b"".join(head + b"\r\nhost: localhost\r\n\r\n" for head in (first, last)))
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]

    assert [reply[:3] for reply in replies] == [b"200", status]
