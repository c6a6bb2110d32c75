"""What becomes of a provider's answers, which come hours after their lines were submitted."""

import json
import time
from base64 import b64decode
from threading import Timer

import pytest

from gateway.providers.fetch import Fetcher
from gateway.simulator import Refuse, Reply
from gateway.store import cleanup
from gateway.store.database import StoreFailure
from tests.batches.kit import USAGE, answers, counts, ended, entries, errors, line, numbered, spent, start
from tests.files.uploading import PDF
from tests.harness import MODELS, target, until
from tests.pictures import drawn
from translators.errors import Failure
from translators.items import Media

pytestmark = pytest.mark.system
NAME = MODELS["openai-responses"]
OPENAI = f"openai/{NAME}"


@pytest.fixture
def kind():
    return "sqlite"


def records(store, count):
    until(lambda: len(store.rows("turns")) >= count)
    return [json.loads(row.record) for row in sorted(store.rows("turns"), key=lambda row: row.created_at)]


def test_a_line_that_fails_there_has_a_record_and_is_not_tried_again(open_gateway, store, sim):
    _, client = open_gateway(retry={"attempts": 3})
    sim.script(NAME, Refuse(400), Refuse(429), Refuse(500))
    batch = ended(client, start(client, numbered(3, OPENAI)))
    codes = ["provider_refused", "rate_limit_exceeded", "provider_error"]
    assert [*errors(client, batch).values()] == codes
    assert len(sim.seen()) == 3
    found = records(store, 3)
    assert [(each["error"]["code"], each["session"], len(each["attempts"])) for each in found] == [
        (code, batch.id, 1) for code in codes
    ]
    shown = [each["response"]["request_id"] for each in entries(client, batch.error_file_id)]
    assert shown == [each["request_id"] for each in found]
    assert spent(store, 3) == 0


def test_a_refused_job_leaves_a_record_of_each_line_and_no_upload(open_gateway, store, sim):
    _, client = open_gateway()
    sim.batches.refusals += [429, 401]
    batch = ended(client, start(client, numbered(2, OPENAI)))
    assert [each["error"]["code"] for each in records(store, 2)] == ["provider_auth_failed"] * 2
    assert (
        entries(client, batch.error_file_id)[0]["response"]["body"]["error"]["message"].count("'openai'") == 1
    )
    assert (spent(store, 2), sim.batches.files) == (0, {})


def test_gemini_keeps_no_upload_of_a_refused_job(open_gateway, sim):
    _, client = open_gateway()
    sim.batches.refusals += [429]
    assert counts(ended(client, start(client, numbered(1, target("gemini"))), 60)) == (1, 1, 0)
    assert sim.batches.files == {}


def test_its_lines_say_nothing_about_a_targets_speed(open_gateway, store):
    gateway, client = open_gateway({"manage": True})
    ended(client, start(client, numbered(1, OPENAI)))
    (record,) = records(store, 1)
    assert record["first_token_seconds"] is record["attempts"][0]["first_token_seconds"] is None
    assert store.rows("attempts") == []
    metrics = gateway.http.get("/metrics").raise_for_status().text
    assert "turns_total{" in metrics
    assert "first_token_seconds_count{" not in metrics and "turn_duration_seconds_count{" not in metrics


@pytest.mark.parametrize("surface", ["chat", "responses"])
def test_files_are_sent_inline_and_may_be_deleted_meanwhile(open_gateway, store, sim, surface):
    _, client = open_gateway()
    pdf, png = (
        client.files.create(file=each, purpose="user_data").id
        for each in (("a.pdf", PDF), ("b.png", b64decode(drawn())))
    )
    field, parts = {
        "chat": ("messages", [{"type": "file", "file": {"file_id": each}} for each in (pdf, png)]),
        "responses": (
            "input",
            [{"type": "input_file", "file_id": pdf}, {"type": "input_image", "file_id": png}],
        ),
    }[surface]
    messages = [{"role": "user", "content": parts}, {"role": "user", "content": "Read"}]
    sim.batches.limit = 0
    batch = start(client, [line("a", OPENAI, surface, **{field: messages})], surface)
    sent = json.dumps(until(lambda: sim.batches.jobs)[0].requests)
    assert "data:application/pdf" in sent and "data:image/png" in sent and "file-tg-" not in sent
    client.files.delete(pdf)
    client.files.delete(png)
    sim.batches.limit = None
    assert answers(client, ended(client, batch)) == {"a": "Re: Read"}
    assert spent(store, 1) == pytest.approx(0.6)


def test_a_link_may_expire_meanwhile(open_gateway, sim, monkeypatch):
    pictures = [Media("image/png", drawn())]

    async def fetch_once(self, url, max_bytes):
        if not pictures:
            raise Failure(400, "invalid_image_url", "It answered 403.")
        return pictures.pop()

    monkeypatch.setattr(Fetcher, "_fetch", fetch_once)
    profiles = {"*": {"media_urls": []}}
    _, client = open_gateway(fetch={"enabled": True}, profiles=profiles)
    picture = {"type": "image_url", "image_url": {"url": f"{sim.origin}/signed.png"}}
    messages = [{"role": "user", "content": [picture, {"type": "text", "text": "Look"}]}]
    batch = ended(client, start(client, [line("a", OPENAI, messages=messages)]))
    assert (answers(client, batch), pictures) == ({"a": "Re: Look"}, [])


def test_an_answer_that_could_not_be_stored_is_stored_later(open_gateway, store, monkeypatch):
    _, client = open_gateway()
    calls = []

    async def fail_once(plan, write):
        calls.append(plan)
        if len(calls) == 1:
            raise StoreFailure("it is down")
        await plan.process.database.write(write)

    monkeypatch.setattr("gateway.state.writer.write_ending", fail_once)
    batch = ended(client, start(client, numbered(1, OPENAI, "responses"), "responses"))
    assert answers(client, batch) == {"n0": "Re: n0"}
    assert spent(store, 1) == pytest.approx(0.6)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.parametrize("user", ["ann", None])
def test_erasure_cancels_it_there_and_what_was_done_is_still_charged(open_gateway, store, sim, user):
    _, client = open_gateway()
    sim.batches.limit = 1
    lines = [line(f"private{n}", OPENAI, user="ann", max_tokens=1000) for n in range(3)]
    start(client, lines, metadata={"about": "private"})
    until(sim.seen)
    assert store.database().run(True, cleanup.erase, "a", user, False).rows["batches"] == 1
    store.sweep()
    assert client.batches.list().data == []
    left = store.dump("batches", "batch_lines", "file_chunks")
    assert "private" not in left and "'ann'" not in left
    until(lambda: sim.batches.jobs[0].cancelled and not sim.batches.files, 25)
    assert spent(store, 1) == pytest.approx(1, abs=0.1)
    until(lambda: store.sweep() or not store.rows("batches", "batch_lines", "files"))
    left = store.dump()
    assert "private" not in left and "'ann'" not in left and len(sim.seen()) == 1


def test_a_line_that_cannot_be_translated_does_not_hold_up_the_others(open_gateway, monkeypatch):
    def broken(*_):
        raise KeyError

    monkeypatch.setattr("gateway.api.batches.submission.first_prompt", broken)
    _, client = open_gateway()
    assert counts(ended(client, start(client, numbered(2, OPENAI)), 5)) == (2, 2, 0)


def test_the_response_cache_never_stands_in_for_an_answer_that_was_paid_for(open_gateway, store, sim):
    _, client = open_gateway(models={"cached": {"targets": [OPENAI], "cache": True}})
    sim.script(NAME, Reply("Live", usage=USAGE))
    client.chat.completions.create(**line("a", "cached")["body"])
    assert answers(client, ended(client, start(client, [line("a", "cached")]))) == {"a": "Re: a"}
    assert spent(store, 2) == pytest.approx(1.8)


def test_a_job_that_shows_late_after_a_slow_failure_is_not_submitted_again(open_gateway, sim, monkeypatch):
    _, client = open_gateway(batches={"poll": 1})
    add = sim.batches.add

    def add_slowly(job):
        monkeypatch.undo()
        time.sleep(1)
        job.deleted = True
        Timer(0.4, setattr, (job, "deleted", False)).start()
        return add(job)

    monkeypatch.setattr(sim.batches, "add", add_slowly)
    sim.batches.lost_replies = 1
    assert counts(ended(client, start(client, numbered(1, OPENAI)))) == (1, 1, 0)
    assert len(sim.batches.jobs) == 1
