"""The Stop button: a message that follows an aborted turn waits for it, on any worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gateway.runtime import grace
from gateway.simulator import Reply
from tests.harness import question, sse, until
from tests.services import redis_url  # noqa: F401
from tests.store.stores import KEY
from tests.store.talk import CLAUDE, MODEL, Conversation, error_of, ok


@pytest.fixture(autouse=True)
def _patient(impatience, sim):
    impatience.setattr(grace, "GRACE", 10)
    sim.script(MODEL, Reply("Half", "way", chunk=9, stall=30, stall_after="content"))
    sim.respond(MODEL, Reply("Fine."))


@contextmanager
def streaming(gateway, **fields):
    """Gives a stream's events up to its first text, and aborts it on leaving."""
    body = question("responses", CLAUDE, stream=True, **fields)
    with gateway.http.stream("POST", "/v1/responses", json=body) as reply:
        events, lines = [], reply.iter_lines()
        while not (events and events[-1]["type"] == "response.output_text.delta"):
            events += sse(next(lines))
        yield events


def after_abort(first, second, send, **fields):
    """The next request arrives before the gateway can know of the abort."""
    with ThreadPoolExecutor(1) as pool:
        with streaming(first, **fields) as events:
            following = pool.submit(send, events)
            until(lambda: second.app.process.grace._waiting or following.done())
        return ok(following.result())


@pytest.fixture
def other(shared):
    return shared.serve()


def test_another_worker_continues_in_every_way(gateway, other, sim):
    conversation = Conversation(gateway)
    items = f"/v1/conversations/{conversation.id}/items"

    def id_of(events):
        return events[0]["response"]["id"]

    def reference(events):
        return [{"type": "item_reference", "id": events[-1]["item_id"]}, {"role": "user", "content": "On"}]

    for number, send in enumerate(
        [
            lambda _: other.ask("chat", CLAUDE, conversation_id=conversation.id),
            lambda events: other.ask("responses", CLAUDE, previous_response_id=id_of(events)),
            lambda events: other.ask("responses", CLAUDE, reference(events)),
            lambda events: other.http.get(f"/v1/responses/{id_of(events)}"),
            lambda _: other.post(items, {"items": [{"role": "user", "content": "On"}]}),
        ]
    ):
        if number:
            sim.script(MODEL, Reply("Half", "way", chunk=9, stall=30, stall_after="content"))
        after_abort(gateway, other, send, conversation=conversation.id)
        assert number > 2 or sim.seen()[-1].assistant_texts[-1] == "Half"


@pytest.mark.parametrize("limit", [{"concurrent_turns": 1}, {"daily_budget": 0.001}])
def test_what_the_aborted_turn_held_is_waited_for(store, limit):
    gateway = store.serve(keys={"a": {"secret": KEY, **limit}}, prices={CLAUDE: {"input": 1, "output": 1}})
    after_abort(gateway, gateway, lambda _: gateway.ask("chat", CLAUDE))


@pytest.mark.system
@pytest.mark.parametrize("limit", [{"concurrent_turns": 1}, {"daily_budget": 0.001}])
def test_what_it_held_in_redis_is_waited_for_by_another_replica(store, redis_url, limit):  # noqa: F811
    config = {"keys": {"a": {"secret": KEY, **limit}}, "prices": {CLAUDE: {"input": 1, "output": 1}}}
    first, second = (store.serve(redis=redis_url, **config) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        with streaming(first):
            following = pool.submit(second.ask, "chat", CLAUDE)
            until(lambda: second.app.process.grace._waiting)
        ok(following.result())


def test_a_turn_that_is_known_to_be_ending_is_waited_for_past_the_grace(gateway, shared, impatience):
    impatience.setattr(grace, "GRACE", 0)
    waits = gateway.app.process.grace
    with ThreadPoolExecutor(1) as pool:
        with shared.locked():
            with streaming(gateway) as events:
                previous = events[0]["response"]["id"]
            until(lambda: waits._settling)
            following = pool.submit(gateway.ask, "responses", CLAUDE, previous_response_id=previous)
            until(lambda: waits._waiting or following.done())
        ok(following.result())


def test_a_real_conflict_or_limit_is_still_refused(store, impatience):
    gateway = store.serve(keys={"a": {"secret": KEY, "concurrent_turns": 1, "requests_per_minute": 2}})
    conversation = Conversation(gateway)
    impatience.setattr(grace, "GRACE", 0.03)
    with streaming(gateway, conversation=conversation.id):
        assert gateway.ask("chat", CLAUDE, conversation_id=conversation.id).status_code == 409
        assert error_of(gateway.ask("chat", CLAUDE)) == (429, "rate_limit_exceeded")
        assert gateway.ask("responses", CLAUDE, previous_response_id="resp_none").status_code == 404
    impatience.setattr(grace, "GRACE", 60)
    ok(gateway.ask("chat", CLAUDE))  # The refused tries were not counted.
    assert "a minute" in gateway.ask("chat", CLAUDE).text  # No ending would help, so this does not wait.
