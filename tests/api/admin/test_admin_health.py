"""Targets and sessions, through the admin API and the commands."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from gateway.simulator import Refuse, Reply, Usage
from gateway.store import cleanup
from tests.api.admin.kit import Client
from tests.harness import in_thread, providers, question, until
from tests.operations.company import bearer, code, keys, write_config

FIRST, SECOND = "openai-chat/first", "openai-chat/second"
COLD, WARM = Reply("Hi", usage=Usage(2000, 0)), Reply("Hi", usage=Usage(2000, 0, cache_read=2000))


@pytest.fixture
def gateway(sim, tmp_path):
    config = {
        "providers": providers(sim.origin),
        "models": {"smart": {"targets": [FIRST, SECOND]}},
        "prices": {name: {"input": 500, "output": 0, "cache_read": 0} for name in (FIRST, SECOND)},
        "keys": keys(boss={"manage": True}, ann={}, bob={}),
        "retry": {"attempts": 1},
        "cooldown": {"failures": 2, "seconds": 300},
    }
    with in_thread(config, tmp_path) as gateway:
        gateway.config = write_config(tmp_path, config)
        yield gateway


def target(gateway, name=FIRST, **params):
    data = Client(gateway)("GET", "/admin/targets", **params)["data"]
    return next(each for each in data if each["target"] == name)


def say(gateway, key, session, **fields):
    body = question("chat", "smart", **fields)
    return gateway.post("/v1/chat/completions", body, key, headers={"x-session-id": session})


def test_failures_fallbacks_and_the_reason_for_a_cooldown_are_shown(gateway, sim, admin, command):
    assert target(gateway)["state"] == "idle"
    sim.script("first", Reply("Hi"), Refuse(400), Refuse(503), Refuse(503))
    sim.respond("second", Reply("Hi"))
    for _ in range(2):
        gateway.ask("chat", "smart", key="ann")
    found = target(gateway)
    assert (found["state"], found["failed"], found["rejected"]) == ("healthy", 0, 1)
    assert found["first_output_p50"] > 0 and found["last_failure"] is None

    gateway.ask("chat", "smart", key="ann")
    assert target(gateway)["state"] == "failing"
    last = gateway.ask("chat", "smart", key="ann").headers["x-request-id"]
    for since in (time.time() - 600, time.time() - 9 * 86400):
        found = target(gateway, since=since)
        assert (found["state"], found["errors"]) == ("cooling", {"overloaded": 2})
        assert sum(slot["failed"] for slot in found["series"]) == 2
    assert found["last_failure"]["turn"] == last
    assert found["cooling"].pop("until") == pytest.approx(time.time() + 300, abs=60)
    assert found["cooling"] == {"reason": "overloaded", "failures": 2, "keys": None}
    [move] = admin("GET", "/admin/targets")["fallbacks"]
    assert (move["source"], move["destination"], move["count"]) == (FIRST, SECOND, 2)
    assert json.loads(command("targets", "--json"))["fallbacks"] == [move]
    assert "fell back from" in command("targets")
    assert target(gateway, until=time.time() - 600)["attempts"] == 0


def test_a_target_that_hangs_is_avoided_only_by_the_key_that_gave_up(gateway, sim, monkeypatch):
    monkeypatch.setattr("gateway.providers.routing._MIN_HANG", 0)
    sim.script("first", Reply("Late", stall=60), Reply("Late", stall=60), Reply("First"))
    sim.respond("second", Reply("Second"))

    def give_up(times):
        body = json.dumps(question("chat", "smart"))
        headers = bearer("ann") | {"content-type": "application/json"}
        with closing(HTTPConnection(gateway.origin.removeprefix("http://"))) as connection:
            connection.request("POST", "/v1/chat/completions", body, headers)
            until(lambda: len(sim.seen("first")) == times)
        until(lambda: target(gateway)["abandoned"] == times)

    give_up(1)
    assert target(gateway)["state"] == "hanging"
    give_up(2)
    assert target(gateway)["cooling"]["keys"] == ["ann"]
    assert "Second" in gateway.ask("chat", "smart", key="ann").text
    assert "First" in gateway.ask("chat", "smart", key="bob").text
    assert target(gateway)["state"] == "healthy"


def test_a_session_shows_what_made_it_costly_and_belongs_to_one_key(gateway, sim, admin, command):
    sim.script("first", COLD, WARM, Refuse(503), COLD)
    sim.script("second", COLD)
    for key in ("ann", "ann", "ann", "bob"):
        say(gateway, key, "run-1")

    assert [each["key"] for each in admin.walk("/admin/sessions", limit=1)] == ["bob", "ann"]
    assert [each["cost"] for each in admin.walk("/admin/sessions", order="cost", limit=1)] == [2, 1]
    assert admin.walk("/admin/sessions", since=time.time() + 60) == []
    assert code(admin.send("GET", "/admin/sessions/run-1"))[0] == 400
    assert code(admin.send("GET", "/admin/sessions/run-1", key="boss")) == (404, "session_not_found")
    found = admin("GET", "/admin/sessions/run-1", key="ann")
    assert (found["turns"], found["cache_hit_rate"], found["target_changes"]) == (3, 1 / 3, 1)
    assert found["cache_misses"] == [{"cause": "target_changed", "turns": 1, "cost": 1}]
    assert [turn["changed_from"] for turn in found["timeline"]["data"]] == [None, None, FIRST]
    assert json.loads(command("sessions", "run-1", "--key", "ann")) == found
    assert "33%" in command("sessions")
    assert len(admin.walk("/admin/turns", session="run-1", key="ann")) == 3


def test_a_conversation_and_a_chain_of_responses_are_sessions(gateway, sim, admin):
    sim.respond("first", COLD)
    conversation = gateway.post("/v1/conversations", {}, "ann").json()["id"]
    gateway.ask("responses", "smart", key="ann", conversation=conversation)
    gateway.ask("responses", "smart", key="ann")
    first = last = gateway.ask("responses", "smart", key="ann").json()["id"]
    for _ in range(2):
        last = gateway.ask("responses", "smart", key="ann", previous_response_id=last).json()["id"]
    found = [(each["id"], each["turns"], each["cost"]) for each in admin.walk("/admin/sessions")]
    assert found == [(first, 3, 3), (conversation, 1, 1)]


def test_erased_and_expired_turns_leave_sessions_and_targets(gateway, sim, admin, monkeypatch):
    sim.respond("first", COLD)
    for user in ("u", "v"):
        say(gateway, "ann", "run-1", user=user)
    assert admin("GET", "/admin/sessions/run-1")["turns"] == 2
    database = gateway.app.process.database
    database.run(True, cleanup.erase, "ann", "v", False)
    assert admin("GET", "/admin/sessions/run-1")["turns"] == 1
    assert admin("GET", "/admin/usage", group_by="key")["total"]["cost"] == 2

    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 400 * 86400)
    assert admin.walk("/admin/sessions") == [] and target(gateway, since=now - 600)["attempts"] == 0
    database.run(True, cleanup.sweep)
    assert not database.run(False, lambda link: link.exec_driver_sql("SELECT * FROM attempts").all())
