"""A request that names a file by id reaches the model as if the file had been inline."""

import json
from base64 import b64decode, b64encode

import pytest

from gateway.simulator import Reply
from tests.files.uploading import PDF, refusal, uploaded
from tests.harness import MODELS, PATHS, SURFACES, WIRES, in_thread, providers, question, target
from tests.pictures import drawn
from tests.sockets import open_socket
from tests.store.stores import KEY, OTHER_KEY, Gate

PNG = b64decode(drawn())
CLAUDE, GPT = target("anthropic"), target("openai-responses")
GUARD = """
import gateway

@gateway.guard(on="input")
def hide(text: str) -> str:
    return text.replace("zebra", "[animal]")
"""


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("file_ids")
    (folder / "guard.py").write_text(GUARD)
    config = {
        "providers": providers(simulator.origin),
        "keys": {"a": {"secret": KEY}, "b": {"secret": OTHER_KEY, "stored_ids": ["*"]}},
        "guards": {"hide": {"python": "guard.py"}},
        "models": {"guarded": {"targets": [CLAUDE], "guards": ["hide"]}},
        "max_body": 50_000,
    }
    with in_thread(config, folder) as gateway:
        gateway.http.headers["authorization"] = f"Bearer {KEY}"
        yield gateway


@pytest.fixture(autouse=True)
def _answers(sim):
    for model in MODELS.values():
        sim.respond(model, Reply("Seen."))


def document(surface, file_id):
    return {
        "chat": {"type": "file", "file": {"file_id": file_id}},
        "responses": {"type": "input_file", "file_id": file_id},
        "messages": {"type": "document", "source": {"type": "file", "file_id": file_id}},
    }[surface]


def image(surface, file_id):
    kind = {"chat": "file", "responses": "input_image", "messages": "image"}[surface]
    return document(surface, file_id) | {"type": kind}


def ask(gateway, surface, model, *parts, key=None, **fields):
    content = [{"type": "text", "text": "Look."}, *parts]
    given = [{"role": "user", "content": content}] if surface == "responses" else content
    return gateway.ask(surface, model, given, key, **fields)


def holds(seen, content):
    return b64encode(content) in seen.raw


@pytest.mark.parametrize(
    "wire", [WIRES[0], *(pytest.param(each, marks=pytest.mark.system) for each in WIRES[1:])]
)
@pytest.mark.parametrize("surface", SURFACES)
def test_text_pdf_and_image_reach_every_wire_from_every_surface(gateway, sim, surface, wire):
    text, pdf = uploaded(gateway, b"Plain notes", "a.md"), uploaded(gateway, PDF, "report")
    picture = uploaded(gateway, PNG, "mislabelled.jpg")
    parts = [document(surface, text), document(surface, pdf), image(surface, picture)]

    reply = ask(gateway, surface, target(wire), *parts)

    assert reply.status_code == 200, reply.text
    [seen] = sim.seen()
    assert b"Plain notes" in seen.raw and b"a.md" in seen.raw and holds(seen, PDF) and holds(seen, PNG)
    assert b"file-tg-" not in seen.raw and b"jpeg" not in seen.raw


@pytest.mark.parametrize("surface", SURFACES)
def test_a_tool_result_can_name_a_file_but_a_calls_arguments_are_left_alone(gateway, sim, surface):
    part, arguments = image(surface, uploaded(gateway, PNG, "a.png")), document(surface, "file-tg-mine")
    function = {"name": "look", "arguments": "{}"}
    rounds = {
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": [part]},
        ],
        "responses": [
            {"type": "function_call", "call_id": "c", **function},
            {"type": "function_call_output", "call_id": "c", "output": [part]},
        ],
        "messages": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "look", "input": arguments}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [part]}]},
        ],
    }[surface]
    history = {
        "input" if surface == "responses" else "messages": [{"role": "user", "content": "Go"}, *rounds]
    }

    reply = gateway.post(PATHS[surface], question(surface, GPT) | history)

    assert reply.status_code == 200, reply.text
    assert holds(sim.seen()[-1], PNG)


def test_a_stored_history_keeps_its_copy_once_the_file_is_deleted(gateway, sim):
    file_id = uploaded(gateway, PDF, "a.pdf")
    part = document("responses", file_id)
    previous = ask(gateway, "responses", CLAUDE, part).json()["id"]
    items = {"items": [{"role": "user", "content": [part]}]}
    conversation = gateway.post("/v1/conversations", items).json()["id"]
    gateway.http.delete(f"/v1/files/{file_id}").raise_for_status()

    for named in ({"previous_response_id": previous}, {"conversation": conversation}):
        gateway.ask("responses", target("gemini"), "Again", **named).raise_for_status()
        assert holds(sim.seen()[-1], PDF)
    assert refusal(ask(gateway, "responses", CLAUDE, part)) == (404, "file_not_found")


def test_a_websocket_and_a_token_count_read_files(gateway, sim):
    given = [{"role": "user", "content": [document("responses", uploaded(gateway, PDF, "a.pdf"))]}]
    with open_socket(gateway, CLAUDE, KEY) as socket:
        socket.ask(given, store=False)
    gateway.post("/v1/responses/input_tokens", {"model": CLAUDE, "input": given}).raise_for_status()
    assert [holds(seen, PDF) for seen in sim.seen()] == [True, True]


@pytest.mark.parametrize("surface", SURFACES)
def test_an_input_guard_reads_a_text_file_and_its_name(gateway, sim, surface):
    file_id = uploaded(gateway, b"A zebra ran.", "zebra.txt")
    ask(gateway, surface, "guarded", document(surface, file_id)).raise_for_status()
    assert b"A [animal] ran." in sim.seen()[-1].raw and b"zebra" not in sim.seen()[-1].raw


@pytest.mark.parametrize("surface", SURFACES)
def test_another_keys_id_is_a_404_whatever_its_grants(gateway, sim, surface):
    for file_id in (uploaded(gateway), "file-tg-\0"):
        assert ask(gateway, surface, GPT, document(surface, file_id), key=OTHER_KEY).status_code == 404
    assert sim.seen() == []


def test_a_failed_steer_is_handed_back_with_its_id_and_not_the_content(gateway, sim):
    given = [{"role": "user", "content": [document("responses", uploaded(gateway)), {"type": "unknown"}]}]
    sim.script(MODELS["anthropic"], gate := Gate(Reply("Hello.")))
    with open_socket(gateway, CLAUDE, KEY) as socket:
        socket.send()
        steer = {"previous_response_id": socket.next()["response"]["id"], "input": given}
        socket.connection.send(json.dumps({"type": "response.steer", **steer}))
        while (event := socket.next())["type"] != "response.steer.failed":
            if event["type"] == "response.steer.accepted":
                gate.open()
    assert event["steer"]["input"] == given


def test_a_providers_own_id_still_needs_a_grant(gateway, sim):
    part = document("responses", "file-tgAbc123")
    assert refusal(ask(gateway, "responses", GPT, part)) == (403, "stored_id_not_allowed")
    ask(gateway, "responses", GPT, part, key=OTHER_KEY).raise_for_status()
    assert b"file-tgAbc123" in sim.seen()[-1].raw


def test_our_id_is_refused_where_a_provider_would_have_to_open_it(gateway, sim):
    container = {"type": "auto", "file_ids": [uploaded(gateway, key=OTHER_KEY)]}
    tools = [{"type": "code_interpreter", "container": container}]
    reply = gateway.ask("responses", GPT, key=OTHER_KEY, tools=tools)
    assert reply.status_code == 400 and "the gateway's file" in reply.text and sim.seen() == []


def test_each_use_of_a_file_counts_toward_max_body(gateway):
    part = document("chat", uploaded(gateway, b"x" * 20_000))
    assert ask(gateway, "chat", GPT, part).is_success
    assert refusal(ask(gateway, "chat", GPT, part, part)) == (413, "request_too_large")


def test_a_mask_a_screenshot_and_a_prompts_variable_can_be_files(gateway, sim):
    named = {"file_id": uploaded(gateway, PNG, "a.png", key=OTHER_KEY)}
    call = {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}}
    output = {
        "type": "computer_call_output",
        "call_id": "c",
        "output": {"type": "computer_screenshot", **named},
    }
    for fields in (
        {"tools": [{"type": "image_generation", "input_image_mask": named}]},
        {"prompt": {"id": "pmpt_1", "variables": {"photo": {"type": "input_image", **named}}}},
        {"input": [{"role": "user", "content": "Go"}, call, output]},
    ):
        reply = gateway.ask("responses", GPT, key=OTHER_KEY, **fields)
        assert reply.status_code == 200, reply.text
        assert holds(sim.seen()[-1], PNG)
