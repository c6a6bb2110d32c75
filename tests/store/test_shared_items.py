"""An item is stored once for each owner, and only for as long as a response holds it."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.simulator import Reply
from gateway.store import cleanup, responses
from gateway.store.rows import Owner
from tests.harness import until
from tests.store.stores import OTHER_KEY
from tests.store.talk import CLAUDE, MODEL, ok, user

TABLES = ("responses", "items", "links")


def long(word):
    return user(f"{word} " + "and so on " * 500)


def add(database, name, given, owner=Owner("a"), parent=None):  # noqa: B008
    content = responses.prepare(owner, {"status": "completed", "output": []}, input=given, transcript=[])
    row = {"id": name, "parent_id": parent, "created_at": 0, "cancelling": False, **owner.columns()}
    database.run(True, responses.add, row | {"target": "", "upstream_ids": b"[]"}, content)


@pytest.mark.parametrize(
    "sent",
    [
        lambda history, _: history,
        lambda history, _: history[-100:],
        lambda history, n: [user(str(n)), *history],
    ],
    ids=["whole", "the newest part", "with a new start each time"],
)
def test_a_resent_history_adds_only_what_is_new(store, sent):
    database, history = store.database(), [user(f"<{number}> " + "x" * 100) for number in range(420)]
    for turn in range(400, 420):
        add(database, f"resp_{turn}", sent(history[:turn], turn))
    assert store.dump(*TABLES).count("<350>") == 1
    assert len(store.rows("links")) < 550 + 20 * 60
    for turn in (400, 419):
        assert database.run(False, responses.input_of, "a", f"resp_{turn}") == sent(history[:turn], turn)


@pytest.mark.parametrize("removal", ["delete", "expiry", "erasure"])
def test_an_item_goes_with_the_last_response_that_holds_it(store, removal):
    database, chance, words = store.database(), random.Random(1), [f"<{number}>" for number in range(40)]
    held = {f"resp_{n}": words[n * 4 : n * 4 + 25] + chance.choices(words, k=3) * 12 for n in range(6)}
    for name, texts in held.items():
        add(database, name, [user(text * 30) for text in texts], Owner("a", name * (removal == "erasure")))
    for name in chance.sample(sorted(held), len(held)):
        if removal == "delete":
            database.run(True, responses.remove, "a", name)
        elif removal == "erasure":
            database.run(True, cleanup.erase, "a", name, False)
        else:
            store.execute(f"UPDATE responses SET expires_at = 1 WHERE id = '{name}'")
            while database.run(True, cleanup.sweep):
                pass
        del held[name]
        dump = store.dump("items")
        assert {word for word in words if word in dump} == {word for each in held.values() for word in each}
        for other, texts in held.items():
            assert database.run(False, responses.input_of, "a", other) == [user(text * 30) for text in texts]
    assert store.rows(*TABLES) == []


def test_keys_and_end_users_share_nothing(gateway, shared, sim):
    sim.respond(MODEL, Reply("Fine."))
    marker = secrets.token_hex(8)
    for key, name in [(None, "ann"), (None, "ann"), (None, "bob"), (OTHER_KEY, "ann")]:
        ok(gateway.ask("responses", CLAUDE, [long(marker)], key, user=name))
    assert shared.dump(*TABLES).count(marker) == 3


def test_erasure_reaches_the_items_of_responses_that_continue_theirs(store):
    database = store.database()
    add(database, "resp_ann", [long("one")], Owner("a", "ann"))
    add(database, "resp_bob", [long("two")], Owner("a", "bob"), parent="resp_ann")
    database.run(True, cleanup.erase, "a", "ann", False)
    assert store.rows(*TABLES) == []


def test_a_short_response_is_one_row(gateway, shared, sim):
    sim.respond(MODEL, Reply("Fine."))
    before = shared.rows("items", "links")
    ok(gateway.ask("responses", CLAUDE))
    assert shared.rows("items", "links") == before


@pytest.mark.parametrize("background", [False, True])
def test_a_long_response_is_read_continued_and_deleted_like_any_other(gateway, shared, sim, background):
    marker = secrets.token_hex(8)
    answer = marker + "y" * 270_000
    sim.respond(MODEL, lambda seen: Reply("Fine." if len(seen.user_texts) > 1 else answer, chunk=300_000))
    first = ok(gateway.ask("responses", CLAUDE, [long("one")], background=background))["id"]
    path = f"/v1/responses/{first}"
    until(lambda: ok(gateway.http.get(path))["status"] == "completed")
    (item,) = ok(gateway.http.get(path))["output"]
    assert item["content"][0]["text"] == answer and marker not in shared.dump("responses")
    ok(gateway.ask("responses", CLAUDE, [user("a"), {"id": item["id"]}, user("b")], store=False))
    assert answer.encode() in sim.seen()[-1].raw

    second = ok(gateway.ask("responses", CLAUDE, "two", previous_response_id=first))["id"]
    ok(gateway.http.delete(path))
    assert shared.dump("items").count(marker) == 1  # The transcript stays, and the output has gone.
    ok(gateway.ask("responses", CLAUDE, "three", previous_response_id=second, store=False))
    assert sim.seen()[-1].user_texts == [long("one")["content"], "two", "three"]
    assert answer.encode() in sim.seen()[-1].raw
    ok(gateway.http.delete(f"/v1/responses/{second}"))
    shared.sweep()
    assert marker not in shared.dump()


@pytest.mark.system
def test_deleting_never_takes_an_item_from_a_response_that_is_being_stored(store):
    database, history = store.database(), [user(f"{number} " * 100) for number in range(40)]

    def churn(worker):
        for number in range(40):
            add(database, name := f"resp_{worker}_{number}", given := history[worker:])
            assert database.run(False, responses.input_of, "a", name) == given
            database.run(True, responses.remove, "a", name)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(churn, range(3)))
    assert store.rows(*TABLES) == []
