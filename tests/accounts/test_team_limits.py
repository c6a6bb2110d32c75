"""A team's rate limits, beside each key's own, counted in the process and in Redis."""

import pytest
import redis

from gateway.simulator import Reply
from tests.operations.company import PAID, code, in_flight, keys


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.system)])
def team(request, serve, sim):
    """Serves the keys ann and bob in one team."""
    sim.respond("paid", Reply("Hello."))
    shared = {"redis": request.getfixturevalue("redis_url")} if request.param == "redis" else {}

    def start(limits, **anns):
        members = keys(ann={"team": "core", **anns}, bob={"team": "core"}, core={"requests_per_minute": 9})
        return serve(teams={"core": limits}, keys=members, **shared)

    return start


def ask(gateway, key):
    return gateway.ask("chat", PAID, key=key)


def shown(reply, kind="requests"):
    limit, left = (int(reply.headers[f"x-ratelimit-{name}-{kind}"]) for name in ("limit", "remaining"))
    return reply.status_code, limit, left


def test_the_stricter_limit_is_shown_and_a_keys_refusal_costs_its_team_nothing(team):
    gateway = team({"requests_per_minute": 3}, requests_per_minute=1)
    replies = [ask(gateway, key) for key in ("ann", "ann", "ann", "bob", "bob", "bob")]
    anns, bobs = [(200, 1, 0), (429, 1, 0), (429, 1, 0)], [(200, 3, 1), (200, 3, 0), (429, 3, 0)]
    assert [*map(shown, replies)] == anns + bobs
    assert "This key is at its limit of 1 requests" in replies[1].text
    assert "This key's team 'core' is at its limit of 3 requests" in replies[-1].text
    assert shown(ask(gateway, "core")) == (200, 9, 8)  # A key with the team's name has its own counts.


def test_a_teams_refusal_costs_the_key_nothing(team, sim):
    gateway = team({"concurrent_turns": 1}, requests_per_minute=2)
    with in_flight(sim, "paid", lambda: ask(gateway, "bob")):
        refusal = ask(gateway, "ann")
    assert code(refusal) == (429, "rate_limit_exceeded") and "team 'core'" in refusal.text
    assert shown(ask(gateway, "ann")) == (200, 2, 1)


def test_tokens_are_shared(team):
    gateway = team({"tokens_per_minute": 20}, tokens_per_minute=100)
    replies = [ask(gateway, key) for key in ("bob", "ann", "bob")]
    assert [shown(each, "tokens") for each in replies] == [(200, 20, 20), (200, 20, 5), (429, 20, 0)]


@pytest.mark.system
def test_a_key_shares_its_counts_with_a_replica_of_the_last_release(serve, redis_url):
    with redis.Redis.from_url(redis_url) as counts:
        counts.set("turngate:{ann}:requests", 5, ex=60)
    gateway = serve(keys=keys(ann={"requests_per_minute": 5}), redis=redis_url)
    assert shown(ask(gateway, "ann")) == (429, 5, 0)
