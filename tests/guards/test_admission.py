"""A refused request costs no work of a guard that can be spared, and leaves no unguarded text."""

import pytest

from gateway.simulator import Reply
from tests.guards.house import SECRET, on
from tests.harness import MODELS
from tests.services import redis_url  # noqa: F401


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.system)])
def test_a_key_at_its_limit_runs_no_guard(guarded, sim, request, shared):
    config = {"redis": request.getfixturevalue("redis_url")} if shared else {}
    gateway = guarded(keys={"ann": {"secret": "s", "requests_per_minute": 2}}, **config)
    sim.respond(MODELS["anthropic"], Reply())
    replies = [gateway.ask("chat", "anthropic", f"{turn} {SECRET}", "s") for turn in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert gateway.metric("turngate_guard_calls_total", guard="house", on="input", result="changed") == 2


@pytest.mark.parametrize("fields", [{}, {"previous_response_id": "resp_gone"}])
def test_a_refusals_record_has_no_unguarded_tags(guarded, stored, fields):
    gateway = guarded(on("input", 'raise gateway.Refusal("No.")'))
    reply = gateway.ask("responses", "anthropic", metadata={"tags": SECRET}, **fields)
    assert reply.status_code in (400, 404)
    assert SECRET not in stored(reply)
