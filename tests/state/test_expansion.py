"""What a request names by id counts toward `max_body`, and costs in step with its size."""

import resource
import sys

import orjson
import pytest

from gateway.simulator import Call, Reply
from tests.harness import as_process, sse
from tests.sockets import open_socket, refusal
from tests.store import talk
from tests.store.stores import KEY
from tests.store.talk import CLAUDE, MODEL, error_of, ok, user

TOO_LARGE, MB = (413, "request_too_large"), 1 << 20
BIG_TOOL = """
import gateway

@gateway.tool
def read(n: int) -> str:
    "Read."
    return f"{n:10}" * 25_000
"""
capped_memory = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc and sets a limit")


def reference(item):
    return {"type": "item_reference", "id": item["id"]}


def input_items(gateway, response):
    return ok(gateway.http.get(f"/v1/responses/{response['id']}/input_items?order=asc"))["data"]


def test_every_way_of_naming_stored_content_counts(store, sim):
    sim.respond(MODEL, Reply("y" * 6000, chunk=6000))
    gateway = store.serve(max_body=20_000)
    first = ok(gateway.ask("responses", CLAUDE, "x" * 6000))
    conversation = talk.Conversation(gateway, tools=[])
    conversation.say(CLAUDE, "x" * 6000)
    named = [first["output"][0], *input_items(gateway, first), *conversation.items()]
    for item in map(reference, named):
        ok(gateway.ask("responses", CLAUDE, [item, item, user("Hi")]))
        assert error_of(gateway.ask("responses", CLAUDE, [item] * 4)) == TOO_LARGE
        assert error_of(gateway.ask("responses", CLAUDE, [item, item, user("x" * 9000)])) == TOO_LARGE
        assert error_of(gateway.post("/v1/conversations", {"items": [item] * 4})) == TOO_LARGE

    for history in ({"previous_response_id": first["id"]}, {"conversation": conversation.id}):
        assert error_of(gateway.ask("responses", CLAUDE, "x" * 9000, **history)) == TOO_LARGE
        assert error_of(gateway.ask("responses", CLAUDE, [item, item], **history)) == TOO_LARGE
        ok(gateway.ask("responses", CLAUDE, **history))
    assert error_of(gateway.ask("chat", CLAUDE, "x" * 9000, conversation_id=conversation.id)) == TOO_LARGE
    # Only the branch that is continued counts.
    ok(gateway.ask("chat", CLAUDE, "x" * 9000, conversation_id=conversation.id, parent_id=conversation.id))


def test_a_websockets_memory_counts(store, sim):
    sim.respond(MODEL, Reply("Fine."))
    with open_socket(store.serve(max_body=20_000, keys={}), CLAUDE) as socket:
        first = socket.ask("x" * 12_000, store=False)
        assert refusal(socket.ask("x" * 12_000, after=first)) == TOO_LARGE


def test_a_conversation_over_the_limit_can_still_be_read(store):
    gateway = store.serve(max_body=20_000)
    conversation = talk.Conversation(gateway)
    path, texts = f"/v1/conversations/{conversation.id}/items", [letter * 15_000 for letter in "abc"]
    for text in texts:
        ok(gateway.post(path, {"items": [user(text)]}))
    first = ok(gateway.http.get(f"{path}?order=asc"))
    rest = ok(gateway.http.get(f"{path}?order=asc&after={first['last_id']}"))
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [item["content"][0]["text"] for item in first["data"] + rest["data"]] == texts


@pytest.mark.parametrize("inputs_too", [False, True])
def test_references_are_resolved_in_step_with_their_number(gateway, sim, monkeypatch, inputs_too):
    sim.respond(MODEL, Reply("Fine. " * 50, chunk=300))
    history, parsed, costs, loads = [], [], [], orjson.loads

    def counted(data):
        if sys._getframe(1).f_globals["__name__"].startswith(("gateway.store", "gateway.state")):
            parsed.append(len(data))
        return loads(data)

    monkeypatch.setattr(orjson, "loads", counted)
    for number in range(13):
        parsed.clear()
        question = user(f"question {number:02} " * 100)
        response = ok(gateway.ask("responses", CLAUDE, [*history, question]))
        costs.append(sum(parsed))
        if inputs_too:
            question = reference(
                ok(gateway.http.get(f"/v1/responses/{response['id']}/input_items"))["data"][0]
            )
        history += [question, reference(response["output"][0])]
    assert len(sim.seen()[-1].user_texts) == 13
    assert 0 < costs[12] < 4.5 * costs[3]


def capped(store, **sections):
    gateway = store.enter_context(as_process(store.config(**sections), store.folder))
    gateway.http.headers["authorization"] = f"Bearer {KEY}"
    gateway.http.timeout = 120
    resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (768 * MB, 768 * MB))
    return gateway


def peak(gateway):
    with open(f"/proc/{gateway.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.system
@capped_memory
def test_a_small_request_is_refused_before_it_takes_the_memory(store, sim):
    sim.respond(MODEL, Reply("Fine."))
    gateway = capped(store)
    conversation = talk.Conversation(gateway)
    path = f"/v1/conversations/{conversation.id}/items"
    text, arrays = ok(gateway.post(path, {"items": [user("x" * MB), user("x") | {"pad": [[]] * 100_000}]}))[
        "data"
    ]
    for _ in range(7):
        ok(gateway.post(path, {"items": [reference(text)] * 10}))
    previous = None
    for _ in range(3):
        previous = ok(gateway.ask("responses", CLAUDE, previous_response_id=previous))["id"]
    store.execute("UPDATE responses SET shared_transcript = 30000000")

    before = peak(gateway)
    assert error_of(gateway.ask("responses", CLAUDE, [reference(text)] * 5000)) == TOO_LARGE
    assert error_of(gateway.ask("responses", CLAUDE, [reference(arrays)] * 200)) == TOO_LARGE
    assert error_of(gateway.ask("responses", CLAUDE, conversation=conversation.id)) == TOO_LARGE
    assert error_of(gateway.ask("responses", CLAUDE, previous_response_id=previous)) == TOO_LARGE
    assert peak(gateway) - before < 30 * MB


@pytest.mark.system
@capped_memory
def test_ending_a_long_turn_takes_few_copies_of_it(store, sim):
    steps, size, peaks = 40, 250_000, []
    (store.folder / "big.py").write_text(BIG_TOOL)
    gateway = capped(store, tools={"kit": {"python": "big.py"}}, turn={"max_steps": 2 * steps})

    def model(seen):
        peaks.append(peak(gateway))
        return Reply(Call(seen.tools[0], {"n": len(peaks)}) if len(peaks) <= steps else "Done.")

    sim.respond(MODEL, model)
    ended = sse(gateway.ask("responses", CLAUDE, tools=[talk.KIT], stream=True).text)[-1]["response"]
    assert peak(gateway) - peaks[-1] < 4 * steps * size
    assert ended["status"] == "completed" and len(ended["output"]) > steps
    assert ok(gateway.http.get(f"/v1/responses/{ended['id']}")) == ended
