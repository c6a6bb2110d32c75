"""What the ledger writes to `usage` and `spend`, on both databases."""

import asyncio
import random

from gateway.accounts.ledger import Ledger
from gateway.accounts.payer import Payer
from gateway.simulator import Call, Refuse, Reply
from gateway.store import cleanup
from tests.api.rig import MINE, rig
from tests.harness import until
from tests.operations.company import PAID, PRICES, keys, rows
from translators.events import Usage

CALL = [(PAID, Usage(10, 5, cost=1.0))]


def write(store, *turns):
    ledger = Ledger(store.database())
    for payer, tags, calls in turns:
        ledger.add_usage(payer, "m", tags, calls, failed=False)
    asyncio.run(ledger.close())


def spend(store):
    return {(row.kind, row.name, row.end_user): row.cost for row in store.rows("spend")}


def test_each_target_gets_its_own_tokens_and_the_turn_counts_once(sim, tmp_path):
    sim.script("paid", Reply(Call("charge")), Refuse(403))
    sim.respond("paid-too", Reply("Done.", usage={"input": 20, "output": 10}))
    config = {"teams": {"core": {}}, "keys": keys(ann={"team": "core"}), "prices": PRICES}
    with rig(sim, tmp_path, models={"m": {"targets": [PAID, PAID + "-too"]}}, **config) as gateway:
        assert gateway.ask("chat", "m", key="ann", tools=MINE).json()["usage"]["cost"] == 3
        query = "SELECT model, target, team, turns, input, output, cost FROM usage ORDER BY target"
        assert until(lambda: rows(tmp_path, query)) == [
            ("m", PAID, "core", 0, 10, 5, 1),
            ("m", PAID + "-too", "core", 1, 20, 10, 2),
        ]


def test_an_impossible_count_from_a_provider_spends_no_budget(serve, sim, tmp_path):
    sim.script("paid", Reply("Hm.", usage={"input": 2**63, "output": 5}), Reply("Hello."))
    gateway = serve(keys=keys(ann={"daily_budget": 10}), prices=PRICES)
    assert "impossible count of input" in gateway.ask("chat", PAID, key="ann").text
    assert gateway.ask("chat", PAID, key="ann").is_success
    sums = "SELECT sum(turns), sum(input), sum(estimated), sum(cost) FROM usage"
    until(lambda: rows(tmp_path, sums) == [(2, 10, 1, 1.5)])


def test_rows_carry_tags_and_spend_is_kept_by_key_team_and_end_user(store):
    write(store, (Payer("a", "core", "u"), ("x", "y"), CALL), (Payer("b", "core", ""), (), CALL))
    assert sorted((row.owner, row.tags) for row in store.rows("usage")) == [("a", "x,y"), ("b", "")]
    assert spend(store) == {
        ("key", "a", ""): 1,
        ("key", "a", "u"): 1,
        ("key", "b", ""): 1,
        ("team", "core", ""): 2,
    }


def test_a_row_that_the_database_refuses_blocks_no_other(store, caplog):
    # PostgreSQL can index neither the long tag nor the NUL.
    turns = [
        (Payer("good", "", ""), (tag,), CALL) for tag in ("a", random.Random(1).randbytes(4000).hex(), "\0")
    ]
    write(store, *turns, (Payer("bad", "", ""), (), [(PAID, Usage(2**63, cost=2.0))]))
    usage = store.rows("usage")
    assert {row.owner for row in usage} == {"good"} and sum(row.cost for row in usage) == 3
    assert spend(store) == {("key", "good", ""): 3, ("key", "bad", ""): 2}
    assert "refused usage of the key 'bad' ($2.000000); it is lost" in caplog.text


def test_erasure_removes_end_users_spending_and_leaves_the_keys_and_the_teams(store):
    write(store, *[(Payer(key, "core", user), (), CALL) for key, user in ("au", "av", "bu")])
    before, database = spend(store), store.database()
    assert database.run(False, cleanup.erase, "a", "u", True).rows["spend"] == 1 and spend(store) == before
    for user, gone in (("u", "u"), (None, "v")):
        database.run(True, cleanup.erase, "a", user, False)
        del before["key", "a", gone]
        assert spend(store) == before
