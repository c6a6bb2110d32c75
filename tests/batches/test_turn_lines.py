"""Batches whose lines run as turns, and what all batches share."""

import json
import time

import openai
import pytest
from openai.types import Batch

from gateway.simulator import Refuse, Reply
from gateway.store import cleanup
from tests.batches.kit import (
    FAST,
    answers,
    counts,
    echo,
    ended,
    entries,
    errors,
    line,
    numbered,
    spent,
    start,
)
from tests.harness import MODELS, target, until
from tests.store.stores import OTHER_KEY, Gate

MODEL, NAME = target("openai-chat"), MODELS["openai-chat"]
ONE_AT_A_TIME = FAST | {"concurrency": 1}


def held_at_second_line(client, sim, count=4):
    gate = Gate(Reply("Late"))
    sim.script(NAME, echo, gate)
    batch = start(client, numbered(count, MODEL))
    assert gate.reached.wait(15)
    return batch, gate


def test_each_endpoint_gives_openais_object_and_files(open_gateway, store):
    gateway, client = open_gateway()
    for kind in ("chat", "responses"):
        made = start(client, numbered(3, MODEL, kind), kind, metadata={"night": "1"})
        batch = ended(client, made)
        Batch.model_validate(gateway.http.get(f"/v1/batches/{batch.id}").json())
        assert (made.status, batch.status, counts(batch)) == ("validating", "completed", (3, 3, 0))
        assert answers(client, batch) == {f"n{n}": f"Re: n{n}" for n in range(3)}
        assert (batch.metadata, batch.model, batch.error_file_id) == ({"night": "1"}, MODEL, None)
        assert (batch.usage.input_tokens, batch.usage.output_tokens) == (3000, 300)
        assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    assert spent(store, 6) == pytest.approx(7.2)
    last = ended(client, start(client, numbered(1, MODEL, "embeddings"), "embeddings"))
    assert entries(client, last.output_file_id)[0]["response"]["body"]["data"][0]["embedding"]
    listed = [each.id for each in client.batches.list(limit=2)]
    assert len(listed) == 3 and listed[:2] == [last.id, batch.id]
    with pytest.raises(openai.ConflictError):
        client.batches.cancel(batch.id)
    with gateway.client(OTHER_KEY) as other:
        assert other.batches.list().data == []
        for reach in (other.batches.retrieve, other.batches.cancel):
            with pytest.raises(openai.NotFoundError):
                reach(batch.id)
        with pytest.raises(openai.NotFoundError):
            other.batches.create(
                input_file_id=batch.input_file_id, endpoint=batch.endpoint, completion_window="24h"
            )


def test_a_bad_line_fails_alone_with_its_number(open_gateway, sim):
    _, client = open_gateway({"models": ["openai-chat/*"]}, max_body=2000)
    sim.respond("broken", Refuse(400))
    lines = [
        line("first", MODEL),
        "",
        '{"custom_id": "cut',
        line("first", MODEL),
        line("url", MODEL, "responses"),
        line("stream", MODEL, stream=True),
        line("grant", target("bedrock")),
        line("large", MODEL, padding="x" * 2000),
        line("refused", "openai-chat/broken"),
        {"body": {}},
        "  ",
        line("café\u2028", MODEL),
    ]
    text = "\r\n".join(
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in lines
    )
    batch = ended(client, start(client, text.encode("utf-8-sig")))
    assert (batch.status, counts(batch)) == ("completed", (10, 2, 8))
    assert list(answers(client, batch)) == ["first", "café\u2028"]
    assert errors(client, batch) == {
        3: "invalid_json",
        4: "duplicate_custom_id",
        5: "invalid_url",
        6: "unsupported_parameter",
        7: "model_not_allowed",
        8: "request_too_large",
        9: "provider_refused",
        10: "missing_required_parameter",
    }


@pytest.mark.system
def test_a_file_or_a_request_that_cannot_be_used(open_gateway):
    gateway, client = open_gateway(batches=FAST | {"max_lines": 2})
    files = {"empty_file": b"\n\n", "invalid_encoding": "{}".encode("utf-16"), "too_many_lines": b"{}\n" * 3}
    for code, data in files.items():
        batch = ended(client, start(client, data))
        assert (batch.status, batch.errors.data[0].code, counts(batch)) == ("failed", code, (0, 0, 0))
    good = {"input_file_id": batch.input_file_id, "endpoint": batch.endpoint, "completion_window": "24h"}
    notes = client.files.create(file=("notes.txt", b"Hi"), purpose="user_data")
    wrong = {
        "endpoint": "/v1/videos",
        "completion_window": "1h",
        "input_file_id": notes.id,
        "metadata": {"a": 1},
        "output_expires_after": {"anchor": "created_at", "seconds": 1},
    }
    for name, value in wrong.items():
        reply = gateway.post("/v1/batches", good | {name: value})
        assert reply.status_code == 400 and reply.json()["error"]["param"].startswith(name)


def test_cancelling_keeps_what_is_done(open_gateway, sim):
    _, client = open_gateway(batches=ONE_AT_A_TIME)
    batch, gate = held_at_second_line(client, sim)
    assert client.batches.cancel(batch.id).status == "cancelling"
    gate.open()
    batch = ended(client, batch)
    assert (batch.status, answers(client, batch)) == ("cancelled", {"n0": "Re: n0", "n1": "Late"})
    assert errors(client, batch) == {3: "batch_cancelled", 4: "batch_cancelled"}
    assert len(sim.seen()) == 2


@pytest.mark.system
def test_it_expires_after_its_window(open_gateway, sim, monkeypatch):
    monkeypatch.setattr("gateway.api.batches.routes.WINDOW", 0)
    _, client = open_gateway()
    batch = ended(client, start(client, numbered(1, MODEL)))
    assert (batch.status, errors(client, batch), sim.seen()) == ("expired", {1: "batch_expired"}, [])


@pytest.mark.system
def test_revoking_the_key_stops_it(open_gateway, sim):
    gateway, _ = open_gateway({"manage": True}, batches=ONE_AT_A_TIME)
    secret = gateway.post("/v1/admin/keys", {"name": "nightly"}).raise_for_status().json()["secret"]
    with gateway.client(secret) as client:
        _, gate = held_at_second_line(client, sim)
    gateway.http.delete("/v1/admin/keys/nightly").raise_for_status()
    gate.open()
    database = gateway.app.process.database
    until(lambda: not gateway.app.process.running)
    assert len(sim.seen()) == 2
    assert b"invalid_api_key" in database.run(
        False, lambda db: bytes(db.exec_driver_sql("SELECT record FROM batches").scalar())
    )


@pytest.mark.system
def test_a_spent_budget_fails_the_rest(open_gateway):
    _, client = open_gateway({"daily_budget": 2}, batches=ONE_AT_A_TIME)
    batch = ended(client, start(client, numbered(4, MODEL)))
    assert errors(client, batch) == {3: "insufficient_quota", 4: "insufficient_quota"}


@pytest.mark.system
def test_it_waits_at_a_share_of_the_keys_rate_limit(open_gateway, sim):
    gateway, client = open_gateway({"requests_per_minute": 4}, batches=ONE_AT_A_TIME)
    batch = start(client, numbered(5, MODEL))
    until(lambda: counts(client.batches.retrieve(batch.id)) == (5, 3, 0))
    assert gateway.ask("chat", MODEL).status_code == 200
    client.batches.cancel(batch.id)
    assert errors(client, ended(client, batch)) == {4: "batch_cancelled", 5: "batch_cancelled"}


@pytest.mark.system
def test_a_line_that_meets_a_rate_limit_is_tried_again(open_gateway, sim):
    _, client = open_gateway()
    sim.script(NAME, Refuse(429, retry_after=1))
    assert counts(ended(client, start(client, numbered(1, MODEL)))) == (1, 1, 0)


@pytest.mark.system
def test_lines_begin_no_faster_than_the_pace(open_gateway):
    _, client = open_gateway(batches={"lines_per_second": 10})
    began = time.monotonic()
    ended(client, start(client, numbered(8, MODEL)))
    assert time.monotonic() - began > 0.6


@pytest.mark.system
def test_erasure_and_expiry_cover_a_batch_and_its_files(open_gateway, store):
    _, client = open_gateway()
    theirs = ended(client, start(client, [line("private", MODEL, user="ann"), line("b", MODEL, user="bob")]))
    other = ended(client, start(client, [line("c", MODEL, user="bob")]))
    assert store.database().run(True, cleanup.erase, "a", "ann", False).rows["batches"] == 1
    store.sweep()
    assert [each.id for each in client.batches.list()] == [other.id]
    assert "private" not in store.dump("batches", "batch_lines", "file_chunks")
    with pytest.raises(openai.NotFoundError):
        client.files.retrieve(theirs.output_file_id)
    assert store.rows("batches")[0].expires_at == pytest.approx(time.time() + 30 * 86400, abs=60)
    store.execute("UPDATE batches SET expires_at = 1")
    store.sweep()
    assert store.rows("batches", "batch_lines") == []
