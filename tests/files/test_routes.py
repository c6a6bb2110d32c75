"""`/v1/files`, on both kinds of store."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from gateway.cli import main
from gateway.store.file_streams import CHUNK
from tests.files.uploading import bearer, refusal, upload, uploaded
from tests.store.stores import OTHER_KEY, SOLO_KEY

LONG = random.Random(1).randbytes(2 * CHUNK + 7)


@pytest.mark.system
def test_one_replica_serves_and_deletes_what_another_took(store):
    first, second = store.serve(), store.serve()
    made = upload(first, LONG, "é/<b>.html").json()
    path = f"/v1/files/{made['id']}"

    assert (made["bytes"], made["filename"], made["purpose"]) == (len(LONG), "é/<b>.html", "user_data")
    assert made["expires_at"] - made["created_at"] == 30 * 86400
    assert second.http.get(path).json() == made
    download = second.http.get(f"{path}/content")
    assert download.content == LONG
    assert download.headers["content-type"] == "application/octet-stream"
    assert download.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9%2F%3Cb%3E.html"
    assert len(store.rows("file_chunks")) == 3

    assert second.http.delete(path).json() == {"id": made["id"], "object": "file", "deleted": True}
    assert refusal(first.http.get(path)) == (404, "file_not_found")
    assert store.rows("files", "file_chunks") == []


def test_another_keys_file_does_not_exist(gateway):
    file_id, other = uploaded(gateway), bearer(OTHER_KEY)
    for method, tail in (("GET", ""), ("GET", "/content"), ("DELETE", "")):
        reply = gateway.http.request(method, f"/v1/files/{file_id}{tail}", headers=other)
        assert refusal(reply) == (404, "file_not_found")
    assert file_id not in gateway.http.get("/v1/files", headers=other).text
    assert gateway.http.get(f"/v1/files/{file_id}/content").content == b"Notes"


def test_lists_are_paged_ordered_and_filtered(gateway):
    a, b, c = (uploaded(gateway, key=SOLO_KEY, purpose=each) for each in ("batch", "vision", "batch"))

    def listed(**query):
        page = gateway.http.get("/v1/files", params=query, headers=bearer(SOLO_KEY)).json()
        return [file["id"] for file in page["data"]], page["has_more"]

    assert listed() == ([c, b, a], False)
    assert listed(limit=2) == ([c, b], True)
    assert listed(order="asc", after=a, limit=2) == ([b, c], False)
    assert listed(purpose="batch") == ([c, a], False)
    gateway.http.delete(f"/v1/files/{b}", headers=bearer(SOLO_KEY))
    assert listed(after=b) == ([a], False)


@pytest.mark.parametrize("query", ["limit=0", "limit=²", "order=up", "after=%00", "purpose=%00"])
def test_a_bad_query_is_refused_by_name(gateway, query):
    reply = gateway.http.get(f"/v1/files?{query}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, query.partition("=")[0])


@pytest.mark.parametrize(
    ("given", "param"),
    [
        ({"content": b""}, "file"),
        ({"name": "n" * 256}, "file"),
        ({"purpose": "batch_output"}, "purpose"),
        ({"purpose": []}, "purpose"),
        ({"user": "a\0"}, "user"),
        ({"expires_after": "3600"}, "expires_after"),
        ({"expires_after[anchor]": "created_at"}, "expires_after[seconds]"),
        ({"expires_after[anchor]": "now"}, "expires_after[anchor]"),
        ({"expires_after[seconds]": "59"}, "expires_after[seconds]"),
    ],
)
def test_a_bad_upload_is_refused_by_name_and_leaves_nothing(gateway, shared, given, param):
    before = len(shared.rows("files"))
    reply = upload(gateway, **given)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert len(shared.rows("files")) == before


@pytest.mark.system
def test_a_file_is_gone_when_it_expires_and_is_then_swept(store):
    gateway = store.serve(retention={"files": None})
    kept = upload(gateway).json()
    brief = upload(
        gateway, **{"expires_after[anchor]": "created_at", "expires_after[seconds]": "3600"}
    ).json()
    assert "expires_at" not in kept and brief["expires_at"] - brief["created_at"] == 3600

    store.execute("UPDATE files SET expires_at = expires_at - 3601")
    assert gateway.http.get(f"/v1/files/{brief['id']}/content").status_code == 404
    assert gateway.http.get("/v1/files").json()["data"] == [kept]
    store.sweep()
    assert [row[0] for row in store.rows("files", "file_chunks")] == [kept["id"]] * 2


@pytest.mark.system
def test_the_quota_holds_when_replicas_take_uploads_at_once(store):
    replicas = [store.serve(file_quota=30_000) for _ in range(2)]
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(lambda gateway: upload(gateway, b"x" * 10_000), replicas * 6))

    taken = [reply.json()["id"] for reply in replies if reply.is_success]
    assert len(taken) == 3
    assert {refusal(reply) for reply in replies if reply.is_error} == {(413, "file_quota_exceeded")}
    assert upload(replicas[0], key=OTHER_KEY).is_success
    replicas[0].http.delete(f"/v1/files/{taken[0]}")
    assert [upload(replicas[0], b"x").status_code for _ in range(3)] == [200, 200, 413]


@pytest.mark.system
def test_erasure_takes_a_users_files_and_then_the_keys(store, capsys, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    gateway, config = store.serve(), store.folder / "erase.yaml"
    config.write_text(yaml.safe_dump(store.config()))
    uploaded(gateway, b"zebra" * CHUNK, "zebra.txt", user="ann")
    bobs, others = uploaded(gateway, user="bob"), uploaded(gateway, key=OTHER_KEY, user="ann")

    def erase(*args):
        main(["erase", "--config", str(config), "--key", "a", *args])
        assert "1  files" in capsys.readouterr().out
        return {row[0] for row in store.rows("files", "file_chunks")}

    assert len(erase("--user", "ann", "--dry-run")) == 3
    assert erase("--user", "ann") == {bobs, others}
    assert not any(b"zebra" in file.read_bytes() for file in store.folder.glob("store.db*"))
    assert erase() == {others}
