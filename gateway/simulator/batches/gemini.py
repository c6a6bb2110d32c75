"""Gemini's Batch API for requests in a file, after what the `google-genai` SDK sends and reads."""

import json
import re

from ..rules import need
from ..script import Json, Raw, Seen
from .account import BatchAccount, Job, Route, jsonl

WIRE = "gemini"
_GRPC_CODES = {400: 3, 404: 5, 429: 8, 503: 14}


async def _begin_upload(account: BatchAccount, seen: Seen) -> Raw:
    need(seen.headers.get("x-goog-upload-command") == "start", "Expected a resumable upload.")
    name = json.loads(seen.raw)["file"]["name"]
    need(re.fullmatch(r"files/[a-z0-9][a-z0-9-]{0,39}", name), "The file's name is not valid.")
    need(name not in account.files, "The file already exists.")
    account.files[name] = b""
    return Raw(b"{}", headers={"x-goog-upload-url": f"http://{seen.headers['host']}/upload/v1beta/{name}"})


async def _upload(account: BatchAccount, seen: Seen, name: str) -> Raw:
    account.files[name] = account.file(name) + seen.raw
    status = "final" if "finalize" in seen.headers["x-goog-upload-command"] else "active"
    file = {"name": name, "sizeBytes": str(len(account.files[name])), "state": "ACTIVE"}
    return Raw(json.dumps({"file": file}), headers={"x-goog-upload-status": status})


async def _create(account: BatchAccount, seen: Seen, model: str) -> Json:
    batch = json.loads(seen.raw)["batch"]
    entries = map(json.loads, account.file(batch["inputConfig"]["fileName"]).splitlines())
    requests = {entry["key"]: entry["request"] for entry in entries}
    given = {"model": model, "displayName": batch.get("displayName")}
    return _describe(
        account.add(Job(WIRE, f"/v1beta/{model}:generateContent", seen.headers, requests, given))
    )


def _describe(job: Job) -> Json:
    state = "CANCELLED" if job.cancelled else "SUCCEEDED" if job.ended else "RUNNING"
    metadata = job.given | {"state": f"BATCH_STATE_{state}", "createTime": job.time()}
    if job.ended:
        metadata["output"] = {"responsesFile": f"files/batch-{job.id}"}
    return {"name": f"batches/{job.id}", "metadata": metadata, "done": job.ended}


async def _list(account: BatchAccount, seen: Seen) -> Json:
    return {"operations": [*map(_describe, account.newest_first(WIRE))]}


async def _retrieve(account: BatchAccount, seen: Seen, id: str) -> Json:
    return _describe(await account.job(id))


async def _download(account: BatchAccount, seen: Seen, id: str) -> Raw:
    entries = (_entry(*each) for each in (await account.job(id)).results())
    return Raw(jsonl(entries), content_type="application/octet-stream")


def _entry(key: str, status: int | None, body: Json) -> Json:
    if status == 200:
        return {"key": key, "response": body}
    if status is None:
        return {"key": key, "error": {"code": 1, "message": "The operation was cancelled."}}
    return {"key": key, "error": {"code": _GRPC_CODES.get(status, 13), "message": body["error"]["message"]}}


async def _cancel(account: BatchAccount, seen: Seen, id: str) -> Json:
    (await account.job(id)).cancelled = True
    return {}


async def _delete(account: BatchAccount, seen: Seen, id: str) -> Json:
    (await account.job(id)).deleted = True
    return {}


async def _delete_file(account: BatchAccount, seen: Seen, name: str) -> Json:
    account.file(name)
    del account.files[name]
    return {}


ROUTES: list[Route] = [
    ("POST", "/upload/v1beta/files", _begin_upload),
    ("POST", r"/upload/v1beta/(files/[\w-]+)", _upload),
    ("POST", "/v1beta/(models/[^/]+):batchGenerateContent", _create),
    ("GET", "/v1beta/batches", _list),
    ("GET", r"/v1beta/batches/(\w+)", _retrieve),
    ("POST", r"/v1beta/batches/(\w+):cancel", _cancel),
    ("DELETE", r"/v1beta/batches/(\w+)", _delete),
    ("GET", r"/v1beta/files/batch-(\w+):download", _download),
    ("DELETE", r"/v1beta/(files/[\w-]+)", _delete_file),
]
