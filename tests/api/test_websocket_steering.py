"""The Open Responses standard's rules for steering, on every wire."""

import asyncio
import json
import threading

import pytest

from gateway.api.websocket.steering import MAX_STEERS
from gateway.simulator import Call, Refuse, Reply, Thinking
from tests.harness import MODELS, ROOT, WIRES, function, in_thread, providers, target, until
from tests.sockets import EACH_WIRE, open_socket

TOOLS = [function("responses", "add", {"type": "object", "properties": {"a": {"type": "integer"}}})]
each_wire = pytest.mark.parametrize("wire", EACH_WIRE)


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = {
        "providers": providers(simulator.origin),
        "models": {f"tools-{wire}": {"targets": [target(wire)], "tools": ["almanac"]} for wire in WIRES},
        "tools": {"almanac": {"python": str(ROOT / "tests" / "clients" / "server_tools.py")}},
    }
    with in_thread(config, tmp_path_factory.mktemp("steering")) as gateway:
        yield gateway


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def socket(gateway, sim, wire):
    sim.respond(MODELS[wire], Reply("Hello."))
    with open_socket(gateway, target(wire)) as socket:
        yield socket


@pytest.fixture
def steered(socket, sim, wire):
    """Steer a response while its model is at work. Returns the steers' answers and the later events."""

    def steered(reply, *steers, **fields):
        released = threading.Event()

        async def held(seen):
            await asyncio.to_thread(released.wait, 15)
            return reply(seen) if callable(reply) else reply

        sim.script(MODELS[wire], held)
        socket.send("Start", **fields)
        response_id, answers = socket.next()["response"]["id"], []
        for given in steers:
            steer(socket, response_id, given)
            while not (event := socket.next())["type"].startswith("response.steer."):
                pass
            answers.append(event)
        released.set()
        return answers, socket.events()

    return steered


def steer(socket, response_id, given, **extra):
    frame = {"type": "response.steer", "previous_response_id": response_id, "input": given}
    socket.connection.send(json.dumps(frame | extra))


def handed_back(event):
    assert event["type"] == "response.steer.failed"
    return event["steer"]["input"], event["error"]["code"]


@pytest.mark.parametrize("store", [False, True])
def test_a_steer_ends_a_tool_loop_after_its_step_and_no_call_is_repeated(steered, socket, sim, wire, store):
    def look_up(seen):
        return Reply(Thinking("Look."), Call(seen.tools[0], {"topic": "Paris"}))

    settings = {"model": f"tools-{wire}", "instructions": "Be kind.", "metadata": {"a": "b"}, "store": store}
    (accepted,), events = steered(look_up, "Stop.", **settings)
    original, successor = events[-1]["response"], socket.events()[-1]["response"]

    assert (accepted["type"], accepted["steer"]["previous_response_id"]) == (
        "response.steer.accepted",
        original["id"],
    )
    assert events[0]["sequence_number"] == accepted["sequence_number"] + 1
    assert (original["status"], original["incomplete_details"]) == ("incomplete", {"reason": "steered"})
    assert (successor["status"], successor["previous_response_id"]) == ("completed", original["id"])
    assert settings.items() <= successor.items()
    _, seen = sim.seen()
    assert (len(seen.calls), seen.results) == (1, ["The almanac on Paris"])
    assert seen.user_texts == ["Start", "Stop."]


def test_a_response_that_ends_first_is_followed_by_its_steers_in_order(steered, socket, sim):
    _, events = steered(Reply("Done."), "One.", [{"role": "user", "content": "Two."}])

    assert (events[-1]["type"], socket.events()[-1]["type"]) == ("response.completed",) * 2
    assert sim.seen()[-1].assistant_texts == ["Done."]
    assert "".join("".join(sim.seen()[-1].user_texts).split()) == "StartOne.Two."


def test_a_steer_waits_for_the_clients_tool_output(steered, socket, sim):
    (accepted,), events = steered(Reply(Thinking("Add."), Call("add", {"a": 1})), "In French.", tools=TOOLS)
    original, pending = events[-1]["response"], socket.next()
    answer = {"type": "function_call_output", "call_id": original["output"][-1]["call_id"]}

    assert (original["status"], pending["steer"]) == ("completed", accepted["steer"])
    assert pending["required_input"] == [answer | {"name": "add"}]
    assert len(sim.seen()) == 1

    last = socket.ask([answer | {"output": "2"}], original, tools=TOOLS, instructions="New.")

    assert (last["status"], last["instructions"]) == ("completed", "New.")
    assert (sim.seen()[-1].results, sim.seen()[-1].user_texts) == (["2"], ["Start", "In French."])


def test_a_steer_of_a_response_that_fails_is_handed_back(steered):
    (accepted,), events = steered(Refuse(400), "Mine.")

    assert handed_back(events[-3]) == ("Mine.", "successor_creation_failed")
    assert events[-3]["steer"]["id"] == accepted["steer"]["id"]


@each_wire
def test_a_steer_that_crosses_the_ending_is_still_applied(socket):
    first = socket.ask()

    steer(socket, first["id"], "More.")

    assert socket.next()["type"] == "response.steer.accepted"
    assert socket.events()[-1]["response"]["previous_response_id"] == first["id"]


@each_wire
def test_a_steer_that_no_response_can_take_is_handed_back(steered, socket, sim, wire):
    unreadable = [{"role": "user", "content": [{"type": "unknown"}]}]
    steered(Reply("Done."), unreadable)
    assert handed_back(socket.next()) == (unreadable, "successor_creation_failed")

    steered(Reply(Call("add", {"a": 1})), "Left behind.", tools=TOOLS)
    assert socket.next()["type"] == "response.steer.pending"
    socket.send("Another chain")
    assert handed_back(socket.next()) == ("Left behind.", "successor_creation_failed")

    latest = socket.events()[-1]["response"]
    sim.script(MODELS[wire], Refuse(400))
    steer(socket, latest["id"], "Never read.")
    assert handed_back(socket.events()[-3]) == ("Never read.", "successor_creation_failed")


@each_wire
def test_a_steer_is_refused_with_its_input_and_never_by_an_error_frame(steered, socket, gateway):
    latest = socket.ask()["id"]
    for response_id, given, extra, code in (
        ("resp_other", "Hi", {}, "response_not_found"),
        (latest, "Hi", {"model": "other"}, "invalid_input"),
        (latest, [], {}, "invalid_input"),
        (latest, [{"role": "assistant", "content": "Hi"}], {}, "invalid_input"),
    ):
        steer(socket, response_id, given, **extra)
        assert handed_back(socket.next()) == (given, code)

    conversation = gateway.post("/v1/conversations", {}).json()["id"]
    (answer,), _ = steered(Reply("Done."), "Hi", conversation=conversation, store=True)
    assert handed_back(answer) == ("Hi", "steering_not_supported")

    answers, _ = steered(Reply("Done."), *["Hi"] * (MAX_STEERS + 1))
    assert handed_back(answers[-1]) == ("Hi", "too_many_pending_steers")
    assert socket.events()[-1]["type"] == "response.completed"


@pytest.mark.system
def test_a_waiting_steer_is_handed_back_before_the_gateway_closes_the_socket(serve, sim, wire):
    sim.script(MODELS[wire], Reply(Call("add", {"a": 1})))
    with open_socket(serve(websocket={"idle": 0.5}), target(wire)) as socket:
        steer(socket, socket.ask(tools=TOOLS)["id"], "Mine.")

        *_, last = map(json.loads, socket.connection)

    assert handed_back(last) == ("Mine.", "successor_creation_failed")


@each_wire
def test_a_steer_outlives_a_compaction_item_in_the_continuation(steered, socket, sim):
    automatic = [{"type": "compaction", "compact_threshold": 1000}]
    compaction = socket.ask("More.", socket.ask("Old. " * 4000), context_management=automatic)["output"][0]
    assert compaction["type"] == "compaction"
    _, events = steered(Reply(Call("add", {"a": 1})), "In French.", tools=TOOLS)
    assert socket.next()["type"] == "response.steer.pending"

    socket.ask([compaction], events[-1]["response"])

    assert "In French." in "".join(sim.seen()[-1].user_texts)


@each_wire
def test_a_steer_goes_in_front_of_the_continuation_and_its_events_name_the_lane(socket, gateway, sim, wire):
    sim.script(MODELS[wire], Reply(Call("add", {"a": 1})))
    settings = {"tools": TOOLS, "store": True, "stream_id": "side"}
    first = socket.ask(**settings)
    steer(socket, first["id"], "In French.")
    assert [socket.next()["stream_id"] for _ in ("accepted", "pending")] == ["side", "side"]

    answer = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "2"}
    last = socket.ask([answer], first, **settings | {"tools": [], "tool_choice": "none"})

    given = gateway.http.get(f"/v1/responses/{last['id']}/input_items?order=asc").json()["data"]
    assert [item["type"] for item in given] == ["message", "function_call_output"]
    assert (last["status"], last["tools"], last["tool_choice"]) == ("completed", [], "none")


def interrupt(socket, response_id):
    frame = {"type": "response.interrupt", "response_id": response_id, "mode": "discard_partial_items"}
    socket.connection.send(json.dumps(frame))


@each_wire
@pytest.mark.parametrize("store", [False, True])
def test_an_interrupt_stops_the_model_and_the_response_can_be_continued(socket, sim, wire, store):
    sim.script(MODELS[wire], Reply("So far.", Call("add", {"a": 1}), stall=60, stall_after="ending"))
    socket.send("Start", tools=TOOLS, store=store)
    response_id = socket.next()["response"]["id"]
    while socket.next()["type"] != "response.output_text.delta":
        pass

    interrupt(socket, response_id)

    *events, last = socket.events()
    kinds, stopped = [event["type"] for event in events], last["response"]
    assert kinds.count("response.interrupt.accepted") == 1
    assert "response.function_call_arguments.done" not in kinds
    assert (last["type"], stopped["incomplete_details"]) == ("response.incomplete", {"reason": "interrupted"})
    assert stopped["usage"]["output_tokens"] > 0
    assert socket.ask("Instead", stopped, tools=TOOLS, store=store)["status"] == "completed"
    assert (sim.seen()[-1].user_texts, sim.seen()[-1].calls) == (["Start", "Instead"], [])


@each_wire
def test_an_interrupt_that_comes_late_is_answered_and_stops_nothing(socket):
    older, latest = socket.ask(), socket.ask()

    for response, answer in ((older, "failed"), (latest, "accepted")):
        interrupt(socket, response["id"])
        event = socket.next()
        assert (event["type"], event["response_id"]) == (f"response.interrupt.{answer}", response["id"])

    assert socket.ask("More", latest)["status"] == "completed"


@each_wire
def test_an_interrupt_before_any_output_leaves_the_input_in_the_history(socket, sim, wire):
    sim.script(MODELS[wire], Reply("Never.", stall=60))
    socket.send("Start")
    response_id = socket.next()["response"]["id"]
    until(sim.seen)

    interrupt(socket, response_id)

    stopped = socket.events()[-1]["response"]
    assert (stopped["turn"]["outcome"], stopped["output"]) == ("interrupted", [])
    assert socket.ask("Instead", stopped)["status"] == "completed"
    assert "".join("".join(sim.seen()[-1].user_texts).split()) == "StartInstead"


@each_wire
def test_a_steer_waits_for_an_approval_and_the_call_runs_once(steered, socket, sim):
    def look_up(seen):
        return Reply(Thinking("Look."), Call(seen.tools[0], {"topic": "Paris"}))

    tools = [{"type": "mcp", "server_label": "almanac", "require_approval": "always"}]
    _, events = steered(look_up, "In French.", tools=tools, store=True)
    (required,) = socket.next()["required_input"]

    last = socket.ask([required | {"approve": True}], events[-1]["response"], tools=tools, store=True)

    assert (last["status"], last["turn"]["warnings"]) == ("completed", [])
    assert (sim.seen()[-1].results, sim.seen()[-1].user_texts[-1]) == (["The almanac on Paris"], "In French.")
