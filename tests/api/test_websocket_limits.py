"""Who may open a WebSocket, what bounds it, and how it ends."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from gateway.api.websocket.connection import MAX_WAITING
from gateway.config.load import build
from gateway.simulator import Reply
from tests.harness import MODELS, ROOT, as_process, providers, target, until
from tests.sockets import EACH_WIRE, open_socket, refusal

MODEL = "openai-chat/m"


@pytest.fixture(params=EACH_WIRE)
def wire(request):
    return request.param


@pytest.fixture(autouse=True)
def answers(sim):
    for name in ("m", *MODELS.values()):
        sim.respond(name, Reply("Hello."))


@pytest.fixture
def release(sim, wire):
    """The model's next reply waits until this is set."""
    released = threading.Event()

    async def held(seen):
        await asyncio.to_thread(released.wait, 15)
        return Reply("At last.")

    sim.script(MODELS[wire], held)
    yield released
    released.set()


def handshake(gateway, **options):
    try:
        with open_socket(gateway, MODEL, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code, json.loads(bytes(error.response.body))["error"]["code"]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.next()
    return closed.value.rcvd.code


def test_a_key_is_checked_at_the_handshake_and_for_each_response(serve, sim, tmp_path, wire):
    gateway = serve(keys={"me": {"secret": "my-secret"}})
    assert handshake(gateway, key="wrong") == (401, "invalid_api_key")
    with open_socket(gateway, target(wire), "my-secret") as socket:
        assert socket.ask()["status"] == "completed"

        config = {"providers": providers(sim.origin), "keys": {"you": {"secret": "your-secret"}}}
        gateway.app.process.configure(build(config, tmp_path, {}))

        assert refusal(socket.ask()) == (401, "invalid_api_key")
        assert close_code(socket) == 1008


def test_a_handshake_is_checked_for_its_origin_its_path_and_room(serve):
    gateway = serve(cors=["https://ours.example"], websocket={"max_connections": 1})

    assert handshake(gateway, origin="https://other.example") == (403, "forbidden_origin")
    assert handshake(gateway, path="/v1/chat/completions") == (426, "websocket_not_supported")
    with open_socket(gateway, MODEL, origin="https://ours.example"):
        assert handshake(gateway) == (426, "too_many_websockets")
    until(lambda: handshake(gateway) == 101)


def test_websockets_can_be_switched_off(serve):
    assert handshake(serve(websocket={"enabled": False})) == (426, "websocket_not_supported")


def test_a_bad_frame_gets_one_error_and_only_a_huge_one_closes_the_socket(serve, wire):
    with open_socket(serve(max_body=2000), target(wire)) as socket:
        for frame in ("{", "[]", "{}", '{"type": "response.create"}', '{"type": []}'):
            socket.connection.send(frame)
            assert refusal(socket.next())[0] == 400
        assert refusal(socket.ask(background=True)) == (400, "unsupported_parameter")
        assert refusal(socket.ask("x" * 2000)) == (413, "request_too_large")
        assert socket.ask()["status"] == "completed"
        with pytest.raises(ConnectionClosed):
            socket.ask("x" * 2_000_000)


def test_a_history_over_the_memory_limit_is_forgotten(serve, wire):
    with open_socket(serve(websocket={"memory": 3000}), target(wire)) as socket:
        second = socket.ask("x" * 2000, socket.ask("x" * 2000))

        assert second["status"] == "completed"
        assert refusal(socket.ask("More", second)) == (400, "previous_response_not_found")


def test_an_idle_socket_is_closed(serve):
    with open_socket(serve(websocket={"idle": 0.02}), MODEL) as socket:
        assert close_code(socket) == 1000


def test_an_old_socket_is_told_so_and_closed(serve):
    with open_socket(serve(websocket={"lifetime": 0.02}), MODEL) as socket:
        assert refusal(socket.next()) == (400, "websocket_connection_limit_reached")
        assert close_code(socket) == 1000


def test_a_silent_model_gets_created_then_heartbeats_and_a_closed_socket_cancels(serve, sim, wire):
    gateway = serve(turn={"heartbeat": 0.01})
    sim.script(MODELS[wire], Reply("Never.", stall=60))
    with open_socket(gateway, target(wire), max_queue=None) as socket:
        socket.send()
        assert [socket.next()["type"] for _ in range(4)] == [
            "response.created",
            *["response.in_progress"] * 3,
        ]
        until(sim.seen)

    until(lambda: gateway.metric("turngate_turns_total", outcome="cancelled"))
    assert not gateway.app.process.running


def test_frames_sent_during_a_response_do_not_disturb_it(serve, release, wire):
    with open_socket(serve(), target(wire), max_queue=None) as socket:
        socket.send()
        socket.next(), socket.next()

        for _ in range(MAX_WAITING + 1):
            socket.send(generate=False)

        assert refusal(socket.next()) == (429, "too_many_waiting_responses")
        release.set()
        assert socket.events()[-1]["response"]["output"][0]["content"][0]["text"] == "At last."


@pytest.mark.system
def test_a_client_that_stops_reading_is_dropped(serve, sim, wire):
    gateway = serve(turn={"send_timeout": 0.1})
    sim.script(MODELS[wire], Reply("x" * 20_000_000, chunk=100_000, stall=60, stall_after="ending"))
    with open_socket(gateway, target(wire), max_queue=1) as socket:
        socket.send()

        until(lambda: gateway.metric("turngate_turns_total", outcome="cancelled"))


@pytest.mark.system
@pytest.mark.parametrize("in_time", [True, False])
def test_a_shutdown_closes_idle_sockets_and_drains_running_ones(sim, release, tmp_path, in_time, wire):
    config = {"providers": providers(sim.origin), "shutdown": {"drain": 20 if in_time else 0.5}}
    with (
        as_process(config, tmp_path) as gateway,
        open_socket(gateway, target(wire)) as busy,
        open_socket(gateway, target(wire)) as idle,
    ):
        busy.send()
        until(sim.seen)

        gateway.process.terminate()

        assert close_code(idle) == 1012
        if in_time:
            release.set()
        assert busy.events()[-1]["type"] == ("response.completed" if in_time else "response.failed")
        assert close_code(busy) == 1012
        gateway.process.wait(15)
        assert "Traceback" not in gateway.log.read_text()


@pytest.mark.system
def test_the_websocket_library_is_not_loaded_at_start_up():
    code = "import sys, gateway.cli.serve; sys.exit('websockets' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_a_rate_limit_refuses_one_response_and_leaves_the_socket_open(serve, wire):
    gateway = serve(keys={"me": {"secret": "my-secret", "requests_per_minute": 1}})
    with open_socket(gateway, target(wire), "my-secret") as socket:
        assert socket.ask()["status"] == "completed"
        for refused in (socket.ask(), socket.ask()):
            assert (refusal(refused)[0], "retry-after" in refused["headers"]) == (429, True)
