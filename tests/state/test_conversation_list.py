"""`GET /v1/conversations` lists a key's conversations, or one end user's."""

import pytest
from sqlalchemy import create_engine, event, insert

from gateway.store import conversations, tables
from tests.store.stores import Store
from translators.surfaces.responses.listing import Page

KEYS = {name: f"tg-the-key-of-{name}-0123456789abcdef" for name in ("app", "other", "front")}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def gateway(request, sim, tmp_path):
    keys = {name: {"secret": secret} for name, secret in KEYS.items()}
    keys["front"]["user_header"] = "x-user"
    with Store(request.param, tmp_path, sim.origin) as store:
        gateway = store.serve(keys=keys)
        del gateway.http.headers["authorization"]
        yield gateway


def create(gateway, key="app", headers=(), **body):
    return gateway.post("/v1/conversations", body, KEYS[key], headers=dict(headers)).json()


def listing(gateway, key="app", headers=(), **query):
    return gateway.http.get(
        "/v1/conversations", params=query, headers={"api-key": KEYS[key], **dict(headers)}
    )


def ids(*args, **query):
    return [each["id"] for each in listing(*args, **query).json()["data"]]


def test_pages_hold_each_of_the_keys_conversations_once(gateway):
    made = [create(gateway, user=user, metadata={"n": str(n)}) for n, user in enumerate(["ann", None, "ann"])]
    (a, b, c), foreign = [each["id"] for each in made], create(gateway, "other", user="ann")["id"]
    data = [made[2] | {"user": "ann"}, made[1] | {"user": None}]
    page = {"object": "list", "data": data, "first_id": c, "last_id": b, "has_more": True}
    assert listing(gateway, limit=2).json() == page
    assert ids(gateway, after=b) == [a] and not listing(gateway, limit=3).json()["has_more"]
    assert ids(gateway, order="asc", after=a) == [b, c]
    assert (ids(gateway, user="ann"), ids(gateway, user=""), ids(gateway, user="bo")) == ([c, a], [b], [])
    gateway.http.delete(f"/v1/conversations/{c}", headers={"api-key": KEYS["app"]})
    assert ids(gateway) == [b, a]
    bad = {"after": [foreign, c, "\0"], "limit": ["0", "101"], "order": ["up"], "user": ["\0"]}
    for name, values in bad.items():
        for value in values:
            reply = listing(gateway, **{name: value})
            assert (reply.status_code, reply.json()["error"]["param"]) == (400, name)


def test_an_end_user_in_the_keys_header_sees_only_their_own(gateway):
    ann, _ = (create(gateway, "front", {"x-user": user})["id"] for user in ("ann", "bo"))
    assert ids(gateway, "front", {"x-user": "ann"}, user="bo") == [ann]


@pytest.mark.parametrize("user", [None, "ann"])
@pytest.mark.parametrize("ascending", [False, True])
def test_a_page_is_read_in_order_from_an_index(user, ascending):
    engine, queries = create_engine("sqlite://"), []
    tables.conversations.create(engine)
    same = {"owner": "app", "end_user": "ann", "created_at": 1, "metadata": b"{}"}
    rows = [same | {"id": name, "expires_at": 1 if name in "bd" else None} for name in "abcde"]
    with engine.begin() as connection:
        connection.execute(insert(tables.conversations), rows)
        event.listen(connection, "before_cursor_execute", lambda *call: queries.append(call[2:4]))
        found = conversations.of_key(connection, "app", user, Page(ascending, "c", 9))
        text, values = queries[-1]
        (step,) = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {text}", values)
    engine.dispose()
    assert [row.id for row in found] == ["e" if ascending else "a"]
    assert "(created_at,id)" in step.detail and ("end_user=?" in step.detail) == bool(user)
