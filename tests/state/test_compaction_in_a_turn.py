"""Compaction between a turn's steps, its progress, and the tools that it carries."""

import pytest

from gateway.simulator import Call, Refuse, Reply, Thinking, Usage
from tests.harness import MODELS, ROOT, WIRES, function, in_thread, providers, sse, target
from tests.sockets import EACH_WIRE, open_socket

AUTOMATIC = [{"type": "compaction", "compact_threshold": 1000}]
ALMANAC = [{"type": "mcp", "server_label": "almanac", "require_approval": "never"}]
TRIGGER = {"type": "compaction_trigger"}
HISTORY = [{"role": "user", "content": "Pick a city."}, {"role": "assistant", "content": "Paris."}]
NEXT = {"role": "user", "content": "Sure?"}
each_wire = pytest.mark.parametrize("wire", EACH_WIRE)
one_wire = pytest.mark.parametrize("wire", ["anthropic"])


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = {
        "providers": providers(simulator.origin),
        "tools": {"almanac": {"python": str(ROOT / "tests" / "clients" / "server_tools.py")}},
    }
    with in_thread(config, tmp_path_factory.mktemp("compaction")) as started:
        yield started


@pytest.fixture
def post(gateway, wire):
    def post(items, path="", status=200, **fields):
        reply = gateway.post(f"/v1/responses{path}", {"model": target(wire), "input": items, **fields})
        assert reply.status_code == status, reply.text
        return [each for each in sse(reply.text) if each != "[DONE]"] if "stream" in fields else reply.json()

    return post


def look_up(topic, *before):
    return lambda seen: Reply(Thinking("Look."), *before, Call(seen.tools[0], {"topic": topic}))


def kinds(items):
    return [item["type"] for item in items]


def added(name):
    tools = [function("responses", name, {"type": "object", "properties": {}})]
    return {"type": "additional_tools", "role": "developer", "tools": tools}


@each_wire
@pytest.mark.parametrize("way", ["stored", "sealed", "recalled"])
@pytest.mark.parametrize("later", [[], ["Rome"]])
def test_a_run_of_server_tools_is_compacted_and_the_next_turn_goes_on_from_there(post, sim, wire, way, later):
    rounds = [look_up("a" * 3000, "First."), Reply("Old."), look_up("b" * 3000), Reply("Summary.")]
    sim.script(MODELS[wire], *rounds, *map(look_up, later), Reply("Found."), Reply("Yes."))
    settings = {"context_management": AUTOMATIC, "tools": ALMANAC, "store": way != "sealed", "user": "ann"}

    first = post("Survey the field.", **settings)
    if way == "stored":
        second = post([NEXT], previous_response_id=first["id"], **settings)
    else:
        second = post([*first["output"], NEXT], **settings)

    assert (first["status"], kinds(first["output"]).count("compaction")) == ("completed", 2)
    *_, compacted, last = sim.seen()
    assert "Survey the field." in sim.seen()[1].user_texts[-1]
    assert compacted.results == [f"The almanac on {topic}" for topic in later]
    assert "Summary." in "".join(compacted.user_texts)
    assert not any(words in str(last.body) for words in ("aaaa", "bbbb", "Old.", "First."))
    if "previous_response_id" not in last.body:  # With it, the provider holds the history.
        assert (last.results, last.user_texts[0]) == (compacted.results, compacted.user_texts[0])
    assert second["turn"]["warnings"] == []


@one_wire
def test_summaries_use_none_of_the_output_limit(post, sim, wire):
    def costly(seen):
        return Reply(Call(seen.tools[0], {"topic": "a" * 3000}), usage=Usage(10, 100))

    summary = Reply("Summary.", usage=Usage(10, 5000))
    sim.script(MODELS[wire], costly, summary, costly, summary, Reply("Found."))

    post("Survey.", context_management=AUTOMATIC, tools=ALMANAC, max_output_tokens=4000)

    assert sim.seen()[-1].body["max_tokens"] == 3800


@one_wire
def test_a_prompt_that_no_summary_can_shorten_is_not_compacted_after_each_step(post, sim, wire):
    sim.script(MODELS[wire], look_up("Paris"), Reply("Summary."), look_up("Rome"), Reply("Found."))

    made = post("Survey.", context_management=AUTOMATIC, tools=ALMANAC, instructions="Rules. " * 1000)

    assert (made["status"], kinds(made["output"]).count("compaction")) == ("completed", 1)


@one_wire
def test_a_message_in_front_of_a_tool_output_stays_word_for_word(post, sim, wire):
    sim.script(MODELS[wire], Reply("Summary."), Reply("Oui."))
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "x" * 5000}

    post([*HISTORY, call, NEXT, output], context_management=AUTOMATIC)

    assert (sim.seen()[-1].user_texts[-1], sim.seen()[-1].calls) == ("Sure?", [])


@pytest.mark.parametrize("wire", WIRES)
def test_a_trigger_reports_its_progress_and_its_item_starts_a_chain_on_a_socket(gateway, sim, wire):
    sim.script(MODELS[wire], Reply("Summary."), Reply("Yes."))
    with open_socket(gateway, target(wire)) as socket:
        socket.send([*HISTORY, TRIGGER])
        *_, opened, progress, done, last = socket.events()
        socket.ask([done["item"], NEXT])

    assert kinds([opened, progress]) == ["response.output_item.added", "response.compaction.compacting"]
    assert (progress["item_id"], progress["output_index"]) == (done["item"]["id"], 0)
    assert last["response"]["output"] == [done["item"]]
    assert "Summary." in "".join(sim.seen()[-1].user_texts)


@one_wire
def test_a_summary_that_fails_half_way_leaves_no_item(post, sim, wire):
    sim.script(MODELS[wire], Reply("The first piece."), Refuse(400))
    long = [{"role": "user", "content": "x" * 9000}, TRIGGER]

    events = post(long, stream=True, turn={"context_window": 3000})

    assert kinds(events)[-3:] == ["response.compaction.compacting", "error", "response.failed"]
    assert events[-1]["response"]["output"] == []


@each_wire
def test_the_route_needs_a_model_and_its_item_must_be_whole(post, sim, wire):
    sim.script(MODELS[wire], Reply("Summary."))
    item = post(HISTORY, "/compact")["output"][-1]

    assert post(HISTORY, "/compact", 400, model=None)["error"]["param"] == "model"
    damaged = item | {"encrypted_content": item["encrypted_content"][:-8]}
    assert post([damaged, NEXT], status=400)["error"]["code"] == "invalid_encrypted_content"


@one_wire
def test_added_tools_outlive_compactions_unless_the_client_sends_its_own(post, sim, wire):
    sim.respond(MODELS[wire], Reply("Summary."))
    once = post([added("read"), *HISTORY, TRIGGER])["output"]
    twice = post([*once, *HISTORY, TRIGGER])["output"]
    routed = post([added("write")], "/compact", previous_response_id=post([*once, NEXT])["id"])["output"]

    for items, tools in ((twice, ["read"]), ([added("new"), *twice], ["new"]), (routed, ["read", "write"])):
        post([*items, NEXT])
        assert sim.seen()[-1].tools == tools
