import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from sqlalchemy import Engine, event

from gateway.simulator import Reply
from gateway.state.history import MAX_REFERENCES
from tests.corpus.spec import load
from tests.harness import until
from tests.store import talk
from tests.store.stores import CONTENT, OTHER_KEY, Gate
from tests.store.talk import CLAUDE, KIT, MODEL, error_of, ok, researcher, user

PIXEL = "data:image/png;base64,iVBORw0KGgo="
EVERY_KIND = [
    {"role": "developer", "content": "Be brief."},
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "Look."},
            {"type": "input_image", "image_url": PIXEL},
            {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERi0=", "file_url": None},
        ],
    },
    {"type": "reasoning", "id": "same", "content": None},
    {"role": "assistant", "id": "same", "content": "Looking.", "status": None},
    {
        "type": "function_call",
        "id": "same",
        "call_id": "c1",
        "name": "f",
        "arguments": "{}",
        "namespace": None,
    },
    {
        "type": "function_call_output",
        "call_id": "c1",
        "output": [{"type": "input_image", "image_url": PIXEL}],
    },
    {"type": "custom_tool_call", "call_id": "c2", "name": "g", "input": "x"},
    {"type": "custom_tool_call_output", "call_id": "c2", "output": "y"},
    {"type": "mcp_approval_request", "id": "mcpr_1", "server_label": "kit", "name": "h", "arguments": "{}"},
    {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True},
    {
        "type": "mcp_call",
        "id": "mcp_2",
        "approval_request_id": "mcpr_1",
        "server_label": "kit",
        "name": "h",
        "arguments": "{}",
        "output": "approved and run",
    },
    user("Go on."),
]


@pytest.fixture(autouse=True)
def _answers(sim):
    sim.respond(MODEL, Reply("Fine."))


def chain(gateway, *texts, previous=None):
    ids = []
    for text in texts:
        previous = ok(gateway.ask("responses", CLAUDE, text, previous_response_id=previous))["id"]
        ids.append(previous)
    return ids


def test_the_sdk_retrieves_lists_and_deletes(client, sim):
    sim.respond(MODEL, researcher)
    texts = [f"m{number}" for number in range(5)]
    made = client.responses.create(model=CLAUDE, input=[*map(user, texts)], tools=[KIT], metadata={"a": "b"})
    assert client.responses.retrieve(made.id) == made
    assert [item.content[0].text for item in client.responses.input_items.list(made.id, limit=2)] == texts[
        ::-1
    ]
    page = client.responses.input_items.list(made.id, order="asc", limit=4)
    assert ([item.content[0].text for item in page.data], page.has_more) == (texts[:4], True)
    client.responses.delete(made.id)
    for gone in (client.responses.retrieve, client.responses.delete, client.responses.input_items.list):
        with pytest.raises(openai.NotFoundError):
            gone(made.id)


def test_a_streamed_response_is_stored_before_its_last_event(client):
    for seen in client.responses.create(model=CLAUDE, input="Hi", stream=True):
        if seen.type == "response.completed":
            assert client.responses.retrieve(seen.response.id) == seen.response
    assert seen.type == "response.completed"


def test_instructions_are_not_inherited(gateway, sim):
    first = ok(gateway.ask("responses", CLAUDE, "one", instructions="Be brief."))
    chain(gateway, "two", previous=first["id"])
    assert [seen.system for seen in sim.seen()] == ["Be brief.", ""]


def test_a_chain_can_fork(gateway, sim):
    first, _ = chain(gateway, "one", "left")
    chain(gateway, "right", previous=first)
    assert sim.seen()[-1].user_texts == ["one", "right"]


@pytest.mark.parametrize("unknown", ["resp_" + "0" * 24, "resp_\0", "x" * 5000])
def test_an_unknown_id_is_an_error_and_reaches_no_model(gateway, sim, unknown):
    for fields in (
        {"previous_response_id": unknown},
        {"conversation": unknown},
        {"input": [{"type": "item_reference", "id": unknown}]},
    ):
        assert gateway.ask("responses", CLAUDE, **fields).status_code == 404
    assert gateway.ask("chat", CLAUDE, conversation_id=unknown).status_code == 404
    assert sim.seen() == []


def test_another_keys_ids_are_not_found(gateway, sim):
    theirs = talk.Conversation(gateway, tools=[])
    made = theirs.say(CLAUDE, "Hi")
    response, conversation = f"/v1/responses/{made['id']}", f"/v1/conversations/{theirs.id}"
    item_ids = [item["id"] for item in theirs.items()]
    references = [[{"type": "item_reference", "id": item_id}] for item_id in item_ids]
    for method, path, body in [
        *((method, response, None) for method in ("GET", "DELETE")),
        ("GET", f"{response}?stream=true", None),
        ("GET", f"{response}/input_items", None),
        ("POST", f"{response}/cancel", None),
        *((method, conversation, {"metadata": {}}) for method in ("GET", "POST", "DELETE")),
        *((method, f"{conversation}/items", {"items": [user("x")]}) for method in ("GET", "POST")),
        *((method, f"{conversation}/items/{item_ids[0]}", None) for method in ("GET", "DELETE")),
        ("POST", "/v1/responses", {"model": CLAUDE, "input": "x", "previous_response_id": made["id"]}),
        ("POST", "/v1/responses/input_tokens", {"model": CLAUDE, "previous_response_id": made["id"]}),
        ("POST", "/v1/responses", {"model": CLAUDE, "input": "x", "conversation": theirs.id}),
        ("POST", "/v1/chat/completions", {"model": CLAUDE, "messages": [], "conversation_id": theirs.id}),
        *(("POST", "/v1/responses", {"model": CLAUDE, "input": each}) for each in references),
        *(("POST", "/v1/conversations", {"items": each}) for each in references),
    ]:
        reply = gateway.http.request(
            method, path, json=body, headers={"authorization": f"Bearer {OTHER_KEY}"}
        )
        assert reply.status_code == 404, (method, path, body)
    assert len(sim.seen()) == 1
    assert ok(gateway.http.get(response)) == made and theirs.texts() == ["Hi", "Fine."]


def test_listed_items_can_be_referred_to(gateway, sim):
    (response_id,) = chain(gateway, "from a response")
    conversation = talk.ChatConversation(gateway, tools=[])
    conversation.say(CLAUDE, "from a conversation")
    items = ok(gateway.http.get(f"/v1/responses/{response_id}/input_items"))["data"] + conversation.items()
    ok(gateway.ask("responses", CLAUDE, [*({"id": item["id"]} for item in items), user("last")]))
    assert sim.seen()[-1].user_texts == ["from a response", "from a conversation", "last"]
    assert sim.seen()[-1].assistant_texts == ["Fine."]


def test_too_many_references_are_the_clients_mistake(gateway):
    references = [{"id": f"msg_{number:024x}_0"} for number in range(MAX_REFERENCES + 1)]
    assert gateway.ask("responses", CLAUDE, references).status_code == 400
    assert gateway.ask("responses", CLAUDE, references[1:]).status_code == 404


def test_paging_ends_when_a_client_repeats_ids(gateway):
    made = ok(gateway.ask("responses", CLAUDE, [{**user(text), "id": "same"} for text in "abc"]))
    items = ok(gateway.http.get(f"/v1/responses/{made['id']}/input_items"))["data"]
    assert len({item["id"] for item in items}) == 3


@pytest.mark.parametrize("query", ["order=up", "limit=0", "limit=101", "limit=x", "after=msg_unknown"])
def test_bad_paging_is_refused(gateway, query):
    reply = gateway.http.get(f"/v1/responses/{chain(gateway, 'Hi')[0]}/input_items?{query}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, query.partition("=")[0])


def test_a_conversation_gives_the_model_what_plain_input_does(gateway, sim):
    history = [*EVERY_KIND[:-1], {"role": "assistant", "content": "So."}, EVERY_KIND[-1]]
    ok(gateway.ask("responses", CLAUDE, history))
    conversation = ok(gateway.post("/v1/conversations", {"items": history}))
    ok(gateway.ask("responses", CLAUDE, [], conversation=conversation["id"]))
    plain, stored = sim.seen()
    assert stored.body == plain.body and "approved and run" in stored.results


def test_what_is_listed_fits_openais_schema(gateway, sim, corpus):
    spec = load(corpus)
    made = ok(gateway.ask("responses", CLAUDE, EVERY_KIND))
    spec.check(gateway.http.get(f"/v1/responses/{made['id']}"))
    for item in ok(gateway.http.get(f"/v1/responses/{made['id']}/input_items"))["data"]:
        spec.validate("ItemResource", item)

    sim.respond(MODEL, researcher)
    conversation = talk.ChatConversation(gateway)
    path = f"/v1/conversations/{conversation.id}"
    spec.validate("ConversationItemList", ok(gateway.post(f"{path}/items", {"items": EVERY_KIND})))
    conversation.send(CLAUDE, [{"role": "system", "content": "Be kind."}, user("one")])
    talk.Conversation.say(conversation, CLAUDE, "two")
    for item in conversation.items():
        spec.validate("ConversationItem", item)
    spec.validate("ConversationResource", ok(gateway.http.get(path)))
    spec.validate("DeletedConversationResource", ok(gateway.http.delete(path)))


@pytest.mark.parametrize("removal", ["delete", "expiry"])
def test_removing_an_early_response_does_not_shorten_a_later_history(gateway, shared, sim, removal):
    marker = secrets.token_hex(8)

    def remove(response_id):
        if removal == "delete":
            ok(gateway.http.delete(f"/v1/responses/{response_id}"))
        else:
            shared.execute(f"UPDATE responses SET expires_at = 1 WHERE id = '{response_id}'")
        assert gateway.http.get(f"/v1/responses/{response_id}").status_code == 404
        shared.sweep()

    first, second, third = chain(gateway, marker, "two", "three")
    remove(first)
    remove(second)
    assert gateway.ask("responses", CLAUDE, previous_response_id=first).status_code == 404
    (fourth,) = chain(gateway, "four", previous=third)
    assert sim.seen()[-1].user_texts == [marker, "two", "three", "four"]
    remove(third)
    remove(fourth)
    assert marker not in shared.dump()


def test_a_turn_whose_history_is_deleted_under_it_fails_aloud(gateway, sim):
    (first,) = chain(gateway, "one")
    sim.script(MODEL, gate := Gate(Reply("Late.")))
    with ThreadPoolExecutor() as pool:
        second = pool.submit(gateway.ask, "responses", CLAUDE, previous_response_id=first)
        assert gate.reached.wait(15)
        ok(gateway.http.delete(f"/v1/responses/{first}"))
        gate.open()
    assert error_of(second.result()) == (404, "previous_response_not_found")
    assert first in second.result().json()["error"]["message"]


def test_deleting_a_response_takes_its_hidden_rounds(gateway, shared, sim):
    sim.respond(MODEL, researcher)
    marker = secrets.token_hex(8)
    made = ok(gateway.ask("responses", CLAUDE, marker, tools=[KIT], user="ann"))
    assert marker in shared.dump("recall")
    ok(gateway.http.delete(f"/v1/responses/{made['id']}"))
    assert marker not in shared.dump()


@pytest.mark.parametrize(
    ("retention", "days"),
    [
        ({}, {"responses": 30, "recall": 7, "conversations": None}),
        ({"responses": None, "recall": 1, "conversations": 2}, None),
    ],
)
def test_rows_last_as_long_as_retention_says(store, sim, retention, days):
    sim.respond(MODEL, researcher)
    gateway = store.serve(retention=retention)
    talk.ResponsesText(gateway).say(CLAUDE, "one")
    talk.ChatConversation(gateway).say(CLAUDE, "two")
    for table, expected in (days or retention).items():
        (row,) = store.rows(table)
        assert (row.expires_at and round((row.expires_at - time.time()) / 86400)) == expected
        assert row.owner == "a"


def test_what_has_expired_is_gone_at_once_and_swept_at_start(store, sim):
    sim.respond(MODEL, researcher)
    gateway = store.serve()
    conversation = talk.ChatConversation(gateway)
    conversation.say(CLAUDE, "one")
    reference = {"id": conversation.items()[0]["id"]}
    gateway.ask("responses", CLAUDE, "two", tools=[KIT], background=True, stream=True)
    assert all(store.rows(table) for table in CONTENT if table != "approvals")
    for table in ("responses", "conversations", "recall"):
        store.execute(f"UPDATE {table} SET expires_at = 1")
    assert gateway.http.get(f"/v1/conversations/{conversation.id}").status_code == 404
    assert gateway.ask("responses", CLAUDE, [reference]).status_code == 404
    store.serve()
    until(lambda: store.rows(*CONTENT) == [])


@pytest.mark.parametrize("mechanism", [talk.PreviousResponse, talk.Conversation, talk.ChatText])
def test_space_grows_in_step_with_the_turns_and_queries_do_not(store, sim, mechanism):
    sim.respond(MODEL, researcher)
    client, statements, counts, sizes = mechanism(store.serve()), [], [], []

    def count(connection, cursor, statement, *_):
        ours = connection.engine.url.database == store.engine.url.database
        statements.extend([statement] * (ours and any(table in statement for table in CONTENT)))

    event.listen(Engine, "before_cursor_execute", count)
    store.callback(event.remove, Engine, "before_cursor_execute", count)
    for number in range(12):
        statements.clear()
        client.say(CLAUDE, f"question {number:02}")
        counts.append(len(statements))
        if number % 4 == 3:
            sizes.append(len(store.dump(*CONTENT)))
    assert 0 < min(counts[-4:]) <= min(counts[2:6]) < 20  # the least, since a sweep can fall in any turn
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0])
