"""The connections to providers: how many, through which proxy, and trusting whom."""

import asyncio
import gzip
import select
import socket
import socketserver
import ssl
import threading
from base64 import b64encode
from contextlib import ExitStack, aclosing, contextmanager, suppress
from urllib.parse import quote

import pytest
import trustme

from gateway.providers.transport import Transport
from gateway.simulator import Raw, Reply, body, frames
from tests.api.rig import receive_until, send_raw
from tests.e2e.replies import read
from tests.harness import MODELS, question, target, until

CLAUDE, MODEL = MODELS["anthropic"], target("anthropic")


@contextmanager
def listening(handle):
    """Call `handle` with each connection, in a thread. Gives the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                handle(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay(connection, port):
    with socket.create_connection(("127.0.0.1", port)) as onward:
        while True:
            for source in select.select([connection, onward], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (onward if source is connection else connection).sendall(data)


def provider_at(origin):
    return {"p": {"wire": "anthropic", "base_url": origin, "api_key": "provider-key"}}


@pytest.fixture(scope="module")
def tls(simulator, tmp_path_factory):
    """The simulator behind a certificate from a private CA: its port, and the CA's file."""
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(path := tmp_path_factory.mktemp("ca") / "ca.pem")
    plain = int(simulator.origin.rpartition(":")[2])
    with listening(
        lambda connection: relay(context.wrap_socket(connection, server_side=True), plain)
    ) as port:
        yield port, str(path)


@pytest.fixture
def proxy(tls):
    """A proxy that tunnels only to the TLS server: its address, and the requests that it got."""
    asked = []

    def tunnel(connection):
        asked.append(receive_until(connection, b"\r\n\r\n").decode())
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(connection, tls[0])

    with listening(tunnel) as port:
        yield f"127.0.0.1:{port}", asked


def test_a_certificate_from_an_unknown_ca_is_refused_with_the_cure(serve, sim, tls):
    response = serve(providers=provider_at(f"https://127.0.0.1:{tls[0]}")).ask("chat", "p/m")
    assert (response.status_code, sim.seen()) == (502, [])
    assert "ca_bundle" in response.json()["error"]["message"]


def test_a_ca_can_come_from_the_environment(serve, sim, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    sim.script("m", Reply("Hello."))
    assert (
        read(serve(providers=provider_at(f"https://127.0.0.1:{tls[0]}")).ask("chat", "p/m")).text == "Hello."
    )


@pytest.mark.parametrize(("no_proxy", "proxied"), [("other.test", True), ("other.test, 127.0.0.1", False)])
def test_https_goes_through_the_proxy_unless_no_proxy_names_it(
    serve, sim, tls, proxy, monkeypatch, no_proxy, proxied
):
    address, asked = proxy
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@{address}")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    sim.script("m", Reply("Hello."))
    gateway = serve(providers=provider_at(f"https://127.0.0.1:{tls[0]}"), ca_bundle=tls[1])
    assert read(gateway.ask("chat", "p/m", stream=True)).text == "Hello."
    assert [head.split()[:2] for head in asked] == [["CONNECT", f"127.0.0.1:{tls[0]}"]] * proxied
    assert all(b64encode(b"me:p@ss").decode() in head and "provider-key" not in head for head in asked)
    assert "proxy-authorization" not in sim.seen()[0].headers


@pytest.mark.parametrize("login", ["me:pä", "me:p€", "m:e:p"])
def test_a_proxys_login_is_sent_in_utf_8(serve, sim, tls, proxy, monkeypatch, login):
    address, asked = proxy

    def answer(connection):
        asked.append(receive_until(connection, b"Hi").decode())
        connection.sendall(whole_reply())

    escaped = ":".join(map(quote, login.rsplit(":", 1)))
    sim.script("m", Reply("Hello."))
    with listening(answer) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{escaped}@{address}")
        monkeypatch.setenv("HTTP_PROXY", f"http://{escaped}@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "other.test")
        for origin in (f"https://127.0.0.1:{tls[0]}", sim.origin):
            serve(providers=provider_at(origin), ca_bundle=tls[1]).ask("chat", "p/m").raise_for_status()
    assert [head.count(f"Basic {b64encode(login.encode()).decode()}\r\n") for head in asked] == [1, 1]
    assert "proxy-authorization" not in sim.seen()[0].headers


@pytest.mark.parametrize("scheme", ["socks5", "ftp"])
def test_a_proxy_of_another_kind_is_named_and_not_bypassed(serve, sim, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:password@{proxy[0]}")
    response = serve().ask("chat", MODEL)
    assert (response.status_code, sim.seen(), proxy[1]) == (502, [], [])
    assert "proxy" in response.text and "password" not in response.text


def test_a_host_name_that_cannot_be_encoded_is_unreachable_and_falls_back(serve, sim):
    """The empty label fails before any lookup."""
    sim.script("m", Reply("Hello."))
    mistyped = provider_at(sim.origin.replace("127.0.0.1", ".localhost"))["p"]
    gateway = serve(
        providers=provider_at(sim.origin) | {"typo": mistyped},
        models={"both": {"targets": ["typo/m", "p/m"]}},
        retry={"backoff": 0},
    )
    assert read(gateway.ask("chat", "both")).text == "Hello."
    assert gateway.ask("chat", "typo/m").status_code == 502


def test_more_than_a_hundred_calls_can_be_open_at_once(serve, sim):
    count, everyone = 120, asyncio.Event()

    async def when_all_have_come(_):
        if len(sim.seen()) == count:
            everyone.set()
        await everyone.wait()
        return Reply("Together.")

    sim.respond(CLAUDE, when_all_have_come)
    gateway = serve()
    with ExitStack() as stack:
        clients = [
            stack.enter_context(send_raw(gateway, "chat", question("chat", MODEL))) for _ in range(count)
        ]
        until(everyone.is_set)
        assert all(receive_until(client, b"Together.").startswith(b"HTTP/1.1 200") for client in clients)


def test_a_connection_is_used_again_after_a_stream(serve, sim):
    connections = []

    def counted(connection):
        connections.append(connection)
        relay(connection, int(sim.origin.rpartition(":")[2]))

    sim.respond("m", Reply("Hello."))
    with listening(counted) as port:
        gateway = serve(providers=provider_at(f"http://127.0.0.1:{port}"))
        texts = [read(gateway.ask("chat", "p/m", stream=stream)).text for stream in (True, False, True)]
    assert (texts, len(connections)) == (["Hello."] * 3, 1)


def test_a_reply_that_is_compressed_unasked_is_read(serve, sim):
    whole, zipped = body(Reply("Hello."), "anthropic"), {"content-encoding": "gzip"}
    sim.script(CLAUDE, Raw(gzip.compress(whole), headers=zipped))
    assert read(serve().ask("chat", MODEL)).text == "Hello."


STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
WHOLE_STREAM = b"".join(frames(Reply("Hello."), "anthropic"))


@pytest.mark.parametrize(
    ("pieces", "statuses"),
    [
        ([b""], {502}),
        ([b"SSH-2.0-OpenSSH\r\n"], {502}),
        ([b"HTTP/1.1 401 Non autoris\xe9\r\nContent-Length: 0\r\n\r\n"], {401}),
        ([STREAM_HEAD, b"not a chunk\r\n"], {502, 504}),  # aiohttp may only fall silent
        ([STREAM_HEAD + b"%x\r\n%b\r\n" % (len(WHOLE_STREAM), WHOLE_STREAM)], {200}),
    ],
    ids=["closed", "not http", "latin-1 reason", "bad chunk", "closed after the finish"],
)
def test_broken_http_is_the_providers_fault(serve, pieces, statuses):
    def answer(connection):
        receive_until(connection, b"Hi")
        for piece in pieces:
            connection.sendall(piece)
            select.select([connection], [], [], 0.02)  # so that the pieces arrive apart

    with listening(answer) as port:
        gateway = serve(providers=provider_at(f"http://127.0.0.1:{port}"), retry={"attempts": 1})
        assert gateway.ask("chat", "p/m", stream=True, turn={"idle_timeout": 1}).status_code in statuses


def whole_reply(*headers):
    data = body(Reply("Hello."), "anthropic")
    return b"\r\n".join([b"HTTP/1.1 200 OK", *headers, b"Content-Length: %d" % len(data), b"", data])


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + whole_reply(),
        b"HTTP/1.0 200 OK\r\n\r\n" + body(Reply("Hello."), "anthropic"),
        whole_reply(b"Request-Id: caf\xe9"),
    ],
    ids=["interim replies", "ended by closing", "latin-1 header"],
)
def test_unusual_http_is_read_and_recorded(serve, reply):
    def answer(connection):
        receive_until(connection, b"Hi")
        connection.sendall(reply)

    with listening(answer) as port:
        gateway = serve(providers=provider_at(f"http://127.0.0.1:{port}"), retry={"attempts": 1})
        assert read(gateway.ask("chat", "p/m")).text == "Hello."
    until(lambda: gateway.http.get("/admin/turns").json()["data"])


def test_a_refusal_that_comes_before_the_body_is_read_arrives_and_frees_its_connection(serve):
    done = threading.Event()

    def refuse(connection):
        connection.recv(100)
        connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        done.wait(15)

    with listening(refuse) as port:
        gateway = serve(providers=provider_at(origin := f"http://127.0.0.1:{port}"), retry={"attempts": 1})
        assert gateway.ask("chat", "p/m", "x" * 12_000_000).status_code == 413
        assert not any(gateway.app.process.pool.transport(origin).connector._conns.values())
        done.set()


async def test_a_reply_that_was_paused_at_the_end_of_a_chunk_is_read_to_its_end():
    many = 2**14 + 1  # aiohttp pauses at this many unread chunks, and its parser notices at the next.
    drained = threading.Event()

    def answer(connection):
        receive_until(connection, b"{}")
        connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\na\r\n" * many)
        drained.wait(5)
        connection.sendall(b"1\r\nb\r\n1\r\nc\r\n0\r\n\r\n")
        connection.recv(1)

    with listening(answer) as port:
        async with aclosing(Transport(ssl.create_default_context(), None)) as transport, asyncio.timeout(5):
            response = await transport.post(f"http://127.0.0.1:{port}", {}, b"{}")
            while response.content.total_bytes < many:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            assert await response.content.readany() == b"a" * many
            drained.set()
            assert await response.read_up_to(10) == b"bc"
            response.release()


def test_the_operators_host_header_replaces_that_of_the_address(serve):
    heads = []

    def answer(connection):
        heads.append(receive_until(connection, b"Hi").partition(b"\r\n\r\n")[0].decode().lower())
        connection.sendall(whole_reply())

    with listening(answer) as port:
        provider = provider_at(f"http://127.0.0.1:{port}/a b")["p"] | {"headers": {"Host": "models.test"}}
        serve(providers={"p": provider}).ask("chat", "p/m").raise_for_status()
    first, *lines = heads[0].split("\r\n")
    assert first == "post /a%20b/v1/messages http/1.1"
    assert [line for line in lines if line.startswith("host:")] == ["host: models.test"]


def test_a_connection_to_a_provider_sends_keep_alive_probes(serve, sim):
    sim.script("m", Reply("Hello."))
    gateway = serve(providers=provider_at(sim.origin))
    gateway.ask("chat", "p/m").raise_for_status()
    connector = gateway.app.process.pool.transport(sim.origin).connector
    [[(connection, _)]] = connector._conns.values()
    kept = connection.transport.get_extra_info("socket")
    assert kept.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert kept.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60
